"""`options=`: what a user can set on the NUTS backends."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np

from ogive.arrays import Floats
from ogive.backends.base import Settings
from ogive.errors import ModelError, check_whole, suggestion
from ogive.models import heuristics
from ogive.models.design import Design
from ogive.models.outputs import from_user, outputs, to_user

_NAMES = ("target_accept", "max_depth", "starts")
_DEEPEST = 20  # A million gradients for one draw.


def with_options(settings: Settings, options: Mapping[str, Any] | None, design: Design) -> Settings:
    if not isinstance(options, Mapping | None):
        raise ModelError("Give `options` as a dict, such as {'target_accept': 0.99}.")
    options = options or {}
    for name in options:
        if name not in _NAMES:
            raise ModelError(f"There is no option {name!r}; {suggestion(name, _NAMES)}")
    if (accept := options.get("target_accept")) is not None:
        if not (isinstance(accept, Real) and 0 < float(accept) < 1):
            raise ModelError(f"Give `target_accept` between 0 and 1, such as 0.99, not {accept!r}.")
        settings = replace(settings, target_accept=float(accept))
    if (depth := options.get("max_depth")) is not None:
        check_whole("max_depth", depth, 1)
        if depth > _DEEPEST:
            raise ModelError(f"The limit of `max_depth` is {_DEEPEST}; the default is 10.")
        settings = replace(settings, max_depth=int(depth))
    if (starts := options.get("starts")) is not None:
        each = starts if isinstance(starts, Sequence) else [starts]
        settings = replace(settings, starts=tuple(_start(design, start) for start in each))
    return settings


def _start(design: Design, given: Any) -> Floats:
    """Canonical parameters. Those that are not given begin where they would have."""
    if not isinstance(given, Mapping):
        raise ModelError("Give `starts` as a dict of names and values, or a list of such dicts.")
    usual, known = heuristics.start(design), {output.name: output for output in outputs(design)}
    user, is_given = to_user(design, usual).copy(), np.zeros(design.size, bool)
    for name, value in given.items():
        if name not in known:
            raise ModelError(f"The model has no parameter {name!r}; {suggestion(name, known)}")
        at = known[name].positions
        user[at[at >= 0]] = known[name].in_order(value)[at >= 0]
        is_given[at[at >= 0]] = True
    with np.errstate(all="ignore"):
        start = np.where(is_given, from_user(design, user), usual)
    if not _is_inside(design, start):
        raise ModelError(
            "Keep the `starts` strictly within their priors, with thresholds in order."
        )
    return start


def _is_inside(design: Design, start: Floats) -> bool:
    for term in design.terms:
        lower, upper = term.prior.support
        values = start[design.sd_positions.get(term.name, design.slices[term.name])]
        if not np.all((lower < values) & (values < upper)):
            return False
    ordered = design.ordered_sets
    sets = np.split(ordered.sets.complete(ordered.values(start)), ordered.sets.offsets[1:-1])
    if not (np.isfinite(start).all() and all((np.diff(one) > 0).all() for one in sets)):
        return False
    by_name = design.split(start)
    joint: list[Any] = [
        *design.correlations,
        *(term for term in design.terms if term.has_joint_prior),
    ]
    return all(np.isfinite(part.log_prior(by_name)) for part in joint)
