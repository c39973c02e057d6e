"""One column of a DataFrame as numbers or as a factor, with errors that point at the cell."""

import json
import math
import re
import unicodedata
from bisect import bisect_right
from collections import UserDict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from datetime import datetime, time
from functools import cached_property
from typing import Any, NoReturn

import numpy as np
import pandas as pd

from ogive import limits
from ogive.arrays import Floats, Ints
from ogive.errors import DataError, ModelError, listing, suggestion
from ogive.models.coding import Factor

# Keys in a table's `attrs`, under which `read` says where its rows lay, and what some numbers mean.
ORIGIN, VALUE_LABELS = "ogive.lines", "ogive.labels"
NOT_A_NUMBER = r"na|n/a|#n/a|nan|null|none|<na>|\.|-"  # Missing, but only among numbers.
_NO_NUMBER = re.compile(NOT_A_NUMBER, re.IGNORECASE)
_WHOLE = re.compile(r"([-+]?[0-9]{1,100})(\.0*)?")
_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d([T ]\d\d:.*)?")
_FEWEST_DIGESTS, _MOST_DIGESTS, _DIGESTED_CELLS = 3, 16, 1_000_000


class Labelled(str):
    """A value label that keeps its code, so that both outlast whatever is done to the table."""

    code: str

    @classmethod
    def of(cls, text: str, code: str) -> Labelled:
        labelled = cls(text)
        labelled.code = code
        return labelled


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


def has(table: pd.DataFrame, name: str) -> bool:
    return any(folded(other) == folded(name) for other in table.columns)


def column(table: pd.DataFrame, name: str) -> pd.Series:
    name = column_name(table, name)
    values = table[name]
    if isinstance(values, pd.DataFrame):
        raise DataError(f"The data has two columns named {name!r}; rename one of them.")
    return values


def folded(text: object) -> str:
    """What spellings share if they differ only in case, spacing or Unicode form."""
    return "".join(unicodedata.normalize("NFKC", str(text)).casefold().split())


def means_no_number(text: str) -> bool:
    return _NO_NUMBER.fullmatch(text) is not None


def label(value: object) -> str:
    """A value as a level's text. 1 and 1.0 are the same level."""
    if isinstance(value, float | np.floating):
        return str(int(value)) if float(value).is_integer() else f"{value:.15g}"
    if isinstance(value, datetime) and value == datetime.combine(value, time()):
        return str(value.date())
    return str(value).strip()


def key(value: object) -> str:
    """What all spellings of one value share: 7, "7.0" and "007"; or "Leeds" and "leeds"."""
    text = label(value)
    if whole := _WHOLE.fullmatch(text):
        return str(int(whole[1]))  # A long id would be rounded as a float.
    if not math.isnan(number := as_number(text)):
        return f"{number + 0:.12g}"
    if _ISO_DATE.fullmatch(text):
        with suppress(ValueError):
            return label(datetime.fromisoformat(text))
    return folded(text)


def as_number(value: Any) -> float:
    """The value as a finite number, or NaN."""
    try:
        number = float(value)
    except TypeError, ValueError, OverflowError:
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


def value_labels(values: pd.Series) -> dict[str, str]:
    """The label of each code of a column from SPSS or Stata. A code may be its own label."""
    if isinstance(values.dtype, pd.CategoricalDtype):
        return {x.code: str(x) for x in values.cat.categories if isinstance(x, Labelled)}
    if VALUE_LABELS in values.attrs and values.dtype.kind in "iuf":
        return json.loads(values.attrs[VALUE_LABELS]).get(values.name, {})
    return {}


def factor(values: pd.Series) -> tuple[Ints, Factor]:
    """Each row's level, -1 where empty. Levels are sorted, but a Categorical keeps its own."""
    if isinstance(values.dtype, pd.CategoricalDtype):
        labelled = value_labels(values)
        values = values.cat.remove_unused_categories() if labelled else values
        level, seen = values.cat.codes.to_numpy(), values.cat.categories
        if labelled and all(isinstance(x, Labelled) for x in seen):
            return level.astype(int), coded_factor([x.code for x in seen], labelled)
    else:
        # A gap turns a column of booleans into objects.
        if values.dtype == object and pd.api.types.infer_dtype(values) == "boolean":
            values = values.astype("boolean")
        level, seen = pd.factorize(values, sort=values.dtype.kind in "biuf")
    numeric = seen.dtype.kind in "iuf"
    # As a double, float32's 0.1 would be 0.100000001490116.
    short = seen.dtype.kind == "f" and seen.dtype.itemsize < 8
    exact = seen.to_numpy().astype(str).astype(float) if short else seen
    texts = [label(value) for value in exact.tolist()]
    labels = list(dict.fromkeys(filter(None, texts)))
    if not (numeric or isinstance(values.dtype, pd.CategoricalDtype)):
        labels.sort()
        if not any(math.isnan(as_number(text)) for text in labels):
            labels.sort(key=as_number)
    position = {text: at for at, text in enumerate(labels)}
    level = np.array([*(position.get(text, -1) for text in texts), -1])[level]
    if numeric and (labelled := value_labels(values)):
        return level, coded_factor(labels, labelled)
    return level, Factor(tuple(labels), numeric)


def coded_factor(codes: Sequence[str], labelled: dict[str, str]) -> Factor:
    """Levels with these codes, under their labels where they have one."""
    labels = tuple(labelled.get(code, code) for code in codes)
    if labels != tuple(codes):
        return Factor(labels, False, tuple(codes))
    return Factor(labels, not any(math.isnan(as_number(code)) for code in codes))


def positions_in(known: Factor, given: Factor, name: str) -> list[int]:
    """The place of each given level among the known ones, or -1.

    A level is found by its label, else by its code, else by another spelling of either.
    """
    exact = {text: at for at, text in enumerate(known.labels)}
    positions = [exact.get(text, -1) for text in given.labels]
    if -1 not in positions:
        return positions
    alike: dict[str, set[int]] = {}
    for at, text in (*enumerate(known.labels), *enumerate(known.codes)):
        alike.setdefault(_truth_or_key(text), set()).add(at)
    for at in (at for at, place in enumerate(positions) if place < 0):
        spellings = given.labels[at], *given.codes[at : at + 1]
        places = next(filter(None, (alike.get(_truth_or_key(text)) for text in spellings)), {-1})
        if len(places) > 1:
            choices = listing(known.labels[place] for place in sorted(places))
            raise DataError(
                f"{given.labels[at]!r} in {name!r} could be any of {choices}; spell it as one."
            )
        positions[at] = min(places)
    return positions


def position_of(known: Factor, value: object, name: str) -> int:
    """The place of a level that the user has named."""
    [at] = positions_in(known, Factor((label(value),)), name)
    if at < 0:
        raise ModelError(
            f"{name!r} has no level {label(value)!r}; {suggestion(value, known.labels)}"
        )
    return at


def _truth_or_key(text: str) -> str:
    return {"false": "0", "true": "1"}.get(text.lower()) or key(text)


def numbers(values: pd.Series, remedy: str = "correct it or leave it empty") -> Floats:
    """The column as floats, NaN where empty."""
    if values.dtype.kind in "biuf":
        result = np.asarray(values.array, float)
        wrong = np.isinf(result)
    else:
        codes, levels = factor(values)
        result = np.array([*map(as_number, levels.codes or levels.labels), np.nan])[codes]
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


class Digests(UserDict[str, tuple[int, int]]):
    """For as many columns as is quick: a hash of the values, and one of their order too.

    They are worked out when first read. A pickle holds the hashes, and none of the columns.
    """

    def __init__(self, table: pd.DataFrame, first: Iterable[str]) -> None:
        most = max(_FEWEST_DIGESTS, min(_MOST_DIGESTS, _DIGESTED_CELLS // max(len(table), 1)))
        names = list(dict.fromkeys([*first, *table.columns]))[:most]
        self._columns = {name: table.get(name) for name in names}

    @cached_property
    def data(self) -> dict[str, tuple[int, int]]:  # type: ignore[override]
        digests = {}
        for name, values in self._columns.items():
            if isinstance(values, pd.Series):
                with suppress(TypeError):  # Cells that hold lists have no hash.
                    digests[name] = _digest(values)
        return digests

    def __reduce__(self) -> tuple[type, tuple]:
        return dict, (self.data,)


def _digest(values: pd.Series) -> tuple[int, int]:
    if values.dtype.kind in "iuf":
        hashes = pd.util.hash_array(np.asarray(values.array, float))
    else:
        level, seen = pd.factorize(values)
        hashes = pd.util.hash_array(np.array([*map(str, seen.tolist()), ""], object))[level]
    return int(hashes.sum()), int(hashes @ np.arange(len(hashes), dtype=np.uint64))
