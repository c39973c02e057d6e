"""The normal distribution."""

import numpy as np
from scipy import special

from ogive.models.links.base import PlainLink

LINK = PlainLink(
    words="the normal CDF",
    spread=1.0,
    node_gap=None,
    log_cdf=special.log_ndtr,
    log_survival=lambda z: special.log_ndtr(-z),
    log_pdf=lambda z: -(z**2 + np.log(2 * np.pi)) / 2,
    quantile=special.ndtri,
)
