"""The logistic distribution."""

from scipy import special

from ogive.models.links.base import PlainLink

LINK = PlainLink(
    words="the logistic CDF",
    spread=1.7,
    node_gap=1.5,
    log_odds=True,
    log_cdf=special.log_expit,
    log_survival=lambda z: special.log_expit(-z),
    log_pdf=lambda z: special.log_expit(z) + special.log_expit(-z),
    quantile=special.logit,
)
