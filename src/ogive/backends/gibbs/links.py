"""The latent distributions, each as (a, m, d): the nearer tail is m exp(-a), the density d exp(-a).

In that form one function serves both the vectorised path and the far tails, where exp(-a) is 0.
"""

import math

import numpy as np

from ogive.backends.gibbs.elementary import absolute, arccot, exp, exp_minus, negative
from ogive.backends.gibbs.lanes import LANES, Lanes, like, polynomial, read, where, write
from ogive.backends.gibbs.native import Pointer, exact, routine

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
def _exponent(link: int, z: Lanes) -> Lanes:
    if link == PROBIT:
        return z * z * 0.5
    if link == LOGIT:
        return absolute(z)
    if link == CAUCHIT:
        return like(z, 0.0)
    w, steep = _extreme(link, z)
    return where(steep, w, absolute(z))


@exact
def _factors(link: int, z: Lanes, decay: Lanes) -> tuple[Lanes, Lanes]:
    """m and d, given exp(-a)."""
    if link == PROBIT:
        size = where(absolute(z) > 1e25, 1e25, absolute(z))  # Its tenth power must not overflow.
        ratio = polynomial(size, _MILLS_OVER) / polynomial(size, _MILLS_UNDER)
        return ratio, like(z, 1 / math.sqrt(2 * math.pi))
    if link == LOGIT:
        m = 1 / (1 + decay)
        return m, m * m
    if link == CAUCHIT:
        return arccot(absolute(z)) * (1 / math.pi), (1 / math.pi) / (1 + z * z)
    w, steep = _extreme(link, z)
    return where(steep, 1.0, polynomial(w, _EXPM1)), where(steep, w, exp_minus(w))


@exact
def _extreme(link: int, z: Lanes) -> tuple[Lanes, Lanes]:
    """For cloglog and its mirror image: the inner exponential, and whether the tail is steep."""
    sign = 1.0 if link == CLOGLOG else -1.0
    return exp(sign * z), where(z > 0, sign, -sign) > 0


@routine
def tail(link: int, z: float) -> Tail:
    a = _exponent(link, z)
    m, d = _factors(link, z, exp_minus(a))
    return a, m, d


@routine
def evaluate_link(link: int, n: int, z: Pointer, signed: Pointer, density: Pointer) -> None:
    """Fill `signed` with F(z), less 1 where z > 0 so that neither tail loses digits."""
    # Told the link as a constant, the compiler keeps that link's coefficients in registers.
    if link == PROBIT:
        _evaluate(np.int64(PROBIT), n, z, signed, density)
    elif link == LOGIT:
        _evaluate(np.int64(LOGIT), n, z, signed, density)
    else:
        _evaluate(link, n, z, signed, density)


@exact
def _evaluate(link: int, n: int, z: Pointer, signed: Pointer, density: Pointer) -> None:
    for i in range(0, n, LANES):  # A CPU overlaps the rounds of two short loops better than one's.
        write(density, i, exp_minus(_exponent(link, read(z, i))))
    for i in range(0, n, LANES):
        own, decay = read(z, i), read(density, i)
        m, d = _factors(link, own, decay)
        write(signed, i, where(own > 0, negative(decay * m), decay * m))
        write(density, i, decay * d)


@routine
def log_interval(link: int, lower: float, upper: float) -> Tail:
    """log p and its derivatives in the two ends, however far out. An end may be infinite."""
    a0, m0, d0 = (math.inf, 0.0, 0.0) if lower == -math.inf else tail(link, lower)
    a1, m1, d1 = (math.inf, 0.0, 0.0) if upper == math.inf else tail(link, upper)
    shift = a0 if lower > 0 else a1 if upper <= 0 else 0.0
    e0, e1 = math.exp(shift - a0), math.exp(shift - a1)
    p = (
        m0 * e0 - m1 * e1
        if lower > 0
        else m1 * e1 - m0 * e0
        if upper <= 0
        else 1 - m0 * e0 - m1 * e1
    )
    return math.log(p) - shift, -d0 * e0 / p, d1 * e1 / p


@routine
def log_pdf(link: int, z: float) -> float:
    a, _, d = tail(link, z)
    return math.log(d) - a
