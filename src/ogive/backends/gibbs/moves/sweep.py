"""A sweep: each move in turn. It compiles once for all models, and once for correlated effects."""

import math
from typing import NamedTuple

import numpy as np

from ogive.arrays import Floats, Ints
from ogive.backends.gibbs.logdensity.segments import (
    CLOSED,
    IDLE,
    MOVE,
    POSTED,
    claim,
    take_second_half,
)
from ogive.backends.gibbs.logdensity.state import State
from ogive.backends.gibbs.moves.covariance import CovarianceMove, covariance_move, update_regression
from ogive.backends.gibbs.moves.group_sd import sd_move
from ogive.backends.gibbs.moves.hmc import (
    EXACT,
    HELP,
    PROBE,
    SCATTER,
    draw_momentum,
    leapfrog,
    metropolis,
)
from ogive.backends.gibbs.moves.kernel import Move
from ogive.backends.gibbs.moves.pools import accept_pools, propose_pools
from ogive.backends.gibbs.moves.probe import probe
from ogive.backends.gibbs.moves.stretch import propose_stretch
from ogive.backends.gibbs.moves.trajectory import Posterior, Trajectory, set_out, settle, visit
from ogive.backends.gibbs.simd.compiler import entry, spliced
from ogive.backends.gibbs.simd.pointers import at, pointers, unstack

_HAMILTONIAN, _POOLS, _STRETCH = range(3)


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
    if rule == HELP:
        _help(posterior, state, moves)
        return
    for draw in range(len(trace.draws)):
        for _ in range(trace.thinning):
            for m in range(count):
                move, state.board[MOVE] = unstack(moves, m), m
                if covariances is not None:  # For None, Numba compiles none of this.
                    for c in range(len(posterior.priors.covariances)):
                        covariance, own = posterior.priors.covariances[c], unstack(covariances, c)
                        update_regression(posterior, state, covariance, own, move)
                wanted = True, move.pools.number > 0, move.stretch.groups > 0 and rule == EXACT
                for kind in range(len(wanted)):
                    if wanted[kind]:
                        has_score = _make(posterior, state, move, path, rng, rule, kind, has_score)
                has_score &= count == 1
            if rule == PROBE:
                return
            for row in range(len(table)):
                if table[row].stop and not table[row].correlated and rule != SCATTER:
                    sd_move(posterior, state, table[row], rng)
            if covariances is not None:
                for c in range(len(posterior.priors.covariances) if rule != SCATTER else 0):
                    covariance = posterior.priors.covariances[c]
                    covariance_move(posterior, state, covariance, unstack(covariances, c), rng)
                has_score = False
        out = at(trace.draws, draw)
        for i in range(len(trace.positions)):
            out[i] = source[positions[i]]


@spliced
def _help(posterior: Posterior, state: State, moves: Move) -> None:
    stage = IDLE
    while stage != CLOSED:
        stage = claim(state)
        if stage == POSTED:
            take_second_half(posterior.layout, state, unstack(moves, state.board[MOVE]).given)


@spliced
def _make(
    posterior: Posterior,
    state: State,
    move: Move,
    path: Trajectory,
    rng: np.random.Generator,
    rule: int,
    kind: int,
    has_score: bool,
) -> bool:
    """One kind of a block's move, or a probe. One loop compiles `visit` only once.

    `has_score`: the state's score is left from these same blocks. Returns whether it now is.
    """
    is_hamiltonian = kind == _HAMILTONIAN and rule != PROBE
    set_out(state, move, path)
    is_shortened = draw_momentum(state, move, path, rng, rule) if is_hamiltonian else False
    last = move.steps if kind == _HAMILTONIAN else 1
    if is_hamiltonian and move.steps_range:
        last += move.stride * (int(rng.random() * (2 * move.steps_range + 1)) - move.steps_range)
    for point in range(last + 1):
        visit(posterior, state, move, path, point, point == last, has_score)
        if is_hamiltonian:
            leapfrog(move, path, point, last, is_shortened)
        elif rule == PROBE:
            probe(move, path, point)
        elif point == 0:
            for i in range(move.given.dimension):
                path.step[i] = 0.0
            if kind == _POOLS:
                propose_pools(posterior.priors, state, move, path, rng)
            else:
                width, sd = move.given.width, state.value[move.stretch.sd]
                x = state.members.position
                path.log_ratio[0] = propose_stretch(move.stretch, width, sd, x, path.step, rng)
    rejected = move.given.blocks
    if is_hamiltonian:
        rejected = metropolis(move, path, rule, rng)
    elif kind != _HAMILTONIAN:
        log_ratio = path.log_ratio[0] + path.logdensity[0] - path.initial_logdensity[0]
        rejected = 0 if -rng.standard_exponential() < log_ratio < math.inf else 1
        path.accepted[0] = 1 - rejected
        if kind == _POOLS and not rejected:
            accept_pools(posterior.priors, state, move.pools)
    settle(posterior, state, move, path, rejected)
    return rejected == 0
