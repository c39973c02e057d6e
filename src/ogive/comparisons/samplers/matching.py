"""Lining up several runs' variables, element by element."""

from collections.abc import Collection
from dataclasses import dataclass, replace

import numpy as np

from ogive.arrays import Bools, Floats
from ogive.comparisons.samplers.quantities import Layout
from ogive.errors import DataError, listing, suggestion
from ogive.files.draws.named import Labels, Variable, is_numbered
from ogive.files.draws.naming import Runs

_ROUNDING = 1e-5  # Relative: that of six digits in a file, with room to spare.
_NOISE = 1e-12  # What rounding may leave of a zero.
_REPEATS = 10  # Of each value on average, in a variable that takes few values.
_FEW_VALUES = 16  # That rounding gives a constant.
_LOOKED_AT = 400  # Draws, to tell quickly that a variable is continuous.


@dataclass(frozen=True, eq=False)
class Matched:
    names: list[str]
    values: dict[str, Floats]  # By run: [chain, draw, name].
    layout: Layout
    unused: dict[str, tuple[str, ...]]  # By run: the variables that some other lacks.


def aligned(runs: Runs) -> Runs:
    """Each variable that several runs have, with its axes and levels in one order and naming."""
    variables = {run: dict(draws.variables) for run, draws in runs.items()}
    for name in dict.fromkeys(name for held in variables.values() for name in held):
        holders = [run for run in runs if name in variables[run]]
        leader = max(holders, key=lambda run: _detail(variables[run][name]))
        model = variables[leader][name]
        for run in holders:
            # One that does not match may yet be replaced by a derived one, or be left out.
            variables[run][name] = _like(model, variables[run][name]) or variables[run][name]
    return {run: replace(draws, variables=variables[run]) for run, draws in runs.items()}


def _detail(variable: Variable) -> tuple[int, int, bool]:
    """True labels name the elements best, and then the numbers that Stan and JAGS print."""
    from_one = variable.first_index == 1 or any(x and x[0] == "1" for x in variable.labels)
    return sum(not is_numbered(x) for x in variable.labels), len(variable.labels), from_one


def _like(model: Variable, variable: Variable) -> Variable | None:
    values, labels, shape = variable.values, variable.labels, model.values.shape[2:]
    if variable.dims != model.dims and sorted(variable.dims) == sorted(model.dims):
        order = [variable.dims.index(name) for name in model.dims]
        values = values.transpose(0, 1, *(2 + at for at in order))
        labels = tuple(labels[at] for at in order)
    if values.shape[2:] != shape:
        single = np.prod(shape) == np.prod(values.shape[2:]) == 1
        return replace(model, values=values.reshape(values.shape[:2] + shape)) if single else None
    for axis, (wanted, given) in enumerate(zip(model.labels, labels, strict=True), 2):
        if wanted != given and _same_levels(wanted, given):
            place = {label: at for at, label in enumerate(given or ())}
            values = values.take([place[label] for label in wanted or ()], axis)
        elif wanted != given and not (is_numbered(wanted) or is_numbered(given)):
            return None
    return replace(model, values=values)


def _same_levels(a: Labels, b: Labels) -> bool:
    return a is not None and b is not None and len(set(a)) == len(a) and set(a) == set(b)


def matched(runs: Runs, wanted: Collection[str] | None) -> Matched:
    """The variables that all runs have, or else those `wanted`, side by side."""
    runs = aligned(runs)
    shared = _shared(runs, wanted)
    names: list[str] = []
    parts: list[list[Floats]] = []
    blocks, neighbours = {}, []
    for name in shared:
        elements, flat = _flattened(name, {run: x.variables[name] for run, x in runs.items()})
        start = len(names)
        names += elements
        parts.append(flat)
        if len(elements) > 1:
            blocks[name] = slice(start, len(names))
            if all((np.diff(values) > 0).all() for values in flat):
                neighbours += [(at - 1, at) for at in range(start + 1, len(names))]
    if not names:
        raise DataError(f"{listing(shared)} hold no numbers; give variables that do.")
    values = [np.concatenate(own, axis=2) for own in zip(*parts, strict=True)]
    _undo_rounding(values)
    unused = {
        run: () if wanted else tuple(name for name in draws.variables if name not in shared)
        for run, draws in runs.items()
    }
    return Matched(names, dict(zip(runs, values, strict=True)), Layout(blocks, neighbours), unused)


def _shared(runs: Runs, wanted: Collection[str] | None) -> list[str]:
    for name in wanted or ():
        for run, draws in runs.items():
            if name not in draws.variables:
                raise DataError(f"{run!r} has no {name!r}; {suggestion(name, draws.variables)}")
    names = dict.fromkeys(wanted or next(iter(runs.values())).variables)
    shared = [name for name in names if all(name in x.variables for x in runs.values())]
    if not shared:
        held = "; ".join(f"{run!r} has {listing(x.variables, 6)}" for run, x in runs.items())
        raise DataError(f"The runs share no variable ({held}); use `rename` or `derived`.")
    return shared


def _flattened(name: str, by_run: dict[str, Variable]) -> tuple[list[str], list[Floats]]:
    """The elements' names, and each run's draws [chain, draw, element]."""
    (first, model), *others = by_run.items()
    elements = model.element_names(name)
    for run, variable in others:
        if (own := variable.element_names(name)) != elements:
            raise DataError(
                f"{name!r} has the {len(elements):,} elements {listing(elements, 4)} in {first!r}, "
                f"and the {len(own):,} elements {listing(own, 4)} in {run!r}; match them with "
                "`rename` or `derived`, or leave it out of `variables`."
            )
    flat = [x.numbers(name).reshape(*x.values.shape[:2], len(elements)) for x in by_run.values()]
    unset = np.all([np.isnan(x).all(axis=(0, 1)) for x in flat], axis=0)  # Stan leaves these NaN.
    kept = np.flatnonzero(~unset)
    return [elements[at] for at in kept], [x[..., kept] for x in flat] if unset.any() else flat


def _undo_rounding(runs: list[Floats]) -> None:
    """In place. Ranks would tell 1/3 in a file from 1/3 in memory, and 1 from 1 + 1e-16."""
    for at in np.flatnonzero(np.all([_may_be_discrete(values) for values in runs], axis=0)):
        known = np.empty(0)
        for values in runs:
            levels, level = np.unique(values[..., at], return_inverse=True)
            if not np.isfinite(levels).all() or _REPEATS * len(levels) > level.size:
                continue
            levels = _snapped(_without_noise(levels), known)
            values[..., at] = levels[level]
            known = np.union1d(known, levels)


def _may_be_discrete(values: Floats) -> Bools:
    flat = values.reshape(-1, values.shape[2])
    some = np.sort(flat[:: max(1, len(flat) // _LOOKED_AT)], axis=0)
    return (some[1:] == some[:-1]).mean(axis=0) > 0.5


def _without_noise(levels: Floats) -> Floats:
    size, is_whole = np.abs(levels).max(), (levels % 1 == 0).all()
    if size < _NOISE and (len(levels) > 1 and levels[0] <= 0 <= levels[-1]):
        return np.zeros(len(levels))
    if len(levels) <= _FEW_VALUES and np.ptp(levels) <= _ROUNDING * size and not is_whole:
        return np.full(len(levels), np.median(levels))
    return levels


def _snapped(levels: Floats, known: Floats) -> Floats:
    """Each level, or the known one that differs from it only by rounding."""
    if not len(known):
        return levels
    nearest = known[np.searchsorted((known[1:] + known[:-1]) / 2, levels)]
    spacing = min(np.diff(np.unique(x)).min(initial=np.inf) for x in (levels, known))
    close = np.abs(nearest - levels) <= np.minimum(_ROUNDING * np.abs(levels), spacing / 10)
    return np.where(close & ((levels % 1 != 0) | (nearest % 1 != 0)), nearest, levels)
