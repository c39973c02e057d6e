"""The update of a group SD, together with the mean of its effects.

The likelihood cannot tell a rise in every effect from a rise in their *partner*: the slope that
they vary about, or a fall in the thresholds. With few groups, an SD that is drawn given the
effects' mean is held fast by it. So that mean is integrated out, and then drawn again.
"""

import math

import numpy as np

from ogive.backends.gibbs.layout import STRIDE, Layout
from ogive.backends.gibbs.native import Pointer, at, inline, routine, row
from ogive.backends.gibbs.posterior import PRECISION, RATE, VALUE, State, U, set_precision, table_of
from ogive.backends.gibbs.priors import (
    ALONE,
    FOLDED,
    LOC,
    SCALE,
    THRESHOLDS,
    Priors,
    coordinate,
    normal_stride,
)


@inline
def sd_move(
    layout: Layout, priors: Priors, state: State, kind: int, rng: np.random.Generator
) -> None:
    vectors, prior, partner = state.vectors, row(priors.table, kind, 0), priors.partners[kind]
    j, first, size = priors.pools[kind, 0], priors.pools[kind, 1], priors.pools[kind, 2]
    size -= first
    u, value = row(vectors, U, 0), row(vectors, VALUE, 0)
    effects, mean, squares = at(value, first), 0.0, 0.0
    for g in range(size):
        mean += effects[g] / size
    for g in range(size):
        squares += (effects[g] - mean) ** 2
    # The partner's prior, as a normal density for the effects' mean.
    centre, variance = mean, 0.0
    if partner == THRESHOLDS:
        cuts_prior, total, count = row(priors.table, 0, 0), 0.0, 0
        for s in range(len(priors.sets)):
            bounds = row(priors.sets, s, 0)
            for k in range(bounds[0], bounds[1], normal_stride(cuts_prior, bounds)):
                total += value[k] - cuts_prior[LOC]
                count += 1
        centre -= total / count
        variance = cuts_prior[SCALE] ** 2 / count
    elif partner != ALONE:
        centre += value[partner] - priors.mean[partner]
        variance = 1 / vectors[PRECISION, partner]

    t = math.log(value[j]) if prior[FOLDED] else u[j]
    t = _slice(prior, t, size, squares, centre, variance, rng)
    # The sign stays: the metric tells u from -u, so dropping it would not be exact.
    u[j] = math.copysign(math.exp(t), u[j]) if prior[FOLDED] else t
    value[j], vectors[RATE, j], _, _, _ = coordinate(prior, u[j])
    set_precision(priors, vectors, kind)
    if partner == ALONE:
        return

    share = value[j] ** 2 / (value[j] ** 2 + size * variance)
    shift = share * centre + math.sqrt(share * variance) * rng.standard_normal() - mean
    _add(size, at(u, first), shift)
    _add(size, effects, shift)
    if partner != THRESHOLDS:
        u[partner] = value[partner] = value[partner] - shift
        return
    for s in range(len(priors.sets)):
        u[priors.sets[s, 2]] += shift
        _add(priors.sets[s, 1] - priors.sets[s, 0], at(value, priors.sets[s, 0]), shift)
    for s in range(len(layout.segments)):
        _add(row(layout.segments, s, 0)[STRIDE], table_of(layout, state, s, 0), shift)


@routine
def _add(n: int, out: Pointer, shift: float) -> None:
    for i in range(n):
        out[i] += shift


@routine
def _logp(
    prior: Pointer, t: float, size: int, squares: float, centre: float, variance: float
) -> float:
    """In t, which is the SD's logarithm, or its u if it is bounded."""
    sd, _, logp, _, _ = coordinate(prior, math.exp(t) if prior[FOLDED] else t)
    spread = variance + sd * sd / size
    within = (size - 1) * math.log(sd) + squares / (2 * sd * sd)
    return logp + t * prior[FOLDED] - within - (math.log(spread) + centre * centre / spread) / 2


@inline
def _slice(
    prior: Pointer,
    t: float,
    size: int,
    squares: float,
    centre: float,
    variance: float,
    rng: np.random.Generator,
) -> float:
    """Slice sampling with a fixed interval (Neal 2003)."""
    level = _logp(prior, t, size, squares, centre, variance) - rng.standard_exponential()
    width = 12 / math.sqrt(max(size - 1, 1))
    low = t - width * rng.random()
    high = low + width
    for _ in range(100):
        proposal = low + (high - low) * rng.random()
        if _logp(prior, proposal, size, squares, centre, variance) > level:
            return proposal
        low, high = (proposal, high) if proposal < t else (low, proposal)
    return t
