"""A set of thresholds: the map from unconstrained coordinates u to their values, and their prior.

A free set has an anchor, and log gaps outward from it. A pinned one has three *runs* of gaps: the
*core*, and with a logistic-normal prior, a run on each side of it for the categories that lack
answers. A run's last gap has the log of the run's length as its u, over that of the last run; its
other gaps have their log ratios to its last. So mu and sigma follow two coordinates, where they
would lie on a curved ridge in all the outer gaps.
"""

import math
from itertools import pairwise

import numpy as np

from ogive.arrays import Floats
from ogive.backends.gibbs.logdensity.links import log_interval, log_pdf
from ogive.backends.gibbs.logdensity.priors import (
    DIRICHLET,
    FIRST_NORMAL,
    LOGISTIC_NORMAL,
    log_prior,
)
from ogive.backends.gibbs.simd.compiler import inline, routine
from ogive.backends.gibbs.simd.pointers import Pointer, Record

_RUNS, _CORE = 3, 1


def runs(bounds: Record) -> list[slice]:
    """A pinned set's runs that are not empty, as slices of its gaps."""
    start, stop, _, core_low, core_high = bounds.tolist()
    ends = sorted({start, core_low, core_high, stop - 1})
    return [slice(low - start, high - start) for low, high in pairwise(ends)]


def unconstrain_thresholds(bounds: Record, value: Floats, u: Floats) -> None:
    start, stop, anchor, *_ = bounds.tolist()
    gaps = np.log(np.diff(value[start:stop]))
    if anchor >= 0:
        u[start:stop] = np.insert(gaps, anchor - start, value[anchor])
    else:
        for run in runs(bounds):
            gaps[run] = np.append(gaps[run][:-1] - gaps[run][-1], np.logaddexp.reduce(gaps[run]))
        gaps[[run.stop - 1 for run in runs(bounds)]] -= gaps[-1]
        u[start + 1 : stop - 1] = gaps[:-1]


@routine
def constrain_thresholds(bounds: Record, u: Pointer, value: Pointer) -> None:
    start, last, anchor = bounds.start, bounds.stop - 1, bounds.anchor
    if anchor >= 0:
        value[anchor] = u[anchor]
        for j in range(anchor + 1, last + 1):
            value[j] = value[j - 1] + math.exp(u[j])
        for j in range(anchor - 1, start - 1, -1):
            value[j] = value[j + 1] - math.exp(u[j])
        return
    total = 0.0
    for run in range(_RUNS):
        low, high, level = _run(bounds, run, u)
        for j in range(low + 1, high + 1):
            total += math.exp(level + (u[j] if j < high else 0.0))
            if j < last:
                value[j] = total
    for j in range(start + 1, last):
        value[j] = value[start] + (value[last] - value[start]) * value[j] / total


@routine
def _run(bounds: Record, run: int, u: Pointer) -> tuple[int, int, float]:
    """The thresholds at a run's ends, and the log of its last gap over the last run's length."""
    ends = bounds.start, bounds.core_low, bounds.core_high, bounds.stop - 1
    low, high, total = ends[run], ends[run + 1], 1.0
    for j in range(low + 1, high):
        total += math.exp(u[j])
    return low, high, (u[high] if high < bounds.stop - 1 else 0.0) - math.log(total)


@inline
def normal_stride(prior: Record, bounds: Record) -> int:
    """The step between those thresholds of a set with a normal prior: all, the ends or one."""
    if prior.family == FIRST_NORMAL:
        return bounds.stop - bounds.start
    return max(bounds.stop - bounds.start - 1, 1) if prior.family == LOGISTIC_NORMAL else 1


@routine
def threshold_prior(
    link: int, prior: Record, bounds: Record, u: Pointer, value: Pointer, gradient: Pointer
) -> float:
    """The log prior of u. `gradient` comes as the score, and leaves as the posterior's in u."""
    start, stop, anchor = bounds.start, bounds.stop, bounds.anchor
    pinned, has_shares, total = anchor < 0, prior.family == LOGISTIC_NORMAL, 0.0
    if has_shares and pinned:
        return _pinned_logistic_normal(prior, bounds, u, value, gradient)
    for j in range(start + pinned, stop - pinned, normal_stride(prior, bounds)):
        log_p, by_value, _ = log_prior(prior, value[j])
        if prior.family == DIRICHLET:
            log_p = log_pdf(link, value[j])
            by_value = (log_pdf(link, value[j] + 1e-5) - log_pdf(link, value[j] - 1e-5)) / 2e-5
        total += log_p
        gradient[j] += by_value
    if prior.family == DIRICHLET and prior.shape != 1:
        for j in range(start, stop + 1):
            lower = value[j - 1] if j > start else -math.inf
            upper = value[j] if j < stop else math.inf
            log_share, by_lower, by_upper = log_interval(link, lower, upper)
            total += (prior.shape - 1) * log_share
            if j > start:
                gradient[j - 1] += (prior.shape - 1) * by_lower
            if j < stop:
                gradient[j] += (prior.shape - 1) * by_upper
    span, gaps = value[stop - 1] - value[start], stop - start - 1
    if has_shares and gaps:
        total += math.log(span)  # The ends have a density for the span, and u holds its log.
        gradient[start] -= 1 / span
        gradient[stop - 1] += 1 / span
    _chain_rule(bounds, value, gradient)
    if has_shares:
        return total + _free_shares(prior, bounds, u, gradient)
    for j in range(start + pinned, stop - pinned):  # The Jacobian is the product of the gaps.
        if j != anchor:
            total += u[j]
            gradient[j] += 1 - gaps * (value[j] - value[j - 1]) / span if pinned else 1
    return total + gaps * _run(bounds, _CORE, u)[2] if pinned else total


@routine
def _chain_rule(bounds: Record, value: Pointer, gradient: Pointer) -> None:
    """In place, from derivatives in the thresholds to those in the log gaps and the anchor."""
    start, stop, anchor = bounds.start, bounds.stop, bounds.anchor
    outer = 0.0
    if anchor < 0:
        span, mean = value[stop - 1] - value[start], 0.0
        for j in range(start + 1, stop - 1):
            mean += gradient[j] * (value[j] - value[start]) / span
        for j in range(stop - 2, start, -1):
            outer += gradient[j]
            gradient[j] = (value[j] - value[j - 1]) * (outer - mean)
        return
    for j in range(stop - 1, anchor, -1):
        outer += gradient[j]
        gradient[j] = (value[j] - value[j - 1]) * outer
    gradient[anchor] += outer
    outer = 0.0
    for j in range(start, anchor):
        outer += gradient[j]
        gradient[j] = -(value[j + 1] - value[j]) * outer
    gradient[anchor] += outer


@routine
def _free_shares(prior: Record, bounds: Record, u: Pointer, gradient: Pointer) -> float:
    """In u a logistic-normal density is normal, with no Jacobian."""
    start, stop, anchor = bounds.start, bounds.stop, bounds.anchor
    total, mean, precision = 0.0, 0.0, 1 / (prior.shape * prior.shape)
    for j in range(start, stop):
        if j != anchor:
            mean += u[j] / (stop - start - 1)
    for j in range(start, stop):
        if j != anchor:
            total -= precision * (u[j] - mean) ** 2 / 2
            gradient[j] -= precision * (u[j] - mean)
    return total


@routine
def _pinned_logistic_normal(
    prior: Record, bounds: Record, u: Pointer, value: Pointer, gradient: Pointer
) -> float:
    """From the log gaps to u is a shear, which has no Jacobian."""
    start, last = bounds.start, bounds.stop - 1
    precision, total, squares = 1 / (prior.shape * prior.shape), 0.0, 0.0
    _chain_rule(bounds, value, gradient)
    for run in range(_RUNS):
        low, high, level = _run(bounds, run, u)
        for j in range(low + 1, high + 1):
            log_gap = level + (u[j] if j < high else 0.0)
            total += log_gap
            squares += log_gap * log_gap
    mean, rest = total / (last - start), 0.0
    for run in range(_RUNS):
        low, high, level = _run(bounds, run, u)
        if low == high:
            continue
        by_length = 0.0
        for j in range(low + 1, min(high + 1, last)):
            gradient[j] -= precision * (level + (u[j] if j < high else 0.0) - mean)
            by_length += gradient[j]
        if high < last:
            gradient[high] = by_length
            rest -= by_length
            level -= u[high]
        else:  # The derivatives in all the log gaps add up to zero.
            by_length = rest
        for j in range(low + 1, high):
            gradient[j] -= by_length * math.exp(level + u[j])
    return -precision * (squares - total * mean) / 2
