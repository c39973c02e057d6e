"""`check_steps`: which step of a sampler fails to leave the posterior invariant.

True values are a draw from the posterior of the data that they generate (Geweke 2004). A correct
step keeps them one, so the states before it, after it and after it again are a stationary chain:
the last is distributed as the first, and the second move as the first move. Each run simulates
afresh, so the runs are independent, and no chain has to mix.
"""

import copy
import itertools
import math
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass
from typing import Any

import numpy as np

from ogive import limits
from ogive._runtime.isolation import cause
from ogive._runtime.parallel import run_tasks
from ogive._runtime.resuming import Store
from ogive.arrays import Floats
from ogive.comparisons.samplers.invariance import LOG_LIKELIHOOD, Invariance, Walks
from ogive.comparisons.simulators import Simulate, check_simulate, simulated_by
from ogive.errors import ModelError, check_whole, suggestion
from ogive.files.draws.named import Variable
from ogive.fitting import checked_settings, sampler_name
from ogive.own_samplers import seeded_call

Step = Callable[..., Any]
_BATCH = 250  # Runs in a task.
_MOST_FOLLOWED = 100  # Elements of a variable. Latent scores can be very many.
_MOST_DATA = 20  # Elements of an array.


def check_steps(
    steps: Mapping[str, Step] | Sequence[Step],
    simulate: Simulate,
    *,
    log_likelihood: Callable[..., Any] | None = None,
    runs: int = 4000,
    repeats: int = 2,
    seed: int | None = None,
    executor: Executor | None = None,
    timeout: float = limits.SILENT_SECONDS,
    progress: bool = False,
) -> Invariance:
    """Test each step on its own. The verdict is "invariant", "not invariant" or "inconclusive".

    Args:
        steps: Functions `step(state, data, rng)` by name. `state` is a dict of all the variables.
            Each returns a dict of those that it has updated, or changes `state` in place.
        simulate: `simulate(rng)` returns a whole state drawn from the prior, and data from that.
        log_likelihood: `log_likelihood(state, data)`. It shows best a step that misuses the data.
        runs: The number of states to try each step on.
        repeats: How often a step is applied in one move. More helps with one that moves little.
        seed: Decides the result, on any executor. Without one, a seed is drawn and recorded.
        executor: Where the runs are made. By default, on a process for each core.
        timeout: The seconds with no batch of runs finishing, after which a step counts as hung.
        progress: Show progress on stderr.
    """
    start, named = time.perf_counter(), _named(steps)
    check_whole("runs", runs, 2)
    check_whole("repeats", repeats, 1)
    seed = checked_settings(1, 4, None, seed, False).seed
    check_simulate(simulate, seed)
    plan = _Plan(named, simulate, log_likelihood, repeats, seed)
    with Store() as store:
        results = run_tasks(
            _batch,
            [(plan, first, min(first + _BATCH, runs)) for first in range(0, runs, _BATCH)],
            executor=executor,
            store=store,
            timeout=timeout,
            progress=progress,
            label="steps",
        )
    names = results[0]["names"].tolist()
    walks = {}
    for at, name in enumerate(named):
        problem = next(filter(None, (str(result["problems"][at]) for result in results)), "")
        states = np.concatenate([result["states"][:, at] for result in results])
        walks[name] = Walks(names, states, problem)
    return Invariance(walks, seed, time.perf_counter() - start)


def _named(steps: Any) -> dict[str, Step]:
    if isinstance(steps, list | tuple) and len({*map(sampler_name, steps)}) == len(steps):
        steps = {sampler_name(step): step for step in steps}
    if not (isinstance(steps, Mapping) and steps and all(map(callable, steps.values()))):
        raise ModelError("Give the steps by name, as in {'mu': update_mu, 'tau': update_tau}.")
    return {str(name): step for name, step in steps.items()}


@dataclass(frozen=True)
class _Plan:
    steps: dict[str, Step]
    simulate: Simulate
    log_likelihood: Callable[..., Any] | None
    repeats: int
    seed: int


def _batch(plan: _Plan, first: int, stop: int) -> dict[str, Any]:
    """States [run, step, before and after each of two moves, element], NaN where a step failed."""
    states, problems = [], [""] * len(plan.steps)
    # Every run follows the elements of the data that one and the same simulation has.
    truth, data = simulated_by(plan.simulate, np.random.default_rng(plan.seed))
    names = [name for key, value in truth.items() for name in _element_names(key, value)]
    names += [LOG_LIKELIHOOD] * (plan.log_likelihood is not None)
    of_data = _of_data(data)
    for run in range(first, stop):
        rng = np.random.default_rng([plan.seed, run, 0])
        walks = np.full((len(plan.steps), 3, len(names) + len(of_data)), np.nan)
        with np.errstate(all="ignore"):  # Priors reach values that no real data would.
            truth, data = simulated_by(plan.simulate, rng)
            own = _of_data(data)
            walks[..., len(names) :] = np.nan_to_num([own.get(name, 0.0) for name in of_data])
            for at, name in enumerate(plan.steps):
                try:
                    walks[at, :, : len(names)] = list(_walk(plan, name, truth, data, rng))
                except Exception as error:  # It is reported, and the other steps go on.
                    problems[at] = problems[at] or cause(error)
        states.append(walks)
    return {"states": np.array(states), "problems": problems, "names": names + list(of_data)}


def _walk(
    plan: _Plan, name: str, truth: dict[str, Any], data: Any, rng: np.random.Generator
) -> Iterator[Floats]:
    state, data = copy.deepcopy((truth, data))
    for repeats in 0, plan.repeats, plan.repeats:
        for _ in range(repeats):
            returned = seeded_call(plan.steps[name], (state, data), rng, "rng")
            state.update(_updates(name, returned, truth))
        followed = [_spaced(np.ravel(state[key])) for key in truth]
        if plan.log_likelihood is not None:
            followed.append([np.sum(plan.log_likelihood(state, data))])
        yield np.concatenate(followed, dtype=float)


def _updates(name: str, returned: Any, truth: dict[str, Any]) -> Mapping[str, Any]:
    if returned is not None and not isinstance(returned, Mapping):
        if name not in truth:
            raise ModelError("Have it return a dict of the variables that it updates")
        returned = {name: returned}  # A step that is named after its variable.
    for key, value in (returned or {}).items():
        if key not in truth:
            raise ModelError(f"`simulate` gives no {key!r}; {suggestion(key, truth)}")
        if np.size(value) != np.size(truth[key]):
            raise ModelError(f"It gave {key!r} the shape {np.shape(value)}; keep its shape")
    return returned or {}


def _element_names(name: str, value: Any) -> list[str]:
    return _spaced(Variable.unlabelled(np.asarray(value)[None, None]).element_names(name))


def _of_data(data: Any, name: str = "data") -> dict[str, float]:
    """Some of the numbers in an array, or in a table, a dict or a tuple of them."""
    if isinstance(data, tuple) or hasattr(data, "items"):
        parts = enumerate(data) if isinstance(data, tuple) else data.items()
        if getattr(data, "ndim", 2) == 2:  # A Series is an array.
            return {k: x for at, part in parts for k, x in _of_data(part, f"{name}.{at}").items()}
    try:
        values = np.asarray(data, float).ravel()
    except TypeError, ValueError:
        return {}
    places = _spaced(range(len(values)), _MOST_DATA)
    summary = {f"the mean of {name}": values.mean()} if len(values) > 1 else {}
    return {f"{name}[{at}]": values[at] for at in places} | summary


def _spaced(elements: Any, most: int = _MOST_FOLLOWED) -> Any:
    """At most so many. A step with no factor in common with their number meets every column."""
    steps = itertools.count(math.ceil(len(elements) / most) or 1)
    return elements[:: next(step for step in steps if math.gcd(step, len(elements)) == 1)]
