"""The update of a group SD, together with the mean of its effects."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ogive.backends.gibbs.logdensity.priors import (
    ALONE,
    THRESHOLDS,
    Priors,
    constrain,
    set_precision,
)
from ogive.backends.gibbs.logdensity.slots import tie
from ogive.backends.gibbs.logdensity.state import State
from ogive.backends.gibbs.logdensity.thresholds import normal_stride
from ogive.backends.gibbs.moves.trajectory import Posterior
from ogive.backends.gibbs.simd.compiler import inline, routine
from ogive.backends.gibbs.simd.pointers import Pointer, Record, at

_SLICE_WIDTH = 12  # Over the root of the effects' number, so many times a log SD's posterior SD.
_MOST_SHRINKS = 100  # By then the interval is a point.


class _Statistics(NamedTuple):
    groups: int
    squares: float  # Of the effects about their mean.
    centre: float  # The partner's prior, as a normal density for that mean.
    variance: float


@inline
def sd_move(posterior: Posterior, state: State, prior: Record, rng: np.random.Generator) -> None:
    """Draw an SD s with its G effects' mean m integrated out, and then m (Liu 1994).

    The likelihood cannot tell a rise in every effect from one in their *partner*: the slope that
    they vary about, or a fall in the thresholds. Along that line the partner's prior is a normal
    density N(m | c, w), and with S the effects' sum of squares about m,

        p(s | rest) = prior(s) s^(1 - G) exp(-S / 2 s^2) N(c | 0, w + s^2 / G)
        p(m | s, rest) = N(k c, k w),  k = s^2 / (s^2 + G w)

    up to constants. Without a partner, c = m and w = 0. Given m, a few groups would pin their SD.
    """
    count, effects, squares = prior.stop - prior.start, at(state.value, prior.start), 0.0
    mean = effect_mean(prior, state.value)
    for g in range(count):
        squares += (effects[g] - mean) * (effects[g] - mean)
    offset, variance = _partner_prior(posterior.priors, state, prior)
    width = _SLICE_WIDTH / math.sqrt(max(count - 1, 1))
    statistics = _Statistics(count, squares, mean + offset, variance)
    set_sd(prior, state, _slice(prior, state.position[prior.sd], statistics, width, rng))
    sd = state.value[prior.sd]
    mean_move(posterior, state, prior, mean, sd * sd / count, rng)


@inline
def mean_move(
    posterior: Posterior,
    state: State,
    prior: Record,
    excess: float,
    variance: float,
    rng: np.random.Generator,
) -> None:
    """Draw the effects' mean, which lies so far over the centre of a prior with this variance."""
    layout, priors = posterior.layout, posterior.priors
    position, value = state.position, state.value
    partner, count = prior.partner, prior.stop - prior.start
    if partner == ALONE:
        return
    offset, of_partner = _partner_prior(priors, state, prior)
    share = variance / (variance + of_partner)
    shift = share * (excess + offset) - excess
    shift += math.sqrt(share * of_partner) * rng.standard_normal()
    _add(count, at(position, prior.start), shift)
    _add(count, at(value, prior.start), shift)
    if partner != THRESHOLDS:
        position[partner] = value[partner] = value[partner] - shift
        return
    for s in range(len(priors.sets)):
        bounds = priors.sets[s]
        position[bounds.anchor] += shift
        _add(bounds.stop - bounds.start, at(value, bounds.start), shift)
    tie(priors.ties, value)
    for s in range(len(layout.segments)):
        _add(layout.segments[s].stride, at(state.tables, state.current[s]), shift)


@routine
def effect_mean(prior: Record, value: Pointer) -> float:
    total = 0.0
    for j in range(prior.start, prior.stop):
        total += value[j]
    return total / (prior.stop - prior.start)


@inline
def _partner_prior(priors: Priors, state: State, prior: Record) -> tuple[float, float]:
    """c - m, and w."""
    partner, value = prior.partner, state.value
    if partner == ALONE:
        return 0.0, 0.0
    if partner != THRESHOLDS:
        return value[partner] - priors.mean[partner], 1 / state.precision[partner]
    normal, total, cuts = priors.table[0], 0.0, 0
    for s in range(len(priors.sets)):
        bounds = priors.sets[s]
        for k in range(bounds.start, bounds.stop, normal_stride(normal, bounds)):
            total += value[k] - normal.loc
            cuts += 1
    return -total / cuts, normal.scale * normal.scale / cuts


@routine
def _add(n: int, out: Pointer, shift: float) -> None:
    for i in range(n):
        out[i] += shift


@inline
def set_sd(prior: Record, state: State, u: float) -> None:
    scalar, j = constrain(prior, u), prior.sd
    state.position[j], state.value[j], state.derivative[j] = u, scalar.value, scalar.derivative
    set_precision(prior, state.value, state.precision)


def slice_sampler(log_likelihood: Callable[[float, Any], float]) -> Callable[..., float]:
    """An update of an SD's u, by an interval that is placed at random and shrinks (Neal 2003).

    It works in t, which is the SD's logarithm, or its u if it is bounded.
    """

    @routine
    def update(
        prior: Record, u: float, statistics: Any, width: float, rng: np.random.Generator
    ) -> float:
        start = t = math.log(abs(u)) if prior.folded else u
        level = -rng.standard_exponential()
        low = start - width * rng.random()
        high = low + width
        for attempt in range(_MOST_SHRINKS):
            # The sign stays: the metric tells u from -u, so dropping it would not be exact.
            proposal = math.copysign(math.exp(t), u) if prior.folded else t
            scalar = constrain(prior, proposal)
            height = scalar.log_prior + prior.folded * t + log_likelihood(scalar.value, statistics)
            if attempt == 0:
                level += height
            elif height > level:
                return proposal
            else:
                low, high = (t, high) if t < start else (low, t)
            t = low + (high - low) * rng.random()
        return u

    return update


@inline
def _log_likelihood(sd: float, statistics: _Statistics) -> float:
    count, squares, centre, variance = statistics
    spread = variance + sd * sd / count
    within = (count - 1) * math.log(sd) + squares / (2 * sd * sd)
    return -within - (math.log(spread) + centre * centre / spread) / 2


_slice = slice_sampler(_log_likelihood)
