"""The latent distribution of each level of a factor, and the levels' ranks."""

from collections.abc import Callable
from functools import partial

import numpy as np
import pandas as pd
from scipy import sparse

from ogive.arrays import Bools, Floats, Ints, chunks
from ogive.errors import ModelError, listing, suggestion
from ogive.models.coding import distinct
from ogive.models.design import Design, Term
from ogive.models.matrices import term_matrix
from ogive.models.outputs import SYMBOLS
from ogive.results.moments import moments
from ogive.threads import in_threads

_RANKED_DRAWS = 1000


def chosen_factor(design: Design, name: str | None) -> str:
    """The factor that the user means; with only one, they need not name it."""
    if not design.factors:
        raise ModelError("This model has no factor; add one to its formula, as in 'y ~ C(group)'.")
    if name is None and len(design.factors) > 1:
        raise ModelError(f"Name the factor that you want, one of {listing(design.factors)}.")
    if name is not None and name not in design.factors:
        raise ModelError(f"This model has no factor {name!r}; {suggestion(name, design.factors)}")
    return name or next(iter(design.factors))


def level_draws(
    design: Design, values: Floats, factor: str, parameter: str, levels: Ints | slice = slice(None)
) -> Floats:
    """mu, sigma, alpha or beta [draw, level], with other predictors at their means.

    Other factors' pooled effects are 0. mu is on the same origin as the reported thresholds.
    """
    every = np.arange(len(design.factors[factor]))[levels]
    total = np.zeros((len(values), len(every)), order="F")  # As indexing lays its results out.
    weight = design.row_counts / design.row_counts.sum()
    terms = [term for term in design.terms + design.constants if term.parameter == parameter]
    # In (1 | school / pupil), a pupil's only effect is that of school:pupil.
    has_own_term = any(term.coding.factors == (factor,) for term in terms)
    for term in terms:
        own = design.coefficients(values, term)
        mean_x = 1.0 if term.x is None else term.x @ weight
        if term.coding.factors == (factor,):
            slot = term.coding.lookup({factor: every})
            slot = np.where(slot < 0, term.size, np.minimum(slot, term.size))
            total += own[:, np.minimum(slot, term.size - 1)] * ((slot < term.size) * mean_x)
        elif factor in term.coding.factors and not (term.coding.grouped and has_own_term):
            total += (_shares(design, term, factor)[every] @ own.T).T * mean_x
        elif not term.coding.grouped:
            total += (own @ (weight @ term_matrix(term.size, term.index, term.x, design.rows)))[
                :, None
            ]
        for shift in term.coding.shifts:
            if shift.target == "thresholds" and parameter == "location":
                total -= (own[:, shift.of] @ shift.weight / term.coding.spread)[:, None]
    return np.exp(total, out=total) if parameter == "scale" else total


def _shares(design: Design, term: Term, factor: str) -> sparse.csr_array:
    """[level, coefficient] of an interaction, with its other factors at their overall shares."""
    coding, at = term.coding, term.coding.factors.index(factor)
    level = coding.combinations[:, at]
    others, _ = distinct(list(np.delete(coding.combinations, at, axis=1).T))
    weight = np.bincount(others[coding.lookup(design.columns)], design.row_counts, others.max() + 1)
    share = weight[others] / np.maximum(np.bincount(level, weight[others])[level], 1e-300)
    own = np.arange(term.size)
    shape = len(design.factors[factor]), term.size
    return sparse.csr_array((share[own], (level[own], own)), shape)


def groups_table(
    design: Design, values: Floats, decided: Bools, factor: str, interval: float
) -> pd.DataFrame:
    """`values` are canonical draws [draw, parameter], and `decided` their flags."""
    size, cells = len(design.factors[factor]), design.cells
    level = design.columns[factor][cells.row]
    n = np.bincount(level, cells.count, size)
    with np.errstate(invalid="ignore"):
        table = {
            "n": n.astype(np.int64),
            "average": np.bincount(level, cells.count * cell_scores(design), size) / n,
        }

    # Each part has a cost for each row of the design, so a large design gets large parts.
    parts = list(chunks(size, len(values), max(500_000, 4 * design.rows)))
    draws = partial(level_draws, design, values, factor)

    def summarise(name: str, of: Callable[[slice], Floats]) -> None:
        found = np.vstack(list(in_threads(lambda part: moments(of(part), interval), parts)))
        names = (name + end for end in ("", "_sd", "_lower", "_upper"))
        table.update(zip(names, found.T, strict=True))

    for parameter in design.parameters:
        summarise(SYMBOLS[parameter], partial(draws, parameter))
    if design.thresholds.rule == "free":
        # mu's origin is then arbitrary, and a baseline level would seem certain on one answer.
        sums = in_threads(lambda part: np.einsum("dl,l", draws("location", part), n[part]), parts)
        overall = sum(sums, np.zeros(len(values)))[:, None] / n.sum()
        summarise("mu_relative", lambda part: draws("location", part) - overall)
    result = pd.DataFrame(table, design.factors[factor].index(factor))
    result["rank"] = ranks(result[f"{ranked_by(result)}_lower"])
    result["rank_average"] = ranks(result["average"])
    step = max(1, len(values) // _RANKED_DRAWS)
    ends = moments(_rank_draws(design, values[::step], factor), interval)[:, 2:]
    result["rank_lower"], result["rank_upper"] = np.round(ends.T).astype(int)
    return result.assign(prior_decides=flagged_levels(design, decided, factor))


def ranked_by(groups: pd.DataFrame) -> str:
    """The quantity of `groups_table` by the lower end of whose interval it ranks."""
    return "mu_relative" if "mu_relative" in groups else "mu"


def ranks(values: pd.Series) -> pd.Series:
    return values.rank(method="min", ascending=False, na_option="bottom").astype(int)


def cell_scores(design: Design) -> Floats:
    """What each cell's answer counts for in an average. A reversed item counts reversed."""
    if design.link == "gaussian":
        return design.cells.y
    sets = design.thresholds.row_set[design.cells.row]
    return design.levels.scores[keyed_levels(design)[sets, design.cells.y]]


def keyed_levels(design: Design) -> Ints:
    """`Thresholds.levels`, with each reversed item scored so that a higher mu counts for more."""
    order = design.thresholds.levels
    return np.where(order >= 0, np.sort(np.where(order >= 0, order, len(design.levels))), -1)


def flagged_levels(design: Design, decided: Bools, factor: str) -> Bools:
    """The levels with a coefficient of their own that the prior decides."""
    flagged = np.zeros(len(design.factors[factor]), bool)
    for term in design.terms:
        if term.coding.factors == (factor,):
            flagged[term.coding.combinations[: term.size, 0]] |= decided[design.slices[term.name]]
    return flagged


def _rank_draws(design: Design, values: Floats, factor: str) -> Floats:
    """Each level's place by mu in each draw, the highest being 1."""
    size = len(design.factors[factor])

    def work(part: slice) -> Floats:
        order = np.argsort(-level_draws(design, values[part], factor, "location"), axis=1)
        places = np.empty(order.shape, np.int32)
        np.put_along_axis(places, order, np.arange(1, size + 1), axis=1)
        return places

    return np.vstack(
        list(in_threads(work, chunks(len(values), size, max(500_000, 4 * design.rows))))
    )
