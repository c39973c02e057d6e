"""Differences between the levels of a factor, and the probability that one is the higher."""

import numpy as np
import pandas as pd

from ogive.arrays import Floats, Ints
from ogive.models.table import position_of
from ogive.results.grid import Grid, Question, weighted_sum

ALL_PAIRS_UP_TO = 15


def contrasts_table(
    question: Question, factor: str, against: object, interval: float
) -> pd.DataFrame:
    levels = question.design.factors[factor]
    base = None if against is None else position_of(levels, against, factor)
    labels, tables = levels.index(), []
    for grid in question.grids(factor, in_shares=True):
        first, second = _pairs(grid, base)
        strata = ([label] * len(first) for label in grid.labels)
        index = pd.MultiIndex.from_arrays(
            [*strata, labels[first], labels[second]], names=[*question.by, "level", "against"]
        )
        tables.append(_compared(grid, first, second, interval).set_axis(index))
    return pd.concat(tables)


def _pairs(grid: Grid, base: int | None) -> tuple[Ints, Ints]:
    levels = np.flatnonzero(grid.present)
    if base is not None:
        others = levels[levels != base] if grid.present[base] else levels[:0]
        return others, np.full(len(others), base)
    if len(levels) <= ALL_PAIRS_UP_TO:
        earlier, later = np.triu_indices(len(levels), 1)
        return levels[later], levels[earlier]
    mu = grid.in_parts(levels, lambda at: grid.mean_of("location", at).mean(axis=1))
    order = levels[np.argsort(-mu, kind="stable")]
    return order[:-1], order[1:]


def _compared(grid: Grid, first: Ints, second: Ints, interval: float) -> pd.DataFrame:
    posterior, with_odds = grid.posterior, _has_one_odds_ratio(grid)
    names = ["mu", "mu_lower", "mu_upper", "p_higher"]
    names += ["expected", "expected_lower", "expected_upper", "p_expected_higher"]
    names += ["superiority", "superiority_lower", "superiority_upper"]
    names += ["odds_ratio", "odds_ratio_lower", "odds_ratio_upper"] * with_odds

    def described(draws: Floats) -> Floats:
        return posterior.describe(draws, interval)[:, [0, 2, 3]]

    def work(pairs: Ints) -> Floats:
        levels, (a, b) = np.unique(pairs.T, return_inverse=True)

        def compare(predictions: Floats, weight: Floats) -> Floats:
            """[expected difference, weighted superiority and its weight][pair, draw]"""
            expected = weighted_sum(predictions[:, :, -1:], weight)[:, 0]
            both = np.sqrt(weight[a] * weight[b])
            chances = grid.design.family.superiority(predictions, a, b)
            sums = expected[a] - expected[b], np.einsum("prd,pr->pd", chances, both)
            return np.stack(np.broadcast_arrays(*sums, both.sum(axis=1, keepdims=True)))

        expected, superiority, weight = grid.average(levels, compare)
        mu = grid.mean_of("location", levels)
        columns, difference = [], mu[a] - mu[b]
        for draws in difference, expected:
            higher = (1 + np.sign(draws).mean(axis=1)) / 2  # A tie counts half.
            columns += [described(draws), higher]
        with np.errstate(invalid="ignore", over="ignore"):
            columns.append(described(superiority / weight))
            if with_odds:
                ratio = np.exp(difference / np.exp(grid.mean_of("scale", levels[:1])))
                # A ratio's mean would not be the inverse of that of the opposite contrast.
                middle = ratio[:, 0] if posterior.plug_in else np.median(ratio, axis=1)
                columns += [middle, described(ratio)[:, 1:]]
        return np.column_stack(columns)

    pairs = np.column_stack([first, second])
    return pd.DataFrame(grid.in_parts(pairs, work) if len(pairs) else None, columns=names)


def _has_one_odds_ratio(grid: Grid) -> bool:
    """It is the same at every cut only if the levels share their sigma and their thresholds."""
    same_cuts = grid.design.thresholds.by not in grid.held
    same_sigma = all(t.parameter == "location" or t.name in grid.others for t in grid.moved)
    return grid.design.family.link.log_odds and same_cuts and same_sigma
