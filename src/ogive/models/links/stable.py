"""The Levy stable law in Nolan's S0 form. Its shapes are the tail index alpha and skewness beta."""

import numpy as np

from ogive.arrays import Floats, Ints
from ogive.models.links.base import Link, Shapes

FLOOR = 1e-8  # A bin has probability (1 - K FLOOR) p + FLOOR: in a light tail p can be -1e-10.
NEAR_ONE = 1e-4  # The integrand is singular at alpha = 1, so interpolate within this of it.
_points, _weights = np.polynomial.legendre.leggauss(32)
NODES, WEIGHTS = (_points + 1) / 2, _weights / 2  # Gauss-Legendre on (0, 1).
LOWEST, HIGHEST = 0.7, 2.0  # Of alpha.
LIMITS = {
    LOWEST: "the tails may be heavier than the model allows",
    HIGHEST: "the tails are normal or lighter, and beta says little",
}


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


def s1_shift(gamma: Floats, alpha: Floats | float, beta: Floats) -> Floats:
    """The S0 location less the S1 location. It diverges at alpha = 1."""
    return beta * gamma * np.tan(np.pi * alpha / 2)


class StableLink(Link):
    def log_interval(
        self, lower: Floats, upper: Floats, shapes: Shapes = (), categories: Ints | int = 0
    ) -> Floats:
        share = stable_cdf(upper, *shapes) - stable_cdf(lower, *shapes)
        return np.log((1 - categories * FLOOR) * share + FLOOR)

    def density(self, z: Floats, shapes: Shapes = ()) -> Floats:
        return (stable_cdf(z + 0.01, *shapes) - stable_cdf(z - 0.01, *shapes)) / 0.02

    def shares(self, z: Floats, shapes: Shapes) -> Floats:
        shares = np.diff(stable_cdf(z, *shapes), axis=1, prepend=0.0, append=1.0)
        return (1 - shares.shape[1] * FLOOR) * shares + FLOOR


LINK = StableLink(
    words="the stable CDF in the S0 form, whose scale gamma is sigma",
    spread=1.5,
    node_gap=0.55,
    heavy_tails=True,
    cost=30,
    shapes={"alpha": (LOWEST, HIGHEST), "beta": (-1.0, 1.0)},
    note=f"The tail index alpha can range from {LOWEST:g} to {HIGHEST:g}.",
    limits={("alpha", limit): meaning for limit, meaning in LIMITS.items()},
    derived={"mu_s1": ("S1 location", lambda mu, *rest: mu - s1_shift(*rest))},
)
