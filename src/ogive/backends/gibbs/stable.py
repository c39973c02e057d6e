"""The S0 stable CDF and its derivatives, by Gil-Pelaez inversion along a ray."""

import math

import numpy as np

from ogive.backends.gibbs.elementary import exp, log, sin_cos
from ogive.backends.gibbs.lanes import LANES, lanes, read, total, write
from ogive.backends.gibbs.native import Pointer, at, inline, routine

FLOOR = 1e-8
NODES = 32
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
    sines = sin_u = cos_u = sin_a = cos_a = by_log = lanes(0.0)
    for i in range(0, NODES, LANES):
        u, u_a = read(at(_U, 0), i), read(u_alpha, i)
        size = read(at(_WEIGHTS, 0), i) * exp(u * -decay_linear - u_a * decay)
        sin, cos = sin_cos(u * turn_linear - u_a * turn)
        sin, cos = sin * size, cos * size
        sines += sin
        sin_u += sin * u
        cos_u += cos * u
        sin_a += sin * u_a
        cos_a += cos * u_a
        by_log += (decay * sin + turn * cos) * u_a * (read(at(_LOG_U, 0), i) + log_reach)
    by_x = reach * (cos_h * cos_u - sin_h * sin_u)
    by_q = by_x + power * (sin_ah * sin_a - cos_ah * cos_a)
    by_alpha = h * (turn * sin_a - decay * cos_a) - by_log
    by_alpha += by_q * (beta * math.pi / 2 * (1 + tan * tan))
    return 0.5 + h / math.pi + total(sines), total(by_x), total(by_alpha), total(by_q) * tan


@routine
def evaluate_stable(
    n: int,
    stride: int,
    edges: int,
    z: Pointer,
    alpha: Pointer,
    beta: Pointer,
    signed: Pointer,
    density: Pointer,
    by_alpha: Pointer,
    by_beta: Pointer,
    u_alpha: Pointer,
) -> None:
    """As `evaluate_link`, for z[edge, stride], with the derivatives in the two shapes."""
    for r in range(n):
        # The integrand is singular at alpha = 1, so interpolate between its two sides.
        near = abs(alpha[r] - 1) < _NEAR_ONE
        for side in range(1 + near):
            a = 1 + (2 * side - 1) * _NEAR_ONE if near else alpha[r]
            share = (alpha[r] - 1 + _NEAR_ONE) / (2 * _NEAR_ONE)
            tan, nearest = math.tan(math.pi * a / 2), exp(-math.log(30) / a)
            for i in range(0, NODES, LANES):
                write(u_alpha, i, exp(a * read(at(_LOG_U, 0), i)))
            for i in range(r, edges * stride, stride):
                cdf, pdf, d_alpha, d_beta = _cdf(z[i], a, beta[r], tan, nearest, u_alpha)
                cdf -= z[i] > 0
                if side == 0:
                    signed[i], density[i], by_alpha[i], by_beta[i] = cdf, pdf, d_alpha, d_beta
                else:
                    by_alpha[i] = (cdf - signed[i]) / (2 * _NEAR_ONE)
                    signed[i] += share * (cdf - signed[i])
