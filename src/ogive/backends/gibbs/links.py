"""The latent distributions, each as (a, m, d): the nearer tail is m exp(-a), the density d exp(-a).

In that form one function serves both the vectorised path and the far tails, where exp(-a) is 0.
"""

import math

from ogive.backends.gibbs.native import Pointer, exact, exp, horner, routine

CODES = ("probit", "logit", "cloglog", "loglog", "cauchit", "stable", "gaussian")
PROBIT, LOGIT, CLOGLOG, LOGLOG, CAUCHIT, STABLE, GAUSSIAN = range(len(CODES))

Tail = tuple[float, float, float]

# (z + 5) Phi(-z) exp(z^2 / 2) as a polynomial in (z - 5) / (z + 5), lowest power first: its
# interpolant at 22 Chebyshev points.
_MILLS = (
    *(
        0.769193049750061,
        -0.6653825028900338,
        0.49530561597044087,
    ),
    *(
        -0.31353315667320397,
        0.16502036615345594,
        -0.06911863866158462,
    ),
    *(
        0.02079506703823121,
        -0.0029933772456951905,
        -0.00079787110588954,
    ),
    *(
        0.000544901799247579,
        -5.9368656231775034e-05,
        -4.9772131521857496e-05,
    ),
    *(
        1.6663195708588322e-05,
        4.000445600964172e-06,
        -2.7404231456206287e-06,
    ),
    *(
        -3.6186450167654343e-07,
        4.0461302639662555e-07,
        6.15128060003785e-08,
    ),
    *(
        -4.974869873628703e-08,
        -1.69696828710254e-08,
        3.4137470224364238e-09,
    ),
    *(2.8792948631400413e-09,),
)
_MILLS_EVEN, _MILLS_ODD = _MILLS[-2::-2], _MILLS[::-2]
# (1 - exp(-w)) / w, for w up to 1.
_EXPM1_EVEN = tuple(1 / math.factorial(k + 1) for k in range(16, -1, -2))
_EXPM1_ODD = tuple(1 / math.factorial(k + 1) for k in range(17, 0, -2))


@exact
def _probit(z: float) -> Tail:
    inverse = 1 / (abs(z) + 5)
    y = 1 - 10 * inverse
    ratio = horner(y * y, _MILLS_EVEN) + y * horner(y * y, _MILLS_ODD)
    return z * z / 2, ratio * inverse, 1 / math.sqrt(2 * math.pi)


@exact
def _logit(z: float) -> Tail:
    m = 1 / (1 + exp(-abs(z)))
    return abs(z), m, m * m


@exact
def _cauchit(z: float) -> Tail:
    return 0.0, math.atan2(1.0, abs(z)) / math.pi, 1 / (math.pi * (1 + z * z))


@exact
def _extreme(z: float, sign: float) -> Tail:
    """cloglog; or with a sign of -1 its mirror image, loglog."""
    w = exp(sign * z)
    series, rest = horner(w * w, _EXPM1_EVEN) - w * horner(w * w, _EXPM1_ODD), exp(-w)
    steep = (z > 0) == (sign > 0)
    return w if steep else -sign * z, 1.0 if steep else series, w if steep else rest


@routine
def tail(link: int, z: float) -> Tail:
    if link == PROBIT:
        return _probit(z)
    if link == LOGIT:
        return _logit(z)
    if link == CAUCHIT:
        return _cauchit(z)
    return _extreme(z, 1.0 if link == CLOGLOG else -1.0)


@exact
def _store(z: float, found: Tail, signed: Pointer, density: Pointer, i: int) -> None:
    size = exp(-found[0])
    signed[i] = -size * found[1] if z > 0 else size * found[1]
    density[i] = size * found[2]


@routine
def evaluate_link(link: int, n: int, z: Pointer, signed: Pointer, density: Pointer) -> None:
    """Fill `signed` with F(z), less 1 where z > 0 so that neither tail loses digits."""
    if link == PROBIT:
        for i in range(n):
            _store(z[i], _probit(z[i]), signed, density, i)
    elif link == LOGIT:
        for i in range(n):
            _store(z[i], _logit(z[i]), signed, density, i)
    elif link == CAUCHIT:
        for i in range(n):
            _store(z[i], _cauchit(z[i]), signed, density, i)
    else:
        sign = 1.0 if link == CLOGLOG else -1.0
        for i in range(n):
            _store(z[i], _extreme(z[i], sign), signed, density, i)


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
