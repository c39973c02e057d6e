"""The S0 stable CDF and its derivatives, by Gil-Pelaez inversion along a ray."""

import math

import numpy as np

from ogive.backends.gibbs.simd.compiler import inline, routine
from ogive.backends.gibbs.simd.elementary import exp, log, sin_cos
from ogive.backends.gibbs.simd.pointers import Pointer, at
from ogive.backends.gibbs.simd.vector import VECTOR, broadcast, load, store, vector_sum

FLOOR = 1e-8  # The least probability of a category.
NODES = 32  # Of the Gauss-Legendre rule.
_NEAR_ONE = 1e-4
_points, _weights = np.polynomial.legendre.leggauss(NODES)
_U = ((_points + 1) / 2) ** 4
_LOG_U = np.log(_U)
_WEIGHTS = 4 * _weights / (_points + 1) / math.pi


@inline
def _cdf(
    x: float, alpha: float, beta: float, tan: float, nearest: float, u_alpha: Pointer
) -> tuple[float, float, float, float]:
    """F, dF/dx, dF/dalpha, dF/dbeta. The integral does not depend on the ray: hold it still."""
    q, v = beta * tan, x + 1.5 * beta
    h = 1.1 / alpha * v / math.sqrt(v * v + 25)
    sin_h, cos_h = sin_cos(h)
    sin_ah, cos_ah = sin_cos(alpha * h)
    reach = 1 / (nearest + v * sin_h / 30)
    log_reach = log(reach)
    power = exp(alpha * log_reach)
    decay, turn = power * (cos_ah - q * sin_ah), power * (sin_ah + q * cos_ah)
    decay_linear, turn_linear = reach * (x + q) * sin_h, reach * (x + q) * cos_h
    sines = sin_u = cos_u = sin_a = cos_a = by_log = broadcast(0.0)
    for i in range(0, NODES, VECTOR):
        u, u_a = load(at(_U, 0), i), load(u_alpha, i)
        size = load(at(_WEIGHTS, 0), i) * exp(u * -decay_linear - u_a * decay)
        sin, cos = sin_cos(u * turn_linear - u_a * turn)
        sin, cos = sin * size, cos * size
        sines += sin
        sin_u += sin * u
        cos_u += cos * u
        sin_a += sin * u_a
        cos_a += cos * u_a
        by_log += (decay * sin + turn * cos) * u_a * (load(at(_LOG_U, 0), i) + log_reach)
    by_x = reach * (cos_h * cos_u - sin_h * sin_u)
    by_q = by_x + power * (sin_ah * sin_a - cos_ah * cos_a)
    by_alpha = h * (turn * sin_a - decay * cos_a) - by_log
    by_alpha += by_q * (beta * math.pi / 2 * (1 + tan * tan))
    cdf = 0.5 + h / math.pi + vector_sum(sines)
    return cdf, vector_sum(by_x), vector_sum(by_alpha), vector_sum(by_q) * tan


@routine
def evaluate_stable(
    n: int,
    stride: int,
    edges: int,
    z: Pointer,
    alpha: Pointer,
    beta: Pointer,
    results: tuple[Pointer, Pointer, Pointer, Pointer],
    u_alpha: Pointer,
) -> None:
    """As `evaluate_link`, for z[edge, stride], with the derivatives in the two shapes."""
    signed_cdf, density, by_alpha, by_beta = results
    for r in range(n):
        # The integrand is singular at alpha = 1, so interpolate between its two sides.
        near = abs(alpha[r] - 1) < _NEAR_ONE
        for side in range(2 if near else 1):
            a = 1 + (2 * side - 1) * _NEAR_ONE if near else alpha[r]
            share = (alpha[r] - 1 + _NEAR_ONE) / (2 * _NEAR_ONE)
            tan, nearest = math.tan(math.pi * a / 2), exp(-math.log(30) / a)
            for i in range(0, NODES, VECTOR):
                store(u_alpha, i, exp(a * load(at(_LOG_U, 0), i)))
            for i in range(r, edges * stride, stride):
                cdf, pdf, d_alpha, d_beta = _cdf(z[i], a, beta[r], tan, nearest, u_alpha)
                cdf -= z[i] > 0
                if side == 0:
                    signed_cdf[i], density[i], by_alpha[i], by_beta[i] = cdf, pdf, d_alpha, d_beta
                else:
                    by_alpha[i] = (cdf - signed_cdf[i]) / (2 * _NEAR_ONE)
                    signed_cdf[i] += share * (cdf - signed_cdf[i])
