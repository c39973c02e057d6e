"""Differences between the levels of a factor, and the probability that one is the higher."""

import numpy as np
import pandas as pd

from ogive.arrays import Floats, Ints, chunks
from ogive.models import reference
from ogive.models.design import Design
from ogive.models.outputs import to_user
from ogive.models.table import position_of
from ogive.results.groups import keyed_levels, level_draws
from ogive.results.moments import moments
from ogive.threads import in_threads

ALL_PAIRS_UP_TO = 15


def contrasts_table(
    design: Design, values: Floats, factor: str, against: object, interval: float
) -> pd.DataFrame:
    """`values` are canonical draws [draw, parameter]."""
    first, second = _pairs(design, values, factor, against)
    cuts = np.vstack(
        [
            reference.thresholds(design, to_user(design, values[part]))
            for part in chunks(len(values), design.size)
        ]
    )

    def work(part: slice) -> Floats:
        levels, at = np.unique([first[part], second[part]], return_inverse=True)
        found = []
        for draws in _mu_and_expected(design, values, cuts, factor, levels):
            difference = draws[:, at[0]] - draws[:, at[1]]
            higher = (1 + np.sign(difference).mean(axis=0)) / 2  # A tie counts half.
            found += [moments(difference, interval)[:, [0, 2, 3]], higher]
        return np.column_stack(found)

    names = ["mu", "mu_lower", "mu_upper", "p_higher"]
    names += ["expected", "expected_lower", "expected_upper", "p_expected_higher"]
    parts = in_threads(work, chunks(len(first), len(values)))
    labels = design.factors[factor].index()
    index = pd.MultiIndex.from_arrays([labels[first], labels[second]], names=["level", "against"])
    return pd.DataFrame(np.vstack([np.empty((0, len(names))), *parts]), index, names)


def _pairs(design: Design, values: Floats, factor: str, against: object) -> tuple[Ints, Ints]:
    size = len(design.factors[factor])
    if against is not None:
        base = position_of(design.factors[factor], against, factor)
        return np.delete(np.arange(size), base), np.full(size - 1, base)
    if size <= ALL_PAIRS_UP_TO:
        earlier, later = np.triu_indices(size, 1)
        return later, earlier
    # mu is linear in the parameters, so its mean is its value at their mean.
    mu = level_draws(design, values.mean(axis=0, keepdims=True), factor, "location")[0]
    order = np.argsort(-mu, kind="stable")
    return order[:-1], order[1:]


def _mu_and_expected(
    design: Design, values: Floats, cuts: Floats, factor: str, levels: Ints
) -> tuple[Floats, Floats]:
    """Both [draw, level], for the latent distributions that `groups` describes."""
    mu, sigma, *shape = (level_draws(design, values, factor, p, levels) for p in design.parameters)
    if design.link == "gaussian":
        return mu, mu
    thresholds, log_sigma = design.thresholds, np.log(sigma)
    _, first_row = np.unique(thresholds.row_set, return_index=True)
    row_of = np.zeros(len(thresholds.categories), int)
    row_of[thresholds.row_set[first_row]] = first_row
    worth = np.append(design.levels.scores, 0.0)[keyed_levels(design)]
    if thresholds.by == factor:
        mixture = [(levels, 1.0)]
    else:  # Items with their own thresholds count by their share of the answers.
        shares = np.bincount(thresholds.row_set, design.row_counts) / design.row_counts.sum()
        mixture = [(np.array([at]), share) for at, share in enumerate(shares)]
    expected = np.zeros_like(mu)
    for sets, share in mixture:
        for category in range(worth.shape[1]):
            rows, y = row_of[sets], np.minimum(category, thresholds.categories[sets] - 1)
            ends = zip(reference.edges(design, rows, y), (-np.inf, np.inf), strict=True)
            bounds = [np.where(edge >= 0, cuts[:, edge], beyond) for edge, beyond in ends]
            known = [mu, log_sigma, *shape, *bounds]
            log_p = reference.log_probability_from(design, rows, y, known)
            expected += share * worth[sets, category] * np.exp(log_p)
    return mu, expected
