"""The update of a group SD, together with the mean of its effects."""

import math
from typing import NamedTuple

import numpy as np

from ogive.backends.gibbs.logdensity.priors import ALONE, THRESHOLDS, constrain, set_precision
from ogive.backends.gibbs.logdensity.slots import tie
from ogive.backends.gibbs.logdensity.state import State
from ogive.backends.gibbs.logdensity.thresholds import normal_stride
from ogive.backends.gibbs.moves.hmc import Posterior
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
    (layout, priors), position, value = posterior, state.position, state.value
    j, partner, count = prior.sd, prior.partner, prior.stop - prior.start
    effects, mean, squares = at(value, prior.start), 0.0, 0.0
    for g in range(count):
        mean += effects[g] / count
    for g in range(count):
        squares += (effects[g] - mean) * (effects[g] - mean)
    centre, variance = mean, 0.0
    if partner == THRESHOLDS:
        normal, total, cuts = priors.table[0], 0.0, 0
        for s in range(len(priors.sets)):
            bounds = priors.sets[s]
            for k in range(bounds.start, bounds.stop, normal_stride(normal, bounds)):
                total += value[k] - normal.loc
                cuts += 1
        centre -= total / cuts
        variance = normal.scale * normal.scale / cuts
    elif partner != ALONE:
        centre += value[partner] - priors.mean[partner]
        variance = 1 / state.precision[partner]

    t = math.log(value[j]) if prior.folded else position[j]
    t = _slice(prior, t, _Statistics(count, squares, centre, variance), rng)
    # The sign stays: the metric tells u from -u, so dropping it would not be exact.
    position[j] = math.copysign(math.exp(t), position[j]) if prior.folded else t
    scalar = constrain(prior, position[j])
    value[j], state.derivative[j] = scalar.value, scalar.derivative
    set_precision(prior, value, state.precision)
    if partner == ALONE:
        return

    share = value[j] * value[j] / (value[j] * value[j] + count * variance)
    shift = share * centre + math.sqrt(share * variance) * rng.standard_normal() - mean
    _add(count, at(position, prior.start), shift)
    _add(count, effects, shift)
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
def _add(n: int, out: Pointer, shift: float) -> None:
    for i in range(n):
        out[i] += shift


@routine
def _logdensity(prior: Record, t: float, statistics: _Statistics) -> float:
    """Of t, which is the SD's logarithm, or its u if it is bounded."""
    count, squares, centre, variance = statistics
    scalar = constrain(prior, math.exp(t) if prior.folded else t)
    sd, log_jacobian = scalar.value, t if prior.folded else 0.0
    spread = variance + sd * sd / count
    within = (count - 1) * math.log(sd) + squares / (2 * sd * sd)
    between = (math.log(spread) + centre * centre / spread) / 2
    return scalar.log_prior + log_jacobian - within - between


@inline
def _slice(prior: Record, t: float, statistics: _Statistics, rng: np.random.Generator) -> float:
    """Slice sampling, with an interval that is placed at random and only shrinks (Neal 2003)."""
    level = _logdensity(prior, t, statistics) - rng.standard_exponential()
    width = _SLICE_WIDTH / math.sqrt(max(statistics.groups - 1, 1))
    low = t - width * rng.random()
    high = low + width
    for _ in range(_MOST_SHRINKS):
        proposal = low + (high - low) * rng.random()
        if _logdensity(prior, proposal, statistics) > level:
            return proposal
        low, high = (proposal, high) if proposal < t else (low, proposal)
    return t
