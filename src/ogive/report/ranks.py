"""The levels of a factor in plain words. A place is claimed only if its interval holds no other."""

import numpy as np
import pandas as pd

from ogive.arrays import Bools, Floats
from ogive.models.design import Design
from ogive.report.conclusions import joined, quoted
from ogive.results.groups import cell_scores
from ogive.text import in_order

_ENOUGH_ANSWERS = 10  # To be named the highest or the lowest.
_ENOUGH_FOR_SHAPE = 30
_MOST_RIVALS = 3
# A divided audience has this share at each end, and at both so many times an even spread's.
_EACH_END, _BOTH_ENDS = 0.1, 1.25


def about_ranks(groups: pd.DataFrame) -> str:
    """Which levels are rated highest and lowest, and how sure that is."""
    size, factor = len(groups), groups.index.name
    order = in_order(groups)
    known = order[order["n"] >= _ENOUGH_ANSWERS]
    parts = [f"Of the {size:,} levels of “{factor}”:"]
    if known.empty:
        parts.append("none has enough answers to be named the highest or the lowest.")
    elif (groups["rank_lower"] == 1).all() and (groups["rank_upper"] == size).all():
        parts.append("there is no clear difference, since any could be the highest or the lowest.")
    else:
        could_lead, could_trail = order["rank_lower"] == 1, order["rank_upper"] == size
        parts.append(_end(known.iloc[0], order[could_lead], "highest"))
        if len(known) > 1 and size > 2:
            parts.append(_end(known.iloc[-1], order[could_trail].iloc[::-1], "lowest"))
    if 0 < (few := size - len(known)) < size:
        have = "level has" if few == 1 else "levels have"
        parts.append(
            f"{few:,} {have} fewer than {_ENOUGH_ANSWERS} answers, too few to be named the "
            "highest or the lowest."
        )
    return " ".join(parts)


def _end(level: pd.Series, contenders: pd.DataFrame, end: str) -> str:
    """One end of the ranking. `contenders` are those whose interval reaches it."""
    rating = (
        f"an expected answer of {level['expected']:,.2f} (95% interval "
        f"{level['expected_lower']:,.2f} to {level['expected_upper']:,.2f}) "
        f"from {level['n']:,} answers"
    )
    if level["prior_decides"]:
        rating += ", which the prior largely decides"
    rivals = contenders.drop(level.name, errors="ignore")
    if level["rank_lower"] == level["rank_upper"] and rivals.empty and len(contenders):
        return f"“{level.name}” is rated {end}, with {rating}."
    among = " of those with enough answers" * bool((rivals["n"] < _ENOUGH_ANSWERS).any())
    text = f"“{level.name}” comes out {end}{among}, with {rating}"
    rivals = rivals[rivals["n"] >= _ENOUGH_ANSWERS]
    if rivals.empty:
        return f"{text}; its place is {_places(level['rank_lower'], level['rank_upper'])}."
    names = quoted(rivals.index[:_MOST_RIVALS])
    if rest := len(rivals) - len(names):
        names.append(f"{rest:,} more")
    return f"{text}, but {joined(names, 'or')} could be {end} instead."


def _places(low: int, high: int) -> str:
    return f"{low:,}" if low == high else f"{low:,} to {high:,}"


def about_division(design: Design, groups: pd.DataFrame) -> list[str]:
    """The level whose own answers are the most split between the ends of the scale, if any is."""
    known = (groups["n"] >= _ENOUGH_FOR_SHAPE).to_numpy()
    if len(design.levels) < 3 or known.sum() < 2:
        return []
    level, scores = design.columns[str(groups.index.name)][design.cells.row], cell_scores(design)

    def mean(values: Floats | Bools) -> Floats:
        sums = np.bincount(level, values * design.cells.count, len(groups))
        return sums / np.maximum(groups["n"].to_numpy(), 1)

    # The answers themselves, since a wide latent spread can lie wholly within one category.
    at = int(np.argmax(np.where(known, mean(scores**2) - mean(scores) ** 2, -1)))
    low, high = (mean(scores == end)[at] for end in design.levels.scores[[0, -1]])
    if min(low, high) < _EACH_END or low + high < _BOTH_ENDS * 2 / len(design.levels):
        return []
    labels = design.levels.labels
    return [
        f"The answers are most divided on “{groups.index[at]}”: {low:.0%} are "
        f"“{labels[0]}”, and {high:.0%} are “{labels[-1]}”."
    ]


def roll(groups: pd.DataFrame) -> list[str]:
    """A line for each level, in rank order."""
    order = in_order(groups)
    columns = order[["rank", "expected", "n", "rank_lower", "rank_upper"]]
    return [
        f"{rank:,}. {name}: {expected:,.2f} (n {n:,}; place {_places(low, high)})"
        for name, rank, expected, n, low, high in columns.itertuples(name=None)
    ]
