"""Category probabilities and expected ratings, for rows that the fit may not have seen."""

import math
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from ogive._runtime.threads import in_threads
from ogive.arrays import Floats, Ints, chunks
from ogive.errors import DataError
from ogive.models import table as tables
from ogive.models.coding import distinct, sorted_distinct
from ogive.models.design import Design
from ogive.models.rebinding import read_rows, rebind, with_new_effects
from ogive.results.grid import levels_with_parents, unpooled_factors
from ogive.results.latent import (
    Outcomes,
    Posterior,
    check_groups,
    matrices,
    outcome_names,
    outcomes_table,
)


class Prediction:
    """New rows, collapsed to distinct ones and bound to a posterior."""

    def __init__(self, posterior: Posterior, data: Any, seed: int, groups: str) -> None:
        check_groups(groups)
        fitted, self.data = posterior.design, tables.as_table(data)
        # New rows need not have the columns that only name pooled groups.
        optional = set(fitted.factors) - unpooled_factors(fitted) - {fitted.thresholds.by}
        absent = {name for name in optional if not tables.has(self.data, name)}
        self.given = [name for name in fitted.columns if name not in absent]
        columns, factors, complete = read_rows(fitted, self.data, self.given)
        absent -= _add_parents(fitted, columns, absent)
        columns |= dict.fromkeys(absent, np.zeros(complete.sum(), int))
        key, first = distinct([*columns.values()] or [np.zeros(len(self.data), int)])
        self.row = np.full(len(self.data), -1)
        self.row[complete] = key
        columns = {name: column[first] for name, column in columns.items()}
        design = rebind(fitted, columns, fitted.factors | factors, len(first))

        others = [term for term in fitted.group_terms if absent.intersection(term.coding.factors)]
        self.new: dict[str, Floats] = {}
        for term, moved in zip(fitted.group_terms, design.group_terms, strict=True):
            if moved.index is not None and term not in others:
                flags = np.append(moved.index >= term.size, False)[self.row]
                self.new[f"new_{':'.join(term.coding.factors)}"] = flags
        rng = np.random.default_rng(seed) if groups == "population" else None
        values = with_new_effects(fitted, design, posterior.values, rng)
        self.posterior = replace(posterior, design=design, values=values)
        _check_uncrossed(design, values)
        self.outcomes = Outcomes(posterior, others if groups == "population" else ())
        names = {term.name for term in others}
        terms = [t for t in design.terms + design.constants if rng or t.name not in names]
        self.matrices = matrices(design, terms, design.rows, names)
        self.design, self.shape = design, (len(outcome_names(design)), len(values))
        self.parts = list(chunks(design.rows, self.outcomes.width * len(values)))

    def _at(self, rows: Ints | slice) -> Floats:
        """[row, outcome, draw]"""
        latent = self.posterior.latent(self.matrices, rows)
        return self.outcomes(latent, self.design.thresholds.row_set[rows], self.posterior.cuts)

    def draws(self, lines: slice = slice(None)) -> Floats:
        """[line of the data, outcome, draw]; NaN for one with an empty predictor."""
        rows, at = np.unique(self.row[lines], return_inverse=True)
        gaps, rows = np.full((int(np.sum(rows < 0)), *self.shape), np.nan), rows[rows >= 0]
        parts = (rows[part] for part in chunks(len(rows), self.outcomes.width * self.shape[1]))
        return np.concatenate([gaps, *in_threads(self._at, parts)])[at]

    def table(self, interval: float) -> pd.DataFrame:
        parts = in_threads(lambda at: self.posterior.describe(self._at(at), interval), self.parts)
        gap = np.full((1, self.shape[0], 4), np.nan)
        described = np.concatenate([*parts, gap])[self.row]
        table = outcomes_table(self.design, described, self.data.index).assign(**self.new)
        return self.beside_predictors(table, self.given)

    def beside_predictors(self, table: pd.DataFrame, names: list[str]) -> pd.DataFrame:
        for at, name in enumerate(names):
            column = tables.column(self.data, name).array
            table.insert(at, f"{name} (given)" if name in table else name, column)
        return table

    def averages(self, by: list[str], weights: str | None) -> tuple[pd.Index, Floats, Floats]:
        """The strata, their total weights, and their weighted means [stratum, outcome, draw]."""
        weight = np.ones(len(self.data))
        if weights is not None:
            weight = tables.numbers(column := tables.column(self.data, weights))
            if (wrong := ~(weight >= 0)).any():
                tables.refuse(column, wrong, "but a weight is a number from 0; correct it")
        index, stratum = self._strata(by)
        if (gaps := (weight > 0) & ((self.row < 0) | (stratum < 0))).any():
            raise DataError(
                f"Data row {np.argmax(gaps) + 1} lacks a predictor or a `by` column, and leaving "
                "it out would change the population; fill it in, or remove it."
            )
        used = weight > 0
        totals = np.bincount(stratum[used], weight[used], len(index)).astype(float)
        places = stratum[used], self.row[used]
        shape = len(index), self.design.rows
        shares = sparse.csc_array((weight[used] / totals[places[0]], places), shape)
        means = np.zeros((len(index), math.prod(self.shape)))
        for rows, outcomes in zip(self.parts, in_threads(self._at, self.parts), strict=True):
            part = shares[:, rows].tocsr()
            seen = np.flatnonzero(np.diff(part.indptr))
            means[seen] += part[seen] @ outcomes.reshape(len(outcomes), -1)
        means[totals == 0] = np.nan
        return index, totals, means.reshape(-1, *self.shape)

    def averaged_table(self, by: list[str], weights: str | None, interval: float) -> pd.DataFrame:
        index, totals, means = self.averages(by, weights)
        described = self.posterior.describe(means, interval)
        return outcomes_table(self.design, described, index).assign(weight=totals)

    def _strata(self, by: list[str]) -> tuple[pd.Index, Ints]:
        if not by:
            return pd.Index(["all"], name="rows"), np.zeros(len(self.data), int)
        factors = [tables.factor(tables.column(self.data, name)) for name in by]
        levels = [level for level, _ in factors]
        complete, stratum = np.min(levels, axis=0) >= 0, np.full(len(self.data), -1)
        stratum[complete], first = sorted_distinct([level[complete] for level in levels])
        labels = [factor.index()[level[complete][first]] for level, factor in factors]
        index = pd.MultiIndex.from_arrays(labels, names=by)
        return index if len(by) > 1 else index.get_level_values(0), stratum


def _check_uncrossed(design: Design, values: Floats) -> None:
    """Under a numeric cs(), the cumulative family keeps order only within the fitted range."""
    terms = design.nominal_terms
    if not (terms and terms[0].ends and design.rows):
        return
    x, (low, high) = np.asarray(terms[0].x), terms[0].ends
    cuts = values[:, design.threshold_slice]
    effects = np.hstack([values[:, design.slices[term.name]] for term in terms])
    for row in (row for row in (x.argmin(), x.argmax()) if not low <= x[row] <= high):
        if np.diff(cuts - x[row] * effects).min() < 0:
            name = terms[0].coding.numbers[0]
            raise DataError(
                f"Where {name!r} is {design.columns[name][row]:g}, beyond the fitted range, "
                "cs() makes the thresholds cross; leave such rows out, or use the sequential or "
                "adjacent family."
            )


def _add_parents(design: Design, columns: dict[str, Floats | Ints], absent: set[str]) -> set[str]:
    """Fill in the absent groups that a given level is nested in, and say which those are.

    An unseen level is taken to have an unseen parent of its own.
    """
    filled: set[str] = set()
    for name in [name for name in columns if name in design.factors] if absent else ():
        size, level = len(design.factors[name]), columns[name]
        for parent, of_level in levels_with_parents(design, name).items():
            if parent in absent - filled:
                unseen = len(design.factors[parent]) + level - size
                columns[parent] = np.where(level < size, of_level.take(level, mode="clip"), unseen)
                filled.add(parent)
    return filled
