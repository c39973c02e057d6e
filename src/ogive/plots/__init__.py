"""Plots. Each function returns a Matplotlib Figure, and none uses pyplot."""

from ogive.plots.answers import bands, histograms, latent_curves
from ogive.plots.comparisons import backends, loo_calibration, loo_differences, speed
from ogive.plots.groups import mean_against_mu, plane, rank_shifts, ranking
from ogive.plots.parameters import intervals, recovery, traces
from ogive.plots.predictors import conditional, slopes

__all__ = [
    "backends",
    "bands",
    "conditional",
    "histograms",
    "intervals",
    "latent_curves",
    "loo_calibration",
    "loo_differences",
    "mean_against_mu",
    "plane",
    "rank_shifts",
    "ranking",
    "recovery",
    "slopes",
    "speed",
    "traces",
]
