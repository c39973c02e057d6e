"""Each level of a factor: its latent distribution, its expected rating, and its ranks."""

from collections.abc import Callable
from functools import partial

import numpy as np
import pandas as pd

from ogive._runtime.threads import in_threads
from ogive.arrays import Bools, Floats, Ints, chunks
from ogive.errors import check_whole
from ogive.models.design import Design
from ogive.models.outputs import symbol
from ogive.results.grid import Grid
from ogive.results.moments import moments

_ENDS = "", "_sd", "_lower", "_upper"
_FEW_ANSWERS = 20  # A level with fewer is ranked as if average answers made up that number.
_RANKED_DRAWS, _RANKED_NUMBERS = 1000, 2_000_000  # The fewest, and enough for a quick sort.
_SHORT_LIST = 20  # Up to this many levels, the top is the first alone; beyond, the first ten.


def groups_table(
    grid: Grid, factor: str, decided: Bools, interval: float, top: int | None
) -> pd.DataFrame:
    """`decided` flags the canonical parameters that the prior decides."""
    top = (1 if grid.size <= _SHORT_LIST else 10) if top is None else top
    check_whole("top", top, 1)
    table = latent_table(grid, factor, interval)
    draws = len(grid.posterior.values)
    step = max(1, min(draws // _RANKED_DRAWS, grid.size * draws // _RANKED_NUMBERS))
    ranked = np.empty((grid.size, len(range(0, draws, step))))

    def rated(levels: Ints) -> Floats:
        outcomes = grid.average(levels)
        ranked[levels] = outcomes[:, -1, ::step]
        described = grid.posterior.describe(outcomes[:, -1], interval)
        divided = grid.design.family.divided(outcomes.mean(axis=2), grid.outcomes.levels)
        return np.column_stack([described, divided])

    columns = [*(f"expected{end}" for end in _ENDS), "divided"]
    table[columns] = grid.in_parts(np.arange(grid.size), rated)
    ranked, score = _filled_up(ranked, table["expected"].to_numpy(), table["n"].to_numpy())
    places = places_in(ranked)
    table = table.assign(**ranking(pd.Series(score, table.index), places, interval))
    table[f"p_top_{top}"] = (places <= top).mean(axis=0)
    table["rank_mu"] = ranks(table[f"{latent_mean(table)}_lower"])
    table["rank_average"] = ranks(table["average"])
    return table.assign(prior_decides=flagged_levels(grid.design, decided, factor))


def latent_table(grid: Grid, factor: str, interval: float) -> pd.DataFrame:
    """Each level's answers, and the parameters of its latent distribution."""
    design, cells, every = grid.design, grid.design.cells, np.arange(grid.size)
    level = design.columns[factor][cells.row]
    n = np.bincount(level, cells.count, grid.size)
    with np.errstate(invalid="ignore"):
        average = np.bincount(level, cells.count * cell_scores(design), grid.size) / n
    source, answers = design.source, n
    if source.answers is not None:
        answers = np.bincount(level[source.cell], source.answers, grid.size)
    table = {"n": np.rint(answers).astype(np.int64), "average": average}

    def summarise(name: str, of: Callable[[Ints], Floats]) -> None:
        described = grid.in_parts(every, lambda at: grid.posterior.describe(of(at), interval))
        table.update(zip((name + end for end in _ENDS), described.T, strict=True))

    for parameter in design.parameters:
        summarise(symbol(parameter), partial(level_draws, grid, parameter))
    if design.thresholds.rule == "free":
        # mu's origin is then arbitrary, and a baseline level would seem certain on one answer.
        sums = grid.in_parts(every, lambda at: n[None, at] @ grid.mean_of("location", at))
        overall = sums.sum(axis=0) / n.sum()
        summarise("mu_relative", lambda at: grid.mean_of("location", at) - overall)
    return pd.DataFrame(table, design.factors[factor].index(factor))


def level_draws(grid: Grid, parameter: str, levels: Ints) -> Floats:
    """mu, sigma, alpha or beta [level, draw]. mu is on the origin of the reported thresholds."""
    design, draws = grid.design, grid.mean_of(parameter, levels)
    for term in design.terms + design.constants:
        for shift in term.coding.shifts:
            if shift.target == "thresholds" and term.moves_mu and parameter == "location":
                slopes = design.coefficients(grid.posterior.values, term)
                slopes = slopes if term.step is None else slopes / len(design.steps)
                draws -= slopes[:, shift.of] @ shift.weight / term.coding.spread
    return np.exp(draws) if parameter == "scale" else draws


def latent_mean(groups: pd.DataFrame) -> str:
    """The column of `groups_table` by the lower end of whose interval `rank_mu` goes."""
    return "mu_relative" if "mu_relative" in groups else "mu"


def ranks(values: pd.Series) -> pd.Series:
    return values.rank(method="min", ascending=False, na_option="bottom").astype(int)


def places_in(draws: Floats) -> Ints:
    """Each level's place [draw, level] in draws [level, draw], the highest being 1."""

    def work(part: slice) -> Ints:
        order = np.argsort(-draws[:, part].T, axis=1)
        places = np.empty(order.shape, np.int32)
        np.put_along_axis(places, order, np.arange(1, len(draws) + 1), axis=1)
        return places

    return np.vstack(list(in_threads(work, chunks(draws.shape[1], len(draws)))))


def ranking(score: pd.Series, places: Ints, interval: float, name: str = "rank") -> dict[str, Ints]:
    """Each level's rank, and the interval of its place, stretched where need be to hold that.

    Among many uncertain levels one must come first, though none is likely to be the first.
    """
    lower, upper = np.round(moments(places, interval)[:, 2:].T).astype(int)
    rank = ranks(score).to_numpy()
    return {name: rank, f"{name}_lower": lower.clip(max=rank), f"{name}_upper": upper.clip(rank)}


def cell_scores(design: Design) -> Floats:
    """What each cell's answer counts for in an average. A reversed item counts reversed."""
    return design.recoded(design.levels.scores[design.thresholds.keyed_levels])


def flagged_levels(design: Design, decided: Bools, factor: str) -> Bools:
    """The levels with a coefficient of their own that the prior decides."""
    flagged = np.zeros(len(design.factors[factor]), bool)
    for term in design.terms:
        if term.coding.factors == (factor,):
            flagged[term.coding.combinations[: term.size, 0]] |= decided[design.slices[term.name]]
    return flagged


def _filled_up(draws: Floats, expected: Floats, n: Ints) -> tuple[Floats, Floats]:
    """The draws [level, draw] and their means, with levels of few answers drawn to the middle.

    A weak prior lets five top answers beat five hundred good ones, which no reader would accept.
    """
    known = np.isfinite(expected)
    middle = np.average(expected[known], weights=n[known])
    trust = np.minimum(n / min(_FEW_ANSWERS, n.max() / 2), 1.0) * known
    draws[~known] = 0.0
    draws *= trust[:, None]
    draws += middle * (1 - trust[:, None])
    return draws, trust * np.nan_to_num(expected) + (1 - trust) * middle
