"""The log probability of counts between standardised thresholds, in JAX.

`z` is [edge, unit] and `counts` is [interval, unit]. A unit is either a cell, with its two edges
(which may be infinite) and one count, or a whole row, with its K - 1 thresholds and K counts.
`log_cells` takes a cell's two edges as separate vectors, which XLA fuses far better.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike
from numpy.polynomial import chebyshev
from scipy.special import erfcx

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


def _normal_pdf(z: Array) -> Array:
    return jnp.exp(_normal_log_pdf(z))


def _scaled_mills(y: Any) -> Any:
    shifted = 8 / (1 - y)  # |z| + 4, as y runs from -1 to 1.
    return shifted * np.sqrt(np.pi / 2) * erfcx((shifted - 4) / np.sqrt(2))


_MILLS = chebyshev.cheb2poly(chebyshev.chebinterpolate(_scaled_mills, 21))


def _mills(z: Array) -> Array:
    """The normal tail over its pdf, to 1e-13 for any z. XLA's erfc evaluates three branches."""
    t = 1 / (jnp.abs(z) + 4)
    y, total = 1 - 8 * t, jnp.full_like(t, _MILLS[-1])
    for coefficient in _MILLS[-2::-1].tolist():
        total = total * y + coefficient
    return t * total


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
        lambda z: _normal_pdf(z) * _mills(z),
        lambda z, _: _normal_pdf(z),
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


def _between(lower: Array, upper: Array, low: Array, high: Array, counts: Array) -> Array:
    """Each interval's probability from its edges and their tails, or 1 where it is empty."""
    p = jnp.where(upper > 0, -high, high) - jnp.where(lower > 0, -low, low)
    return jnp.where(counts == 0, 1.0, p + ((lower <= 0) & (upper > 0)))


def _representable(p: Array) -> Array:
    return p.min() > jnp.finfo(p.dtype).tiny ** 0.5  # Leaves room to divide a count by it.


def _with_gradient(name: str, z: Array, counts: Array) -> tuple[Array, Array]:
    link = LINKS[name]
    tail = link.tail(z)
    p = _between(*_sides(z, counts, -np.inf, np.inf), *_sides(tail, counts, 0.0, 0.0), counts)

    def directly() -> tuple[Array, Array]:
        weight = counts / p
        return jnp.sum(counts * jnp.log(p)), link.pdf(z, tail) * _net(weight, weight)

    return jax.lax.cond(_representable(p), directly, lambda: _in_logs(link, z, counts))


def _cells_with_gradient(name: str, lower: Array, upper: Array, counts: Array) -> tuple[Array, ...]:
    link = LINKS[name]
    low, high = link.tail(lower), link.tail(upper)
    p, down, up = (
        _between(lower, upper, low, high, counts),
        link.pdf(lower, low),
        link.pdf(upper, high),
    )

    def directly() -> tuple[Array, ...]:
        weight = counts / p
        return jnp.sum(counts * jnp.log(p)), -down * weight, up * weight

    def in_logs() -> tuple[Array, ...]:
        total, gradient = _in_logs(link, jnp.stack([lower, upper]), counts[None])
        return total, *gradient

    return jax.lax.cond(_representable(p), directly, in_logs)


@partial(jax.custom_jvp, nondiff_argnums=(0,))
def log_cells(link: str, lower: Array, upper: Array, counts: Array) -> Array:
    return _cells_with_gradient(link, lower, upper, counts)[0]


@log_cells.defjvp
def _log_cells_jvp(link: str, primals: tuple, tangents: tuple) -> tuple[Array, Array]:
    total, d_lower, d_upper = _cells_with_gradient(link, *primals)
    return total, jnp.sum(d_lower * tangents[0] + d_upper * tangents[1])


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
