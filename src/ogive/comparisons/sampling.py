"""What every comparison needs: to name samplers, and store their draws."""

from collections.abc import Iterable, Mapping
from typing import Any

from ogive._runtime.resuming import Result
from ogive.backends.base import Draws, Settings
from ogive.errors import ModelError
from ogive.fitting import Sampler, check_room, check_sampler, sampler_name
from ogive.models.design import Design
from ogive.models.lowering import lower
from ogive.models.spec import Model
from ogive.models.ties import check_ties
from ogive.own_samplers import takes_table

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
        pairs = [(sampler_name(sampler), sampler) for sampler in backends]
    for _, sampler in pairs:
        check_sampler(sampler)
    check_names([name for name, _ in pairs])
    return dict(pairs)


def check_refittable(sampler: Any) -> None:
    check_sampler(sampler)
    if takes_table(sampler):
        raise ModelError(
            "Refits hold answers out of the cells, which a function of the table cannot see; give "
            "it to `fit` and that fit to `compare`, or write it as f(design, settings)."
        )


def check_names(names: list[str]) -> None:
    if twice := [name for name in names if names.count(name) > 1]:
        raise ModelError(
            f"Two runs are called {twice[0]!r}; name each, as in "
            "backends={'first': 'gibbs', 'second': 'gibbs'}."
        )


def storable(draws: Draws) -> dict[str, Any]:
    """The fields, with each of the sampler's statistics as an entry of its own."""
    return {name: x for name, x in vars(draws).items() if name != "stats"} | draws.stats


def stored_draws(result: Result) -> Draws:
    """The inverse of storing `storable(draws)`."""
    numbers = {name: x.item() for name, x in result.items() if not x.ndim}
    stats = {name: x for name, x in result.items() if x.ndim == 2}
    return Draws(result["values"], **numbers, stats=stats)
