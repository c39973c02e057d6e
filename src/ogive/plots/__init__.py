"""Plots. Each function returns a Matplotlib Figure, and none uses pyplot."""

from ogive.plots.answers import histograms, latent_curves
from ogive.plots.comparisons import backends, loo_differences, speed
from ogive.plots.groups import mean_against_mu, plane, rank_shifts, ranking
from ogive.plots.parameters import intervals, recovery, traces

__all__ = [
    "backends",
    "histograms",
    "intervals",
    "latent_curves",
    "loo_differences",
    "mean_against_mu",
    "plane",
    "rank_shifts",
    "ranking",
    "recovery",
    "speed",
    "traces",
]
