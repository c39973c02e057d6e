"""The Levy alpha-stable CDF in Nolan's S0 form, by inverting the characteristic function."""

import numpy as np

from ogive.arrays import Floats

FLOOR = 1e-8  # A bin has probability (1 - K FLOOR) p + FLOOR: in a light tail p can be -1e-10.
NEAR_ONE = 1e-4  # The integrand is singular at alpha = 1, so interpolate within this of it.
_points, _weights = np.polynomial.legendre.leggauss(32)
NODES, WEIGHTS = (_points + 1) / 2, _weights / 2  # Gauss-Legendre on (0, 1).


def stable_cdf(x: Floats, alpha: Floats, beta: Floats) -> Floats:
    """The standardised CDF, to about 1e-8 for alpha from 0.7 to 2. Arguments broadcast."""
    x, alpha, beta = np.broadcast_arrays(*(np.asarray(a, float) for a in (x, alpha, beta)))
    near, finite = np.abs(alpha - 1) < NEAR_ONE, np.isfinite(x)
    cdf = np.array(x > 0, float)
    cdf[finite] = _integral(x[finite], np.where(near, 1 + NEAR_ONE, alpha)[finite], beta[finite])
    if (near := near & finite).any():
        below = _integral(x[near], np.full(near.sum(), 1 - NEAR_ONE), beta[near])
        cdf[near] = below + (cdf[near] - below) * (alpha[near] - 1 + NEAR_ONE) / (2 * NEAR_ONE)
    return cdf


def _integral(x: Floats, alpha: Floats, beta: Floats) -> Floats:
    """Gil-Pelaez along the ray t = r exp(i h), where the integrand decays and barely oscillates."""
    q = beta * np.tan(np.pi * alpha / 2)
    v = x + 1.5 * beta
    h = 1.1 / alpha * v / np.hypot(v, 5)
    reach = 1 / (30 ** (-1 / alpha) + v * np.sin(h) / 30)
    linear, power = reach * (x + q), reach**alpha
    cos, sin = np.cos(alpha * h), np.sin(alpha * h)
    decay = linear * np.sin(h), power * (cos - q * sin)
    phase = linear * np.cos(h), power * (sin + q * cos)
    total = h
    for node, weight in zip(NODES, WEIGHTS, strict=True):
        u, u_alpha = node**4, np.exp(4 * np.log(node) * alpha)
        size = np.exp(-u * decay[0] - u_alpha * decay[1])
        total = total + 4 * weight / node * size * np.sin(u * phase[0] - u_alpha * phase[1])
    return 0.5 + total / np.pi
