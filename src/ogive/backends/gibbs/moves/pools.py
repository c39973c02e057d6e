"""The move of those SDs whose effects lie in the global block, which it takes along.

A *pool* is an SD s and its effects. Their log-likelihood has the normal surrogate
Q(a) = h . a - a' J a / 2, in coordinates a that make J diagonal within each pool, and with the
block's other parameters following by regression. Under Q, and given the other pools,

    a[e] has the variance v = 1 / (J[e, e] + 1 / s^2), and the mean v h'[e]

so a integrates out. Each SD takes slice steps on what is left, and its a keeps its z-scores. The
end is accepted with the chance min(1, exp(gain in the log-likelihood - gain in Q)).
"""

import math
from typing import NamedTuple

import numpy as np

from ogive.backends.gibbs.logdensity.priors import Priors, constrain
from ogive.backends.gibbs.logdensity.state import State
from ogive.backends.gibbs.moves.group_sd import set_sd, slice_sampler
from ogive.backends.gibbs.moves.kernel import Move, Pools
from ogive.backends.gibbs.moves.trajectory import Trajectory
from ogive.backends.gibbs.simd.compiler import inline, routine, spliced
from ogive.backends.gibbs.simd.elementary import log
from ogive.backends.gibbs.simd.pointers import Pointer, Record, at

_SLICE_WIDTH, _SLICES = 5.0, 2  # In a log SD. One step would leave it much where it was.


class _Given(NamedTuple):
    size: int
    information: Pointer
    natural: Pointer


@inline
def _log_likelihood(sd: float, given: _Given) -> float:
    total, variance = 0.0, sd * sd
    for e in range(given.size):
        growth = 1 + given.information[e] * variance
        total += given.natural[e] * given.natural[e] * variance / growth - log(growth)
    return total / 2


_slice = slice_sampler(_log_likelihood)


@spliced
def propose_pools(
    priors: Priors, state: State, move: Move, path: Trajectory, rng: np.random.Generator
) -> None:
    """Set the path's step, and its log ratio but for the gain in log density at the old SDs."""
    pools, width, a, before = move.pools, move.given.width, path.momentum, path.kinetic_fall
    for e in range(pools.size):
        a[e] = before[e] = _inner(width, at(pools.basis, e * width), state.members.position)
    scratch = path.gradient, path.spare
    path.log_ratio[0] = _propose(priors.table, pools, state.position, a, scratch, rng)
    for e in range(pools.size):
        change, direction = a[e] - before[e], at(pools.directions, e * width)
        for k in range(width):
            path.step[k] += change * direction[k]


@spliced
def accept_pools(priors: Priors, state: State, pools: Pools) -> None:
    for p in range(pools.number):
        set_sd(priors.table[pools.priors[p]], state, pools.proposed[p])


@routine
def _inner(n: int, a: Pointer, b: Pointer) -> float:
    total = 0.0
    for i in range(n):
        total += a[i] * b[i]
    return total


@routine
def _propose(
    table: Record,
    pools: Pools,
    position: Pointer,
    a: Pointer,
    scratch: tuple[Pointer, Pointer],
    rng: np.random.Generator,
) -> float:
    """Update `a`. Returns the fall in Q and in the pools' old normal priors."""
    (information, natural), size, fall = scratch, pools.size, 0.0
    forward = rng.random() < 0.5  # A random order makes the whole reversible.
    for done in range(pools.number):
        p = done if forward else pools.number - 1 - done
        prior, start = table[pools.priors[p]], pools.starts[p]
        n, own, u = prior.stop - prior.start, at(a, start), position[prior.sd]
        for e in range(n):
            row = at(pools.information, (start + e) * size)
            information[e] = row[start + e]
            natural[e] = pools.natural[start + e] - _inner(size, row, a) + information[e] * own[e]
        old = 1 / constrain(prior, u).value ** 2
        for _ in range(_SLICES):
            u = _slice(prior, u, _Given(n, information, natural), np.float64(_SLICE_WIDTH), rng)
        new, pools.proposed[p] = 1 / constrain(prior, u).value ** 2, u
        for e in range(n):
            first, second = information[e] + old, information[e] + new
            residual = own[e] - natural[e] / first
            moved = natural[e] / second + residual * math.sqrt(first / second)
            fall += (moved - own[e]) * (first * (moved + own[e]) / 2 - natural[e])
            own[e] = moved
    return fall
