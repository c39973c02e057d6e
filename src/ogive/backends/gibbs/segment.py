"""The log-likelihood of one segment's records, with its derivatives.

Results go to a *table* [quantity, record]. With P predictors, its rows are the P predictors, the
log-likelihood, its P derivatives in them, and its derivatives in the window's thresholds.
"""

import math
from typing import NamedTuple

import numpy as np

from ogive.backends.gibbs.elementary import exp, log, negative
from ogive.backends.gibbs.lanes import LANES, lanes, read, total, where, write
from ogive.backends.gibbs.layout import WIDTH
from ogive.backends.gibbs.links import GAUSSIAN, STABLE, evaluate_link, log_interval
from ogive.backends.gibbs.native import Pointer, at, exact, routine
from ogive.backends.gibbs.stable import FLOOR, evaluate_stable

# Parts of the scratch, not a multiple of 4 kB apart, which would make them collide in the cache.
# 1 / sigma is by record, and the rest are [edge, record]. Z and SIGNED have a row before the first
# edge and one after the last, for minus and plus infinity. WEIGHT is of the category under an edge.
_INVERSE, _Z, _SIGNED, _DENSITY, _WEIGHT, _CHANCE, _BY_ALPHA, _BY_BETA, SCRATCH = (
    k * (2 * WIDTH + 616) for k in range(9)
)
_TINY = 1e-280  # A smaller probability has lost digits,
_HEAVY = 1e250  # and shows in its weight, count / p.


class Segment(NamedTuple):
    link: int
    predictors: int
    length: int
    stride: int
    thresholds: Pointer  # Those of the window.
    edges: int
    below: int
    above: int
    categories: int  # Of the whole set.
    counts: Pointer


@routine
def evaluate_segment(segment: Segment, table: Pointer, scratch: Pointer, logs: bool) -> None:
    """Without `logs`, only the derivatives are worked out."""
    link, n, edges = segment.link, segment.stride, segment.edges
    for i in range(0, n, LANES):
        inverse = exp(negative(read(table, n + i))) if segment.predictors > 1 else lanes(1.0)
        write(scratch, _INVERSE + i, inverse)
    if link == GAUSSIAN:
        _gaussian(n, segment.counts, table, scratch)
        return
    for e in range(edges):
        threshold, own = segment.thresholds[e], at(scratch, _Z + e * n)
        for i in range(0, n, LANES):
            write(own, i, (threshold - read(table, i)) * read(scratch, _INVERSE + i))
    if link == STABLE:
        _stable(segment, table, scratch)
        heavy = _cells(segment, table, scratch, logs, FLOOR)
    else:
        evaluate_link(link, edges * n, at(scratch, _Z), at(scratch, _SIGNED), at(scratch, _DENSITY))
        heavy = _cells(segment, table, scratch, logs, np.float64(0))
    _slopes(segment, table, scratch)
    if heavy:
        _far_tails(segment, table, scratch)


@exact
def _gaussian(n: int, counts: Pointer, table: Pointer, scratch: Pointer) -> None:
    for i in range(0, n, LANES):
        count, distance = read(counts, i), read(counts, n + i) - read(table, i)
        precision = read(scratch, _INVERSE + i) * read(scratch, _INVERSE + i)
        squares = (read(counts, 2 * n + i) + count * distance * distance) * precision
        write(table, 2 * n + i, squares * -0.5 - count * read(table, n + i))
        write(table, 3 * n + i, count * distance * precision)
        write(table, 4 * n + i, squares - count)


@exact
def _stable(segment: Segment, table: Pointer, scratch: Pointer) -> None:
    n = segment.stride
    for j in range(n - LANES, segment.edges * n, n):  # The filler records are not evaluated.
        for part in _SIGNED, _DENSITY, _BY_ALPHA, _BY_BETA:
            write(scratch, part + j, lanes(0.0))
    evaluate_stable(
        segment.length,
        n,
        segment.edges,
        at(scratch, _Z),
        at(table, 2 * n),
        at(table, 3 * n),
        at(scratch, _SIGNED),
        at(scratch, _DENSITY),
        at(scratch, _BY_ALPHA),
        at(scratch, _BY_BETA),
        at(scratch, _CHANCE),
    )


@exact
def _cells(segment: Segment, table: Pointer, scratch: Pointer, logs: bool, floor: float) -> bool:
    """Set each category's weight, and the log-likelihood. Returns whether any underflowed."""
    n, edges, counts = segment.stride, segment.edges, segment.counts
    for side, is_open in (0, segment.below), (1, segment.above):
        outer = at(scratch, side * (edges + 1) * n - n)
        for i in range(0, n, LANES):
            if is_open:
                write(outer, _Z + i, lanes(2 * side - 1))
                write(outer, _SIGNED + i, lanes(0.0))
            else:
                write(scratch, _WEIGHT + side * edges * n + i, lanes(0.0))
    upper, cells = at(scratch, (1 - segment.below) * n), edges - 1 + segment.below + segment.above
    lower, gain, weights = at(upper, -n), 1 - segment.categories * floor, lanes(0.0)
    for i in range(0, cells * n, LANES):
        straddles = where(read(lower, _Z + i) > 0, 0.0, where(read(upper, _Z + i) > 0, 1.0, 0.0))
        p, count = read(upper, _SIGNED + i) - read(lower, _SIGNED + i) + straddles, read(counts, i)
        if floor:
            p, count = p * gain + floor, count * gain
        p = where(p > _TINY, p, _TINY)
        weights += count / p
        write(upper, _WEIGHT + i, count / p)
        write(scratch, _CHANCE + i, p)
    loglik = at(table, segment.predictors * n)
    for c in range(cells * logs):
        first = c * n
        for i in range(0, n, LANES):
            part = read(counts, first + i) * log(read(scratch, _CHANCE + first + i))
            write(loglik, i, read(loglik, i) + part if first else part)
    return total(weights) > _HEAVY


@exact
def _slopes(segment: Segment, table: Pointer, scratch: Pointer) -> None:
    n, predictors = segment.stride, segment.predictors
    out = at(table, (predictors + 1) * n)
    for i in range(0, n, LANES):
        by_mu = by_sigma = lanes(0.0)
        inverse = read(scratch, _INVERSE + i)
        for e in range(segment.edges):
            j = e * n + i
            fall = read(scratch, _WEIGHT + j) - read(scratch, _WEIGHT + j + n)
            by_z = read(scratch, _DENSITY + j) * fall
            by_mu -= by_z
            by_sigma -= by_z * read(scratch, _Z + j)
            write(out, predictors * n + j, by_z * inverse)
        write(out, i, by_mu * inverse)
        if predictors > 1:
            write(out, n + i, by_sigma)
    for p in range(2, predictors):
        by_shape = at(scratch, _BY_ALPHA if p == 2 else _BY_BETA)
        for i in range(0, n, LANES):
            whole = lanes(0.0)
            for j in range(i, segment.edges * n, n):
                fall = read(scratch, _WEIGHT + j) - read(scratch, _WEIGHT + j + n)
                whole += read(by_shape, j) * fall
            write(out, p * n + i, whole)


@routine
def _far_tails(segment: Segment, table: Pointer, scratch: Pointer) -> None:
    """Work out again, in logs, each record in which a probability underflowed."""
    n, edges, predictors = segment.stride, segment.edges, segment.predictors
    out, z = at(table, predictors * n), at(scratch, _Z)
    by_threshold = at(out, (predictors + 1) * n)
    for i in range(segment.length):
        weights = 0.0
        for e in range(edges + 1):
            weights += scratch[_WEIGHT + e * n + i]
        if weights < _HEAVY:
            continue
        loglik = by_mu = by_sigma = 0.0
        for e in range(edges):
            by_threshold[e * n + i] = 0.0
        for e in range(1 - segment.below, edges + segment.above):
            count = segment.counts[(e + segment.below - 1) * n + i]
            if count > 0:
                lower = z[(e - 1) * n + i] if e > 0 else -math.inf
                upper = z[e * n + i] if e < edges else math.inf
                log_p, by_lower, by_upper = log_interval(segment.link, lower, upper)
                loglik += count * log_p
                if e > 0:
                    by_threshold[(e - 1) * n + i] += count * by_lower
                if e < edges:
                    by_threshold[e * n + i] += count * by_upper
        for j in range(i, edges * n, n):
            by_sigma -= by_threshold[j] * z[j]
            by_threshold[j] *= scratch[_INVERSE + i]
            by_mu -= by_threshold[j]
        out[i], out[n + i] = loglik, by_mu
        if predictors > 1:
            out[2 * n + i] = by_sigma
