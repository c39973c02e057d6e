"""The reference's probabilities for many cells and draws, from a table of its own CDF.

The table is a polynomial on each of many short pieces, good to about 11 digits in either tail.
A cell that lies further out than that goes to the reference itself.
"""

import math
from collections.abc import Mapping
from functools import cache

import numpy as np

from ogive._runtime.compiling import inner, kernel
from ogive.arrays import Bools, Floats, Ints, chunks
from ogive.models import reference
from ogive.models.design import Design
from ogive.models.links import LINKS
from ogive.models.stable import FLOOR, stable_cdf

_LEAST = 1e-15  # The table is trusted down to this probability.
_PIECES, _TERMS = 4096, 6
_BEND = 4.0  # The pieces are even in BEND / (BEND + |z|), and so reach to infinity.
_COPIED_BYTES = 300e6


def by_parameter(values: Floats) -> Floats:
    """Draws [draw, parameter] laid out to be read many times, unless the copy would be large."""
    if values.nbytes > _COPIED_BYTES:
        return values
    copy = np.empty(values.shape, order="F")
    for part in chunks(len(values), 1, 256):  # In strips, which stay in the cache.
        copy[part] = values[part]
    return copy


def probability(design: Design, values: Floats, rows: Ints, y: Ints) -> Floats:
    """[cell, draw]: the probability of category `y` at each of `rows`, or its Gaussian density."""
    if design.link not in LINKS:
        return np.exp(reference.log_probability(design, values, rows, y).T, order="C")
    new = np.diff(rows, prepend=-1) != 0
    slots, x, coefficients, locations = _coefficients(design, values, rows[new])
    edges = np.array(reference.edges(design, rows, y), np.int64)
    used, at = np.unique(edges, return_inverse=True)
    cuts, edges = _cuts(design, values, used), np.where(edges < 0, -1, at.reshape(2, -1))
    p, work = np.empty((len(rows), len(values))), np.empty((4, len(values)))
    _between(_table(design.link), new, slots, x, locations, coefficients, cuts, edges, work, p)
    if (far := ~(p.min(axis=1) > _LEAST)).any():
        p[far] = np.exp(reference.log_probability(design, values, rows[far], y[far])).T
    return p


def add_shares(
    design: Design,
    shape: Mapping[str, Floats],
    mu: Floats,
    inverse: Floats,
    sets: Ints,
    cuts: Floats,
    weight: float,
    out: Floats,
) -> None:
    """Add `weight` times each category's probability to `out` [row, level, draw].

    `mu`, 1 / sigma and any `shape` parameters are [row, draw], and `cuts` [threshold, draw].
    """
    offsets, levels = design.thresholds.offsets.astype(np.int64), design.thresholds.levels
    if design.link != "stable":
        given = _table(design.link), mu, inverse, sets.astype(np.int64), offsets
        _add_shares(*given, levels.astype(np.int64), cuts, weight, np.empty((2, mu.shape[1])), out)
        return
    for own in np.unique(sets):
        rows, order = np.flatnonzero(sets == own), levels[own, levels[own] >= 0]
        z = (cuts[offsets[own] : offsets[own + 1]] - mu[rows, None]) * inverse[rows, None]
        below = stable_cdf(z, shape["alpha"][rows, None], shape["beta"][rows, None])
        shares = np.diff(below, axis=1, prepend=0.0, append=1.0)
        out[rows[:, None], order] += weight * ((1 - len(order) * FLOOR) * shares + FLOOR)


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
    estimated, known = design.thresholds.estimated, design.thresholds.known[which, None]
    positions = np.cumsum(estimated)[which] - 1 + design.threshold_slice.start
    return np.ascontiguousarray(np.where(np.isnan(known), values.T[positions], known))


@cache
def _table(name: str) -> Floats:
    """[piece, power] of F(z) for z <= 0, and then of F(z) - 1 for z > 0, which loses no digits."""
    # Chebyshev points with both ends, so that the pieces meet.
    nodes = (1 - np.cos(np.linspace(0, np.pi, _TERMS))) / 2
    link = LINKS[name]
    with np.errstate(all="ignore"):
        z = _BEND * _PIECES / (np.arange(_PIECES + 1)[:, None] + nodes) - _BEND
        tails = np.vstack([np.exp(link.log_cdf(-z)), -np.exp(link.log_survival(z))])
    first = tails[:, :1]
    powers = np.linalg.inv(nodes[1:, None] ** np.arange(1, _TERMS))
    return np.hstack([first, np.einsum("pn,kn->pk", tails[:, 1:] - first, powers)])


@inner
def _tails(table: Floats, cut: Floats, mu: Floats, inverse: Floats, out: Floats) -> None:
    """F, less 1 where the sign is negative."""
    for at in range(len(out)):  # Apart, so that the division vectorises.
        z = (cut[at] - mu[at]) * inverse[at]
        place = _BEND * _PIECES / (_BEND + abs(z))
        out[at] = math.copysign(place, z) if place >= 0 else np.nan
    for at in range(len(out)):
        place = abs(out[at])
        piece = int(place if place >= 0 else 0.0)
        side, part = math.copysign(1.0, out[at]), place - piece
        own = np.uint64(piece + (_PIECES + 1) * (side > 0))
        total = table[own, _TERMS - 1]
        for power in range(_TERMS - 2, -1, -1):
            total = total * part + table[own, power]
        out[at] = math.copysign(total, -side)


@kernel
def _between(
    table: Floats,
    new: Bools,
    slots: Ints,
    x: Floats,
    locations: int,
    coefficients: Floats,
    cuts: Floats,
    edges: Ints,
    work: Floats,
    p: Floats,
) -> None:
    mu, inverse, lower, upper = work[0], work[1], work[2], work[3]
    row, draws, scaled = -1, p.shape[1], locations < len(slots)
    for cell in range(len(p)):
        if new[cell]:
            row += 1
            for at in range(draws):
                mu[at], inverse[at] = 0.0, 0.0 if scaled else 1.0
            for term in range(len(slots)):
                total, own = mu if term < locations else inverse, coefficients[slots[term, row]]
                weight = x[term, row]
                for at in range(draws):
                    total[at] += weight * own[at]
            for at in range(draws * scaled):
                inverse[at] = math.exp(-inverse[at])
        low, high, out = edges[0, cell], edges[1, cell], p[cell]
        if low < 0:
            for at in range(draws):
                lower[at] = 0.0
        elif not new[cell] and low == edges[1, cell - 1]:
            lower, upper = upper, lower
        else:
            _tails(table, cuts[low], mu, inverse, lower)
        if high < 0:
            for at in range(draws):
                upper[at] = -0.0
        else:
            _tails(table, cuts[high], mu, inverse, upper)
        for at in range(draws):
            crossed = math.copysign(0.5, lower[at]) - math.copysign(0.5, upper[at])
            out[at] = upper[at] - lower[at] + crossed


@kernel
def _add_shares(
    table: Floats,
    mu: Floats,
    inverse: Floats,
    sets: Ints,
    offsets: Ints,
    levels: Ints,
    cuts: Floats,
    weight: float,
    work: Floats,
    out: Floats,
) -> None:
    lower, upper, draws = work[0], work[1], mu.shape[1]
    for row in range(len(mu)):
        first, last = offsets[sets[row]], offsets[sets[row] + 1]
        for at in range(draws):
            lower[at] = 0.0
        for edge in range(first, last + 1):
            if edge < last:
                _tails(table, cuts[edge], mu[row], inverse[row], upper)
            else:
                for at in range(draws):
                    upper[at] = -0.0
            own = out[row, levels[sets[row], edge - first]]
            for at in range(draws):
                crossed = math.copysign(0.5, lower[at]) - math.copysign(0.5, upper[at])
                own[at] += weight * abs(upper[at] - lower[at] + crossed)
            lower, upper = upper, lower
