"""The Levy alpha-stable CDF as a PyTensor graph."""

from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable

FLOOR = 1e-8  # Part of the link's definition: a bin has probability (1 - K FLOOR) p + FLOOR.


def stable_cdf(x: Any, alpha: Any, beta: Any) -> TensorVariable:
    """The standardised S0 CDF, by Gil-Pelaez along t = r exp(i h). Arguments broadcast.

    The exponent is t (i x - 1 - (t^e - 1)(1 + i q)), with e = alpha - 1. Written with expm1, the
    pole of q cancels without rounding error, so one formula serves through alpha = 1.
    """
    x, alpha, beta = (pt.as_tensor(each).astype("float64") for each in (x, alpha, beta))
    points, weights = np.polynomial.legendre.leggauss(32)
    u = (points + 1) / 2
    e = alpha - 1 + 2e-9 * pt.lt(pt.abs(alpha - 1), 1e-9)
    q, v = -beta / pt.tan(np.pi / 2 * e), x + 1.5 * beta
    h = 1.1 / alpha * v / pt.sqrt(v**2 + 25)
    reach = 1 / (pt.exp(-np.log(30) / alpha) + v * pt.sin(h) / 30)
    versine, sine = 2 * pt.sin(e * h / 2) ** 2, pt.sin(e * h)
    real, imag = versine + q * sine - 1, x - sine + q * versine
    growth = pt.expm1(e[..., None] * (pt.log(reach)[..., None] + 4 * np.log(u)))

    def along(linear: TensorVariable, power: TensorVariable) -> TensorVariable:
        return u**4 * ((reach * linear)[..., None] - growth * (reach * power)[..., None])

    cos, sin = pt.cos(alpha * h), pt.sin(alpha * h)
    size = along(real * pt.cos(h) - imag * pt.sin(h), cos - q * sin)
    phase = along(real * pt.sin(h) + imag * pt.cos(h), sin + q * cos)
    return 0.5 + (h + (pt.exp(size) * pt.sin(phase) * (2 * weights / u)).sum(axis=-1)) / np.pi
