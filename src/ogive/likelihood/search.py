"""The search for the highest of several maxima."""

import numpy as np

from ogive.arrays import Floats
from ogive.backends.starts import starts
from ogive.errors import DataError
from ogive.likelihood.surface import Surface
from ogive.models import reference
from ogive.models.design import Design, Term
from ogive.models.terms import MonotonicTerm

_SAME_MAXIMUM = 0.5  # In latent units: a coefficient that differs by less is not worth a search.


def best_directions(design: Design) -> tuple[Surface, Floats, Floats]:
    """The highest maximum and its surface, with each monotonic term turned while that gains."""

    def attempt(falling: frozenset[str]) -> tuple[float, Surface, Floats, Floats]:
        surface = Surface(design, falling)
        values, free = highest_maximum(surface)
        return float(reference.log_likelihood(design, values)), surface, values, free

    best = attempt(frozenset())
    names = [term.name for term in design.terms if isinstance(term, MonotonicTerm)]
    while others := [attempt(best[1].falling ^ {name}) for name in names]:
        if (turned := max(others, key=lambda found: found[0]))[0] <= best[0]:
            break
        best = turned
    return best[1:]


def highest_maximum(surface: Surface) -> tuple[Floats, Floats]:
    """The best of the maxima from starts that differ in kind, and from crossing those."""
    design, found = surface.design, []

    def height(maximum: tuple[Floats, Floats]) -> float:
        return float(reference.log_likelihood(design, maximum[0]))

    def climb(start: Floats) -> None:
        if maximum := surface.maximum(start):  # A poor start may lead nowhere.
            found.append(maximum)
            found.sort(key=height, reverse=True)

    for start in starts(design):
        climb(start)
    if not found:
        raise DataError("The search for the maximum did not settle; use ogive.fit instead.")
    for other, _ in found[1:]:
        for term in design.terms:
            if (crossed := _crossed(design, term, found[0][0], other)) is not None:
                climb(crossed)
    return found[0]


def _crossed(design: Design, term: Term, best: Floats, other: Floats) -> Floats | None:
    """The best maximum with a slope from another, or with those of its levels that fit better."""
    own, cells = design.slices[term.name], design.cells
    taken = np.abs(other[own] - best[own]) > _SAME_MAXIMUM * design.unit
    start = best.copy()
    start[own] = other[own]
    if term.index is not None and taken.any():
        with np.errstate(all="ignore"):
            new, old = (
                reference.log_probability(design, x, cells.row, cells.y) for x in (start, best)
            )
        gain = np.bincount(term.index[cells.row], cells.count * (new - old), term.size + 1)
        taken &= gain[: term.size] > 0
    start[own] = np.where(taken, other[own], best[own])
    return start if taken.any() else None
