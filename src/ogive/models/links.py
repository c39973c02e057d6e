"""The latent distributions F of the reference density, accurate in both tails."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import special

from ogive.arrays import Floats

Function = Callable[[Floats], Floats]


class Link(NamedTuple):
    log_cdf: Function
    log_survival: Function
    log_pdf: Function
    quantile: Function


def _symmetric(log_cdf: Function, log_pdf: Function, quantile: Function) -> Link:
    return Link(log_cdf, lambda z: log_cdf(-z), log_pdf, quantile)


def _mirrored(link: Link) -> Link:
    return Link(
        lambda z: link.log_survival(-z),
        lambda z: link.log_cdf(-z),
        lambda z: link.log_pdf(-z),
        lambda p: -link.quantile(1 - p),
    )


_CLOGLOG = Link(
    lambda z: np.where(z < -40, z, np.log(-np.expm1(-np.exp(z)))),
    lambda z: -np.exp(z),
    lambda z: z - np.exp(z),
    lambda p: np.log(-np.log1p(-p)),
)

LINKS = {
    "probit": _symmetric(
        special.log_ndtr, lambda z: -(z**2 + np.log(2 * np.pi)) / 2, special.ndtri
    ),
    "logit": _symmetric(
        special.log_expit, lambda z: special.log_expit(z) + special.log_expit(-z), special.logit
    ),
    "cloglog": _CLOGLOG,
    "loglog": _mirrored(_CLOGLOG),
    "cauchit": _symmetric(
        lambda z: np.log(np.arctan2(1, -z) / np.pi),
        lambda z: -np.log(np.pi * (1 + z**2)),
        lambda p: np.tan(np.pi * (p - 0.5)),
    ),
}


def log_interval(name: str, lower: Floats, upper: Floats) -> Floats:
    """log(F(upper) - F(lower)), taken in the nearer tail. Either end may be infinite."""
    link = LINKS[name]
    lower, upper = np.broadcast_arrays(lower, upper)
    near, far = np.empty(lower.shape), np.empty(lower.shape)
    with np.errstate(all="ignore"):
        right = lower + upper > 0
        near[right], far[right] = link.log_survival(lower[right]), link.log_survival(upper[right])
        left = ~right
        near[left], far[left] = link.log_cdf(upper[left]), link.log_cdf(lower[left])
        return np.where(near == -np.inf, near, near + np.log(-np.expm1(far - near)))
