"""A small Metropolis-within-Gibbs sampler for the heteroscedastic probit, with bugs to plant.

It takes the model of `model()`: mu ~ normal, 1 / sigma^2 ~ Gamma(shape, rate), and flat inner
thresholds between two pinned ones.
"""

import math
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numba import njit

import ogive

BUGS = ("dropped Jacobian", "rate used as scale", "missing proposal ratio")
WARMUP, SWEEPS = 50, 5  # Draws discarded, and sweeps for each draw.


def model():
    priors = {"location": "normal(3, 1)", "scale": "precision_gamma(3, 3)", "thresholds": "uniform"}
    return ogive.heteroscedastic_probit("counts(n1:n5)", group="film", priors=priors)


def table():
    """Few ratings, because many would swamp a bug in a prior or a Jacobian."""
    counts = [(1, 3, 4, 3, 1), (1, 1, 2, 3, 5), (4, 2, 2, 1, 3)]
    return pd.DataFrame(counts, columns=["n1", "n2", "n3", "n4", "n5"]).assign(film=[*"ABC"])


@dataclass(frozen=True)
class Metropolis:
    """A backend for ogive: call it with a Design and Settings. `bug` is None or one of BUGS."""

    bug: str | None = None

    def __call__(self, design, settings):
        location, scale = design.terms
        cells, known = design.cells, design.thresholds.known
        counts = np.zeros((location.size, len(known) + 1))
        np.add.at(counts, (location.index[cells.row], cells.y), cells.count)
        prior = location.prior.loc, location.prior.scale, scale.prior.shape, scale.prior.rate
        planted = tuple(self.bug == bug for bug in BUGS)
        streams = np.random.default_rng(settings.seed).spawn(settings.chains)
        # [chain, draw, parameter], in the Design's order: mu, log sigma, the inner thresholds.
        return np.stack([chain(counts, prior, planted, settings.draws, rng) for rng in streams])


@njit(cache=True, nogil=True)
def chain(counts, prior, planted, draws, rng):
    groups, categories = counts.shape
    centre, width, shape, rate = prior
    no_jacobian, rate_as_scale, no_proposal_ratio = planted
    if rate_as_scale:
        rate = 1 / rate
    totals = counts.sum(axis=1)
    averages = (counts * np.arange(1, categories + 1)).sum(axis=1) / totals
    mu, log_sigma = averages + rng.normal(0, 0.3, groups), rng.normal(0, 0.3, groups)
    cuts = np.arange(categories + 1) + 0.5
    cuts[0], cuts[-1] = -np.inf, np.inf

    def group_density(g, mu, log_sigma):
        precision = math.exp(-2 * log_sigma)
        total = (shape - 1) * math.log(precision) - rate * precision
        if not no_jacobian:
            total += math.log(precision)  # The prior is on the precision; the walk on log sigma.
        total -= ((mu - centre) / width) ** 2 / 2
        return total + log_likelihood(counts, g, 0, categories, cuts, mu, log_sigma)

    def cut_density(k):
        total = 0.0
        for g in range(groups):
            total += log_likelihood(counts, g, k - 1, k + 1, cuts, mu[g], log_sigma[g])
        return total

    kept = np.empty((WARMUP + draws, 2 * groups + categories - 3))
    for sweep in range(len(kept) * SWEEPS):
        for g in range(groups):
            now = group_density(g, mu[g], log_sigma[g])

            # mu: an independent Cauchy proposal around the group's average rating.
            step = 1.2 * math.exp(log_sigma[g]) / math.sqrt(totals[g])
            z, z_now = rng.standard_cauchy(), (mu[g] - averages[g]) / step
            new = group_density(g, averages[g] + step * z, log_sigma[g])
            ratio = 0.0 if no_proposal_ratio else math.log((1 + z**2) / (1 + z_now**2))
            if math.log(rng.random()) < new - now + ratio:
                mu[g], now = averages[g] + step * z, new

            # log sigma: a random walk.
            proposed = log_sigma[g] + rng.normal() * 2 / math.sqrt(totals[g] + 2 * shape)
            if math.log(rng.random()) < group_density(g, mu[g], proposed) - now:
                log_sigma[g] = proposed

        # Inner thresholds: random walks that keep their order.
        for k in range(2, categories - 1):
            old, now = cuts[k], cut_density(k)
            cuts[k] += rng.normal() * 2.5 / math.sqrt(totals.sum())
            ordered = cuts[k - 1] < cuts[k] < cuts[k + 1]
            if not (ordered and math.log(rng.random()) < cut_density(k) - now):
                cuts[k] = old

        if sweep % SWEEPS == SWEEPS - 1:
            kept[sweep // SWEEPS] = np.concatenate((mu, log_sigma, cuts[2:-2]))
    return kept[WARMUP:]


@njit(cache=True, nogil=True)
def log_likelihood(counts, g, first, stop, cuts, mu, log_sigma):
    """Of group g's ratings in the categories from `first` up to `stop`."""
    total, unit = 0.0, math.exp(log_sigma) * math.sqrt(2)
    for k in range(first, stop):
        if counts[g, k] > 0:
            low, high = (cuts[k] - mu) / unit, (cuts[k + 1] - mu) / unit
            if low + high < 0:  # Work in the upper tail, where erfc keeps its digits.
                low, high = -high, -low
            total += counts[g, k] * np.log((math.erfc(low) - math.erfc(high)) / 2)
    return total
