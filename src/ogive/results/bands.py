"""Ways to sort the answers for a check: by a factor's levels, or by bands of a number."""

import re
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from ogive.arrays import Floats, Ints, chunks
from ogive.errors import DataError, ModelError, suggestion
from ogive.models import table as tables
from ogive.models.coding import distinct
from ogive.models.design import Design, Source
from ogive.models.lowering import lower
from ogive.models.predictors import read_numbers
from ogive.models.response import response_columns
from ogive.models.spec import Model
from ogive.results.latent import Posterior, fitted_outcomes

FITTED = "fitted"
_FEWEST_BANDS, _MOST_BANDS, _ANSWERS_IN_A_BAND = 5, 10, 100
_FITTED_DIGITS = 3
_MOST_LEVELS = 50  # A factor with more is checked when it is named, or is the only one.
_AS_FACTOR = re.compile(r"C\((.+)\)")
_EMPTY = "(empty)"


@dataclass(frozen=True, eq=False)
class Bands:
    """Each unit's place in `index`, whose name says what the units were sorted by."""

    index: pd.Index
    level: Ints
    kind: str  # "all", "fitted", "number", "factor", or "outside" for a column not in the model
    ordered: bool = False  # They are bands of a number.

    @property
    def name(self) -> str:
        return "all answers" if self.kind == "all" else str(self.index.name)


@dataclass(frozen=True, eq=False)
class Units:
    """Answers that share a row of the design and a band, and the entries that they hold."""

    row: Ints  # By unit.
    unit: Ints  # By entry, as are the others.
    cell: Ints
    count: Floats
    squares: Floats | None  # The sum of its answers' squared sampling weights.

    @classmethod
    def of(cls, design: Design) -> Units:
        cells = design.cells
        squares = design.source.squared_weights
        squares = None if squares is None else np.bincount(design.source.cell, squares)
        return cls(np.arange(design.rows), cells.row, np.arange(len(cells)), cells.count, squares)

    @property
    def totals(self) -> Floats:
        return np.bincount(self.unit, self.count, len(self.row))


def sort_answers(
    design: Design, values: Floats | None, by: str | None, model: Model | None, data: Any
) -> tuple[Units, list[Bands]]:
    """The bands that `by` names. Without it: the only factor or all answers, and then the rest."""
    if by is None:
        return Units.of(design), _every_way(design, values)
    if not isinstance(by, str):
        raise ModelError(f"Name one column to check by, as text, not {by!r}.")
    if by in design.columns:
        return Units.of(design), [_by_predictor(design, by)]
    if by == FITTED and (data is None or by not in tables.as_table(data)):
        if values is None:
            raise ModelError("The priors have no fitted value; check them by a column.")
        return Units.of(design), [_by_fitted(design, values)]
    if model is None or data is None:
        raise ModelError(
            f"This model has no column {by!r}, and the fit has no table; give the one that it was "
            f"fitted to as `data`, or else: {suggestion(by, [*design.columns, FITTED])}"
        )
    return _by_column(design, model, tables.as_table(data), by)


def equal_cuts(counts: Floats, bands: int) -> Ints:
    """The places, among sorted values with these counts, after which to cut about equal bands."""
    below = np.cumsum(counts)[:-1] / counts.sum()
    wanted = np.arange(1, bands) / bands
    after = np.minimum(np.searchsorted(below, wanted), len(below) - 1)
    before = np.maximum(after - 1, 0)
    # The nearer side, so that a value which holds most of the answers gets a band to itself.
    return np.unique(np.where(wanted - below[before] < below[after] - wanted, before, after))


def rounded(values: Floats) -> list[str]:
    """Numbers as text, to the fewest digits that tell them apart."""
    for digits in range(3, 18):
        texts = [tables.label(float(f"{value:.{digits}g}")) for value in values]
        if len(set(texts)) == len(set(values)):
            break
    return texts


def _every_way(design: Design, values: Floats | None) -> list[Bands]:
    if len(design.factors) == 1:
        first = _by_predictor(design, next(iter(design.factors)))
    else:
        first = Bands(pd.Index(["all"], name="level"), np.zeros(design.rows, int), "all")
    if values is None:
        return [first]
    left_out = {name for name, factor in design.factors.items() if len(factor) > _MOST_LEVELS}
    left_out |= set(design.factors) if first.kind == "factor" else set()
    others = [_by_predictor(design, name) for name in design.columns if name not in left_out]
    if design.columns and FITTED not in design.columns and len(others) + len(left_out) > 1:
        others.append(_by_fitted(design, values))
    return [first, *(bands for bands in others if len(bands.index) > 1)]


def _by_predictor(design: Design, name: str) -> Bands:
    if name in design.factors:
        return Bands(design.factors[name].index(name), design.columns[name], "factor")
    labels, level = _banded(design.columns[name], design.row_counts)
    return Bands(labels.rename(name), level, "number", ordered=True)


def _by_fitted(design: Design, values: Floats) -> Bands:
    """Bands of the expected rating without the group effects.

    Those are shrunk, so with them the top band would beat its fitted value under a right model.
    """
    centre = values.mean(axis=0, keepdims=True)
    for term in design.group_terms:
        centre[:, design.slices[term.name]] = 0.0
    rows, typical = np.arange(design.rows), Posterior(design, centre)
    parts = chunks(design.rows, typical.own_outcomes.width)
    fitted = np.concatenate([fitted_outcomes(typical, rows[part])[:, -1, 0] for part in parts])
    if spread := np.ptp(fitted):  # Or the bands' ends would need many digits to tell them apart.
        fitted = fitted.round(_FITTED_DIGITS - int(np.ceil(np.log10(spread))))
    labels, level = _banded(fitted, design.row_counts)
    return Bands(labels.rename(FITTED), level, "fitted", ordered=True)


def _banded(x: Floats, counts: Floats, dated: bool = False) -> tuple[pd.Index, Ints]:
    """A band for each of a few values, or else bands of about equal counts. NaN gets -1."""
    known = ~np.isnan(x)
    seen, at = np.unique(x[known], return_inverse=True)
    last = np.arange(len(seen))
    if len(seen) > _MOST_BANDS:
        bands = np.clip(counts.sum() // _ANSWERS_IN_A_BAND, _FEWEST_BANDS, _MOST_BANDS)
        last = np.append(equal_cuts(np.bincount(at, counts[known]), int(bands)), last[-1])
    first = np.append(0, last + 1)[:-1]
    ends = np.concatenate([seen[first], seen[last]])
    texts = list(map(tables.label, pd.to_datetime(ends, unit="s"))) if dated else rounded(ends)
    pairs = zip(texts[: len(last)], texts[len(last) :], strict=True)
    level = np.full(len(x), -1)
    level[known] = np.searchsorted(last, at)
    return pd.Index([low if low == high else f"{low} to {high}" for low, high in pairs]), level


def _by_column(
    design: Design, model: Model, table: pd.DataFrame, by: str
) -> tuple[Units, list[Bands]]:
    """Any column of the table. It may part answers that the model treats alike."""
    as_factor = None if by in table else _AS_FACTOR.fullmatch(by)
    name = tables.column_name(table, as_factor[1].strip("`") if as_factor else by)
    if name in design.factors or (name in design.columns and not as_factor):
        return Units.of(design), [_by_predictor(design, name)]
    responses = response_columns(model, table)
    if name in responses:
        raise ModelError(f"Column {name!r} is the response; check by another column.")
    # The given table's own account of where its answers went, since its order may differ.
    source = _source_in(table, design, model)
    column = tables.column(table, name).iloc[source.position // len(responses)]
    ordered = not (as_factor or column.dtype.kind not in "iufM" or tables.value_labels(column))
    if ordered:
        index, level = _banded_column(column, source.count, model)
    else:
        level, factor = tables.factor(column)
        index = factor.index()
    if (level < 0).all():
        raise DataError(f"Column {name!r} is empty wherever there is an answer; check by another.")
    if (level < 0).any():
        index, level = pd.Index([*index, _EMPTY]), np.where(level < 0, len(index), level)
    row = design.cells.row[source.cell]
    unit, first = distinct([row, level])
    kind = "number" if name in design.columns else "outside"
    units = Units(row[first], unit, source.cell, source.count, source.squared_weights)
    return units, [Bands(index.rename(name), level[first], kind, ordered)]


def _banded_column(column: pd.Series, counts: Floats, model: Model) -> tuple[pd.Index, Ints]:
    dated = column.dtype.kind == "M"
    if dated:
        x = (column.dt.tz_localize(None) - pd.Timestamp(0)).dt.total_seconds().to_numpy()
    else:
        x = read_numbers(column, set(map(tables.key, model.missing))).values
    return _banded(x, counts, dated)


def _source_in(table: pd.DataFrame, design: Design, model: Model) -> Source:
    """Where the answers lie in a table, which must hold the same ones at the same predictors."""
    again = lower(model, table)
    pairs = [(again.columns.get(name), column) for name, column in design.columns.items()]
    pairs += [(getattr(again.cells, x), getattr(design.cells, x)) for x in ("row", "y", "count")]
    same_labels = again.factors == design.factors and again.levels.labels == design.levels.labels
    if not (same_labels and all(_same(a, b) for a, b in pairs)):
        raise DataError(
            f"This table's {again.cells.count.sum():,.0f} answers and their predictors do not "
            f"match the {design.cells.count.sum():,.0f} that were fitted; give the fitted table "
            "as `data`."
        )
    return again.source


def _same(a: Any, b: Floats) -> bool:
    """Equal, but for the last digits that a trip through a text file can change."""
    return np.shape(a) == b.shape and np.allclose(a, b, rtol=1e-12, atol=0)
