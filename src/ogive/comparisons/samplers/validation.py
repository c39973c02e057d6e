"""`validate`: run several samplers on one model, and lengthen them until they can be judged."""

import sys
import time
import zlib
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial
from itertools import count
from typing import Any

import numpy as np

from ogive._runtime.isolation import Worker
from ogive._runtime.resuming import Store
from ogive.backends import DEFAULT_BACKENDS, NUTS_BACKENDS
from ogive.backends.base import Settings
from ogive.backends.options import with_options
from ogive.comparisons.samplers.agreeing import read_runs
from ogive.comparisons.samplers.agreement import lengthening
from ogive.comparisons.samplers.density_check import NOT_CHECKED, DensityCheck
from ogive.comparisons.samplers.model_runs import Job, ModelRun
from ogive.comparisons.samplers.pairs import Pair, pairs_of
from ogive.comparisons.samplers.verdict import Validation, decide
from ogive.comparisons.sampling import Backends, check_names, checked_design, named_samplers
from ogive.errors import ModelError, check_seconds, listing
from ogive.files.draws.canonical import canonical_draws, read_for
from ogive.files.draws.naming import Derived, Rename, renamed, with_derived
from ogive.fitting import checked_settings
from ogive.models.spec import Model
from ogive.own_samplers import bound


def validate(
    model: Model,
    data: Any,
    backends: Backends = DEFAULT_BACKENDS,
    *,
    external: Mapping[str, Any] | None = None,
    rename: Rename = None,
    derived: Derived = None,
    chains: int = 4,
    draws: int = 1000,
    seed: int | None = None,
    options: Mapping[str, Any] | None = None,
    budget: float = 600.0,
    timeout: float | None = None,
    isolate: bool | None = None,
    progress: bool = False,
) -> Validation:
    """Say whether samplers agree on a posterior: "agree", "disagree" or "inconclusive".

    Args:
        model: What to fit.
        data: A DataFrame.
        backends: Backends' names, or functions as for `fit`. A mapping gives each a name of your
            choice.
        external: Finished draws by name, in the units that a fit reports, and in any form that
            `agree` takes.
        rename: As in `agree`, to give external draws the names that a fit reports.
        derived: Likewise, to work out a parameter that they lack.
        chains: The number of chains of each backend.
        draws: The draws kept in each chain at first. Runs that need more are repeated with more.
        seed: Decides the draws. Without one, a seed is drawn and recorded in the result.
            A call that was killed resumes from its finished runs, given the same seed.
        options: For the NUTS backends, as in `fit`. A run that diverges is repeated with a higher
            target acceptance.
        budget: Seconds in all. Each backend runs once regardless; a longer run starts only if it
            should end in time.
        timeout: The seconds after which one run in a process of its own is stopped as hung.
            By default three times the budget, and at least 30 minutes.
        isolate: Whether each backend gets a process of its own, so that a crash or a hang is
            reported while the others finish. By default pymc, numpyro and stan do.
        progress: Show progress on stderr.
    """
    start = time.perf_counter()
    settings = checked_settings(chains, draws, None, seed, progress)
    external = {} if external is None else external
    runs = planned_runs(model, data, settings, backends, external, budget, timeout)
    settings = with_options(settings, options, runs[0].design)
    given = read_runs(external, partial(read_for, runs[0].design))
    given = with_derived(renamed(given, rename), derived)
    read = read_runs(given, partial(canonical_draws, runs[0].design))
    for run in (run for run in runs if run.is_given):
        finished, run.unused = read[run.name]
        run.accept(finished, settings.seed)
        run.density = DensityCheck("none")
    named = [run for run in runs if isinstance(run.sampler, str)]
    if isolate is None:
        apart = [run for run in named if run.sampler in NUTS_BACKENDS]
    else:
        apart = [run for run in runs if isolate and run.sampler is not None]
    if progress:
        print(f"Validating with seed {settings.seed}, which also resumes it.", file=sys.stderr)
    # The workers close first, which is what ends the threads after Ctrl-C.
    with Store() as store, ThreadPoolExecutor(len(apart) or 1) as threads, workers(apart):
        for run in named:
            run.store = store
        # Compilers use one core each, so they run side by side. The timed draws then run alone.
        ahead = [run for run in apart if run in named]
        if progress and ahead:
            print(f"Compiling {listing(run.name for run in ahead)}", file=sys.stderr)
        list(threads.map(lambda run: _compile_and_check(run, settings), ahead))
        return settle(runs, settings, budget, start)


def _compile_and_check(run: ModelRun, settings: Settings) -> None:
    run.compile(settings)
    if not run.failure:
        run.check()


@contextmanager
def workers(runs: list[ModelRun]) -> Iterator[None]:
    """Give each run a process of its own, for as long as the context lasts."""
    with ExitStack() as stack:
        for run in runs:
            run.worker = Worker(Job, run.sampler, run.design)
            stack.callback(setattr, run, "worker", None)
            stack.callback(run.worker.close)
        yield


def settle(runs: list[ModelRun], settings: Settings, budget: float, start: float) -> Validation:
    """Run the samplers one at a time, and lengthen them until `budget` seconds after `start`."""

    def left() -> float:
        return budget - (time.perf_counter() - start)

    def draw(run: ModelRun, length: int, look: int) -> None:
        for attempt in count():
            if settings.progress:
                size = f"{settings.chains} chains of {length:,} draws"
                aim = f", target acceptance {run.raised_to}" if run.raised_to else ""
                print(f"Running {run.name!r}: {size}{aim}", file=sys.stderr)
            # Comparisons assume independent runs, so no two share a seed.
            entropy = settings.seed, zlib.crc32(ascii(run.name).encode()), look, attempt
            seed = int(np.random.SeedSequence(entropy).generate_state(1)[0]) % 2**31
            run.draw(replace(settings, draws=length, seed=seed), attempt > 0)
            if not run.take_smaller_steps(settings, left()):
                return

    for run in runs:
        if run.can_grow:
            draw(run, settings.draws, 0)
        if run.density is NOT_CHECKED and not run.failure:
            run.check()

    pairs: list[Pair] = []
    fresh = list(runs)
    for look in count(1):
        pairs = pairs_of(runs, look, pairs, fresh)
        if decide(runs, pairs) != "inconclusive":
            break
        fresh, wanted = [], _wanted_growth(runs, pairs)
        if not wanted:
            break
        for run in sorted(wanted, key=lambda run: run.cost * wanted[run]):
            held = sum(2 * one.fit.draws.values.nbytes for one in runs if one.fit)
            if length := run.affordable_draws(wanted[run], left(), held):
                draw(run, length, look)
                fresh.append(run)
    return Validation(tuple(runs), tuple(pairs), settings.seed, time.perf_counter() - start)


def planned_runs(
    model: Model,
    data: Any,
    settings: Settings,
    backends: Any,
    external: Mapping[str, Any],
    budget: float,
    timeout: float | None,
) -> list[ModelRun]:
    """A run for each backend and each set of draws, once the request has been checked."""
    check_seconds("budget", budget)
    limit = max(3 * budget, 1800) if timeout is None else timeout
    check_seconds("timeout", limit)
    samplers = named_samplers(backends)
    is_tree = type(external).__module__.startswith(("xarray", "arviz"))
    if is_tree or not isinstance(external, Mapping):
        raise ModelError("Give `external` draws a name, as in external={'mine': draws}.")
    if not (names := [*samplers, *map(str, external)]):
        raise ModelError("There is nothing to validate; name at least two backends.")
    check_names(names)
    design = checked_design(model, data, settings)
    samplers = {name: bound(sampler, model, data, design) for name, sampler in samplers.items()}
    return [ModelRun(name, samplers.get(name), model, design, limit=limit) for name in names]


def _wanted_growth(runs: list[ModelRun], pairs: list[Pair]) -> dict[ModelRun, float]:
    """The runs whose lengthening could still settle some pair, and by what factor."""
    hopeful = [run for run in runs if run.fit and (run.converged or run.can_grow)]
    if len(hopeful) < 2:
        return {}
    wanted = {run: run.growth_to_converge() for run in hopeful if not run.converged}
    for pair in pairs:
        if pair.converged and not pair.found.within_margin.all():
            factors = lengthening(pair.found, (pair.a.can_grow, pair.b.can_grow))
            both = [run for run in runs if run in (pair.a, pair.b)]
            for run, factor in zip(both, factors, strict=True):
                if factor > 1:
                    wanted[run] = max(wanted.get(run, 1.0), float(factor))
    return wanted
