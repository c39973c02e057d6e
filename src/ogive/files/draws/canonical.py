"""Named draws in the user's units, as the canonical parameters of a Design."""

from dataclasses import replace
from typing import Any

import numpy as np

from ogive.arrays import Floats
from ogive.backends.base import Draws
from ogive.diagnostics import LEAST_DRAWS
from ogive.errors import DataError, listing
from ogive.files.draws import check_chains, read_draws
from ogive.files.draws.named import NamedDraws, Variable, is_numbered, stem
from ogive.models.design import Design
from ogive.models.outputs import (
    Output,
    derived_thresholds,
    from_user,
    named,
    outputs,
    parameter_names,
)
from ogive.programs.identifiers import identifiers

_INTERCEPTS = "Intercept", "intercept"
_ROUNDING = 1e-4  # Of a known value, as a file may hold it.

Columns = dict[str, Any]  # Arrays [chain, draw], by the name of each element.


def read_for(design: Design, source: Any) -> NamedDraws:
    return read_draws(source, [output.name for output in outputs(design)])


def canonical_draws(design: Design, draws: NamedDraws) -> tuple[Draws, tuple[str, ...]]:
    """Also gives the variables that the model lacks."""
    values, unused = canonical_values(design, draws)
    check_chains(values.shape, LEAST_DRAWS)
    return Draws(values, np.nan, divergences=draws.divergences, stats=draws.stats), unused


def canonical_values(design: Design, draws: NamedDraws) -> tuple[Floats, tuple[str, ...]]:
    columns, names = _columns(design, dict(draws.variables)), parameter_names(design)
    if missing := [name for name in names if name not in columns]:
        raise DataError(
            f"they lack {listing(missing, 5)}; give the variables "
            f"{listing(output.name for output in outputs(design))}, or rename yours "
            f"({listing(draws.variables)})."
        )
    _check_known_thresholds(design, columns)
    user = np.stack([Variable(columns[name]).numbers(name) for name in names], axis=-1)
    with np.errstate(all="ignore"):  # A negative sigma becomes NaN, which never converges.
        return from_user(design, user), _unused(design, columns)


def _columns(design: Design, variables: dict[str, Variable]) -> Columns:
    in_programs, own = identifiers(design), {output.name: output for output in outputs(design)}
    for name in own:
        if name not in variables and in_programs[name] in variables:
            variables[name] = variables.pop(in_programs[name])
    if design.thresholds.rule == "free":
        _absorb_intercept(own, variables)
    columns: Columns = {}
    for name, variable in variables.items():
        columns |= _elements(own[name], variable) if name in own else variable.elements(name)
    return columns


def _absorb_intercept(own: dict[str, Output], variables: dict[str, Variable]) -> None:
    """Free thresholds take it up. In the textbook form the first is 0, and may be left out."""
    name = next((x for x in _INTERCEPTS if x in variables and x not in own), None)
    if name is None or variables[name].values.shape[2:] not in ((), (1,)):
        return
    intercept = variables[name].numbers(name).reshape(*variables[name].values.shape[:2], 1)
    given = variables.get("thresholds", Variable(intercept[..., :0]))
    cuts = np.atleast_3d(given.numbers("thresholds"))
    if cuts.shape[2] == len(own["thresholds"].positions) - 1:
        cuts = np.insert(cuts, 0, 0.0, axis=2)
    if cuts.ndim == 3 and cuts.shape[2]:
        is_whole = cuts.shape == given.values.shape
        moved = cuts - intercept
        variables["thresholds"] = (
            replace(given, values=moved) if is_whole else Variable.unlabelled(moved)
        )
        del variables[name]


def _elements(output: Output, variable: Variable) -> Columns:
    name, shape, labels = output.name, variable.values.shape, output.labels
    if labels is None and shape[2:] in ((), (1,)):
        return {name: variable.values.reshape(shape[:2])}
    if labels is None:
        raise DataError(f"{name!r} has shape {shape}; give it as [chain, draw].")
    if len(shape) == 2:  # A vector of one.
        variable, shape = Variable.unlabelled(variable.values[..., None]), (*shape, 1)
    estimated = [x for x, at in zip(labels, output.positions, strict=True) if at >= 0]
    given = variable.labels[0]
    known = given is not None and len(shape) == 3 and set(given) & set(labels)
    if known and (set(given or ()) <= set(labels) or not is_numbered(given)):
        return variable.elements(name)
    if len(shape) > 3 or shape[2] not in (len(labels), len(estimated)):
        raise DataError(
            f"{name!r} has shape {shape}; give it as [chain, draw, level] with the levels "
            f"{listing(labels)}."
        )
    if not is_numbered(given):
        raise DataError(f"{name!r} has no level {listing(given or (), 5)}; use {listing(labels)}.")
    in_order = labels if shape[2] == len(labels) else estimated
    return replace(variable, labels=(in_order,)).elements(name)


def _unused(design: Design, columns: Columns) -> tuple[str, ...]:
    """The variables, or the levels of known ones, that take no part in the comparison."""
    used, known = set(), named(design, np.zeros(design.size))
    derived = derived_thresholds(design)
    for output in outputs(design):
        elements = output.element_names(), output.positions, np.ravel(known[output.name])
        for name, position, value in zip(*elements, strict=True):
            if (
                position >= 0
                or name in derived
                or (name in columns and _equals(columns[name], name, value))
            ):
                used.add(name)
    unused = (name if stem(name) in known else stem(name) for name in columns if name not in used)
    return tuple(dict.fromkeys(unused))


def _equals(values: Any, name: str, known: float) -> bool:
    return np.allclose(Variable(values).numbers(name), known, atol=_ROUNDING)


def _check_known_thresholds(design: Design, columns: Columns) -> None:
    if design.thresholds.rule == "none":
        return
    names = outputs(design)[0].element_names()
    for name, known in zip(names, design.thresholds.known, strict=True):
        given = name in columns and not np.isnan(known)
        if given and not _equals(columns[name], name, known):
            raise DataError(f"this model fixes {name!r} at {known:g}; put the draws on that scale.")
