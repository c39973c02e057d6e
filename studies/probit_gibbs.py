"""A textbook Gibbs sampler for the ordered probit, with real bugs to plant.

It fits `y ~ x`, and `y ~ x + (1 | g)`, by Albert & Chib's (1993) latent scores and Cowles's (1996)
Metropolis step for the cutpoints. As in those papers, the first cutpoint is 0 and there is an
intercept, so ogive's thresholds are the cutpoints less the intercept.
"""

import math
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numba import njit

import ogive
from ogive.backends.albert_chib import truncated_normal

BUGS = ("no truncation correction", "stale intercept", "wrong shape")
WARMUP, SWEEPS = 50, 5  # Draws discarded, and sweeps for each draw.
PRIORS = {"x": "normal(0, 2)", "thresholds": "normal(0, 3)"}


def regression(origin=0.0, unit=1.0):
    """A model and its table: 60 answers in 4 categories, and a predictor with that mean and SD."""
    rng = np.random.default_rng(0)
    x = rng.normal(size=60)
    x = (x - x.mean()) / x.std()
    # The truncation matters where a category is about as narrow as the proposal.
    y = np.digitize(0.7 * x + rng.normal(size=60), [-0.4, 0, 0.25])
    priors = PRIORS | {"x": f"normal(0, {2 / unit})"}
    return ogive.Model("y ~ x", priors=priors), pd.DataFrame({"y": y, "x": origin + unit * x})


def grouped():
    """A model and its table: 8 groups of 6 answers in 3 categories."""
    rng, g = np.random.default_rng(0), np.arange(48) // 6
    x = rng.normal(size=48)
    y = np.digitize(0.7 * x + rng.normal(0, 0.5, 8)[g] + rng.normal(size=48), [-0.5, 0.5])
    model = ogive.Model("y ~ x + (1 | g)", priors=PRIORS | {"sd": "precision_gamma(3, 0.5)"})
    return model, pd.DataFrame({"y": y, "x": x, "g": [f"g{at}" for at in g]})


@dataclass(frozen=True)
class ProbitGibbs:
    """A backend for ogive. `bug` is None or one of BUGS."""

    bug: str | None = None
    step: float = 0.2  # The SD of the cutpoints' proposal.

    def __call__(self, design, settings):
        slope, *pooled = design.terms
        cells = design.cells
        row, y = np.repeat([cells.row, cells.y], cells.count.astype(int), axis=1)
        group, groups, variance_prior = np.zeros_like(row), 0, (1.0, 1.0)
        for term in pooled:
            group, groups = term.index[row], term.size
            variance_prior = term.prior.shape, term.prior.rate
        data = y, slope.x[row], group, groups, len(design.levels)
        prior = slope.prior.scale, design.thresholds.prior.scale, *variance_prior
        planted = tuple(self.bug == bug for bug in BUGS)
        streams = np.random.default_rng(settings.seed).spawn(settings.chains)
        return np.stack(
            [chain(data, prior, planted, self.step, settings.draws, rng) for rng in streams]
        )


@njit(cache=True, nogil=True)
def chain(data, prior, planted, step, draws, rng):
    """Draws in the Design's order: the slope, any effects and their SD, the thresholds."""
    y, x, group, groups, categories = data
    slope_sd, cut_sd, shape, rate = prior
    uncorrected, stale, wrong_shape = planted
    if wrong_shape:
        shape -= 1  # The exponent of the precision, mistaken for the shape.
    cuts = (np.arange(categories + 1) - 1.0) * rng.uniform(0.5, 1.0)
    cuts[0], cuts[-1] = -np.inf, np.inf
    intercept, slope, sd = rng.normal(0.5, 0.3), rng.normal(0, 0.3), 0.5
    effects, sizes = np.zeros(max(groups, 1)), np.bincount(group)
    mu, z = np.empty(len(y)), np.empty(len(y))
    kept = np.empty((WARMUP + draws, categories + groups + (groups > 0)))
    for sweep in range(len(kept) * SWEEPS):
        for i in range(len(y)):
            mu[i] = intercept + slope * x[i] + effects[group[i]]
        cuts = cowles_step(cuts, y, mu, intercept, cut_sd, step, uncorrected, rng)
        for i in range(len(y)):
            z[i] = mu[i] + truncated_normal(cuts[y[i]] - mu[i], cuts[y[i] + 1] - mu[i], rng)

        rest = z - effects[group]
        slope = conjugate(((rest - intercept) * x).sum(), (x * x).sum() + slope_sd**-2, rng)
        # The prior is on each cutpoint less the intercept.
        old, total = intercept, (rest - slope * x).sum() + cuts[1:-1].sum() / cut_sd**2
        intercept = conjugate(total, len(y) + (categories - 1) / cut_sd**2, rng)

        if groups:
            totals = np.bincount(group, z - slope * x - (old if stale else intercept))
            for g in range(groups):
                effects[g] = conjugate(totals[g], sizes[g] + sd**-2, rng)
            sd = rng.gamma(shape + groups / 2, 1 / (rate + (effects**2).sum() / 2)) ** -0.5

        draw = kept[sweep // SWEEPS]
        draw[0] = slope
        for g in range(groups):
            draw[1 + g], draw[1 + groups] = effects[g], sd
        for k in range(1, categories):
            draw[k - categories] = cuts[k] - intercept
    return kept[WARMUP:]


@njit(cache=True, nogil=True)
def conjugate(total, precision, rng):
    return total / precision + rng.standard_normal() / math.sqrt(precision)


@njit(cache=True, nogil=True)
def cowles_step(cuts, y, mu, intercept, cut_sd, step, uncorrected, rng):
    """Propose each cutpoint between its neighbours, and judge all without the latent scores."""
    new, log_ratio = cuts.copy(), 0.0
    for k in range(2, len(cuts) - 1):
        lower, upper = (new[k - 1] - cuts[k]) / step, (cuts[k + 1] - cuts[k]) / step
        new[k] += step * truncated_normal(lower, upper, rng)
        log_ratio += ((cuts[k] - intercept) ** 2 - (new[k] - intercept) ** 2) / (2 * cut_sd**2)
    if not uncorrected:
        for k in range(2, len(cuts) - 1):
            if cuts[k] >= new[k + 1]:  # The reverse move could not be proposed.
                return cuts
            forth = between((new[k - 1] - cuts[k]) / step, (cuts[k + 1] - cuts[k]) / step)
            back = between((cuts[k - 1] - new[k]) / step, (new[k + 1] - new[k]) / step)
            log_ratio += np.log(forth / back)
    for i, k in enumerate(y):
        if k > 0:
            now = between(cuts[k] - mu[i], cuts[k + 1] - mu[i])
            log_ratio += np.log(between(new[k] - mu[i], new[k + 1] - mu[i]) / now)
    return new if math.log(rng.random()) < log_ratio else cuts


@njit(cache=True, nogil=True)
def between(lower, upper):
    """The standard normal probability of an interval."""
    if lower + upper < 0:  # Work in the upper tail, where erfc keeps its digits.
        lower, upper = -upper, -lower
    return (math.erfc(lower / math.sqrt(2)) - math.erfc(upper / math.sqrt(2))) / 2
