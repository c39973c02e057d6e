"""The response as entries (table row, answer, count), and the order of its categories."""

import math
import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import pandas as pd

from ogive import limits
from ogive.arrays import Floats, Ints
from ogive.errors import DataError, ModelError, listing
from ogive.models import table as tables
from ogive.models.coding import Factor
from ogive.models.spec import Model
from ogive.models.wording import suggested_order


@dataclass(frozen=True, eq=False)
class Answers:
    """[table row, response column] arrays. `y` is a position in `levels`, or a Gaussian value."""

    names: list[str]
    y: Floats  # NaN where missing.
    count: Floats  # NaN where missing.
    levels: Factor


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
    if model.family == "gaussian":
        y, levels = (
            np.column_stack([metric_answers(model, column) for column in columns]),
            Factor(()),
        )
    else:
        y, levels = _ordinal(model, columns)
    return Answers(names, y, np.broadcast_to(1.0, y.shape), levels)


def positions(levels: Factor) -> Floats:
    """Where the categories lie on the latent scale: their own values if evenly spaced."""
    if levels.numeric:
        values = np.array(levels.labels, float)
        steps = np.diff(values)
        if steps[0] > 0 and np.abs(steps - steps[0]).max() <= 1e-6 * steps[0]:
            return values
    return np.arange(1.0, len(levels) + 1)


def scores(levels: Factor) -> Floats:
    """What each category counts for in an average: its own number, or else its place."""
    return np.array(levels.labels, float) if levels.numeric else positions(levels)


def _key(value: object) -> str:
    """What two spellings of one category share."""
    number = tables.as_number(value)
    return tables.folded(value) if math.isnan(number) else f"{number + 0:.12g}"


def _declared(values: Sequence[object]) -> Factor:
    if len({_key(value) for value in values}) < len(values):
        raise ModelError(f"The levels {listing(values)} repeat a category; list each once.")
    numbers = [math.nan if isinstance(v, bool) else tables.as_number(v) for v in values]
    numeric = not np.isnan(numbers).any()
    return Factor(tuple(map(tables.label, numbers if numeric else values)), numeric)


def _count_columns(model: Model, names: list[str], columns: list[pd.Series]) -> Answers:
    if not 2 <= len(names) <= limits.CATEGORIES:
        raise ModelError(f"Give counts() from 2 to {limits.CATEGORIES} columns, lowest first.")
    levels = _declared(model.levels or range(1, len(names) + 1))
    if len(levels) != len(names):
        raise ModelError(f"counts() has {len(names)} columns; give `levels` one label for each.")
    if model.missing:
        raise ModelError("`missing` does not apply to counts(); leave that column out instead.")
    count = np.column_stack([tables.counts(column) for column in columns])
    if model.family == "gaussian":
        return Answers(names, np.broadcast_to(scores(levels), count.shape), count, Factor(()))
    return Answers(names, np.broadcast_to(np.arange(len(names)), count.shape), count, levels)


def metric_answers(model: Model, column: pd.Series) -> Floats:
    if model.missing:
        codes, seen = tables.factor(column)
        missing = {_key(value) for value in model.missing}
        column = column.mask(np.array([*(_key(v) in missing for v in seen.labels), True])[codes])
    return tables.numbers(column, "list it in `missing`, or correct it")


def _ordinal(model: Model, columns: list[pd.Series]) -> tuple[Floats, Factor]:
    missing = {_key(value) for value in model.missing}
    coded = [tables.factor(column) for column in columns]
    seen: dict[str, str] = {}
    for codes, found in coded:
        for at in np.flatnonzero(np.bincount(codes + 1)[1:])[: 4 * limits.CATEGORIES]:
            if (key := _key(found.labels[at])) not in missing:
                seen.setdefault(key, found.labels[at])
    absent = {key for key in seen if tables.means_no_number(key)}
    absent -= {_key(value) for value in model.levels or ()}
    # "NA" among numbers is a gap, but "None" or "N/A" among words may be a category.
    worded = [key for key in seen.keys() - absent if math.isnan(tables.as_number(key))]
    if not worded and len(absent) < len(seen):
        missing |= absent
        seen = {key: text for key, text in seen.items() if key not in absent}
    levels = _declared(model.levels or _own_order(columns, missing) or _inferred(columns, seen))
    if len(levels) < 2 or len(levels) > limits.CATEGORIES:
        raise DataError(
            f"The response has {len(levels)} categories ({listing(levels.labels, 5)}), and needs "
            f"2 to {limits.CATEGORIES}; declare them in `levels`, or use family='gaussian'."
        )
    position = {_key(text): float(at) for at, text in enumerate(levels.labels)}
    position |= dict.fromkeys(missing - set(position), math.nan)
    if both := [text for text in levels.labels if model.levels and _key(text) in missing]:
        raise ModelError(f"{listing(both)} is in both `levels` and `missing`; choose one.")
    y = np.empty((len(columns[0]), len(columns)))
    for at, (column, (codes, found)) in enumerate(zip(columns, coded, strict=True)):
        keys = map(_key, found.labels)
        recode = [math.nan if key in missing else position.get(key, -1.0) for key in keys]
        y[:, at] = np.array([*recode, math.nan])[codes]
        if (unknown := y[:, at] < 0).any():
            problem = (
                f"which is not one of {listing(levels.labels)}; add it to `levels` or `missing`"
            )
            tables.refuse(column, unknown, problem)
    return y, levels


def _own_order(columns: list[pd.Series], missing: set[str]) -> list[object]:
    dtype = columns[0].dtype
    if all(column.dtype.kind == "b" for column in columns):
        return [False, True]
    ordered = isinstance(dtype, pd.CategoricalDtype) and dtype.ordered
    if ordered and all(column.dtype == dtype for column in columns):
        return [value for value in dtype.categories if _key(value) not in missing]
    return []


def _inferred(columns: list[pd.Series], seen: dict[str, str]) -> list[object]:
    """Numeric levels on their grid, with single unseen ones filled in."""
    if set(seen) == {"false", "true"}:
        return [seen["false"], seen["true"]]
    words = [text for text in seen.values() if math.isnan(tables.as_number(text))]
    if words and 2 * len(words) < len(seen):
        _refuse_value(columns, words[0], "which is not a number; list it in `missing` or `levels`")
    if words:
        raise DataError(_ask_for_order(str(columns[0].name), list(seen.values())))
    values = sorted(map(float, seen))
    if not 2 <= len(values) <= limits.CATEGORIES:
        return list(values)
    gaps = np.diff(values)
    whole = all(value.is_integer() for value in values)
    step = 1.0 if whole and gaps.min() <= 2 else gaps.min()
    steps = np.round(gaps / step)
    wrong = (steps > 2) | (np.abs(gaps / step - steps) > 0.05)
    wrong[0] |= values[:2] == [-1, 1] and values[-1] > 2  # -1 is a common code for no answer.
    if wrong.any():
        at = int(np.argmax(wrong))
        stray = values[at + 1] if 2 * (at + 1) >= len(values) else values[at]
        _refuse_value(
            columns,
            stray,
            f"which is out of step with the other ratings (none lies between {values[at]:g} and "
            f"{values[at + 1]:g}); list it in `missing`, or give the whole scale in `levels`",
        )
    unseen = [(a + b) / 2 for (a, b), n in zip(pairwise(values), steps, strict=True) if n == 2]
    return [*sorted(values + unseen)]


def _ask_for_order(name: str, labels: list[str]) -> str:
    if len(labels) > 25:
        return (
            f"Column {name!r} has {len(labels):,} different texts or more, such as "
            f"{listing(labels, 5)}, in no known order; name another response, or give `levels`."
        )
    levels, missing = suggested_order(labels)
    python, shell = f"levels={levels!r}", f"--levels {_typed(levels)}"
    if missing:
        python, shell = f"{python}, missing={missing!r}", f"{shell} --missing {_typed(missing)}"
    return (
        f"The order of the categories in column {name!r} is unknown; list them lowest first, with "
        f"any that mean no answer as missing, after checking the order in {python} or, on the "
        f"command line, {shell}"
    )


def _typed(labels: list[str]) -> str:
    return " ".join(shlex.quote(text) if text.isprintable() else repr(text) for text in labels)


def _refuse_value(columns: list[pd.Series], value: object, problem: str) -> None:
    for column in columns:
        codes, found = tables.factor(column)
        wrong: Ints = np.array([*(_key(text) == _key(value) for text in found.labels), False])[
            codes
        ]
        if wrong.any():
            tables.refuse(column, wrong, problem)
