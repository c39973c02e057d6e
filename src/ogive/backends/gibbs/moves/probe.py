"""Finite differences of the gradient that a move sees, from which warm-up fits its metric."""

from ogive.backends.gibbs.moves.kernel import Move
from ogive.backends.gibbs.moves.trajectory import Trajectory
from ogive.backends.gibbs.simd.compiler import spliced
from ogive.backends.gibbs.simd.pointers import at


@spliced
def probe(move: Move, path: Trajectory, point: int) -> None:
    """Add a point's gradient to its row of `move.cholesky`, and set the step to the next.

    Point k is `move.drift` from point 0, in every block's parameter k - 1. One more, if there are
    fine coordinates, is that far in all of those.
    """
    given = move.given
    n, out = given.blocks, at(move.cholesky, point * given.dimension)
    for i in range(given.dimension):
        out[i] += path.gradient[i]
        path.step[i] = 0.0
    for k in range(max(point - 1, 0), min(point + 1, move.steps)):
        for i in range(k * n, (k + 1) * n if k < given.width else given.dimension):
            path.step[i] = move.drift[i] if k == point else -move.drift[i]
    for b in range(n):
        path.accepted[b] = 0.0
