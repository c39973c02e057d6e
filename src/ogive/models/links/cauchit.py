"""The Cauchy distribution."""

import numpy as np

from ogive.models.links.base import PlainLink

LINK = PlainLink(
    words="the Cauchy CDF",
    spread=1.7,
    node_gap=0.55,
    heavy_tails=True,
    log_cdf=lambda z: np.log(np.arctan2(1, -z) / np.pi),
    log_survival=lambda z: np.log(np.arctan2(1, z) / np.pi),
    log_pdf=lambda z: -np.log(np.pi * (1 + z**2)),
    quantile=lambda p: np.tan(np.pi * (p - 0.5)),
)
