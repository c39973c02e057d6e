"""The latent distributions, each as (a, m, d): the nearer tail is m exp(-a), the density d exp(-a).

In that form one function serves both the vectorised path and the far tails, where exp(-a) is 0.
To add a link, give it a code and a branch of `_terms`. Nothing else in the sampler needs it.
"""

import math

import numpy as np

from ogive.backends.gibbs.simd.compiler import exact, routine
from ogive.backends.gibbs.simd.elementary import absolute, arccot, exp, exp_minus, log, negative
from ogive.backends.gibbs.simd.pointers import Pointer
from ogive.backends.gibbs.simd.vector import VECTOR, Vector, like, load, polynomial, store, where

CODES = ("probit", "logit", "cloglog", "loglog", "cauchit", "stable", "gaussian")
PROBIT, LOGIT, CLOGLOG, LOGLOG, CAUCHIT, STABLE, GAUSSIAN = range(len(CODES))

Tail = tuple[float, float, float]

# fmt: off
# Phi(-z) exp(z^2 / 2) as a ratio of polynomials: a minimax fit, within 4e-16 for all z >= 0.
_MILLS_OVER = (
    0.4999999999999998, 0.8023667635706289, 0.6345927979062196, 0.31875521686688063,
    0.11111660705277447, 0.027790815769548807, 0.004990990006830478, 0.0006235198278483445,
    4.9637215741874065e-05, 1.9541796546278208e-06,
)
_MILLS_UNDER = (
    1.0, 2.4026180879440515, 2.6861974736908354, 1.8454384015301448, 0.8655852451969384,
    0.29078974031168037, 0.07121438023518818, 0.012634978717659041, 0.0015678308322557106,
    0.00012442204845253564, 4.898401975998741e-06,
)
# fmt: on
_EXPM1 = tuple((-1) ** k / math.factorial(k + 1) for k in range(18))  # (1 - exp(-w)) / w, w <= 1.


@exact
def _terms(link: int, z: Vector, decay: Vector) -> tuple[Vector, Vector, Vector]:
    """(a, m, d). `decay` must be exp(-a) for m and d to be right, but a does not depend on it."""
    size = absolute(z)
    if link == PROBIT:
        size = where(size > 1e25, 1e25, size)  # Its tenth power must not overflow.
        mills = polynomial(size, _MILLS_OVER) / polynomial(size, _MILLS_UNDER)
        return z * z * 0.5, mills, like(z, 1 / math.sqrt(2 * math.pi))
    if link == LOGIT:
        m = 1 / (1 + decay)
        return size, m, m * m
    if link == CAUCHIT:
        return like(z, 0.0), arccot(size) * (1 / math.pi), (1 / math.pi) / (1 + z * z)
    sign = 1.0 if link == CLOGLOG else -1.0  # loglog is its mirror image.
    w, steep = exp(sign * z), where(z > 0, sign, -sign) > 0
    m = where(steep, 1.0, polynomial(w, _EXPM1))
    return where(steep, w, size), m, where(steep, w, exp_minus(w))


@routine
def tail(link: int, z: float) -> Tail:
    a = _terms(link, z, z)[0]
    return _terms(link, z, exp_minus(a))


@routine
def evaluate_link(link: int, n: int, z: Pointer, signed_cdf: Pointer, density: Pointer) -> None:
    """Fill `signed_cdf` with F(z), less 1 where z > 0 so that neither tail loses digits."""
    # Told the link as a constant, the compiler keeps that link's coefficients in registers.
    if link == PROBIT:
        _evaluate(np.int64(PROBIT), n, z, signed_cdf, density)
    elif link == LOGIT:
        _evaluate(np.int64(LOGIT), n, z, signed_cdf, density)
    else:
        _evaluate(link, n, z, signed_cdf, density)


@exact
def _evaluate(link: int, n: int, z: Pointer, signed_cdf: Pointer, density: Pointer) -> None:
    for i in range(0, n, VECTOR):  # A CPU overlaps the rounds of two short loops better than one's.
        point = load(z, i)
        store(density, i, exp_minus(_terms(link, point, point)[0]))
    for i in range(0, n, VECTOR):
        point, decay = load(z, i), load(density, i)
        _, m, d = _terms(link, point, decay)
        store(signed_cdf, i, where(point > 0, negative(decay * m), decay * m))
        store(density, i, decay * d)


@routine
def evaluate_logs(
    link: int, n: int, z: Pointer, out: tuple[Pointer, Pointer, Pointer, Pointer], with_logs: bool
) -> None:
    """Fill `out` with log F and log(1 - F), if `with_logs`; then with f / F and f / (1 - F)."""
    for i in range(0, n, VECTOR):
        point = load(z, i)
        a = _terms(link, point, point)[0]
        decay = exp_minus(a)
        _, m, d = _terms(link, point, decay)
        is_above, rest = point > 0, 1 - decay * m
        near, far = d / m, decay * d / rest
        store(out[2], i, where(is_above, far, near))
        store(out[3], i, where(is_above, near, far))
        if with_logs:
            near, far = log(m) - a, log(rest)
            store(out[0], i, where(is_above, far, near))
            store(out[1], i, where(is_above, near, far))


@routine
def log_interval(link: int, lower: float, upper: float) -> Tail:
    """log p and its derivatives in the two ends, however far out. An end may be infinite."""
    a0, m0, d0 = (math.inf, 0.0, 0.0) if lower == -math.inf else tail(link, lower)
    a1, m1, d1 = (math.inf, 0.0, 0.0) if upper == math.inf else tail(link, upper)
    shift = min(a0, a1) if lower > 0 or upper <= 0 else 0.0
    e0, e1 = math.exp(shift - a0), math.exp(shift - a1)
    if lower > 0:
        p = m0 * e0 - m1 * e1
    elif upper <= 0:
        p = m1 * e1 - m0 * e0
    else:
        p = 1 - m0 * e0 - m1 * e1
    return math.log(p) - shift, -d0 * e0 / p, d1 * e1 / p


@routine
def log_pdf(link: int, z: float) -> float:
    a, _, d = tail(link, z)
    return math.log(d) - a
