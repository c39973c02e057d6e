"""One column of a DataFrame as numbers or as a factor, with errors that point at the cell."""

from collections.abc import Iterable
from typing import Any, NoReturn

import numpy as np
import pandas as pd

from ogive import limits
from ogive.arrays import Floats, Ints
from ogive.errors import DataError, suggestion
from ogive.models.coding import Factor


def as_table(data: Any) -> pd.DataFrame:
    """The user's data as a pandas DataFrame with text for column names."""
    if hasattr(data, "to_pandas"):
        data = data.to_pandas()
    elif isinstance(data, dict):
        data = pd.DataFrame(data)
    if not isinstance(data, pd.DataFrame):
        raise DataError(
            f"The data must be a DataFrame, not {type(data).__name__}; ogive.read(path) gives one."
        )
    return data if all(isinstance(name, str) for name in data) else data.rename(columns=str)


def column(table: pd.DataFrame, name: str) -> pd.Series:
    if name not in table.columns:
        raise DataError(f"The data has no column {name!r}; {suggestion(name, table.columns)}")
    found = table[name]
    if isinstance(found, pd.DataFrame):
        raise DataError(f"The data has two columns named {name!r}; rename one of them.")
    return found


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
    return number if np.isfinite(number) and "_" not in str(value) else np.nan


def refuse(values: pd.Series, wrong: Iterable[bool], problem: str) -> NoReturn:
    at = int(np.argmax(np.asarray(wrong)))
    raise DataError(
        f"Column {values.name!r} has {label(values.iloc[at])!r} in data row {at + 1}, {problem}."
    )


def factor(values: pd.Series) -> tuple[Ints, Factor]:
    """Level codes, -1 where empty. Numbers are sorted, and text keeps its order of appearance."""
    if isinstance(values.dtype, pd.CategoricalDtype):
        codes, seen = values.cat.codes.to_numpy(), values.cat.categories
    else:
        codes, seen = pd.factorize(values, sort=values.dtype.kind in "biuf")
    numeric = seen.dtype.kind in "iuf"
    texts = [label(value) for value in seen.tolist()]
    position = {text: at for at, text in enumerate(dict.fromkeys(filter(None, texts)))}
    recode = np.array([*(position.get(text, -1) for text in texts), -1])
    return recode[codes], Factor(tuple(position), numeric)


def numbers(values: pd.Series, remedy: str = "correct it or leave it empty") -> Floats:
    """The column as floats, NaN where empty."""
    if values.dtype.kind in "biuf":
        result = values.to_numpy(float, na_value=np.nan)
        wrong = np.isinf(result)
    else:
        codes, levels = factor(values)
        result = np.array([*map(as_number, levels.labels), np.nan])[codes]
        wrong = np.isnan(result) & (codes >= 0)
    if wrong.any():
        refuse(values, wrong, f"which is not a finite number; {remedy}")
    return result


def counts(values: pd.Series) -> Floats:
    """The column as whole numbers from zero, NaN where empty."""
    result = numbers(values)
    wrong = (result < 0) | (result % 1 > 0) | (result > limits.COUNT)
    if wrong.any():
        refuse(values, wrong, f"but a count must be a whole number from 0 to {limits.COUNT:.0e}")
    return result


def holds_numbers(values: pd.Series) -> bool:
    """Whether a predictor is meant as a number, even if a stray word made it text."""
    if values.dtype.kind in "mM":
        raise DataError(
            f"Column {values.name!r} holds dates or times; convert it to a number, "
            "or wrap it in C() for one effect a value."
        )
    if values.dtype.kind in "biuf" or isinstance(values.dtype, pd.CategoricalDtype):
        return values.dtype.kind in "iuf"
    labels = factor(values)[1].labels
    return 2 * sum(not np.isnan(as_number(text)) for text in labels) > len(labels)
