"""The Gumbel distribution of maxima: cloglog, mirrored."""

from dataclasses import replace

from ogive.models.links.cloglog import LINK as CLOGLOG

LINK = replace(
    CLOGLOG,
    words="exp(-exp(-z))",
    log_cdf=lambda z: CLOGLOG.log_survival(-z),
    log_survival=lambda z: CLOGLOG.log_cdf(-z),
    log_pdf=lambda z: CLOGLOG.log_pdf(-z),
    quantile=lambda p: -CLOGLOG.quantile(1 - p),
)
