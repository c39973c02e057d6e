"""mo(x): effect k is the total times the first k shares, which are uniform on the simplex.

The last slot holds the total, as any scalar would. The others break a stick: with r shares still
to come, a break leaves Phi(-u)^(1 / r) of what was left, which makes each u a standard normal.
"""

import math

import numpy as np
from scipy.special import log_ndtr, ndtri_exp

from ogive.arrays import Floats
from ogive.backends.gibbs.simd.compiler import routine
from ogive.backends.gibbs.simd.pointers import Pointer
from ogive.models.design import Design
from ogive.models.terms import MonotonicTerm

_ROOT_TWO_PI = math.sqrt(2 * math.pi)


def monotonic_spans(design: Design) -> list[slice]:
    return [design.slices[term.name] for term in design.terms if isinstance(term, MonotonicTerm)]


def unconstrain_shares(effects: Floats) -> Floats:
    log_left = np.log1p(-effects[:-1] / effects[-1])
    return -ndtri_exp(np.diff(log_left, prepend=0) * np.arange(len(log_left), 0, -1))


def effect_jacobian(u: Floats, total: float, by_last: float) -> Floats:
    """[effect, u]. `by_last` is the derivative of the total."""
    log_tail, later = log_ndtr(-u[:-1]), np.arange(len(u) - 1, 0, -1)
    left = np.append(np.exp(np.cumsum(log_tail / later)), 0)
    rate = np.exp(-(u[:-1] ** 2) / 2 - log_tail) / _ROOT_TWO_PI / later
    by_break = total * np.tril(np.outer(left, rate))
    return np.column_stack([by_break, (1 - left) * by_last])


@routine
def _upper_tail(u: float) -> float:
    return math.erfc(u / math.sqrt(2)) / 2


@routine
def share_out(size: int, u: Pointer, value: Pointer) -> None:
    """Set the other effects from the last."""
    left = 1.0
    for k in range(size - 1):
        left *= _upper_tail(u[k]) ** (1 / (size - 1 - k))
        value[k] = value[size - 1] * (1 - left)


@routine
def shares_prior(
    size: int, u: Pointer, value: Pointer, score: Pointer, gradient: Pointer
) -> tuple[float, float]:
    """Set the shares' gradient. Returns their log prior, and the score of the total."""
    total, by_total = value[size - 1], score[size - 1]
    log_prior = by_log_left = 0.0
    for k in range(size - 2, -1, -1):
        by_total += score[k] * value[k] / total if total else 0.0
        by_log_left += score[k] * (value[k] - total)
        hazard = math.exp(-u[k] * u[k] / 2) / (_ROOT_TWO_PI * _upper_tail(u[k]))
        gradient[k] = -by_log_left * hazard / (size - 1 - k) - u[k]
        log_prior -= u[k] * u[k] / 2
    return log_prior, by_total
