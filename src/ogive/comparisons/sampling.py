"""What every comparison needs: to name samplers, run them, and store their draws."""

import time
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from typing import Any, cast

import numpy as np

from ogive._runtime.resuming import Result
from ogive.arrays import Floats
from ogive.backends import check_backend
from ogive.backends.base import Backend, Draws, Settings
from ogive.errors import BackendError, ModelError
from ogive.fitting import check_room, sample
from ogive.models.design import Design
from ogive.models.lowering import lower
from ogive.models.spec import Model
from ogive.models.ties import check_ties

Sampler = str | Backend | Callable[[Design, Settings], Draws | Floats]
Backends = Iterable[Sampler] | Mapping[str, Sampler]


def checked_design(model: Model, data: Any, settings: Settings) -> Design:
    """The lowered model, unless its draws would not fit in memory or ties would collapse it."""
    design = lower(model, data)
    check_room(design, settings)
    check_ties(design)
    return design


def named_samplers(backends: Any) -> dict[str, Sampler]:
    """One or more samplers, by the user's names or else their own."""
    if isinstance(backends, str) or not isinstance(backends, Iterable):
        backends = [backends]
    if isinstance(backends, Mapping):
        pairs = [(str(name), sampler) for name, sampler in backends.items()]
    else:
        pairs = [(_name(sampler), sampler) for sampler in backends]
    for _, sampler in pairs:
        check_sampler(sampler)
    check_names([name for name, _ in pairs])
    return dict(pairs)


def check_sampler(sampler: Any) -> None:
    if not (callable(sampler) or hasattr(sampler, "sample")):
        check_backend(sampler)


def check_names(names: list[str]) -> None:
    if twice := [name for name in names if names.count(name) > 1]:
        raise ModelError(
            f"Two runs are called {twice[0]!r}; name each, as in "
            "backends={'first': 'gibbs', 'second': 'gibbs'}."
        )


def _name(sampler: Sampler) -> str:
    if isinstance(sampler, str):
        return sampler
    return getattr(sampler, "__name__", type(sampler).__name__)


def run_backend(sampler: Sampler, design: Design, settings: Settings) -> Draws:
    """Draws from a named backend, an object like one, or a user's function."""
    if isinstance(sampler, str):
        return sample(sampler, design, settings)
    start, backend = time.perf_counter(), cast(Any, sampler)
    result = getattr(backend, "sample", backend)(design, settings)
    draws = result if isinstance(result, Draws) else Draws(result, time.perf_counter() - start)
    values = np.asarray(draws.values, float)
    if values.shape[2:] != (design.size,) or len(values) < 1 or values.shape[1] < 4:
        raise BackendError(
            f"It returned an array of shape {values.shape}; return the canonical parameters as "
            f"[chain, draw, {design.size}], with 4 or more draws."
        )
    return replace(draws, values=values)


def storable(draws: Draws) -> dict[str, Any]:
    """The fields, with each of the sampler's statistics as an entry of its own."""
    return {name: x for name, x in vars(draws).items() if name != "stats"} | draws.stats


def stored_draws(result: Result) -> Draws:
    """The inverse of storing `storable(draws)`."""
    numbers = {name: x.item() for name, x in result.items() if not x.ndim}
    stats = {name: x for name, x in result.items() if x.ndim == 2}
    return Draws(result["values"], **numbers, stats=stats)
