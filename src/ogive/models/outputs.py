"""The names and units that users see, and the way between them and the canonical parameters."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from ogive.arrays import Bools, Floats, Ints
from ogive.errors import ModelError, listing
from ogive.models.coding import Shift
from ogive.models.correlation import Correlation
from ogive.models.design import Design, Term
from ogive.models.table import label

_SYMBOLS = {"location": "mu", "scale": "sigma"}  # A link's shapes go by their own names.


@dataclass(frozen=True, eq=False)
class Output:
    """One named result. Without labels it is a single number."""

    name: str
    dimension: str | None
    labels: list[str] | None
    positions: np.ndarray  # Each element's canonical parameter, or -1 if it is not estimated.

    def element_names(self) -> list[str]:
        return [self.name] if self.labels is None else [f"{self.name}[{x}]" for x in self.labels]

    def in_order(self, value: Any) -> Floats:
        """One value for all elements, or one for each: in order, or by label."""
        name, size = self.name, len(self.positions)
        if self.labels and isinstance(value, Mapping | pd.Series):
            by_label = {label(key): number for key, number in value.items()}
            if set(by_label) != set(self.labels):
                raise ModelError(
                    f"Give {name!r} a list, or a value for each of {listing(self.labels)}."
                )
            value = [by_label[text] for text in self.labels]
        try:
            numbers = np.asarray(value, float).ravel()
        except TypeError, ValueError:
            raise ModelError(f"Give {name!r} a number, or a list of them in order.") from None
        if len(numbers) not in (1, size):
            raise ModelError(f"Give {name!r} {size} values, not {len(numbers)}.")
        return np.broadcast_to(numbers, size)


def symbol(parameter: str) -> str:
    return _SYMBOLS.get(parameter, parameter)


def output_name(design: Design, term: Term) -> str:
    """A term that is all there is to mu or sigma goes by that name."""
    alone = sum(t.parameter == term.parameter for t in design.terms + design.constants) == 1
    return symbol(term.parameter) if alone and term.coding.baseline else term.name


def outputs(design: Design) -> list[Output]:
    """Thresholds, unpooled terms and SDs first; then the group effects, which can be many."""
    first: list[Output] = []
    last: list[Output] = []
    if design.thresholds.rule != "none":
        labels = _threshold_labels(design)
        first.append(Output("thresholds", "threshold", labels, design.threshold_positions))
    every = np.arange(design.size)
    for term in design.terms + design.constants:
        where = design.slices.get(term.name)
        positions = np.full(term.size, -1) if where is None else every[where]
        output = Output(output_name(design, term), *term.axis(design.factors), positions)
        (last if term.coding.grouped or term.pooled else first).append(output)
    for unknown in (unknown for unknown in design.unknowns if not unknown.shape):
        first.append(Output(unknown.name, None, None, every[design.layout[unknown.name]]))
    return first + last


def parameter_names(design: Design) -> list[str]:
    """The name of the output that each canonical parameter becomes."""
    names = np.empty(design.size + 1, object)
    for output in outputs(design):
        names[output.positions] = output.element_names()
    return names[:-1].tolist()


def derived_thresholds(design: Design) -> dict[str, int]:
    """The name and the place of each threshold that follows from a structure."""
    if not design.thresholds.structure:
        return {}
    names = outputs(design)[0].element_names()
    return {names[at]: at for at in np.flatnonzero(~design.thresholds.estimated).tolist()}


def _threshold_labels(design: Design) -> list[str]:
    by, names = design.thresholds.by, design.levels.labels
    prefixes = [f"{label}: " for label in design.factors[by].labels] if by else [""]
    return [
        f"{prefix}{names[below]}|{names[above]}"
        for prefix, order in zip(prefixes, design.thresholds.levels.tolist(), strict=True)
        for below, above in pairwise(order)
        if above >= 0
    ]


def to_user(design: Design, values: Floats) -> Floats:
    """Canonical parameters [..., size] in the user's units, each staying in its position."""
    if is_plain(design):
        return values
    user = values.copy()
    for unknown in design.unknowns:
        if unknown.spread != 1:
            user[..., design.layout[unknown.name]] /= unknown.spread
    sigma = user[..., sigma_slice(design)]
    np.exp(sigma, out=sigma)
    for term in design.terms + design.constants:
        for shift in term.coding.shifts:
            _apply(design, user, term, shift, design.coefficients(values, term))
    for one, matrix in uncentrings(design).items():
        one.transform(design.split(user), matrix)
    return user


def uncentrings(design: Design) -> dict[Correlation, Floats]:
    """The matrix that takes a group's correlated effects to the predictors' zero, if they move."""
    terms, matrices = {term.name: term for term in design.terms}, dict[Correlation, Floats]()
    for one in design.correlations:
        for column, name in enumerate(one.terms):
            for shift in terms[name].coding.shifts:
                matrix = matrices.setdefault(one, np.eye(len(one.terms)))
                matrix[one.terms.index(shift.target), column] += shift.weight[0]
    return matrices


def from_user(design: Design, user: Floats) -> Floats:
    """The inverse of `to_user`."""
    values = user.astype(float)
    sigma = values[..., sigma_slice(design)]
    np.log(sigma, out=sigma)
    for one, matrix in uncentrings(design).items():
        one.transform(design.split(values), np.linalg.inv(matrix))
    # A term shifts only terms of lower degree, so the highest is already right.
    every = design.terms + design.constants
    for term in sorted(every, key=lambda t: -len(t.coding.variables)):
        for unknown in term.unknowns if term.name in design.slices else ():
            values[..., design.layout[unknown.name]] *= unknown.spread
        for shift in term.coding.shifts:
            _apply(design, values, term, shift, -design.coefficients(values, term))
    return values


def named(design: Design, user: Floats) -> Mapping[str, Floats]:
    """Each output's values [..., labels] or [...], known ones included, from `to_user`'s."""
    known = {"thresholds": design.thresholds.complete(user[..., design.threshold_slice])}
    for term in design.constants:
        name, value = output_name(design, term), design.coefficients(user, term)
        known[name] = np.exp(value) if name == "sigma" else value / term.coding.spread
    result = {}
    for output in outputs(design):
        start, stop = output.positions[0], output.positions[-1] + 1
        value = known[output.name] if output.name in known else user[..., start:stop]
        result[output.name] = value[..., 0] if output.labels is None else value
    return result


def sigma_slice(design: Design) -> slice:
    """The canonical parameters that are log sigma, and are reported as sigma."""
    terms = (t for t in design.terms if t.coding.baseline and output_name(design, t) == "sigma")
    return next((design.slices[term.name] for term in terms), slice(0))


def is_plain(design: Design) -> bool:
    """Whether the user's units are the canonical ones."""
    terms = design.terms + design.constants
    return not any(term.coding.parts or output_name(design, term) == "sigma" for term in terms)


def _apply(design: Design, user: Floats, term: Term, shift: Shift, coefficients: Floats) -> None:
    change = coefficients[..., shift.of] * (shift.weight / term.coding.spread)
    if shift.target != "thresholds":
        np.add.at(user[..., design.slices[shift.target]], (..., shift.to), change)  # type: ignore[arg-type]
    elif term.moves_mu:  # For the scale, sigma stays 1 at the centre.
        moved = moved_thresholds(design, term)[design.thresholds.estimated]
        user[..., design.threshold_slice] -= change.sum(axis=-1, keepdims=True) * moved


def moved_thresholds(design: Design, term: Term) -> Bools:
    """The thresholds that a term of mu acts on."""
    steps = design.thresholds.steps
    return steps >= 0 if term.step is None else steps == term.step


def recentred(design: Design) -> Ints:
    """The parameters that depend on where some predictor's zero is."""
    moved = np.zeros(design.size, bool)
    for term in design.terms + design.constants:
        for shift in term.coding.shifts:
            if shift.target != "thresholds":
                moved[design.slices[shift.target]][shift.to] = True
            elif term.moves_mu:
                moved[design.threshold_slice] = True
    for one in uncentrings(design):
        moved[[design.layout[name].start for name in one.sd_names + one.names]] = True
    return np.flatnonzero(moved)
