"""The gradient that a kernel's move sees, at some positions and at small differences from them."""

from typing import NamedTuple

import numpy as np

from ogive.arrays import Floats
from ogive.backends.gibbs.chains import Chains
from ogive.backends.gibbs.moves.hmc import PROBE
from ogive.backends.gibbs.moves.kernel import Kernel, for_one_chain
from ogive.backends.gibbs.moves.sweep import Trace, sweep
from ogive.backends.gibbs.moves.trajectory import Posterior, new_trajectory
from ogive.backends.gibbs.simd.pointers import stack

_PARTS = 4  # Of the positions, whatever the cores, so that the sums round alike.
_THREADED = 1.2e5  # Records evaluated.


class Probed(NamedTuple):
    """Means over the positions."""

    gradients: Floats  # [point, dimension], as in moves/probe.py.
    precision: Floats  # These two are as in State.
    coupling: Floats
    pull: Floats  # The precision times the position.


def probe(chains: Chains, kernel: Kernel, positions: Floats, differences: Floats) -> Probed:
    target, move = chains.fisher.target, kernel.probe(chains.fisher.target, differences)
    posterior, stacked = Posterior(target.layout, target.priors), stack([move])
    own, _ = chains.covariance_moves(target)
    unused = Trace(np.empty(1), target.positions, 1, np.empty((1, 1)))

    def summed(part: Floats) -> list[Floats]:
        moves, covariances = for_one_chain(stacked, bool(own)), stack(own) if own else None
        path, priors = new_trajectory(target.size), [np.zeros(1)] * 3
        for state in target.visit(part):
            sweep(posterior, state, moves, covariances, path, chains.streams[0], PROBE, unused)
            each = state.precision, state.coupling, state.precision * state.position
            priors = [total + one for total, one in zip(priors, each, strict=True)]
        return [moves.cholesky[0, : move.cholesky.size].reshape(move.steps + 1, -1), *priors]

    is_costly = len(positions) * move.steps * len(target.layout.rows) > _THREADED
    parts = np.array_split(positions, min(len(positions), _PARTS) if is_costly else 1)
    found = chains.spread(summed, parts, is_costly and bool(chains.states))
    return Probed(*(np.sum(each, axis=0) / len(positions) for each in zip(*found, strict=True)))
