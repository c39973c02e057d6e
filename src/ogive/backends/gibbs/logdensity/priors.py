"""The priors as tables, and the map from a scalar's unconstrained coordinate u to its value."""

import math
from typing import NamedTuple

import numpy as np

from ogive.arrays import Floats, Ints
from ogive.backends.gibbs.logdensity.bins import Bins
from ogive.backends.gibbs.logdensity.covariance import tabulate_covariances
from ogive.backends.gibbs.logdensity.slots import Slots
from ogive.backends.gibbs.simd.compiler import inline, routine
from ogive.backends.gibbs.simd.pointers import Pointer, Record
from ogive.models import heuristics
from ogive.models.design import Design, Term
from ogive.models.prior import Prior
from ogive.models.terms import MonotonicTerm, NominalTerm

_FAMILIES = (
    *("normal", "student_t", "precision_gamma"),
    *("dirichlet", "logistic_normal", "first_normal", "uniform"),
)
_NORMAL, _STUDENT, _GAMMA, DIRICHLET, LOGISTIC_NORMAL, FIRST_NORMAL = range(6)
_PRIOR = np.dtype(
    [
        ("family", int),
        *((name, float) for name in ("loc", "scale", "df", "shape", "rate", "lower", "upper")),
        ("of_sigma", int),  # The prior is on exp(value).
        ("folded", int),  # The value is |u|.
        ("reach", float),  # If not 0, the value is loc + reach sinh(u / reach).
        ("sd", int),  # For an SD, its position,
        ("start", int),  # those of its effects,
        ("stop", int),  # (0 if this is not an SD)
        ("partner", int),  # and that of the slope which can trade places with their mean.
        ("correlated", int),  # It is an SD that moves with its covariance.
        ("shares", int),  # For the total of a monotonic term, that term's size.
    ]
)
# The positions of a set of thresholds, of the one that its gaps run from (-1 if it is pinned), and
# if it is, of the ends of its core.
_SET = np.dtype([(name, int) for name in ("start", "stop", "anchor", "core_low", "core_high")])
# Priors.kind is a row of Priors.table, or one of these. The first estimated threshold of set s
# has the kind FIRST_SET - s, and stands for its whole set; the others are PASSIVE.
NORMAL, PASSIVE, FIRST_SET = -1, -2, -3
ALONE, THRESHOLDS = -1, -2  # Partners that are not slopes.
_OUTSIDE_CORE = 2  # The most answers on each side.


class Priors(NamedTuple):
    kind: Ints
    term: Ints  # Each parameter's term; one past the last for a threshold, and two for the rest.
    mean: Floats  # Of each NORMAL parameter.
    precision: Floats  # Likewise; a chain keeps the pooled ones up to date.
    known: Floats  # The values that never change.
    table: Record  # Row 0 is the thresholds' prior.
    sets: Record
    bins: Bins
    ties: Record
    covariances: Record


class Scalar(NamedTuple):
    """What follows from a parameter's u."""

    value: float
    derivative: float  # Of the value.
    log_prior: float  # With the Jacobian.
    gradient: float  # Of the log prior.
    curvature: float  # A positive stand-in for minus its second derivative.


def tabulate(design: Design, slots: Slots, padding: int) -> Priors:
    """`padding` standard normal parameters follow the spare slot, to fill out ragged blocks."""
    start, spare, thresholds = design.threshold_slice.start, slots.spare, design.thresholds
    kind = np.full(spare + 1 + padding, PASSIVE)
    mean, precision, known = np.zeros((3, len(kind)))
    kind[spare + 1 :], precision[spare + 1 :] = NORMAL, 1.0
    table = [_row(thresholds.prior)]
    terms = np.full(len(kind), len(design.terms) + 1)
    terms[start:spare] = len(design.terms)
    for t, term in enumerate(design.terms):
        span, prior = design.slices[term.name], term.prior
        terms[span] = t
        if term.pooled:
            kind[span], sd = NORMAL, design.sd_positions[term.name]
            if kind[sd] == PASSIVE:  # A smooth's terms share theirs.
                kind[sd] = len(table)
                table.append(_sd_row(design, term, sd))
        elif isinstance(term, MonotonicTerm):
            kind[span.stop - 1] = len(table)
            table.append(_row(prior, shares=term.size))
        elif prior.family == "normal" and prior.lower == -math.inf:
            kind[span], mean[span], precision[span] = NORMAL, prior.loc, prior.scale**-2
        elif not isinstance(term, NominalTerm):
            kind[span] = len(table)
            table.append(_row(prior))
    known[slots.thresholds : slots.thresholds + len(thresholds.known)] = np.nan_to_num(
        thresholds.known
    )
    sets, pinned = _sets(design, slots), thresholds.rule == "pinned"
    kind[sets["start"] + pinned] = FIRST_SET - np.arange(len(sets))
    rows, covariances = np.array(table, _PRIOR), tabulate_covariances(design, kind)
    maps = sets, slots.bins, slots.ties
    return Priors(kind, terms, mean, precision, known, rows, *maps, covariances)


def _sets(design: Design, slots: Slots) -> Record:
    ordered = design.ordered_sets.sets
    if not ordered.estimated.any():
        return np.empty(0, _SET)
    sets = np.full(len(ordered.categories), -1, _SET)
    sets["start"] = slots.sets[ordered.offsets[:-1]]
    sets["stop"] = sets["start"] + ordered.categories - 1
    if ordered.rule == "pinned":
        sets["core_low"], sets["core_high"] = slots.thresholds + _core(design)
    else:
        sets["anchor"] = sets["start"] + heuristics.anchors(design)
    return sets


def _core(design: Design) -> Ints:
    """The innermost two thresholds with hardly an answer beyond them, or else the outermost."""
    counts = heuristics.category_counts(design)[0]
    below, last = np.cumsum(counts)[:-1], len(counts) - 2
    low = max(int(np.sum(below <= _OUTSIDE_CORE)) - 1, 0)
    high = min(int(np.sum(counts.sum() - below > _OUTSIDE_CORE)), last)
    has_runs = low < high and design.thresholds.prior.family == "logistic_normal"
    return np.array([low, high] if has_runs else [0, last])


def _partner(design: Design, term: Term) -> int:
    """Only one with a normal prior can be integrated out."""
    everywhere = term.index is not None and np.all(term.index < term.size)
    name = heuristics.partner(design, term) if everywhere else None
    if name == "thresholds":
        family = design.thresholds.prior.family
        return THRESHOLDS if family.endswith("normal") else ALONE
    normal = (t for t in design.terms if t.prior.family == "normal" and not t.pooled)
    return next((design.slices[name].start for other in normal if other.name == name), ALONE)


def _row(p: Prior, **others: int) -> tuple[float, ...]:
    """Of Priors.table."""
    heavy = p.family == "student_t" and p.df <= 4 and p.lower == -math.inf
    fields = vars(p) | dict(zip(("lower", "upper"), p.support, strict=True))
    fields |= {"family": _FAMILIES.index(p.family), "reach": 4 * p.scale if heavy else 0.0}
    return tuple((fields | others).get(name, 0) for name in _PRIOR.names or ())


def _sd_row(design: Design, term: Term, sd: int) -> tuple[float, ...]:
    effects = design.pools[sd]
    return _row(
        term.prior,
        folded=term.prior.support == (0, math.inf),
        sd=sd,
        start=effects.start,
        stop=effects.stop,
        partner=_partner(design, term),
        correlated=sd in design.covariance_positions,
    )


def unconstrain(prior: Record, value: Floats) -> Floats:
    """The inverse of `constrain`."""
    lower, upper, reach = prior["lower"], prior["upper"], prior["reach"]
    if (lower > -math.inf or upper < math.inf) and not prior["folded"]:
        above = np.log(value - lower) if lower > -math.inf else 0.0
        return above - (np.log(upper - value) if upper < math.inf else np.zeros(len(value)))
    return reach * np.arcsinh((value - prior["loc"]) / reach) if reach else value


@routine
def constrain(prior: Record, u: float) -> Scalar:
    lower, upper = prior.lower, prior.upper
    log_jacobian = gradient = curvature = 0.0
    if prior.folded:  # An SD is |u|. Near 0 that is smooth, where its log has a long tail.
        value, derivative = abs(u), math.copysign(1.0, u)
    elif lower > -math.inf and upper < math.inf:
        share, rest = 1 / (1 + math.exp(-u)), 1 / (1 + math.exp(u))
        value, derivative = lower + (upper - lower) * share, (upper - lower) * share * rest
        log_jacobian, gradient, curvature = math.log(share * rest), rest - share, 0.35
    elif lower > -math.inf or upper < math.inf:
        bound, sign = (lower, 1.0) if lower > -math.inf else (upper, -1.0)
        derivative = math.exp(sign * u)
        value, log_jacobian, gradient, curvature = bound + sign * derivative, sign * u, sign, 1.0
    elif prior.reach:  # Within reach the value is about u. Beyond, a heavy tail is drawn in.
        t = u / prior.reach
        value, derivative = prior.loc + prior.reach * math.sinh(t), math.cosh(t)
        log_jacobian, gradient = math.log(derivative), math.tanh(t) / prior.reach
    else:
        value, derivative = u, 1.0
    x, dx = value, derivative  # What the prior is stated on.
    if prior.of_sigma:
        x = math.exp(value)
        dx = derivative * x
        log_jacobian += value
        gradient += derivative
        curvature += 1
    log_p, by_x, curvature_in_x = log_prior(prior, x)
    curvature += curvature_in_x * dx * dx
    return Scalar(value, derivative, log_jacobian + log_p, gradient + by_x * dx, curvature)


@routine
def log_prior(prior: Record, x: float) -> tuple[float, float, float]:
    """The log density up to a constant, its derivative, and a stand-in for its curvature."""
    distance = x - prior.loc
    if prior.family in (_NORMAL, LOGISTIC_NORMAL, FIRST_NORMAL):
        precision = 1 / (prior.scale * prior.scale)
        return -precision * distance * distance / 2, -precision * distance, precision
    if prior.family == _STUDENT:
        spread = prior.df * prior.scale * prior.scale + distance * distance
        curvature = (prior.df + 1) / spread
        return -(prior.df + 1) / 2 * math.log(spread), -curvature * distance, curvature
    if prior.family == _GAMMA:
        power, scaled = 2 * prior.shape + 1, prior.rate / (x * x)
        return -power * math.log(x) - scaled, (2 * scaled - power) / x, 4 * scaled / (x * x)
    return 0.0, 0.0, 0.0


@inline
def set_precision(prior: Record, value: Pointer, precision: Pointer) -> None:
    """If this is an SD's prior, pass its value on to its effects."""
    sd = value[prior.sd]
    for j in range(prior.start, prior.stop):
        precision[j] = 1 / (sd * sd)
