"""The log-likelihood of the sequential and the adjacent family, and its derivative in each z.

Both are made of each step's log F(z), for stopping, and log(1 - F(z)), for going on.
"""

from ogive.backends.gibbs.logdensity.layout import SEQUENTIAL
from ogive.backends.gibbs.logdensity.links import LOGIT, evaluate_logs
from ogive.backends.gibbs.logdensity.window import Scratch, Table, Window
from ogive.backends.gibbs.simd.compiler import exact, routine
from ogive.backends.gibbs.simd.elementary import exp_minus, log, negative
from ogive.backends.gibbs.simd.pointers import at
from ogive.backends.gibbs.simd.vector import VECTOR, Vector, broadcast, load, store, where


@routine
def evaluate_steps(window: Window, table: Table, scratch: Scratch, with_logs: bool) -> None:
    """Set the table's log-likelihood, and its derivatives."""
    n, edges, z = window.segment.stride, window.edges, at(scratch.z, window.segment.stride)
    # The cumulative family's scratch serves here under other names.
    logs = scratch.signed_cdf, scratch.density, scratch.by_alpha, scratch.by_beta
    if window.family == SEQUENTIAL or window.link != LOGIT:
        evaluate_logs(window.link, edges * n, z, logs, with_logs or window.family != SEQUENTIAL)
    for i in range(0, n, VECTOR):
        if window.family == SEQUENTIAL:
            _sequential(window, table, scratch, i)
        else:
            _adjacent(window, table, scratch, i)
        by_mu = by_sigma = broadcast(0.0)
        inverse_sigma = load(scratch.inverse_sigma, i)
        for j in range(i, edges * n, n):  # So far `by_threshold` holds the derivatives in z.
            by_z = load(table.by_threshold, j)
            by_mu -= by_z
            by_sigma -= by_z * load(z, j)
            store(table.by_threshold, j, by_z * inverse_sigma)
        store(table.by_predictor, i, by_mu * inverse_sigma)
        if window.predictors > 1:
            store(table.by_predictor, n + i, by_sigma)


@exact
def _count(window: Window, category: int, i: int) -> Vector:
    if window.category < 0:
        return load(window.counts, category * window.segment.stride + i)
    return load(window.counts, i) * (1.0 if category == window.category else 0.0)


@exact
def _sequential(window: Window, table: Table, scratch: Scratch, i: int) -> None:
    """The answers in a category stopped at its step, and those above it went on."""
    log_stop, log_go = scratch.signed_cdf, scratch.density
    stop_rate, go_rate = scratch.by_alpha, scratch.by_beta
    loglik, gone = broadcast(0.0), _count(window, window.edges, i)
    for e in range(window.edges - 1, -1, -1):
        j, stopped = e * window.segment.stride + i, _count(window, e, i)
        loglik += stopped * load(log_stop, j) + gone * load(log_go, j)
        store(table.by_threshold, j, stopped * load(stop_rate, j) - gone * load(go_rate, j))
        gone += stopped
    store(table.loglik, i, loglik)


@exact
def _adjacent(window: Window, table: Table, scratch: Scratch, i: int) -> None:
    """A category's log weight is the sum of the log odds of going on, over the steps below it."""
    n, edges, weights = window.segment.stride, window.edges, scratch.weight
    log_weight = top = loglik = broadcast(0.0)
    answers = _count(window, 0, i)
    store(weights, i, log_weight)
    for e in range(edges):
        j, count = e * n + i, _count(window, e + 1, i)
        if window.link == LOGIT:
            log_weight -= load(scratch.z, n + j)
        else:
            log_weight += load(scratch.density, j) - load(scratch.signed_cdf, j)
        store(weights, n + j, log_weight)
        top = where(log_weight > top, log_weight, top)
        answers += count
    total = broadcast(0.0)
    for k in range(edges + 1):
        below_top = top - load(weights, k * n + i)
        loglik -= _count(window, k, i) * below_top
        store(weights, k * n + i, exp_minus(below_top))
        total += load(weights, k * n + i)
    store(table.loglik, i, loglik - answers * log(total))
    each, excess = answers / total, broadcast(0.0)
    for e in range(edges - 1, -1, -1):
        j = e * n + i
        excess += _count(window, e + 1, i) - each * load(weights, n + j)  # Above this step.
        if window.link == LOGIT:
            store(table.by_threshold, j, negative(excess))
        else:
            rate = load(scratch.by_alpha, j) + load(scratch.by_beta, j)
            store(table.by_threshold, j, negative(excess * rate))
