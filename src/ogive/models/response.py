"""The response as entries (table row, answer, count), on a scale that is decided here, once."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import NoReturn

import numpy as np
import pandas as pd

from ogive import limits
from ogive.arrays import Floats, Ints
from ogive.errors import DataError, ModelError, listing
from ogive.models import table as tables
from ogive.models.categories import Categories
from ogive.models.spec import Model
from ogive.models.table import key
from ogive.models.wording import ask_for_order, means_no_answer

_MOST_STRAYS = 3  # Surveys put up to three codes for no answer past the end of a scale.


@dataclass(frozen=True, eq=False)
class Answers:
    """[table row, response column] arrays. `y` is a position in `levels`, or a Gaussian value."""

    names: list[str]
    y: Floats  # NaN where missing.
    count: Floats  # NaN where missing.
    levels: Categories
    matched: set[str]  # The values of `missing` that occur, as keys.


def response_columns(model: Model, table: pd.DataFrame) -> list[str]:
    names: list[str] = []
    every = table.columns.tolist()
    for span in model.response.spans:
        first, last = (every.index(tables.column_name(table, name)) for name in span)
        if first > last:
            raise ModelError(
                f"Column {span[0]!r} comes after {span[1]!r}; list the columns with commas, "
                "and for counts() with the lowest category first."
            )
        names += every[first : last + 1]
    if len(set(names)) < len(names):
        raise ModelError(f"The response names a column twice: {listing(names)}; name each once.")
    return names


def read_answers(model: Model, table: pd.DataFrame) -> Answers:
    names = response_columns(model, table)
    columns = [tables.column(table, name) for name in names]
    if model.response.form == "counts":
        return _count_columns(model, names, columns)
    missing, discrete = tuple(map(key, model.missing)), model.distribution.discrete
    # A measurement has too many values to list without need.
    coded = [_Column(values, missing) for values in columns] if discrete or missing else []
    matched = set().union(*(column.matched for column in coded))
    if discrete:
        y, levels = _ordinal(model, coded)
    else:
        y, levels = _numbers([x.without_missing() for x in coded] or columns), Categories(())
    levels = replace(levels, missing=missing)
    return Answers(names, y, np.broadcast_to(1.0, y.shape), levels, matched)


def votes(model: Model, table: pd.DataFrame) -> Floats:
    """The response as numbers [row, response column], NaN where it is empty or `missing`."""
    columns = (tables.column(table, name) for name in response_columns(model, table))
    return _numbers(_Column(x, map(key, model.missing)).without_missing() for x in columns)


def _numbers(columns: Iterable[pd.Series]) -> Floats:
    remedy = "list it in `missing`, or correct it"
    return np.column_stack([tables.numbers(values, remedy) for values in columns])


class _Column:
    """A response column as its distinct values, each of which goes by a code and a label."""

    def __init__(self, values: pd.Series, missing: Iterable[str]) -> None:
        self.values, self.labelled = values, tables.value_labels(values)
        self.level, factor = tables.factor(values)
        self.codes, self.labels = factor.codes or factor.labels, factor.labels
        self.keys, listed = list(map(key, self.codes)), set(missing)
        used = np.bincount(self.level + 1, minlength=len(factor) + 1)[1:] > 0
        named = [{a, key(b)} & listed for a, b in zip(self.keys, self.labels, strict=True)]
        self.matched = set().union(*(hits for hits, seen in zip(named, used, strict=True) if seen))
        self.missing = np.array([*map(bool, named), True])  # Last for an empty cell.
        self.answers = np.flatnonzero(used & ~self.missing[:-1]).tolist()

    def without_missing(self) -> pd.Series:
        return self.values.mask(self.missing[self.level])


def _count_columns(model: Model, names: list[str], columns: list[pd.Series]) -> Answers:
    if not 2 <= len(names) <= limits.LISTED_CATEGORIES:
        raise ModelError(
            f"Give counts() from 2 to {limits.LISTED_CATEGORIES} columns, lowest first."
        )
    levels = Categories.of(model.levels or range(1, len(names) + 1), {})
    if len(levels) != len(names):
        raise ModelError(f"counts() has {len(names)} columns; give `levels` one label for each.")
    if model.missing:
        raise ModelError("`missing` does not apply to counts(); leave that column out instead.")
    count = np.column_stack([tables.counts(column) for column in columns])
    y: Floats = np.arange(len(names))
    if not model.distribution.discrete:
        y, levels = levels.scores, Categories(())
    return Answers(names, np.broadcast_to(y, count.shape), count, levels, set())


def _ordinal(model: Model, columns: list[_Column]) -> tuple[Floats, Categories]:
    declared = {key(value) for value in model.levels or ()}
    if both := [value for value in model.missing if key(value) in declared]:
        raise ModelError(f"{listing(both)} is in both `levels` and `missing`; choose one.")
    seen = {x.keys[at]: x.codes[at] for x in columns for at in x.answers[: 4 * limits.CATEGORIES]}
    # "NA" among numbers is a gap, but "None" or "N/A" among words may be a category.
    gaps = {text for text in seen.keys() - declared if tables.means_no_number(text)}
    if gaps != seen.keys() and all(map(_is_number, seen.keys() - gaps)):
        seen = {text: code for text, code in seen.items() if text not in gaps}
        for column in columns:
            column.answers = [at for at in column.answers if column.keys[at] not in gaps]
    order = model.levels or _own_order(columns) or _inferred(columns, seen)
    levels = Categories.of(order, _shared_labels(columns))
    if len(levels) < 2 or len(levels) > limits.CATEGORIES:
        raise DataError(
            f"The response has {len(levels):,} categories ({listing(levels.labels, 5)}), and needs "
            f"2 to {limits.CATEGORIES:,}; declare them in `levels`, round the values, or use "
            "family='gaussian'."
        )
    _check_continuous(model, len(levels))
    place = {key(value): at for at, value in enumerate(order)}
    y = np.empty((len(columns[0].values), len(columns)))
    for number, column in enumerate(columns):
        recode = np.full(len(column.keys) + 1, np.nan)
        for at in column.answers:
            recode[at] = place.get(column.keys[at], place.get(key(column.labels[at]), -1))
        if (recode < 0).any():
            problem = f"which is not one of {listing(levels.labels)}"
            wrong = recode[column.level] < 0
            tables.refuse(column.values, wrong, f"{problem}; add it to `levels` or `missing`")
        y[:, number] = recode[column.level]
    return y, levels


def _check_continuous(model: Model, categories: int) -> None:
    is_plain = model.family == "cumulative" and model.thresholds == "free"
    is_plain &= not (model.thresholds_by or model.distribution.link.shapes)
    if categories > limits.LISTED_CATEGORIES and not is_plain:
        raise DataError(
            f"The response has {categories:,} categories, and over {limits.LISTED_CATEGORIES} need "
            "the cumulative family, one set of free thresholds and a link other than the stable "
            "one; use those, or round the values."
        )


def _is_number(text: str) -> bool:
    return not math.isnan(tables.as_number(text))


def _shared_labels(columns: list[_Column]) -> dict[str, str]:
    """The value labels on which all columns agree."""
    labels: dict[str, set[str]] = {}
    for column in columns:
        for code, text in column.labelled.items():
            labels.setdefault(code, set()).add(text)
    return {code: min(texts) for code, texts in labels.items() if len(set(map(key, texts))) == 1}


def _own_order(columns: list[_Column]) -> list[object]:
    """That of an ordered Categorical. Value labels have none but that of their codes."""
    first, dtype = columns[0], columns[0].values.dtype
    if all(column.values.dtype.kind == "b" for column in columns):
        return [False, True]
    ordered = isinstance(dtype, pd.CategoricalDtype) and dtype.ordered
    by_codes = first.labelled and first.codes == tuple(sorted(first.codes, key=tables.as_number))
    if ordered and not by_codes and all(column.values.dtype == dtype for column in columns):
        return [code for code, gap in zip(first.codes, first.missing, strict=False) if not gap]
    return []


def _inferred(columns: list[_Column], seen: dict[str, str]) -> list[object]:
    """Numeric levels on their grid, with single unseen ones filled in."""

    def refuse(value: object, problem: str) -> NoReturn:
        column = next(column for column in columns if key(value) in column.keys)
        wrong = np.array([*column.keys, None])[column.level] == key(value)
        tables.refuse(column.values, wrong, problem)

    if set(seen) == {"false", "true"}:
        return [False, True]
    words = sorted(text for text in seen.values() if not _is_number(text))
    if words and 2 * len(words) < len(seen):
        refuse(words[0], "which is not a number; list it in `missing` or `levels`")
    if words:
        labels = _shared_labels(columns)
        texts = sorted(labels.get(code, code) for code in seen.values())
        raise DataError(ask_for_order(str(columns[0].values.name), texts))
    values = sorted(map(float, seen))
    if not 2 <= len(values) <= limits.LISTED_CATEGORIES:  # A measurement has no grid.
        return list(values)
    remedy = "list it in `missing`, or give the whole scale in `levels`"
    gaps = np.diff(values)
    whole = all(value.is_integer() for value in values)
    step = 1.0 if whole and gaps.min() <= 2 else gaps.min()
    steps = np.round(gaps / step)
    wrong = (steps > 2) | (np.abs(gaps / step - steps) > 0.05) | _cuts_off_codes(values, steps)
    if wrong.any():
        at = int(np.argmax(wrong))
        stray = values[at + 1] if 2 * (at + 1) >= len(values) else values[at]
        refuse(
            stray,
            f"whose value {stray:g} is out of step with the other ratings (none lies between "
            f"{values[at]:g} and {values[at + 1]:g}); {remedy}",
        )
    for end in values[0], values[-1]:
        if any(means_no_answer(column.labelled.get(key(end), "")) for column in columns):
            refuse(end, f"whose code {end:g} seems to mean no answer; {remedy}")
    unseen = [(a + b) / 2 for (a, b), n in zip(pairwise(values), steps, strict=True) if n == 2]
    return [*sorted(values + unseen)]


def _cuts_off_codes(values: list[float], steps: Ints) -> Floats:
    """The gaps that part a run of ratings from a few values, at an end that scales do not have."""
    below, above = np.arange(1, len(values)), np.arange(len(values) - 1, 0, -1)
    low, high = values[0], values[-1]
    odd_low, odd_high = not (0 <= low <= 1 or low == -high), high % 5 != 0 and low != -high
    at_top = odd_high & (above <= _MOST_STRAYS) & (below > np.maximum(above, 2))
    at_bottom = odd_low & (below <= _MOST_STRAYS) & (above > below) & (np.array(values[:-1]) < 0)
    return (steps == 2) & (at_top | at_bottom) & (steps == 1).any()
