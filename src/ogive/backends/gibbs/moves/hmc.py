"""Hamiltonian Monte Carlo within Gibbs, on many independent blocks at once (Neal 2011).

With the metric M = L L', the step size e and a momentum r ~ N(0, I), a leapfrog step is

    r += tan(e / 2) inv(L) gradient(x)
    x += sin(e) inv(L') r
    r += tan(e / 2) inv(L) gradient(x)

and each block's end is accepted with the chance min(1, exp(gain in logdensity(x) - r . r / 2)).
"""

import math

import numpy as np

from ogive.backends.gibbs.logdensity.conditional import sum_by_block
from ogive.backends.gibbs.logdensity.state import State
from ogive.backends.gibbs.moves.cholesky import factorise, solve
from ogive.backends.gibbs.moves.kernel import Move
from ogive.backends.gibbs.moves.trajectory import Trajectory
from ogive.backends.gibbs.moves.whitening import invert_factor, whiten
from ogive.backends.gibbs.simd.compiler import inline, spliced
from ogive.backends.gibbs.simd.normals import draw_normals
from ogive.backends.gibbs.simd.pointers import Pointer
from ogive.backends.gibbs.simd.vector import VECTOR, broadcast, load, store, whole_vectors

# How a proposal is accepted. The first two are not exact, and serve only to start a chain: SCATTER
# takes anything that the typical set could hold, and CLIMB also any clear gain in density.
# PROBE accepts nothing, and measures the curvature. HELP only serves another thread's sweep.
SCATTER, CLIMB, EXACT, PROBE, HELP = range(5)
_JITTER = 0.3  # Of the step size, so that a path of many steps does not keep coming full circle.
_SHORT_IN_CLIMB = 0.3  # The share of shortened trajectories then, when the metric may be far off.
# The fall in log density that SCATTER allows, and the gain that is clear to CLIMB: so much for each
# parameter, plus a constant.
_TYPICAL_FALL, _CLEAR_GAIN = (3.0, 6.0), (2.0, 15.0)


@spliced
def draw_momentum(
    state: State, move: Move, path: Trajectory, rng: np.random.Generator, rule: int
) -> bool:
    """Begin a trajectory. Returns whether its steps are shortened."""
    given = move.given
    if move.pooled or move.cholesky[0] == 0:
        metric = _with_couplings(state, move) if given.pair_count else move.metric
        if given.blocks == 1:
            invert_factor(given.width, metric, state.members.precision, move.cholesky)
        else:
            factorise(given.width, given.blocks, metric, state.members.precision, move.cholesky)
    scale = 1 - _JITTER * rng.random() if move.steps > 2 else 1.0
    if rng.random() < (_SHORT_IN_CLIMB if rule == CLIMB else move.short_rate):
        scale *= rng.random() ** move.short_power
    draw_normals(given.dimension, path.momentum, rng)
    for i in range(0, given.dimension, VECTOR):
        store(path.kinetic_fall, i, broadcast(0.0))
        store(path.log_ratio, i, broadcast(0.0))
    for i in range(given.dimension if scale < 1 else 0):  # The kick of an exact rotation again.
        path.drift[i] = scale * move.drift[i]
        sine = path.drift[i] / move.unit[i]
        path.kick[i] = path.drift[i] / (1 + math.sqrt(1 - sine * sine))
    return scale < 1


@spliced
def leapfrog(move: Move, path: Trajectory, point: int, last: int, is_shortened: bool) -> None:
    """Kick the momentum at a point, and set the step to the next."""
    width, n, dimension = move.given.width, move.given.blocks, move.given.dimension
    _solve(width, n, move.cholesky, path.gradient, np.bool_(False))
    drift, kick = (path.drift, path.kick) if is_shortened else (move.drift, move.kick)
    kicks = 2.0 if 0 < point < last else 1.0  # Two steps' half kicks meet.
    for i in range(0, dimension, VECTOR):
        before = load(path.momentum, i)
        after = before + kicks * load(kick, i) * load(path.gradient, i)
        fall = (before * before - after * after) * 0.5
        store(path.momentum, i, after)
        store(path.kinetic_fall, i, load(path.kinetic_fall, i) + fall)
        store(path.step, i, load(drift, i) * after)
    if point < last:
        _solve(width, n, move.cholesky, path.step, np.bool_(True))


@inline
def _solve(width: int, n: int, factor: Pointer, vector: Pointer, transposed: bool) -> None:
    if n == 1:
        whiten(width, factor, vector, transposed)
    else:
        solve(width, n, factor, vector, transposed)


@inline
def _with_couplings(state: State, move: Move) -> Pointer:
    """The metric with the correlated effects' couplings, put where its factor will be."""
    given, metric = move.given, move.cholesky
    width, n = given.width, given.blocks
    row = whole_vectors(width) if n == 1 else width * n
    for i in range(width * row):
        metric[i] = move.metric[i]
    for p in range(0, 3 * given.pair_count, 3):
        a, b, coupling = given.pairs[p], given.pairs[p + 1], state.coupling[given.pairs[p + 2]]
        if a < width * n:
            metric[a // n * row + b] += 2 * coupling if a == b else coupling
    return metric


@spliced
def metropolis(move: Move, path: Trajectory, rule: int, rng: np.random.Generator) -> int:
    """Set which blocks are accepted, and return how many are not."""
    given, rejection = move.given, move.rejection
    n, width = given.blocks, given.dimension if given.blocks == 1 else given.width
    sum_by_block(given, np.int64(0), given.dimension, path.kinetic_fall, path.log_ratio)
    for b in range(n):
        gain = path.logdensity[b] - path.initial_logdensity[b]
        log_ratio = gain + path.log_ratio[b]  # So far that holds the fall in kinetic energy.
        if not abs(log_ratio) < math.inf:
            log_ratio = -math.inf
        elif rule == SCATTER:
            log_ratio = gain + _TYPICAL_FALL[0] * width + _TYPICAL_FALL[1]
        elif rule == CLIMB:
            log_ratio = max(log_ratio, gain - _CLEAR_GAIN[0] * width - _CLEAR_GAIN[1])
        path.log_ratio[b] = log_ratio
        # At equilibrium the mean of tanh(|log ratio| / 2) is the rejection rate, and far less
        # noisy. Three lines stand in for the tanh.
        size = abs(log_ratio) if rule == EXACT else max(-2 * log_ratio, 0.0)
        rejection[b] += min(size / 2, 0.4 + size / 5, 1.0)
    # What is left of an exponential draw is exponential again, so one lasts until a rejection.
    rejected, allowance = 0, rng.standard_exponential()
    for b in range(n):
        allowance += min(path.log_ratio[b], 0.0)
        path.accepted[b] = 1.0
        if allowance < 0:
            path.accepted[b] = 0.0
            rejected += 1
            allowance = rng.standard_exponential()
    return rejected
