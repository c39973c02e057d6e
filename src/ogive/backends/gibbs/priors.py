"""The priors, and the maps from unconstrained coordinates u to the parameters' values."""

import math
from typing import NamedTuple

import numpy as np

from ogive.arrays import Floats, Ints
from ogive.backends import hints
from ogive.backends.gibbs.layout import canonical_positions, spare_slot
from ogive.backends.gibbs.links import log_interval, log_pdf
from ogive.backends.gibbs.native import Pointer, inline, routine
from ogive.models.design import Design, Term
from ogive.models.prior import Prior

_FAMILIES = ("normal", "student_t", "precision_gamma", "dirichlet", "logistic_normal", "uniform")
_NORMAL, _STUDENT, _GAMMA, _DIRICHLET, _LOGISTIC_NORMAL = range(5)
_FAMILY, LOC, SCALE, _DF, _SHAPE, _RATE, _LOWER, _UPPER, _OF_SIGMA, FOLDED, _REACH = range(11)
# Priors.kind is a row of Priors.table, or one of these. The first estimated threshold of set s
# has the kind LEADER - s, and stands for its whole set; the others are PASSIVE.
NORMAL, PASSIVE, LEADER = -1, -2, -3
ALONE, THRESHOLDS = -1, -2  # In Priors.partners.


class Priors(NamedTuple):
    kind: Ints
    term: Ints  # Each parameter's term; one past the last for a threshold, and two for the rest.
    mean: Floats  # Of each NORMAL parameter.
    table: Floats  # [prior, field]. Row 0 is the thresholds'.
    pools: Ints  # [prior, 3]: for an SD, its position and its coefficients' start and stop.
    partners: Ints  # For an SD, what can trade places with its coefficients' mean: a position.
    sets: Ints  # [set, 3]: start, stop, and the anchor that gaps run from, or -1 if pinned.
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
    sets = np.empty((0, 3), np.int64)
    if thresholds.estimated.any():
        low, high = start + thresholds.offsets[:-1], start + thresholds.offsets[1:]
        pinned = thresholds.rule == "pinned"
        sets = np.column_stack([low, high, [-1] if pinned else low + hints.anchors(design)])
        kind[low + pinned] = LEADER - np.arange(len(low))
    listed = np.array(table), np.array(pools), np.array(partners)
    return Priors(kind, terms, mean, *listed, sets, precision, known)


def _partner(design: Design, term: Term) -> int:
    """Only one with a normal prior can be integrated out."""
    everywhere = term.pooled and term.index is not None and np.all(term.index < term.size)
    name = hints.partner(design, term) if everywhere else None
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
    for start, stop, anchor in priors.sets:
        gaps = np.log(np.diff(value[start:stop]))
        if anchor < 0:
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
    """As `threshold_prior`. In u, the shares' density is normal, and cancels the Jacobian."""
    start, stop, anchor = bounds[0], bounds[1], bounds[2]
    pinned, gaps = anchor < 0, stop - start - 1
    span, logp = value[stop - 1] - value[start], 0.0
    for j in range(start + pinned, stop - pinned):
        force[j] = slope[j]
    if not pinned:
        for j in range(start, stop, normal_stride(prior, bounds)):
            kernel, pull, _ = _kernel(prior, value[j])
            logp += kernel
            force[j] += pull
        if gaps == 0:
            return logp
        logp += math.log(span)  # All that is left of the Jacobian.
        force[start] -= 1 / span
        force[stop - 1] += 1 / span
    _carry_to_gaps(bounds, value, force)

    # If pinned, the last gap has no coordinate: its u is 0.
    mean, squares, precision = 0.0, 0.0, 1 / (prior[_SHAPE] * prior[_SHAPE])
    for j in range(start + pinned, stop - pinned):
        mean += u[j] / gaps if j != anchor else 0.0
    for j in range(start + pinned, stop - pinned):
        if j != anchor:
            squares += (u[j] - mean) ** 2
            force[j] -= precision * (u[j] - mean)
    return logp - precision * (squares + pinned * mean * mean) / 2
