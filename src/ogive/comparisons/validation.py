"""`validate`: run several samplers on one model, and lengthen them until they can be judged."""

import sys
import time
import zlib
from collections.abc import Iterable, Mapping
from dataclasses import replace
from itertools import combinations, count
from math import comb
from numbers import Real
from typing import Any

import numpy as np

from ogive.backends import DEFAULT_BACKENDS, check_backend
from ogive.comparisons.agreement import FALSE_ALARMS, differences, lengthening
from ogive.comparisons.density_check import DensityCheck
from ogive.comparisons.external import read_draws
from ogive.comparisons.runs import Run, Sampler
from ogive.comparisons.verdict import Pair, Validation, decide
from ogive.errors import ModelError
from ogive.fitting import checked_settings
from ogive.models.lowering import lower
from ogive.models.spec import Model
from ogive.results.fit import Fit


def validate(
    model: Model,
    data: Any,
    backends: Iterable[Sampler] | Mapping[str, Sampler] = DEFAULT_BACKENDS,
    *,
    external: Mapping[str, Any] | None = None,
    chains: int = 4,
    draws: int = 1000,
    seed: int | None = None,
    budget: float = 600.0,
    progress: bool = False,
) -> Validation:
    """Say whether samplers agree on a posterior: "agree", "disagree" or "inconclusive".

    Args:
        model: What to fit.
        data: A DataFrame.
        backends: Backends' names, or functions `f(design, settings)` that return canonical draws
            [chain, draw, parameter]. A mapping gives each a name of your choice.
        external: Finished draws by name, in the names and units that a fit reports: each an
            ArviZ tree, a dict of arrays, a DataFrame, or the path of a netCDF or CSV file.
        chains: The number of chains of each backend.
        draws: The draws kept in each chain at first. Runs that need more are repeated with more.
        seed: Decides the draws. Without one, a seed is drawn and recorded in the result.
        budget: Seconds in all. Each backend runs once regardless; a longer run starts only if it
            should end in time.
        progress: Show progress on stderr.
    """
    start = time.perf_counter()
    settings = checked_settings(chains, draws, None, seed, progress)
    if not (isinstance(budget, Real) and budget >= 0):
        raise ModelError(f"Give `budget` as a number of seconds, 0 or more, not {budget!r}.")
    external = {} if external is None else external
    runs = _planned_runs(backends, external)
    design = lower(model, data)
    given = {str(name): read_draws(design, source, name) for name, source in external.items()}

    def draw(run: Run, length: int, look: int) -> None:
        if progress:
            print(f"Running {run.name!r}: {chains} chains of {length:,} draws", file=sys.stderr)
        # Comparisons assume independent runs, so no two share a seed.
        entropy = settings.seed, zlib.crc32(ascii(run.name).encode()), look
        own = int(np.random.SeedSequence(entropy).generate_state(1)[0]) % 2**31
        run.draw(model, design, replace(settings, draws=length, seed=own))

    for run in runs:
        if run.sampler is None:
            run.accept(Fit(model, design, given[run.name], run.name, settings.seed))
            run.density = DensityCheck("none")
        else:
            draw(run, settings.draws, 0)

    pairs: list[Pair] = []
    fresh = list(runs)
    for look in count(1):
        # Each look may spend half of what is left of the false alarms.
        level = FALSE_ALARMS / 2**look / max(comb(len(runs), 2), 1)
        pairs = _updated_pairs(runs, pairs, fresh, level)
        if decide(runs, pairs) != "inconclusive":
            break
        fresh, wanted = [], _wanted_growth(runs, pairs)
        if not wanted:
            break
        for run in sorted(wanted, key=lambda run: run.cost * wanted[run]):
            held = sum(2 * one.fit.draws.values.nbytes for one in runs if one.fit)
            left = budget - (time.perf_counter() - start)
            if length := run.affordable_draws(wanted[run], left, held):
                draw(run, length, look)
                fresh.append(run)
    return Validation(tuple(runs), tuple(pairs), settings.seed, time.perf_counter() - start)


def _planned_runs(backends: Any, external: Mapping[str, Any]) -> list[Run]:
    if isinstance(backends, str) or not isinstance(backends, Iterable):
        backends = [backends]
    if isinstance(backends, Mapping):
        runs = [Run(str(name), sampler) for name, sampler in backends.items()]
    else:
        runs = [Run(_name(sampler), sampler) for sampler in backends]
    for run in runs:
        if not (callable(run.sampler) or hasattr(run.sampler, "sample")):
            check_backend(run.sampler)  # type: ignore[arg-type]
    if type(external).__module__.startswith(("xarray", "arviz")) or not isinstance(
        external, Mapping
    ):
        raise ModelError("Give `external` draws a name, as in external={'mine': draws}.")
    runs += [Run(str(name), None) for name in external]
    names = [run.name for run in runs]
    if not names:
        raise ModelError("There is nothing to validate; name at least two backends.")
    if twice := [name for name in names if names.count(name) > 1]:
        raise ModelError(
            f"Two runs are called {twice[0]!r}; name each, as in "
            "backends={'first': 'gibbs', 'second': 'gibbs'}."
        )
    return runs


def _name(sampler: Sampler) -> str:
    if isinstance(sampler, str):
        return sampler
    return getattr(sampler, "__name__", type(sampler).__name__)


def _updated_pairs(runs: list[Run], old: list[Pair], fresh: list[Run], level: float) -> list[Pair]:
    """Test each pair of runs once: again only if one of them has new draws."""
    kept = {(p.a, p.b): p for p in old if p.a not in fresh and p.b not in fresh}
    return [
        kept.get((a, b)) or Pair(a, b, differences(a.sample, b.sample), level)
        for a, b in combinations(runs, 2)
        if a.sample and b.sample
    ]


def _wanted_growth(runs: list[Run], pairs: list[Pair]) -> dict[Run, float]:
    """The runs whose lengthening could still settle some pair, and by what factor."""
    hopeful = [run for run in runs if run.fit and (run.converged or run.can_grow)]
    if len(hopeful) < 2:
        return {}
    wanted = {run: run.growth_to_converge() for run in hopeful if not run.converged}
    for pair in pairs:
        if pair.converged and not pair.found.within_margin.all():
            factors = lengthening(pair.found, (pair.a.can_grow, pair.b.can_grow))
            for run, factor in zip((pair.a, pair.b), factors, strict=True):
                if factor > 1:
                    wanted[run] = max(wanted.get(run, 1.0), float(factor))
    return wanted
