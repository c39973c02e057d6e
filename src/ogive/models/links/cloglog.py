"""The Gumbel distribution of minima."""

import numpy as np

from ogive.models.links.base import PlainLink

LINK = PlainLink(
    words="1 - exp(-exp(z))",
    spread=1.25,
    node_gap=0.7,
    log_cdf=lambda z: np.where(z < -40, z, np.log(-np.expm1(-np.exp(z)))),
    log_survival=lambda z: -np.exp(z),
    log_pdf=lambda z: z - np.exp(z),
    quantile=lambda p: np.log(-np.log1p(-p)),
)
