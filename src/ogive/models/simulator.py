"""Draws of parameters from the prior, and of answers from parameters."""

from typing import Any

import numpy as np

from ogive.arrays import Floats, Ints, chunks
from ogive.models import reference
from ogive.models.design import Cells, Design, collapse
from ogive.models.links import LINKS
from ogive.models.prior import Prior


def draw_prior(design: Design, draws: int, rng: np.random.Generator) -> Floats:
    """Canonical parameters from the prior: [draws, design.size]."""
    values = np.empty((draws, design.size))
    for term in design.terms:
        if term.pooled:
            sd = values[:, design.sd_positions[term.name]] = _draw(term.prior, (draws,), rng)
            coefficients = sd[:, None] * rng.standard_normal((draws, term.size))
        else:
            coefficients = _draw(term.prior, (draws, term.size), rng)
        values[:, design.slices[term.name]] = coefficients
    thresholds, prior = design.thresholds, design.thresholds.prior
    if thresholds.rule == "pinned" and prior.family == "logistic_normal":
        cuts = _share_out(prior, thresholds.known[None, [0, -1]], len(thresholds.known), draws, rng)
        values[:, design.threshold_slice] = cuts[:, 1:-1]
    elif thresholds.rule == "pinned":
        bounds = thresholds.known[0], thresholds.known[-1]
        inner = _draw(prior, (draws, len(thresholds.known) - 2), rng, bounds)
        values[:, design.threshold_slice] = np.sort(inner)
    elif thresholds.rule == "free":
        sets = []
        for size in thresholds.categories:
            if prior.family == "dirichlet":
                shares = rng.dirichlet(np.full(size, prior.shape), draws)
                sets.append(LINKS[design.link].quantile(shares.cumsum(axis=1)[:, :-1]))
            elif prior.family == "logistic_normal":
                ends = np.sort(rng.normal(prior.loc, prior.scale, (draws, min(size - 1, 2))))
                sets.append(_share_out(prior, ends, size - 1, draws, rng) if size > 3 else ends)
            else:
                sets.append(np.sort(_draw(prior, (draws, size - 1), rng)))
        values[:, design.threshold_slice] = np.hstack(sets)
    return values


def _share_out(
    prior: Prior, ends: Floats, count: int, draws: int, rng: np.random.Generator
) -> Floats:
    """`count` thresholds from one end to the other, whose gaps have logistic-normal shares."""
    logs = prior.shape * rng.standard_normal((draws, count - 1))
    ladder = np.exp(logs - logs.max(axis=1, keepdims=True)).cumsum(axis=1)
    shares = np.insert(ladder / ladder[:, -1:], 0, 0.0, axis=1)
    return ends[:, :1] + np.diff(ends) * shares


def distribution(prior: Prior) -> Any:
    """A normal or Student-t prior as a SciPy distribution, without its bounds."""
    from scipy import stats

    if prior.family == "normal":
        return stats.norm(prior.loc, prior.scale)
    return stats.t(prior.df, prior.loc, prior.scale)


def _draw(
    prior: Prior,
    shape: tuple[int, ...],
    rng: np.random.Generator,
    bounds: tuple[float, float] | None = None,
) -> Floats:
    lower, upper = bounds or (prior.lower, prior.upper)
    if prior.family == "uniform":
        value = rng.uniform(lower, upper, shape)
    elif prior.family == "precision_gamma":
        value = rng.gamma(prior.shape, 1 / prior.rate, shape) ** -0.5
    elif lower == -np.inf:
        normal = prior.family == "normal"
        z = rng.standard_normal(shape) if normal else rng.standard_t(prior.df, shape)
        value = prior.loc + prior.scale * z
    else:
        law = distribution(prior)
        value = law.isf(rng.uniform(law.sf(upper), law.sf(lower), shape))
    return np.log(value) if prior.of_sigma else value


def draw_cells(design: Design, values: Floats, rng: np.random.Generator) -> Cells:
    """New answers from one canonical vector, as many in each row as the design has."""
    rows, totals = np.arange(design.rows), design.row_counts.astype(np.int64)
    if design.link == "gaussian":
        row = np.repeat(rows, totals)
        return collapse(row, draw_metric(design, values, row, rng), np.ones(len(row)))[0]
    counts = draw_counts(design, values, rows, totals, rng)
    row, y = np.nonzero(counts)
    return Cells(row, y, counts[row, y].astype(float))


def draw_metric(design: Design, values: Floats, rows: Ints, rng: np.random.Generator) -> Floats:
    """One Gaussian answer for each of `rows`."""
    mu, log_sigma = (reference.predictor(design, values, p, rows) for p in design.parameters)
    return rng.normal(mu, np.exp(log_sigma))


def draw_counts(
    design: Design, values: Floats, rows: Ints, totals: Ints, rng: np.random.Generator
) -> Ints:
    """A histogram [row, category] of `totals` answers for each of `rows`."""
    parts = []
    for part in chunks(len(rows), design.thresholds.categories.max()):
        shares = reference.probabilities(design, values, rows[part])
        # Reversed, so that rounding error goes to the first category, which every set has.
        shares = shares[:, ::-1] / shares.sum(axis=1, keepdims=True)
        parts.append(rng.multinomial(totals[part], shares)[:, ::-1])
    return np.vstack(parts)
