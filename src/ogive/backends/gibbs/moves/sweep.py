"""A sweep: each move in turn. It compiles once for all models, and once for correlated effects."""

from typing import NamedTuple

import numpy as np

from ogive.arrays import Floats, Ints
from ogive.backends.gibbs.logdensity.state import State
from ogive.backends.gibbs.moves.covariance import CovarianceMove, covariance_move, update_regression
from ogive.backends.gibbs.moves.group_sd import sd_move
from ogive.backends.gibbs.moves.hmc import SCATTER, Posterior, Trajectory, hmc_move
from ogive.backends.gibbs.moves.kernel import Move
from ogive.backends.gibbs.simd.compiler import entry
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
                has_score = hmc_move(posterior, state, move, path, rng, rule, has_score)
                has_score &= count == 1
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
