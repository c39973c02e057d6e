"""The persons and the items of an item response fit, beside their plain totals."""

import numpy as np
import pandas as pd

from ogive.arrays import Bools, Floats
from ogive.errors import ModelError
from ogive.models.design import Design
from ogive.models.items import person_factor
from ogive.results.grid import Question
from ogive.results.groups import (
    flagged_levels,
    latent_table,
    level_draws,
    places_in,
    ranking,
    ranks,
)
from ogive.results.latent import Posterior
from ogive.results.moments import moments


def roles(design: Design) -> tuple[str, str]:
    """The factors of the persons and of the items."""
    person, item = person_factor(design), design.thresholds.by
    if person is None or item is None:
        raise ModelError("This model has no persons and items; fit one from ogive.item_response.")
    return person, item


def item_scores(design: Design) -> Floats:
    """What each [item, category] counts for, NaN past the item's last. Reversal mirrors them."""
    order, levels = design.thresholds.levels, design.levels
    yes_or_no = len(levels) == 2 and not levels.numbered  # Then a total is the number of yeses.
    worth = np.where(order >= 0, levels.scores[order] - yes_or_no, np.nan)
    mirror = np.nanmin(worth, axis=1, keepdims=True) + np.nanmax(worth, axis=1, keepdims=True)
    return np.where(design.thresholds.is_reversed[:, None], mirror - worth, worth)


def totals(design: Design, factor: str) -> pd.DataFrame:
    """Each level's number of answers, their sum and mean, and its rank by each."""
    cells, levels = design.cells, design.factors[factor]
    worth = design.recoded(item_scores(design))
    n, total = (
        # Rounded, so that equal totals tie.
        pd.Series(np.bincount(design.columns[factor][cells.row], x, len(levels))).round(9)
        for x in (cells.count, cells.count * worth)
    )
    table = pd.DataFrame({"n": n.round().astype(int), "total": total, "average": total / n})
    for name in "total", "average":
        table[f"rank_{name}"] = ranks(table[name])
    return table.set_axis(levels.index(factor))


def persons_table(posterior: Posterior, decided: Bools, interval: float) -> pd.DataFrame:
    design, person = posterior.design, roles(posterior.design)[0]
    [grid] = Question(posterior, None, "typical").grids(person)
    table = latent_table(grid, person, interval).filter(regex="^mu(_sd|_lower|_upper)?$")
    table = table.rename(columns=lambda name: name.replace("mu", "trait"))
    # Every trait has the same prior, so its mean needs no guard against a lone answer.
    places = places_in(grid.mean_of("location", np.arange(grid.size)))
    table = table.assign(**ranking(table["trait"], places, interval))
    plain = totals(design, person)
    table = pd.concat([plain[["n", "total", "average"]], table, plain["rank_total"]], axis=1)
    return table.assign(prior_decides=flagged_levels(design, decided, person))


def items_table(
    posterior: Posterior, cuts: Floats, decided: Bools, interval: float
) -> pd.DataFrame:
    """`cuts` are the thresholds [draw, threshold] in the user's units."""
    design = posterior.design
    item, sets = roles(design)[1], design.thresholds
    starts, widths = sets.offsets[:-1], sets.categories - 1
    plain = totals(design, item)
    [grid] = Question(posterior, None, "typical").grids(item)
    table = plain[["n", "total", "average", "rank_total"]].assign(categories=sets.categories)
    for name, draws in {
        "discrimination": 1 / level_draws(grid, "scale", np.arange(grid.size)).T,
        "difficulty": np.add.reduceat(cuts, starts, axis=1) / widths,
    }.items():
        table[[name + end for end in ("", "_sd", "_lower", "_upper")]] = moments(draws, interval)
        table = table.assign(**ranking(table[name], places_in(draws.T), interval, f"{name}_rank"))
    flagged = np.logical_or.reduceat(decided[design.threshold_slice], sets.estimated_offsets[:-1])
    flagged |= flagged_levels(design, decided, item)
    steps = np.arange(widths.max() if widths.max() > 1 else 0)
    means = cuts.mean(axis=0).take(starts[:, None] + steps, mode="clip")
    each = np.where(steps < widths[:, None], means, np.nan)
    each = pd.DataFrame(each, table.index, [f"difficulty_{step + 1}" for step in steps])
    return pd.concat([table, each], axis=1).assign(prior_decides=flagged)
