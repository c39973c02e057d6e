"""One column of a DataFrame as numbers or as a factor, with errors that point at the cell."""

import json
import math
import re
import unicodedata
from bisect import bisect_right
from collections.abc import Iterable
from typing import Any, NoReturn

import numpy as np
import pandas as pd

from ogive import limits
from ogive.arrays import Floats, Ints
from ogive.errors import DataError, suggestion
from ogive.models.coding import Factor

ORIGIN = "ogive.lines"  # The key in a table's `attrs` under which `read` says where its rows lay.
NOT_A_NUMBER = r"na|n/a|#n/a|nan|null|none|<na>|\.|-"  # Missing, but only among numbers.
_NO_NUMBER = re.compile(NOT_A_NUMBER, re.IGNORECASE)
_DRESSED_NUMBER = re.compile(r"[-(\u2212]?[^\w\s]?\s?\d[\d.,]*\s?([-)%]|[^\d\s]{1,5})?")
_DRESSED_LEVELS = 10  # "5 mg" and "10 mg" are levels, but many such values are a measurement.


def as_table(data: Any) -> pd.DataFrame:
    """The user's data as a pandas DataFrame with text for column names."""
    if hasattr(data, "to_pandas"):
        data = data.to_pandas()
    elif isinstance(data, dict):
        try:
            data = pd.DataFrame(data)
        except ValueError:
            raise DataError("Give each column of the data as a list, all of one length.") from None
    if not isinstance(data, pd.DataFrame):
        raise DataError(
            f"The data must be a DataFrame, not {type(data).__name__}; ogive.read(path) gives one."
        )
    if data.columns.nlevels > 1:
        raise DataError("The data's columns have several levels of names; give each one name.")
    named = all(isinstance(name, str) for name in data.columns.tolist())
    return data if named else data.rename(columns=str)


def column_name(table: pd.DataFrame, name: str) -> str:
    """That name, or else the only one of the table's that differs just in case or spacing."""
    if name in table.columns:
        return name
    alike = {other for other in table.columns if folded(other) == folded(name)}
    if len(alike) != 1:
        raise DataError(f"The data has no column {name!r}; {suggestion(name, table.columns)}")
    return alike.pop()


def column(table: pd.DataFrame, name: str) -> pd.Series:
    name = column_name(table, name)
    found = table[name]
    if isinstance(found, pd.DataFrame):
        raise DataError(f"The data has two columns named {name!r}; rename one of them.")
    return found


def folded(text: object) -> str:
    """What spellings share if they differ only in case, spacing or Unicode form."""
    return "".join(unicodedata.normalize("NFKC", str(text)).casefold().split())


def means_no_number(text: str) -> bool:
    return _NO_NUMBER.fullmatch(text) is not None


def label(value: object) -> str:
    """A value as a level's text. 1 and 1.0 are the same level."""
    if isinstance(value, float | np.floating):
        return str(int(value)) if float(value).is_integer() else f"{value:.15g}"
    return str(value).strip()


def as_number(value: Any) -> float:
    """The value as a finite number, or NaN."""
    try:
        number = float(value)
    except (TypeError, ValueError, OverflowError):
        return np.nan
    # float() reads "1_2" as 12.
    return number if math.isfinite(number) and "_" not in str(value) else np.nan


def refuse(values: pd.Series, wrong: Iterable[bool], problem: str) -> NoReturn:
    at = int(np.argmax(np.asarray(wrong)))
    value = label(values.iloc[at])[:200]
    raise DataError(f"Column {values.name!r} has {value!r} in {_place(values, at)}, {problem}.")


def _place(values: pd.Series, at: int) -> str:
    """A row as the user can find it: also by its line, while the rows are still the file's."""
    if ORIGIN in values.attrs:
        unit, rows, starts, shifts = json.loads(values.attrs[ORIGIN])
        if values.index.equals(pd.RangeIndex(rows)):
            line = at + shifts[bisect_right(starts, at) - 1]
            return f"data row {at + 1} ({unit} {line} of the file)"
    return f"data row {at + 1}"


def factor(values: pd.Series) -> tuple[Ints, Factor]:
    """Level codes, -1 where empty. Numbers are sorted, and text keeps its order of appearance."""
    if isinstance(values.dtype, pd.CategoricalDtype):
        codes, seen = values.cat.codes.to_numpy(), values.cat.categories
    else:
        # A gap turns a column of booleans into objects.
        if values.dtype == object and pd.api.types.infer_dtype(values) == "boolean":
            values = values.astype("boolean")
        codes, seen = pd.factorize(values, sort=values.dtype.kind in "biuf")
    numeric = seen.dtype.kind in "iuf"
    # As a double, float32's 0.1 would be 0.100000001490116.
    short = seen.dtype.kind == "f" and seen.dtype.itemsize < 8
    exact = seen.to_numpy().astype(str).astype(float) if short else seen
    texts = [label(value) for value in exact.tolist()]
    position = {text: at for at, text in enumerate(dict.fromkeys(filter(None, texts)))}
    recode = np.array([*(position.get(text, -1) for text in texts), -1])
    return recode[codes], Factor(tuple(position), numeric)


def numbers(values: pd.Series, remedy: str = "correct it or leave it empty") -> Floats:
    """The column as floats, NaN where empty."""
    if values.dtype.kind in "biuf":
        result = np.asarray(values.array, float)
        wrong = np.isinf(result)
    else:
        codes, levels = factor(values)
        result = np.array([*map(as_number, levels.labels), np.nan])[codes]
        wrong = np.isnan(result) & (codes >= 0)
        if wrong.any():
            wrong &= ~np.array([*map(means_no_number, levels.labels), True])[codes]
    if wrong.any():
        if wrong[0] and wrong.sum() == 1 and ORIGIN in values.attrs:
            remedy = f"if that row is not data, skip it with `header` (--header), or else {remedy}"
        refuse(values, wrong, f"which is not a finite number; {remedy}")
    return result


def counts(values: pd.Series) -> Floats:
    """The column as whole numbers from zero, NaN where empty."""
    result = numbers(values)
    wrong = (result < 0) | (result % 1 > 0) | (result > limits.COUNT)
    if wrong.any():
        refuse(values, wrong, f"but a count must be a whole number from 0 to {limits.COUNT:.0e}")
    return result


def factor_if_meant(values: pd.Series) -> tuple[Ints, Factor] | None:
    """A predictor as a factor; or None if it is meant as a number, even with a stray word in it."""
    if values.dtype.kind in "mM":
        raise DataError(
            f"Column {values.name!r} holds dates or times; convert it to a number, "
            "or wrap it in C() for one effect a value."
        )
    if values.dtype.kind in "iuf":
        return None
    coded = factor(values)
    if values.dtype.kind == "b" or isinstance(values.dtype, pd.CategoricalDtype):
        return coded
    labels = [text for text in coded[1].labels if not means_no_number(text)]
    many = len(labels) > _DRESSED_LEVELS
    found = sum(
        not math.isnan(as_number(text)) or (many and _DRESSED_NUMBER.fullmatch(text) is not None)
        for text in labels
    )
    return None if 2 * found > len(labels) else coded
