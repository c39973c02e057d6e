"""A sweep: each move in turn. It compiles once for all models, and once for correlated effects."""

from typing import NamedTuple

import numpy as np

from ogive.arrays import Floats, Ints
from ogive.backends.gibbs.logdensity.state import State
from ogive.backends.gibbs.moves.covariance import CovarianceMove, covariance_move, update_regression
from ogive.backends.gibbs.moves.group_sd import sd_move
from ogive.backends.gibbs.moves.hmc import PROBE, SCATTER, draw_momentum, leapfrog, metropolis
from ogive.backends.gibbs.moves.kernel import Move
from ogive.backends.gibbs.moves.pools import accept_pools, propose_pools
from ogive.backends.gibbs.moves.probe import probe
from ogive.backends.gibbs.moves.trajectory import Posterior, Trajectory, set_out, settle, visit
from ogive.backends.gibbs.simd.compiler import entry, spliced
from ogive.backends.gibbs.simd.pointers import at, pointers, unstack


class Trace(NamedTuple):
    """What to keep of a run."""

    source: Floats  # A state's position or its value.
    positions: Ints
    thinning: int
    draws: Floats  # [draw, position]


@entry
def sweep(
    posterior: Posterior,
    state: State,
    moves: Move,
    covariances: CovarianceMove | None,
    path: Trajectory,
    rng: np.random.Generator,
    rule: int,
    trace: Trace,
) -> None:
    """Fill the trace, from a state that is up to date. The moves are stacked."""
    posterior, state, path = pointers(posterior), pointers(state), pointers(path)
    count, table, has_score = len(moves.metric), posterior.priors.table, False
    source, positions = at(trace.source, 0), at(trace.positions, 0)
    for draw in range(len(trace.draws)):
        for _ in range(trace.thinning):
            for m in range(count):
                move = unstack(moves, m)
                if covariances is not None:  # For None, Numba compiles none of this.
                    for c in range(len(posterior.priors.covariances)):
                        covariance, own = posterior.priors.covariances[c], unstack(covariances, c)
                        update_regression(posterior, state, covariance, own, move)
                for turn in range(1 + (move.pools.count > 0)):
                    has_score = _make(posterior, state, move, path, rng, rule, turn > 0, has_score)
                has_score &= count == 1
            if rule == PROBE:
                return
            for kind in range(len(table)):
                if table[kind].stop and not table[kind].correlated and rule != SCATTER:
                    sd_move(posterior, state, table[kind], rng)
            if covariances is not None:
                for c in range(len(posterior.priors.covariances) if rule != SCATTER else 0):
                    covariance = posterior.priors.covariances[c]
                    covariance_move(posterior, state, covariance, unstack(covariances, c), rng)
                has_score = False
        out = at(trace.draws, draw)
        for i in range(len(trace.positions)):
            out[i] = source[positions[i]]


@spliced
def _make(
    posterior: Posterior,
    state: State,
    move: Move,
    path: Trajectory,
    rng: np.random.Generator,
    rule: int,
    of_pools: bool,
    has_score: bool,
) -> bool:
    """The Hamiltonian move, that of the pools, or a probe. One loop compiles `visit` only once.

    `has_score`: the state's score is left from these same blocks. Returns whether it now is.
    """
    is_hamiltonian = rule != PROBE and not of_pools
    set_out(state, move, path)
    is_shortened = draw_momentum(state, move, path, rng, rule) if is_hamiltonian else False
    last = 1 if of_pools else move.steps
    if is_hamiltonian and move.steps_range:
        last += move.stride * (int(rng.random() * (2 * move.steps_range + 1)) - move.steps_range)
    for point in range(last + 1):
        visit(posterior, state, move, path, point, point == last, has_score)
        if is_hamiltonian:
            leapfrog(move, path, point, last, is_shortened)
        elif rule == PROBE:
            probe(move, path, point)
        elif point == 0:
            propose_pools(posterior.priors, state, move, path, rng)
    rejected = move.given.blocks
    if is_hamiltonian:
        rejected = metropolis(move, path, rule, rng)
    elif of_pools:
        rejected = accept_pools(posterior.priors, state, move, path, rng)
    settle(posterior, state, move, path, rejected)
    return rejected == 0
