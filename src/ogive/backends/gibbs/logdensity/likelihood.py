"""The log-likelihood of one segment's records, with its derivatives."""

import math

import numpy as np

from ogive.backends.gibbs.logdensity.layout import CUMULATIVE
from ogive.backends.gibbs.logdensity.links import GAUSSIAN, STABLE, evaluate_link, log_interval
from ogive.backends.gibbs.logdensity.stable import FLOOR, evaluate_stable
from ogive.backends.gibbs.logdensity.stepwise import evaluate_steps
from ogive.backends.gibbs.logdensity.window import Scratch, Table, Window
from ogive.backends.gibbs.simd.compiler import exact, inline, routine
from ogive.backends.gibbs.simd.elementary import exp, log, negative
from ogive.backends.gibbs.simd.pointers import Pointer, at
from ogive.backends.gibbs.simd.vector import VECTOR, broadcast, load, store, vector_sum, where

_TINY = 1e-280  # A smaller probability has lost digits,
_HEAVY = 1e250  # and shows in its weight, count / p.


@routine
def evaluate_window(window: Window, table: Table, scratch: Scratch, with_logs: bool) -> None:
    """Fill a table from its predictors. Unless `with_logs`, only the derivatives are worked out."""
    n, edges = window.segment.stride, window.edges
    z = at(scratch.z, n)
    for i in range(0, n if window.predictors > 1 else 0, VECTOR):
        store(scratch.inverse_sigma, i, exp(negative(load(table.predictors, n + i))))
    if window.link == GAUSSIAN:
        _gaussian(n, window.counts, table, scratch.inverse_sigma)
        return
    for e in range(edges):
        threshold, row = broadcast(window.first[e]), at(z, e * n)
        for i in range(n if window.scattered else 0):
            row[i] = window.first[window.index[i] + e]
        for i in range(0, n, VECTOR):
            cut = load(row, i) if window.scattered else threshold
            store(row, i, (cut - load(table.predictors, i)) * load(scratch.inverse_sigma, i))
    shifts = 0 if window.link == STABLE else max(window.predictors - 2, 0)
    for e in range(edges if shifts else 0):
        shift, row = at(table.predictors, (2 + window.lowest + e) * n), at(z, e * n)
        for i in range(0, n, VECTOR):
            store(row, i, load(row, i) - load(shift, i) * load(scratch.inverse_sigma, i))
    if window.family == CUMULATIVE:
        _cumulative(window, table, scratch, with_logs)
    else:
        evaluate_steps(window, table, scratch, with_logs)
    for step in range(shifts):  # A shift is a fall in its threshold.
        e, out = step - window.lowest, at(table.by_predictor, (2 + step) * n)
        for i in range(0, n, VECTOR):
            by_cut = load(table.by_threshold, e * n + i) if 0 <= e < edges else broadcast(0.0)
            store(out, i, negative(by_cut))


@inline
def _cumulative(window: Window, table: Table, scratch: Scratch, with_logs: bool) -> None:
    n, edges, z = window.segment.stride, window.edges, at(scratch.z, window.segment.stride)
    if window.link == STABLE:
        _stable(window, table, scratch)
        underflowed = _weights(window, scratch, FLOOR)
    else:
        evaluate_link(window.link, edges * n, z, at(scratch.signed_cdf, n), scratch.density)
        underflowed = _weights(window, scratch, np.float64(0))
    if with_logs:
        for c in range(edges - 1 + window.below + window.above):
            counts, probability = at(window.counts, c * n), at(scratch.probability, c * n)
            for i in range(0, n, VECTOR):
                part = load(counts, i) * log(load(probability, i))
                store(table.loglik, i, load(table.loglik, i) + part if c else part)
    _derivatives(window, table, scratch)
    if underflowed:
        _far_tails(window, table, scratch)


@exact
def _gaussian(n: int, counts: Pointer, table: Table, inverse_sigma: Pointer) -> None:
    for i in range(0, n, VECTOR):
        count, distance = load(counts, i), load(counts, n + i) - load(table.predictors, i)
        precision = load(inverse_sigma, i) * load(inverse_sigma, i)
        squares = (load(counts, 2 * n + i) + count * distance * distance) * precision
        store(table.loglik, i, squares * -0.5 - count * load(table.predictors, n + i))
        store(table.by_predictor, i, count * distance * precision)
        store(table.by_predictor, n + i, squares - count)


@exact
def _stable(window: Window, table: Table, scratch: Scratch) -> None:
    n = window.segment.stride
    alpha, beta = at(table.predictors, 2 * n), at(table.predictors, 3 * n)
    results = at(scratch.signed_cdf, n), scratch.density, scratch.by_alpha, scratch.by_beta
    for j in range(n - VECTOR, window.edges * n, n):  # The filler records are not evaluated.
        for result in results:
            store(result, j, broadcast(0.0))
    z = at(scratch.z, n)
    evaluate_stable(window.segment.length, n, window.edges, z, alpha, beta, results, scratch.nodes)


@exact
def _weights(window: Window, scratch: Scratch, floor: float) -> bool:
    """Set each category's probability and weight. Returns whether any underflowed."""
    n, edges = window.segment.stride, window.edges
    for side, is_open in (0, window.below), (1, window.above):
        for i in range(0, n, VECTOR):
            if is_open:  # Of an infinite z, only the sign matters.
                store(scratch.z, side * (edges + 1) * n + i, broadcast(2 * side - 1))
                store(scratch.signed_cdf, side * (edges + 1) * n + i, broadcast(0.0))
            else:
                store(scratch.weight, side * edges * n + i, broadcast(0.0))
    first, cells = (1 - window.below) * n, edges - 1 + window.below + window.above
    z, cdf, weight = at(scratch.z, first), at(scratch.signed_cdf, first), at(scratch.weight, first)
    rest, total = 1 - (window.segment.set_edges + 1) * floor, broadcast(0.0)
    for i in range(0, cells * n, VECTOR):
        straddles = where(load(z, i) > 0, 0.0, where(load(z, n + i) > 0, 1.0, 0.0))
        p, count = load(cdf, n + i) - load(cdf, i) + straddles, load(window.counts, i)
        if floor:
            p, count = p * rest + floor, count * rest
        p = where(p > _TINY, p, _TINY)
        total += count / p
        store(weight, i, count / p)
        store(scratch.probability, i, p)
    return vector_sum(total) > _HEAVY


@exact
def _derivatives(window: Window, table: Table, scratch: Scratch) -> None:
    n, weight = window.segment.stride, scratch.weight
    for i in range(0, n, VECTOR):
        by_mu = by_sigma = broadcast(0.0)
        inverse_sigma = load(scratch.inverse_sigma, i)
        for e in range(window.edges):
            j = e * n + i
            by_z = load(scratch.density, j) * (load(weight, j) - load(weight, n + j))
            by_mu -= by_z
            by_sigma -= by_z * load(scratch.z, n + j)
            store(table.by_threshold, j, by_z * inverse_sigma)
        store(table.by_predictor, i, by_mu * inverse_sigma)
        if window.predictors > 1:
            store(table.by_predictor, n + i, by_sigma)
    for p in range(2, window.predictors if window.link == STABLE else 2):
        by_shape = scratch.by_alpha if p == 2 else scratch.by_beta
        for i in range(0, n, VECTOR):
            total = broadcast(0.0)
            for e in range(window.edges):
                j = e * n + i
                total += load(by_shape, j) * (load(weight, j) - load(weight, n + j))
            store(table.by_predictor, p * n + i, total)


@routine
def _far_tails(window: Window, table: Table, scratch: Scratch) -> None:
    """Work out again, in logs, each record in which a probability underflowed."""
    n, edges, by_threshold = window.segment.stride, window.edges, table.by_threshold
    z = at(scratch.z, n)
    for i in range(window.segment.length):
        total = 0.0
        for e in range(edges + 1):
            total += scratch.weight[e * n + i]
        if total < _HEAVY:
            continue
        loglik = by_mu = by_sigma = 0.0
        for e in range(edges):
            by_threshold[e * n + i] = 0.0
        for e in range(1 - window.below, edges + window.above):
            count = window.counts[(e + window.below - 1) * n + i]
            if count > 0:
                lower = z[(e - 1) * n + i] if e > 0 else -math.inf
                upper = z[e * n + i] if e < edges else math.inf
                log_p, by_lower, by_upper = log_interval(window.link, lower, upper)
                loglik += count * log_p
                if e > 0:
                    by_threshold[(e - 1) * n + i] += count * by_lower
                if e < edges:
                    by_threshold[e * n + i] += count * by_upper
        for j in range(i, edges * n, n):
            by_sigma -= by_threshold[j] * z[j]
            by_threshold[j] *= scratch.inverse_sigma[i]
            by_mu -= by_threshold[j]
        table.loglik[i], table.by_predictor[i] = loglik, by_mu
        if window.predictors > 1:
            table.by_predictor[n + i] = by_sigma
