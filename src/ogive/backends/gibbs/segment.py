"""The log-likelihood of one segment's records, with its derivatives.

Results go to a *table* [quantity, record]. With P predictors, its rows are the P predictors, the
log-likelihood, its P derivatives in them, and its derivatives in the window's thresholds.
"""

import math

from ogive.backends.gibbs.layout import WIDTH
from ogive.backends.gibbs.links import GAUSSIAN, STABLE, evaluate_link, log_interval
from ogive.backends.gibbs.native import Pointer, at, exact, exp, inline, log, routine
from ogive.backends.gibbs.stable import FLOOR, evaluate_stable

_STRIDE = WIDTH + 40  # Not a multiple of 4 kB, which would make the buffers collide in the cache.
SCRATCH = 9 * _STRIDE
_TINY = 1e-280  # A smaller probability is worked out again in logs.


@routine
def evaluate_segment(
    link: int,
    predictors: int,
    n: int,
    thresholds: Pointer,
    edges: int,
    below: int,
    above: int,
    categories: int,
    counts: Pointer,
    table: Pointer,
    stride: int,
    scratch: Pointer,
) -> None:
    mu, log_sigma, loglik = table, at(table, stride), at(table, predictors * stride)
    by_mu, by_sigma = at(loglik, stride), at(loglik, 2 * stride)
    by_threshold = at(loglik, (predictors + 1) * stride)
    # z and signed are [edges + 2, n], with minus and plus infinity in the outer rows. Category c
    # of weight and part lies between their rows c and c + 1.
    z, signed, density = scratch, at(scratch, _STRIDE), at(scratch, 2 * _STRIDE)
    weight, part, inverse = (
        at(scratch, 3 * _STRIDE),
        at(scratch, 4 * _STRIDE),
        at(scratch, 5 * _STRIDE),
    )
    by_shape = at(scratch, 6 * _STRIDE)
    if predictors > 1:
        for i in range(n):
            inverse[i] = exp(-log_sigma[i])
    else:
        _fill(inverse, n, 1.0)
    if link == GAUSSIAN:
        for i in range(n):
            count, distance = counts[i], counts[n + i] - mu[i]
            squares = (counts[2 * n + i] + count * distance * distance) * inverse[i] * inverse[i]
            loglik[i] = -squares / 2 - count * log_sigma[i]
            by_mu[i] = count * distance * inverse[i] * inverse[i]
            by_sigma[i] = squares - count
        return

    for e in range(edges):
        own, threshold = at(z, (e + 1) * n), thresholds[e]
        for i in range(n):
            own[i] = (threshold - mu[i]) * inverse[i]
    for side, is_open in (0, below), (1, above):
        if is_open:
            _fill(at(z, side * (edges + 1) * n), n, (2 * side - 1) * math.inf)
            _fill(at(signed, side * (edges + 1) * n), n, 0.0)
        else:
            _fill(at(weight, side * edges * n), n, 0.0)
    floor = 0.0
    if link == STABLE:
        floor, alpha, beta = FLOOR, at(table, 2 * stride), at(table, 3 * stride)
        by_beta, spare = at(by_shape, _STRIDE), at(by_shape, 2 * _STRIDE)
        evaluate_stable(
            n, edges, at(z, n), alpha, beta, at(signed, n), density, by_shape, by_beta, spare
        )
    else:
        evaluate_link(link, edges * n, at(z, n), at(signed, n), density)

    skip, cells = (1 - below) * n, edges - 1 + below + above
    gain = 1 - categories * floor
    underflow = _cells(
        cells * n, n, at(z, skip), at(signed, skip), counts, gain, floor, at(weight, skip), part
    )
    _fill(by_mu, n, 0.0)
    for i in range(n):
        loglik[i] = part[i]
    for c in range(1, cells):
        for i in range(n):
            loglik[i] += part[c * n + i]
    for e in range(edges):
        own, under, f = at(by_threshold, e * stride), at(weight, e * n), at(density, e * n)
        for i in range(n):
            slope = f[i] * (under[i] - under[n + i]) * inverse[i]
            own[i] = slope
            by_mu[i] -= slope
    if underflow and link != STABLE:
        _far_tails(link, n, edges, below, cells, z, counts, inverse, loglik, by_threshold, stride)
    for p in range(1, predictors):
        total = at(by_sigma, (p - 1) * stride)
        _fill(total, n, 0.0)
        for e in range(edges):
            if p == 1:
                own, threshold = at(by_threshold, e * stride), thresholds[e]
                for i in range(n):
                    total[i] -= own[i] * (threshold - mu[i])
            else:
                own, under = at(by_shape, (p - 2) * _STRIDE + e * n), at(weight, e * n)
                for i in range(n):
                    total[i] += own[i] * (under[i] - under[n + i])


@inline
def _fill(out: Pointer, n: int, value: float) -> None:
    for i in range(n):
        out[i] = value


@exact
def _cells(
    size: int,
    n: int,
    z: Pointer,
    signed: Pointer,
    counts: Pointer,
    gain: float,
    floor: float,
    weight: Pointer,
    part: Pointer,
) -> int:
    """count log p and count / p for each cell. Returns how many with answers underflowed."""
    underflow = 0
    for i in range(size):
        straddles = 1.0 if (z[n + i] > 0) & (z[i] <= 0) else 0.0
        p = (signed[n + i] - signed[i] + straddles) * gain + floor
        usable = p >= _TINY
        underflow += (counts[i] > 0) & (not usable)
        p = p if usable else _TINY
        weight[i] = counts[i] * gain / p
        part[i] = counts[i] * log(p)
    return underflow


@routine
def _far_tails(
    link: int,
    n: int,
    edges: int,
    below: int,
    cells: int,
    z: Pointer,
    counts: Pointer,
    inverse: Pointer,
    loglik: Pointer,
    by_threshold: Pointer,
    stride: int,
) -> None:
    """Work out again, in logs, each record whose log-likelihood is low enough to hide underflow."""
    for i in range(n):
        if loglik[i] > math.log(_TINY) + 1:
            continue
        total = by_mu = 0.0
        for e in range(edges):
            by_threshold[e * stride + i] = 0.0
        for c in range(cells):
            count, e = counts[c * n + i], c + 1 - below
            if count > 0:
                log_p, by_lower, by_upper = log_interval(link, z[e * n + i], z[(e + 1) * n + i])
                total += count * log_p
                by_mu -= count * (by_lower + by_upper) * inverse[i]
                if e > 0:
                    by_threshold[(e - 1) * stride + i] += count * by_lower * inverse[i]
                if e < edges:
                    by_threshold[e * stride + i] += count * by_upper * inverse[i]
        loglik[i], loglik[stride + i] = total, by_mu
