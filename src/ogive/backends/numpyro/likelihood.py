"""The log probability of counts between standardised thresholds, in JAX.

`z` is [edge, unit] and `counts` is [interval, unit]. A unit is either a cell, with its two edges
(which may be infinite) and one count, or a whole row, with its K - 1 thresholds and K counts.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.scipy import special
from jax.typing import ArrayLike

_FLOOR = 1e-8  # Part of the stable link's definition.


class Link(NamedTuple):
    """The tail is F(z) below zero and 1 - F(z) above, so that it never rounds to 1."""

    tail: Callable[[Array], Array]
    pdf: Callable[[Array, Array], Array]  # Of z and its tail.
    log_pdf: Callable[[Array], Array]
    log_tail: Callable[[Array], Array]
    hazard: Callable[[Array], Array]  # The pdf over the tail.


def _normal_log_pdf(z: Array) -> Array:
    return -(z**2 + np.log(2 * np.pi)) / 2


def _mills(z: Array) -> Array:
    """The normal tail over its pdf: directly, and by the asymptotic series where both vanish."""
    a, series = jnp.abs(z), jnp.ones_like(z)
    for odd in range(13, 0, -2):
        series = 1 - odd * series / a**2
    return jnp.where(a < 30, special.erfc(a / 2**0.5) / 2 / jnp.exp(_normal_log_pdf(a)), series / a)


def _gumbel(sign: int) -> Link:
    def rate(z: Array) -> Array:
        return jnp.exp(jnp.clip(sign * z, -700, 700))

    def tail(z: Array) -> Array:
        return jnp.where(thin(z), jnp.exp(-rate(z)), -jnp.expm1(-jnp.exp(sign * z)))

    def thin(z: Array) -> Array:
        return (z > 0) == (sign > 0)

    def log_tail(z: Array) -> Array:
        return jnp.where(thin(z), -rate(z), jnp.where(sign * z < -40, sign * z, jnp.log(tail(z))))

    return Link(
        tail,
        lambda z, _: rate(z) * jnp.exp(-rate(z)),
        lambda z: sign * z - rate(z),
        log_tail,
        lambda z: rate(z) / jnp.where(thin(z), 1, jnp.expm1(rate(z))),
    )


def _cauchy_tail(z: Array) -> Array:
    return jnp.arctan(1 / jnp.abs(z)) / np.pi


LINKS = {
    "probit": Link(
        lambda z: special.erfc(jnp.abs(z) / 2**0.5) / 2,
        lambda z, _: jnp.exp(_normal_log_pdf(z)),
        _normal_log_pdf,
        lambda z: _normal_log_pdf(z) + jnp.log(_mills(z)),
        lambda z: 1 / _mills(z),
    ),
    "logit": Link(
        lambda z: 1 / (1 + jnp.exp(jnp.abs(z))),
        lambda _, tail: tail * (1 - tail),
        lambda z: z - 2 * jax.nn.softplus(z),
        lambda z: -jax.nn.softplus(jnp.abs(z)),
        lambda z: jax.nn.sigmoid(jnp.abs(z)),
    ),
    "cloglog": _gumbel(1),
    "loglog": _gumbel(-1),
    "cauchit": Link(
        _cauchy_tail,
        lambda z, _: 1 / (np.pi * (1 + z**2)),
        lambda z: -jnp.log(np.pi * (1 + z**2)),
        lambda z: jnp.log(_cauchy_tail(z)),
        lambda z: 1 / (np.pi * (1 + z**2) * _cauchy_tail(z)),
    ),
}


def _sides(edges: Array, counts: Array, bottom: float, top: float) -> tuple[Array, Array]:
    """A value at the lower and at the upper edge of each interval."""
    if len(counts) < len(edges):
        return edges[:1], edges[1:]
    lower = jnp.pad(edges, ((1, 0), (0, 0)), constant_values=bottom)
    return lower, jnp.pad(edges, ((0, 1), (0, 0)), constant_values=top)


def _net(as_lower: Array, as_upper: Array) -> Array:
    """For each edge, the value of the interval below it less that of the interval above."""
    if len(as_lower) == 1:
        return jnp.concatenate([-as_lower, as_upper])
    return as_upper[:-1] - as_lower[1:]


def _in_logs(link: Link, z: Array, counts: Array) -> tuple[Array, Array]:
    """The total and its gradient, however far in a tail."""
    finite = jnp.isfinite(z)
    lower, upper = _sides(z, counts, -np.inf, np.inf)
    low, high = _sides(jnp.where(finite, link.log_tail(z), -np.inf), counts, -np.inf, -np.inf)
    across = (lower <= 0) & (upper > 0)
    shift = jnp.where(across, 0.0, jnp.maximum(low, high))
    low, high = jnp.exp(low - shift), jnp.exp(high - shift)
    rest = jnp.where(counts == 0, 1.0, jnp.where(across, 1 - low - high, jnp.abs(high - low)))
    total, low, high = (
        jnp.where(counts == 0, 0.0, counts * each)
        for each in (shift + jnp.log(rest), low / rest, high / rest)
    )
    return total.sum(), jnp.where(finite, link.hazard(z) * _net(low, high), 0.0)


def _with_gradient(name: str, z: Array, counts: Array) -> tuple[Array, Array]:
    link = LINKS[name]
    tail = link.tail(z)
    lower, upper = _sides(z, counts, -np.inf, np.inf)
    low, high = _sides(jnp.where(z > 0, -tail, tail), counts, 0.0, 0.0)
    p = jnp.where(counts == 0, 1.0, high - low + ((lower <= 0) & (upper > 0)))

    def directly() -> tuple[Array, Array]:
        weight = counts / p
        return jnp.sum(counts * jnp.log(p)), link.pdf(z, tail) * _net(weight, weight)

    smallest = jnp.finfo(p.dtype).tiny ** 0.5  # Leaves room to divide a count by it.
    return jax.lax.cond(p.min() > smallest, directly, lambda: _in_logs(link, z, counts))


@partial(jax.custom_jvp, nondiff_argnums=(0,))
def log_intervals(link: str, z: Array, counts: Array) -> Array:
    """The sum of count * log(F(upper) - F(lower)). An empty interval adds exactly 0."""
    return _with_gradient(link, z, counts)[0]


@log_intervals.defjvp
def _log_intervals_jvp(link: str, primals: tuple, tangents: tuple) -> tuple[Array, Array]:
    total, gradient = _with_gradient(link, *primals)
    return total, jnp.sum(gradient * tangents[0])


def log_stable_intervals(
    z: Array, counts: Array, alpha: Array, beta: Array, categories: ArrayLike
) -> Array:
    """As `log_intervals`, with the floor that keeps a light tail's bins positive."""
    finite = jnp.isfinite(z)
    cdf = jnp.where(finite, stable_cdf(jnp.where(finite, z, 0.0), alpha, beta), z > 0)
    low, high = _sides(cdf, counts, 0.0, 1.0)
    p = (1 - _FLOOR * jnp.asarray(categories)) * (high - low) + _FLOOR
    return jnp.sum(counts * jnp.log(jnp.where(counts == 0, 1.0, p)))


def stable_cdf(x: ArrayLike, alpha: ArrayLike, beta: ArrayLike) -> Array:
    """The standardised S0 CDF, by Gil-Pelaez along t = r exp(i h). It needs JAX in float64.

    The exponent is t (i x - 1 - (t^e - 1)(1 + i q)), with e = alpha - 1. Written with expm1, the
    pole of q cancels without rounding error, so one formula serves through alpha = 1.
    """
    x, alpha, beta = (jnp.asarray(a, float)[..., None] for a in (x, alpha, beta))
    points, weights = np.polynomial.legendre.leggauss(32)
    nodes = (points + 1) / 2
    e = alpha - 1 + 2e-9 * (jnp.abs(alpha - 1) < 1e-9)
    q, v = -beta / jnp.tan(np.pi / 2 * e), x + 1.5 * beta
    h = 1.1 / alpha * v / jnp.sqrt(v**2 + 25)
    reach = 1 / (30 ** (-1 / alpha) + v * jnp.sin(h) / 30)
    turn = -2 * jnp.sin(e * h / 2) ** 2, jnp.sin(e * h)
    real, imag = q * turn[1] - turn[0] - 1, x - turn[1] - q * turn[0]
    r, growth = reach * nodes**4, jnp.expm1(e * (jnp.log(reach) + 4 * np.log(nodes)))
    cos, sin = jnp.cos(alpha * h), jnp.sin(alpha * h)
    size = r * (real * jnp.cos(h) - imag * jnp.sin(h) - growth * (cos - q * sin))
    phase = r * (real * jnp.sin(h) + imag * jnp.cos(h) - growth * (sin + q * cos))
    integral = jnp.sum(jnp.exp(size) * jnp.sin(phase) * (2 * weights / nodes), axis=-1)
    return 0.5 + (h[..., 0] + integral) / np.pi
