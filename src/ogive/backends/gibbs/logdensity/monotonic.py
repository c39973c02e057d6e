"""mo(x): effect k is the total times the first k shares, which are uniform on the simplex.

The last slot holds the total, as any scalar would. The u of each other is the log of a share over
the last share.
"""

import math

import numpy as np

from ogive.arrays import Floats
from ogive.backends.gibbs.simd.compiler import routine
from ogive.backends.gibbs.simd.pointers import Pointer
from ogive.models.design import Design
from ogive.models.terms import MonotonicTerm


def monotonic_spans(design: Design) -> list[slice]:
    return [design.slices[term.name] for term in design.terms if isinstance(term, MonotonicTerm)]


def unconstrain_shares(effects: Floats) -> Floats:
    steps = np.diff(effects, prepend=0)
    return np.log(steps[:-1] / steps[-1])


def effect_jacobian(u: Floats, total: float, by_last: float) -> Floats:
    """[effect, u]. `by_last` is the derivative of the total."""
    shares = np.exp(np.append(u[:-1], 0.0))
    shares /= shares.sum()
    jacobian = total * shares * (np.tri(len(u)) - shares.cumsum()[:, None])
    jacobian[:, -1] = shares.cumsum() * by_last
    return jacobian


@routine
def _normaliser(size: int, u: Pointer) -> float:
    total = 1.0
    for k in range(size - 1):
        total += math.exp(u[k])
    return total


@routine
def share_out(size: int, u: Pointer, value: Pointer) -> None:
    """Set the other effects from the last."""
    each, effect = value[size - 1] / _normaliser(size, u), 0.0
    for k in range(size - 1):
        effect += each * math.exp(u[k])
        value[k] = effect


@routine
def shares_prior(
    size: int, u: Pointer, total: float, score: Pointer, gradient: Pointer
) -> tuple[float, float]:
    """Set the shares' gradient. Returns their log prior, and the score of the total."""
    normaliser, later = _normaliser(size, u), score[size - 1]
    by_total, log_prior = later / normaliser, -size * math.log(normaliser)
    for k in range(size - 2, -1, -1):
        later += score[k]
        gradient[k] = later
        by_total += later * math.exp(u[k]) / normaliser
        log_prior += u[k]
    for k in range(size - 1):
        gradient[k] = 1 + (total * (gradient[k] - by_total) - size) * math.exp(u[k]) / normaliser
    return log_prior, by_total
