"""Average effects of the predictors: on the answers, on the latent score, and along their range."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
from scipy import sparse

from ogive._runtime.threads import in_threads
from ogive.arrays import Floats, Ints, chunks
from ogive.errors import ModelError, suggestion
from ogive.models.design import Design
from ogive.models.families.base import VARIANCES
from ogive.models.table import label
from ogive.results.grid import Grid, Question, Sample, columns_of, predictors, shown
from ogive.results.latent import Posterior, outcome_names, outcomes_table, product
from ogive.results.moments import COLUMNS

PER_UNIT = "per unit"
_STEP = 1e-4  # In sigmas. A central difference in the latent score is then good to 8 digits.
_POINTS = 25  # Of a number, along its range.


def reported_predictors(design: Design, by: Sequence[str] = ()) -> list[str]:
    if not (names := [name for name in predictors(design) if name not in by]):
        outside = "`by` and its groups" if by else "its groups"
        raise ModelError(f"This model has no predictor outside {outside}; ask for contrasts.")
    return names


def numeric_predictors(design: Design, by: Sequence[str]) -> list[str]:
    if not (names := [name for name in design.columns if name not in (*design.factors, *by)]):
        raise ModelError("This model has no numeric predictor, so no slope; ask for contrasts.")
    return names


def check_predictor(question: Question, name: str) -> None:
    if name not in (known := question.design.columns):
        raise ModelError(f"This model has no predictor {name!r}; {suggestion(name, known)}")
    question.check_not_by(name)


def effects_table(question: Question, interval: float) -> pd.DataFrame:
    design, outcomes = question.design, outcome_names(question.design)
    names = reported_predictors(design, question.by)
    ends = {name: _ends(design, name) for name in names if name not in design.factors}
    smooth = [name for name, entry in ends.items() if entry is None]
    by_stratum: dict[tuple, dict[str, tuple[list[str], Floats]]] = {}
    for grid in question.grids() if smooth else ():
        slopes = grid.posterior.describe(_average_slopes(grid, smooth), interval)
        by_stratum[grid.labels] = {name: ([PER_UNIT], slopes[at]) for at, name in enumerate(smooth)}
    for name in (name for name in names if name not in smooth):
        for grid in question.grids(name, ends.get(name)):
            by_stratum.setdefault(grid.labels, {})[name] = _changes(grid, name, interval)
    keys, values = [], []
    for labels, entry in by_stratum.items():
        for name in names:
            keys += [(*labels, name, change, x) for change in entry[name][0] for x in outcomes]
            values.append(entry[name][1].reshape(-1, len(COLUMNS)))
    index = pd.MultiIndex.from_tuples(keys, names=[*question.by, "predictor", "change", "outcome"])
    return pd.DataFrame(np.vstack(values), index, COLUMNS)


def slopes_table(question: Question, interval: float) -> pd.DataFrame:
    names = numeric_predictors(question.design, question.by)
    keys, values = [], []
    for grid in question.grids():
        weight = sparse.csr_array(grid.weight[None])
        for name in names:
            draws, steps = np.zeros(len(grid.posterior.values)), question.design.steps
            for part, rates in _rates(grid, name).items():
                share = 1 / len(steps) if part in steps else float(part == "location")
                draws += share * grid.posterior.times(weight @ rates)[0]
            keys.append((*grid.labels, name))
            values.append(grid.posterior.describe(draws, interval))
    index = pd.MultiIndex.from_tuples(keys, names=[*question.by, "predictor"])
    return pd.DataFrame(values, index if question.by else index.get_level_values(0), COLUMNS)


def conditional_table(question: Question, name: str, interval: float) -> pd.DataFrame:
    design, tables = question.design, []
    check_predictor(question, name)
    values = None if name in design.factors else np.unique(design.columns[name])
    if values is not None and len(values) > _POINTS:
        values = np.linspace(values[0], values[-1], _POINTS)

    def described_average(grid: Grid, settings: Ints) -> Floats:
        return grid.posterior.describe(grid.average(settings), interval)

    for grid in question.grids(name, values):
        at = np.flatnonzero(grid.present)
        described = grid.in_parts(at, partial(described_average, grid))
        strata = ([label] * len(at) for label in grid.labels)
        levels = [*strata, shown(design, name, grid.held[name][at])]
        index = pd.MultiIndex.from_arrays(levels, names=[*question.by, name])
        tables.append(outcomes_table(design, described, index))
    table = pd.concat(tables)
    return table if question.by else table.set_axis(table.index.get_level_values(0))


def _ends(design: Design, name: str) -> Floats | None:
    """Two values to compare, for a number that has only two, or somewhere an infinite slope."""
    values = design.columns[name]
    low, high = values.min(), values.max()
    if np.all((values == low) | (values == high)):
        return np.array([low, high])
    uses = {v for term in design.terms + design.constants for v in term.coding.variables}
    uses = {use for use in uses if name in use.columns and not use.is_plain}
    if all(np.isfinite(use.slopes(design.columns, name)).all() for use in uses):
        return None
    quartiles = np.quantile(values, [0.25, 0.75], weights=design.row_counts, method="inverted_cdf")
    return quartiles if quartiles[0] < quartiles[1] else np.array([low, high])


def _changes(grid: Grid, name: str, interval: float) -> tuple[list[str], Floats]:
    """Each setting against the first that has answers: in words, and [change, outcome, moment]."""
    design, settings = grid.design, np.flatnonzero(grid.present)
    base = settings[0]
    if name in design.factors:
        answered = np.bincount(design.columns[name], design.row_counts, grid.size)[settings] > 0
        base, texts = settings[np.argmax(answered)], design.factors[name].labels
    else:
        texts = tuple(map(label, grid.held[name]))
    others = settings[settings != base]

    def work(levels: Ints) -> Floats:
        averages = grid.average(np.append(base, levels))
        return grid.posterior.describe(averages[1:] - averages[0], interval)

    averages = grid.in_parts(others, work) if len(others) else np.empty(0)
    return [f"{texts[at]} vs {texts[base]}" for at in others], averages


def _rates(grid: Grid, name: str) -> dict[str, sparse.csr_array]:
    """The derivative in one column of each matrix of a Latent, on the grid's rows."""
    question, rows, kept, averaged = grid.question, grid.rows, [], []
    moved_names = {term.name for term in question.terms if name in question.columns[term.name]}
    moved_names |= question.design.with_correlated(moved_names & grid.others)
    for term in (term for term in question.terms if term.name in moved_names):
        columns = {
            key: question.design.columns[key][rows] for key in {name, *columns_of(term, False)}
        }
        slope = term.coding.x_slope(columns, name)
        if term.name in grid.others:
            averaged.append((term, 1.0 if term.x is None else term.x[rows], slope))
        else:
            index = None if term.index is None else term.index[rows]
            kept.append(replace(term, index=index, x=slope))
    rates = question.matrices(kept, len(rows), frozenset())
    # A variance has x^2 in its matrix, and 4 x x' = (x + x')^2 - (x - x')^2.
    for sign in 1, -1:
        moved = [replace(term, index=None, x=x + sign * slope) for term, x, slope in averaged]
        for part, matrix in question.matrices(moved, len(rows), grid.others).items():
            rates[part] = matrix * (sign / 2) + rates.get(part, 0)
    return rates


def _average_slopes(grid: Grid, names: list[str]) -> Floats:
    """[predictor, outcome, draw], by the chain rule.

    The predictors' part is exact and takes every row, since log(x) can put most of it on a few.
    """
    design, rates = grid.design, [_rates(grid, name) for name in names]
    # For each part of the Latent: a row for each (predictor, coefficient) that moves it.
    links: dict[str, tuple[Floats, Floats, sparse.csr_array]] = {}
    for part in {part for entry in rates for part in entry}:
        blocks = {at: entry[part].T.tocsr() for at, entry in enumerate(rates) if part in entry}
        used = {at: np.flatnonzero(np.diff(block.indptr)) for at, block in blocks.items()}
        owner = np.repeat(list(used), [len(entry) for entry in used.values()])
        stacked = sparse.vstack([blocks[at][entry] for at, entry in used.items()], format="csr")
        links[part] = owner, np.concatenate(list(used.values())), stacked

    def average(posterior: Posterior, sample: Sample) -> Floats:
        shape = len(outcome_names(design)), len(posterior.values)
        starts = np.arange(len(grid.rows) + 1)
        banded = sparse.csr_array((grid.weight, sample.stands_for, starts))
        total = np.zeros((len(names), *shape))
        for part, (owner, positions, stacked) in links.items():
            weights = (stacked @ banded).toarray()
            # Plain slopes all weigh the rows alike, so one sum serves them.
            sizes = np.abs(weights).sum(axis=1, keepdims=True) + 1e-300
            plain = np.abs(weights / sizes - sample.weight).max(axis=1) < 1e-12
            distinct = sparse.csc_array(np.vstack([sample.weight, weights[~plain]]))

            def work(
                rows: slice, part: str = part, distinct: sparse.csc_array = distinct
            ) -> Floats:
                rate = _derivative(grid, posterior, sample.rows[rows], part)
                return product(distinct[:, rows].tocsr(), rate.reshape(len(rate), -1))

            parts = chunks(len(sample.rows), grid.outcomes.width * shape[1], 125_000)
            sums = np.reshape(sum(in_threads(work, parts)), (-1, *shape))
            used, at = np.unique(positions, return_inverse=True)
            draws = posterior.coefficients(used)[at] * np.where(plain[:, None], sizes, 1.0)
            for predictor, entry, row in zip(owner, draws, np.cumsum(~plain) * ~plain, strict=True):
                total[predictor] += entry * sums[row]
        return total

    return grid.corrected(average)


def _derivative(grid: Grid, posterior: Posterior, rows: Floats, part: str) -> Floats:
    """Of the outcomes [row, outcome, draw] in one part of the Latent."""
    latent, sets = grid.unmoved(posterior, rows), grid.design.thresholds.row_set[rows]
    sigma = np.exp(latent.get("scale", 0.0))
    units = dict.fromkeys(["location", *grid.design.steps], sigma)
    step = _STEP * (units | {VARIANCES["location"]: sigma**2}).get(part, 1.0)
    high, low = latent[part] + step, latent[part] - step
    if part in VARIANCES.values():
        low = np.maximum(low, 0.0)
    change = grid.outcomes(latent | {part: high}, sets, posterior.cuts)
    change -= grid.outcomes(latent | {part: low}, sets, posterior.cuts)
    change /= (high - low)[:, None]
    return change
