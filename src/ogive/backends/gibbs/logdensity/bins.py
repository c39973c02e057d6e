"""The coordinates of many free thresholds, in which nearly all are independent and normal.

Neighbouring gaps form a *bin*. Its outer slot holds the log of its length, and the others hold
*fine* coordinates z, which share that length out:

    d = scale * reflect(z),  e = base + straighten(d),  log gap = log length + e - logsumexp(e)

The reflection gives d a weighted sum of zero. A gap with few answers has a wall above it and a
long tail below, which `straighten` evens out: the hyperbola d - K (sqrt(1 + b^2 d^2) - 1) / b.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri, wrightomega

from ogive.arrays import Floats, Ints
from ogive.backends.gibbs.simd.compiler import routine
from ogive.backends.gibbs.simd.elementary import exp, log
from ogive.backends.gibbs.simd.pointers import Pointer, Record
from ogive.models import heuristics
from ogive.models.design import Design

MANY_CATEGORIES = 13
_BIN = np.dtype([(name, int) for name in ("start", "stop", "outer")])
_LEAST_ANSWERS = 15  # With so many, the log of a bin's length is about normal.
# A bin also takes this share of the answers beyond it, for each category, and at most.
_SHARE_EACH, _MOST_SHARE = 0.0025, 0.25
_SLANT = 0.75  # K: the hyperbola's slope goes from 1 + K to 1 - K.
_ITERATIONS = 12


class Bins(NamedTuple):
    """They cover the whole set, and its anchor is one of its own. The arrays are by slot."""

    table: Record
    base: Floats
    weight: Floats  # A unit vector in each bin.
    scale: Floats
    bend: Floats  # b


class Gaps(NamedTuple):
    """What follows from the coordinates, by slot."""

    log: Floats  # The anchor's is its value.
    deviation: Floats  # d
    share: Floats
    slope: Floats  # Of the hyperbola.


def tabulate_bins(design: Design) -> Bins:
    """There are none unless the thresholds are many, and one plain, free set."""
    thresholds, none = design.thresholds, Bins(np.empty(0, _BIN), *np.empty((4, 0)))
    plain = design.ordered_sets.sets is thresholds and thresholds.rule == "free"
    if not plain or thresholds.by or thresholds.categories[0] < MANY_CATEGORIES:
        return none
    counts, anchor = heuristics.category_counts(design)[0], heuristics.anchors(design)[0]
    share = min(_SHARE_EACH * len(counts), _MOST_SHARE)
    below = anchor - _ends(counts[anchor::-1], share)[::-1]
    above = anchor + 1 + _ends(counts[anchor + 1 :], share)
    edges, start = np.concatenate([below, above]), design.threshold_slice.start
    if len(edges) == len(counts):
        return none
    table = np.empty(len(edges) - 1, _BIN)
    table["start"], table["stop"] = start + edges[:-1], start + edges[1:]
    table["outer"] = np.where(edges[:-1] < anchor, table["start"], table["stop"] - 1)

    base, expected, precision = (np.insert(x, anchor, 1.0) for x in _typical_gaps(design, counts))
    sizes = np.diff(edges)
    weight = np.sqrt(precision / np.repeat(np.add.reduceat(precision, edges[:-1]), sizes))
    # This bend takes the cubic term out of a gap's log density (as Wilson & Hilferty 1931).
    bend = expected / (3 * precision * _SLANT)
    arrays = np.pad([base, weight, precision**-0.5, bend], ((0, 0), (start, 0)))
    return Bins(table, *arrays)


def _ends(counts: Floats, share: float) -> Ints:
    """Where bins end, going outward, from the counts of the gaps and then of the end category."""
    # No answer bounds the gap of the outermost answers, or those past it. They keep to themselves.
    gaps = len(counts) - 1
    bounded = int(np.flatnonzero(counts).max(initial=0))
    ends, held, beyond = [0], 0.0, counts.sum()
    for gap, count in enumerate(counts[:bounded].tolist(), 1):
        held += count
        if held >= max(_LEAST_ANSWERS, share * beyond) or gap == bounded:
            ends.append(gap)
            held, beyond = 0.0, beyond - held
    return np.unique(np.minimum([*ends, bounded + 1, gaps], gaps))


def _typical_gaps(design: Design, counts: Floats) -> tuple[Floats, Floats, Floats]:
    """Each gap's log up to a constant, the answers that it expects, and its log's precision."""
    prior, shares = design.thresholds.prior, np.cumsum(counts + 0.5) / np.sum(counts + 0.5)
    log_density = -(ndtri((shares[:-2] + shares[1:-1]) / 2) ** 2) / 2
    expected = counts[1:-1] + (prior.shape if prior.family == "dirichlet" else 1)
    if prior.family != "logistic_normal":
        return np.log(expected) - log_density, expected, expected
    variance = prior.shape**2
    for _ in range(_ITERATIONS):  # The mode of a Poisson likelihood with a normal prior on its log.
        centre = log_density + np.mean(np.log(expected) - log_density)
        expected = wrightomega(variance * counts[1:-1] + centre + math.log(variance)) / variance
    return np.log(expected) - log_density, expected, expected + 1 / variance


def fine_slots(bins: Bins) -> Ints:
    every = np.arange(bins.table["start"].min(initial=0), len(bins.base))
    return np.setdiff1d(every[bins.weight[every] > 0], bins.table["outer"])


def to_bins(bins: Bins, u: Floats) -> None:
    """In place, from log gaps to the coordinates."""
    own = slice(bins.table["start"][0], bins.table["stop"][-1])
    base, weight, scale, bend = (array[own] for array in bins[1:])
    starts, outer = (bins.table[name] - own.start for name in ("start", "outer"))
    sizes, excess = np.diff(starts, append=len(base)), u[own] - base
    for _ in range(_ITERATIONS):  # Newton's method, for the level at which d sums to zero.
        y = bend * excess - _SLANT
        root = np.sqrt(y**2 + 1 - _SLANT**2)
        deviation = (y + _SLANT * root) / (bend * (1 - _SLANT**2))
        rate = (1 + _SLANT * y / root) / (1 - _SLANT**2)
        total, slope = np.add.reduceat(weight**2 * [deviation, rate], starts, axis=1)
        excess -= np.repeat(total / slope, sizes)
    z, lengths = deviation / scale, np.logaddexp.reduceat(u[own], starts)
    z -= weight * np.repeat(z[outer] / (1 + weight[outer]), sizes)
    z[outer] = lengths
    u[own] = z


@routine
def from_bins(bins: Bins, u: Pointer, gaps: Gaps) -> None:
    table, weight, d = bins.table, bins.weight, gaps.deviation
    for b in range(len(table)):
        start, stop, outer, along = table[b].start, table[b].stop, table[b].outer, 0.0
        for j in range(start, stop):
            along += weight[j] * u[j] if j != outer else 0.0
        each = along / (1 + weight[outer])
        for j in range(start, stop):
            d[j] = bins.scale[j] * (u[j] - weight[j] * each if j != outer else -along)
    for j in range(table[0].start, table[len(table) - 1].stop):
        bent = bins.bend[j] * d[j]
        root = math.sqrt(1 + bent * bent)
        gaps.slope[j] = 1 - _SLANT * bent / root
        gaps.log[j] = bins.base[j] + d[j] * (1 - _SLANT * bent / (1 + root))
        gaps.share[j] = exp(gaps.log[j])
    for b in range(len(table)):
        total = 0.0
        for j in range(table[b].start, table[b].stop):
            total += gaps.share[j]
        level, each = u[table[b].outer] - math.log(total), 1 / total
        for j in range(table[b].start, table[b].stop):
            gaps.log[j] += level
            gaps.share[j] *= each


@routine
def through_bins(bins: Bins, gaps: Gaps, gradient: Pointer) -> float:
    """In place, from the gradient in the log gaps to that in u. Returns the log Jacobian.

    For one bin, the Jacobian is the product of the slopes times the sum of weight^2 / slope.
    """
    table, weight, slope, log_jacobian = bins.table, bins.weight, gaps.slope, 0.0
    for j in range(table[0].start, table[len(table) - 1].stop):
        log_jacobian += log(slope[j])
    for b in range(len(table)):
        start, stop, outer = table[b].start, table[b].stop, table[b].outer
        if stop == start + 1:
            continue
        by_length = spread = by_along = 0.0
        for j in range(start, stop):
            by_length += gradient[j]
            spread += weight[j] * weight[j] / slope[j]
        log_jacobian += math.log(spread)
        for j in range(start, stop):
            square = 1 + (bins.bend[j] * gaps.deviation[j]) ** 2
            by_log_slope = 1 - weight[j] * weight[j] / (slope[j] * spread)
            rate = -_SLANT * bins.bend[j] / (square * math.sqrt(square) * slope[j])
            by_e = gradient[j] - gaps.share[j] * by_length
            gradient[j] = bins.scale[j] * (by_e * slope[j] + by_log_slope * rate)
            by_along -= gradient[j] * weight[j]
        by_along = (by_along - gradient[outer]) / (1 + weight[outer])
        for j in range(start, stop):
            gradient[j] += weight[j] * by_along
        gradient[outer] = by_length
    return log_jacobian
