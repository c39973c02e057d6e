"""The priors, and the maps from unconstrained coordinates u to the parameters' values.

Pinned thresholds with a logistic-normal prior have three *runs* of gaps: the *core* that holds the
answers, and a run on each side of it, which may be empty. A run's last gap has the log of the run's
length as its u, over that of the last run; its other gaps have their log ratios to its last. So
mu and sigma follow two coordinates, where they would lie on a curved ridge in all the outer gaps.
"""

import math
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from ogive.arrays import Floats, Ints
from ogive.backends.gibbs.layout import canonical_positions, spare_slot
from ogive.backends.gibbs.links import log_interval, log_pdf
from ogive.backends.gibbs.native import Pointer, inline, routine
from ogive.models import heuristics
from ogive.models.design import Design, Term
from ogive.models.prior import Prior

_FAMILIES = ("normal", "student_t", "precision_gamma", "dirichlet", "logistic_normal", "uniform")
_NORMAL, _STUDENT, _GAMMA, _DIRICHLET, _LOGISTIC_NORMAL = range(5)
_FAMILY, LOC, SCALE, _DF, _SHAPE, _RATE, _LOWER, _UPPER, _OF_SIGMA, FOLDED, _REACH = range(11)
# Priors.kind is a row of Priors.table, or one of these. The first estimated threshold of set s
# has the kind LEADER - s, and stands for its whole set; the others are PASSIVE.
NORMAL, PASSIVE, LEADER = -1, -2, -3
ALONE, THRESHOLDS = -1, -2  # In Priors.partners.
_RUNS, _CORE = 3, 3  # The number of runs; and the first of the core's two columns in Priors.sets.
_OUTSIDE_CORE = 2  # The most answers on each side.


class Priors(NamedTuple):
    kind: Ints
    term: Ints  # Each parameter's term; one past the last for a threshold, and two for the rest.
    mean: Floats  # Of each NORMAL parameter.
    table: Floats  # [prior, field]. Row 0 is the thresholds'.
    pools: Ints  # [prior, 3]: for an SD, its position and its coefficients' start and stop.
    partners: Ints  # For an SD, what can trade places with its coefficients' mean: a position.
    # [set, 5]: start, stop; the anchor that gaps run from, or -1 if pinned; the core's ends, or -1.
    sets: Ints
    precision: Floats  # Of each NORMAL parameter; a chain keeps the pooled ones up to date.
    known: Floats  # The values that never change.


def tabulate(design: Design, padding: int) -> Priors:
    """`padding` standard normal parameters follow the spare slot, to fill out ragged blocks."""
    spare, thresholds = spare_slot(design), design.thresholds
    kind = np.full(spare + 1 + padding, NORMAL)
    mean, precision, known = np.zeros((3, len(kind)))
    precision[spare + 1 :] = 1.0
    table, pools, partners = [_fields(thresholds.prior, False)], [(0, 0, 0)], [ALONE]
    terms = np.full(len(kind), len(design.terms) + 1)
    terms[design.threshold_slice.start : spare] = len(design.terms)
    for t, term in enumerate(design.terms):
        own, prior = design.slices[term.name], term.prior
        terms[own] = t
        plain = prior.family == "normal" and prior.lower == -math.inf
        if plain and not term.pooled:
            mean[own], precision[own] = prior.loc, prior.scale**-2
            continue
        sd = design.sd_positions.get(term.name)
        kind[own if sd is None else sd] = len(table)
        table.append(_fields(prior, term.pooled and prior.support == (0, math.inf)))
        pools.append((0, 0, 0) if sd is None else (sd, own.start, own.stop))
        partners.append(_partner(design, term))
    start = design.threshold_slice.start
    kind[start : spare + 1], known[start:spare] = PASSIVE, np.nan_to_num(thresholds.known)
    sets = np.empty((0, 5), np.int64)
    if thresholds.estimated.any():
        low, high = start + thresholds.offsets[:-1], start + thresholds.offsets[1:]
        pinned = thresholds.rule == "pinned"
        core = np.full((len(low), 2), -1)
        if pinned and thresholds.prior.family == "logistic_normal":
            core[0] = start + _core(heuristics.category_counts(design)[0])
        sets = np.column_stack(
            [low, high, [-1] if pinned else low + heuristics.anchors(design), core]
        )
        kind[low + pinned] = LEADER - np.arange(len(low))
    listed = np.array(table), np.array(pools), np.array(partners)
    return Priors(kind, terms, mean, *listed, sets, precision, known)


def _core(counts: Floats) -> Ints:
    """The innermost two thresholds with hardly an answer beyond them."""
    below, last = np.cumsum(counts)[:-1], len(counts) - 2
    low = max(int(np.sum(below <= _OUTSIDE_CORE)) - 1, 0)
    high = min(int(np.sum(counts.sum() - below > _OUTSIDE_CORE)), last)
    return np.array([low, high] if low < high else [0, last])


def runs(bounds: Ints) -> list[slice]:
    """A pinned set's runs that are not empty, as slices of its gaps."""
    ends = np.unique([bounds[0], *bounds[_CORE:], bounds[1] - 1]) - bounds[0]
    return [slice(low, high) for low, high in pairwise(ends)]


def _partner(design: Design, term: Term) -> int:
    """Only one with a normal prior can be integrated out."""
    everywhere = term.pooled and term.index is not None and np.all(term.index < term.size)
    name = heuristics.partner(design, term) if everywhere else None
    if name == "thresholds":
        family = design.thresholds.prior.family
        return THRESHOLDS if family in ("normal", "logistic_normal") else ALONE
    normal = (t for t in design.terms if t.prior.family == "normal" and not t.pooled)
    return next((design.slices[name].start for other in normal if other.name == name), ALONE)


def _fields(p: Prior, folded: bool) -> list[float]:
    family = _FAMILIES.index(p.family)
    heavy = p.family == "student_t" and p.df <= 4 and p.lower == -math.inf
    return [
        family,
        p.loc,
        p.scale,
        p.df,
        p.shape,
        p.rate,
        *p.support,
        p.of_sigma,
        folded,
        4 * p.scale * heavy,
    ]


def unconstrained(design: Design, priors: Priors, canonical: Floats) -> Floats:
    """The coordinates u of canonical parameters."""
    value = priors.known.copy()
    value[canonical_positions(design)] = canonical
    u = value.copy()
    for k, prior in enumerate(priors.table[1:], 1):
        own, lower, upper = priors.kind == k, prior[_LOWER], prior[_UPPER]
        if (lower > -math.inf or upper < math.inf) and not prior[FOLDED]:
            u[own] = np.log(value[own] - lower) if lower > -math.inf else 0.0
            u[own] -= np.log(upper - value[own]) if upper < math.inf else 0.0
        elif prior[_REACH]:
            u[own] = prior[_REACH] * np.arcsinh((value[own] - prior[LOC]) / prior[_REACH])
    for bounds in priors.sets:
        start, stop, anchor = bounds[:_CORE]
        gaps = np.log(np.diff(value[start:stop]))
        if bounds[_CORE] >= 0:
            for run in runs(bounds):
                length = np.logaddexp.reduce(gaps[run])
                gaps[run] = np.append(gaps[run][:-1] - gaps[run][-1], length)
            gaps[[run.stop - 1 for run in runs(bounds)]] -= gaps[-1]
            u[start + 1 : stop - 1] = gaps[:-1]
        elif anchor < 0:
            u[start + 1 : stop - 1] = gaps[:-1] - gaps[-1]
        else:
            u[start:stop] = np.insert(gaps, anchor - start, value[anchor])
    return u


@routine
def _kernel(prior: Pointer, x: float) -> tuple[float, float, float]:
    """The log density, its slope, and a positive stand-in for its curvature."""
    distance = x - prior[LOC]
    if prior[_FAMILY] == _NORMAL or prior[_FAMILY] == _LOGISTIC_NORMAL:
        precision = 1 / (prior[SCALE] * prior[SCALE])
        return -precision * distance * distance / 2, -precision * distance, precision
    if prior[_FAMILY] == _STUDENT:
        spread = prior[_DF] * prior[SCALE] * prior[SCALE] + distance * distance
        curvature = (prior[_DF] + 1) / spread
        return -(prior[_DF] + 1) / 2 * math.log(spread), -curvature * distance, curvature
    if prior[_FAMILY] == _GAMMA:
        power, pull = 2 * prior[_SHAPE] + 1, prior[_RATE] / (x * x)
        return -power * math.log(x) - pull, (2 * pull - power) / x, 4 * pull / (x * x)
    return 0.0, 0.0, 0.0


@routine
def coordinate(prior: Pointer, u: float) -> tuple[float, float, float, float, float]:
    """The value and its derivative in u; the log prior of u, its slope and rough curvature."""
    lower, upper = prior[_LOWER], prior[_UPPER]
    if prior[FOLDED]:  # An SD is |u|. Near 0 that is smooth, where its log has a long tail.
        value, rate, logp, slope, bend = abs(u), math.copysign(1.0, u), 0.0, 0.0, 0.0
    elif lower > -math.inf and upper < math.inf:
        share, rest = 1 / (1 + math.exp(-u)), 1 / (1 + math.exp(u))
        value, rate = lower + (upper - lower) * share, (upper - lower) * share * rest
        logp, slope, bend = math.log(share * rest), rest - share, 0.35
    elif lower > -math.inf:
        rate = math.exp(u)
        value, logp, slope, bend = lower + rate, u, 1.0, 1.0
    elif upper < math.inf:
        rate = math.exp(-u)
        value, logp, slope, bend = upper - rate, -u, -1.0, 1.0
    elif prior[_REACH]:  # Within reach the value is about u. Beyond, a heavy tail is drawn in.
        t = u / prior[_REACH]
        value, rate = prior[LOC] + prior[_REACH] * math.sinh(t), math.cosh(t)
        logp, slope, bend = math.log(rate), math.tanh(t) / prior[_REACH], 0.0
    else:
        value, rate, logp, slope, bend = u, 1.0, 0.0, 0.0, 0.0
    stated, stretch = value, rate
    if prior[_OF_SIGMA]:
        stated = math.exp(value)
        stretch = rate * stated
        logp, slope, bend = logp + value, slope + rate, bend + 1
    kernel, pull, curvature = _kernel(prior, stated)
    return value, rate, logp + kernel, slope + pull * stretch, bend + curvature * stretch * stretch


@routine
def place_thresholds(bounds: Pointer, u: Pointer, value: Pointer) -> None:
    """Free: an anchor, and log gaps outward from it. Pinned: log gaps relative to the last."""
    start, stop, anchor = bounds[0], bounds[1], bounds[2]
    if anchor >= 0:
        value[anchor] = u[anchor]
        for j in range(anchor + 1, stop):
            value[j] = value[j - 1] + math.exp(u[j])
        for j in range(anchor - 1, start - 1, -1):
            value[j] = value[j + 1] - math.exp(u[j])
        return
    if bounds[_CORE] >= 0:
        _place_runs(bounds, u, value)
        return
    total = 0.0
    for j in range(start + 1, stop - 1):
        total += math.exp(u[j])
        value[j] = total
    for j in range(start + 1, stop - 1):
        value[j] = value[start] + (value[stop - 1] - value[start]) * value[j] / (total + 1)


@routine
def normal_stride(prior: Pointer, bounds: Pointer) -> int:
    """The step between those thresholds of a set that have a normal prior: all, or the ends."""
    return max(bounds[1] - bounds[0] - 1, 1) if prior[_FAMILY] == _LOGISTIC_NORMAL else 1


@routine
def threshold_prior(
    link: int,
    prior: Pointer,
    bounds: Pointer,
    u: Pointer,
    value: Pointer,
    slope: Pointer,
    force: Pointer,
) -> float:
    """One set's log prior in u. Turns the likelihood's `slope` into the whole `force` on u."""
    start, stop, anchor = bounds[0], bounds[1], bounds[2]
    pinned = anchor < 0
    if prior[_FAMILY] == _LOGISTIC_NORMAL and pinned:
        return _logistic_normal_runs(prior, bounds, u, value, slope, force)
    if prior[_FAMILY] == _LOGISTIC_NORMAL:
        return _logistic_normal(prior, bounds, u, value, slope, force)
    logp = 0.0
    for j in range(start + pinned, stop - pinned):
        kernel, pull, _ = _kernel(prior, value[j])
        if prior[_FAMILY] == _DIRICHLET:
            kernel = log_pdf(link, value[j])
            pull = (log_pdf(link, value[j] + 1e-5) - log_pdf(link, value[j] - 1e-5)) / 2e-5
        logp += kernel + (u[j] if j != anchor else 0.0)
        force[j] = slope[j] + pull
    if prior[_FAMILY] == _DIRICHLET and prior[_SHAPE] != 1:
        for j in range(start, stop + 1):
            lower, upper = (
                value[j - 1] if j > start else -math.inf,
                value[j] if j < stop else math.inf,
            )
            log_share, by_lower, by_upper = log_interval(link, lower, upper)
            logp += (prior[_SHAPE] - 1) * log_share
            if j > start:
                force[j - 1] += (prior[_SHAPE] - 1) * by_lower
            if j < stop:
                force[j] += (prior[_SHAPE] - 1) * by_upper
    _carry_to_gaps(bounds, value, force)
    if not pinned:
        for j in range(start, stop):
            force[j] += j != anchor
        return logp
    span, gaps, total = value[stop - 1] - value[start], stop - start - 1, 1.0
    for j in range(start + 1, stop - 1):
        total += math.exp(u[j])
        force[j] += 1 - gaps * (value[j] - value[j - 1]) / span
    return logp - gaps * math.log(total)


@inline
def _carry_to_gaps(bounds: Pointer, value: Pointer, force: Pointer) -> None:
    """The chain rule, in place: from derivatives in a set's thresholds to those in its u."""
    start, stop, anchor = bounds[0], bounds[1], bounds[2]
    outer = 0.0
    if anchor < 0:
        span, mean = value[stop - 1] - value[start], 0.0
        for j in range(start + 1, stop - 1):
            mean += force[j] * (value[j] - value[start]) / span
        for j in range(stop - 2, start, -1):
            outer += force[j]
            force[j] = (value[j] - value[j - 1]) * (outer - mean)
        return
    for j in range(stop - 1, anchor, -1):
        outer += force[j]
        force[j] = (value[j] - value[j - 1]) * outer
    force[anchor] += outer
    outer = 0.0
    for j in range(start, anchor):
        outer += force[j]
        force[j] = -(value[j + 1] - value[j]) * outer
    force[anchor] += outer


@routine
def _logistic_normal(
    prior: Pointer, bounds: Pointer, u: Pointer, value: Pointer, slope: Pointer, force: Pointer
) -> float:
    """As `threshold_prior`, if free. In u the shares' density is normal, with no Jacobian."""
    start, stop, anchor = bounds[0], bounds[1], bounds[2]
    span, gaps, logp = value[stop - 1] - value[start], stop - start - 1, 0.0
    for j in range(start, stop):
        force[j] = slope[j]
    for j in range(start, stop, normal_stride(prior, bounds)):
        kernel, pull, _ = _kernel(prior, value[j])
        logp += kernel
        force[j] += pull
    if gaps == 0:
        return logp
    logp += math.log(span)  # The ends have a density for the span, and u holds its log.
    force[start] -= 1 / span
    force[stop - 1] += 1 / span
    _carry_to_gaps(bounds, value, force)
    mean, precision = 0.0, 1 / (prior[_SHAPE] * prior[_SHAPE])
    for j in range(start, stop):
        mean += u[j] / gaps if j != anchor else 0.0
    for j in range(start, stop):
        if j != anchor:
            logp -= precision * (u[j] - mean) ** 2 / 2
            force[j] -= precision * (u[j] - mean)
    return logp


@routine
def _logistic_normal_runs(
    prior: Pointer, bounds: Pointer, u: Pointer, value: Pointer, slope: Pointer, force: Pointer
) -> float:
    """As `threshold_prior`, if pinned. From log gaps to u is a shear, which has no Jacobian."""
    start, last = bounds[0], bounds[1] - 1
    precision, total, squares = 1 / (prior[_SHAPE] * prior[_SHAPE]), 0.0, 0.0
    for j in range(start + 1, last):
        force[j] = slope[j]
    _carry_to_gaps(bounds, value, force)
    for run in range(_RUNS):
        low, high = _run(bounds, run)
        level = _run_level(bounds, run, u)
        for j in range(low + 1, high + 1):
            log_gap = level + (u[j] if j < high else 0.0)
            total, squares = total + log_gap, squares + log_gap * log_gap
    mean, rest = total / (last - start), 0.0
    for run in range(_RUNS):
        low, high = _run(bounds, run)
        if low == high:
            continue
        level, on_run = _run_level(bounds, run, u), 0.0
        for j in range(low + 1, min(high + 1, last)):
            force[j] -= precision * (level + (u[j] if j < high else 0.0) - mean)
            on_run += force[j]
        if high < last:
            force[high], rest = on_run, rest - on_run
            level -= u[high]
        else:  # The forces on all the log gaps add up to zero.
            on_run = rest
        for j in range(low + 1, high):
            force[j] -= on_run * math.exp(level + u[j])
    return -precision * (squares - total * mean) / 2


@inline
def _run(bounds: Pointer, run: int) -> tuple[int, int]:
    """The thresholds at the two ends of a run of gaps."""
    low = bounds[0] if run == 0 else bounds[_CORE + run - 1]
    return low, bounds[1] - 1 if run == _RUNS - 1 else bounds[_CORE + run]


@routine
def _run_level(bounds: Pointer, run: int, u: Pointer) -> float:
    """The log of a run's last gap, in units of the last run's length."""
    (low, high), total = _run(bounds, run), 1.0
    for j in range(low + 1, high):
        total += math.exp(u[j])
    return (u[high] if high < bounds[1] - 1 else 0.0) - math.log(total)


@routine
def _place_runs(bounds: Pointer, u: Pointer, value: Pointer) -> None:
    start, last, total = bounds[0], bounds[1] - 1, 0.0
    for run in range(_RUNS):
        low, high = _run(bounds, run)
        level = _run_level(bounds, run, u)
        for j in range(low + 1, high + 1):
            total += math.exp(level + (u[j] if j < high else 0.0))
            if j < last:
                value[j] = total
    for j in range(start + 1, last):
        value[j] = value[start] + (value[last] - value[start]) * value[j] / total
