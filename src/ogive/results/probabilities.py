"""The reference's probabilities for many cells and draws, quickly where the family has a table."""

import numpy as np

from ogive.arrays import Floats, Ints, chunks
from ogive.models import reference
from ogive.models.design import Design
from ogive.models.families.tabulated import between

_LEAST = 1e-15  # The table is trusted down to this probability.
_COPIED_BYTES = 300e6


def by_parameter(values: Floats) -> Floats:
    """Draws [draw, parameter] laid out to be read many times, unless the copy would be large."""
    if values.nbytes > _COPIED_BYTES or values.flags.f_contiguous:
        return values
    copy = np.empty(values.shape, order="F")
    for part in chunks(len(values), 1, 256):  # In strips, which stay in the cache.
        copy[part] = values[part]
    return copy


def probability(design: Design, values: Floats, rows: Ints, y: Ints) -> Floats:
    """[cell, draw]: the probability of category `y` at each of `rows`, or its Gaussian density."""
    if (table := design.family.cdf_table()) is None:
        return np.exp(reference.log_probability(design, values, rows, y).T, order="C")
    new = np.diff(rows, prepend=-1) != 0
    slots, x, coefficients, locations = _coefficients(design, values, rows[new])
    edges = np.array(design.family.edges(design.thresholds, rows, y), np.int64)
    used, at = np.unique(edges, return_inverse=True)
    cuts, edges = _cuts(design, values, used), np.where(edges < 0, -1, at.reshape(2, -1))
    p, work = np.empty((len(rows), len(values))), np.empty((4, len(values)))
    between(table, new, slots, x, locations, coefficients, cuts, edges, work, p)
    if (far := ~(p.min(axis=1) > _LEAST)).any():
        p[far] = np.exp(reference.log_probability(design, values, rows[far], y[far])).T
    return p


def _coefficients(design: Design, values: Floats, rows: Ints) -> tuple[Ints, Floats, Floats, int]:
    """Each [term, row]'s slot and multiplier; the draws by slot; and how many terms are mu's."""
    terms = sorted(design.terms + design.constants, key=lambda term: term.parameter != "location")
    positions, x = np.zeros((len(terms), len(rows)), int), np.ones((len(terms), len(rows)))
    for at, term in enumerate(terms):
        index = 0 if term.index is None else term.index[rows]
        x[at] = (index < term.size) * (1.0 if term.x is None else term.x[rows])
        if term.name in design.slices:
            positions[at] = design.slices[term.name].start + np.minimum(index, term.size - 1)
        else:  # A constant multiplies a row of ones.
            positions[at], x[at] = -1, x[at] * term.prior.loc
    used, slots = np.unique(positions, return_inverse=True)
    coefficients = np.ascontiguousarray(values.T[used], float)
    coefficients[used < 0] = 1.0
    locations = sum(term.parameter == "location" for term in terms)
    return slots.reshape(x.shape), x, coefficients, locations


def _cuts(design: Design, values: Floats, which: Ints) -> Floats:
    """[threshold, draw]"""
    known, positions = design.thresholds.known[which, None], design.threshold_positions[which]
    return np.ascontiguousarray(np.where(np.isnan(known), values.T[positions], known))
