"""The cumulative family's probabilities for many cells and draws, from a table of the link's CDF.

The table is a polynomial on each of many short pieces, good to about 11 digits in either tail.
"""

import math
from functools import cache

import numpy as np

from ogive._runtime.compiling import inner, kernel
from ogive.arrays import Bools, Floats, Ints
from ogive.models.families.base import Mixture
from ogive.models.links.base import PlainLink

_PIECES, _TERMS = 4096, 6
_BEND = 4.0  # The pieces are even in BEND / (BEND + |z|), and so reach to infinity.


def add_shares(
    link: PlainLink, mixture: Mixture, mu: Floats, inverse: Floats, weight: float, out: Floats
) -> None:
    """As `Ordinal.add_shares`, without cs()."""
    _, _, cuts, thresholds, sets = mixture
    offsets, levels = thresholds.offsets.astype(np.int64), thresholds.levels.astype(np.int64)
    given = tabulate(link), mu, inverse, sets.astype(np.int64), offsets, levels
    _add_shares(*given, cuts, weight, np.empty((2, mu.shape[1])), out)


def shares(link: PlainLink, z: Floats) -> Floats:
    """As `Ordinal.shares`. A category between thresholds that cross gets less than nothing."""
    below = np.empty(z.shape)
    _cdf(tabulate(link), np.ravel(z), np.zeros(z.size), np.ones(z.size), below.reshape(-1))
    return np.diff(below, axis=1, prepend=0.0, append=1.0)


@cache
def tabulate(link: PlainLink) -> Floats:
    """[piece, power] of F(z) for z <= 0, and then of F(z) - 1 for z > 0, which loses no digits."""
    # Chebyshev points with both ends, so that the pieces meet.
    nodes = (1 - np.cos(np.linspace(0, np.pi, _TERMS))) / 2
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
        entry = np.uint64(piece + (_PIECES + 1) * (side > 0))
        total = table[entry, _TERMS - 1]
        for power in range(_TERMS - 2, -1, -1):
            total = total * part + table[entry, power]
        out[at] = math.copysign(total, -side)


@kernel
def _cdf(table: Floats, cut: Floats, mu: Floats, inverse: Floats, out: Floats) -> None:
    _tails(table, cut, mu, inverse, out)
    for at in range(len(out)):
        out[at] += 0.5 - math.copysign(0.5, out[at])


@kernel
def between(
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
                total, slope = mu if term < locations else inverse, coefficients[slots[term, row]]
                weight = x[term, row]
                for at in range(draws):
                    total[at] += weight * slope[at]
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
            share = out[row, levels[sets[row], edge - first]]
            for at in range(draws):
                crossed = math.copysign(0.5, lower[at]) - math.copysign(0.5, upper[at])
                share[at] += weight * abs(upper[at] - lower[at] + crossed)
            lower, upper = upper, lower
