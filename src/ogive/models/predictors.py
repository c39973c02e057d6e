"""A predictor's column as numbers or as a factor, without the codes that mean no answer."""

import math
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from ogive.arrays import Bools, Floats, Ints
from ogive.errors import DataError, ModelError, listing
from ogive.models import table as tables
from ogive.models.coding import Factor
from ogive.models.spec import Model
from ogive.models.variables import Variable
from ogive.models.wording import means_no_answer

_DRESSED_NUMBER = re.compile(r"[-(\u2212]?[^\w\s]?\s?\d[\d.,]*\s?([-)%]|[^\d\s]{1,5})?")
_DRESSED_LEVELS = 10  # "5 mg" and "10 mg" are levels, but many such values are a measurement.
_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_CLOCK = r"\d\d?:\d\d(:\d\d(\.\d+)?)? ?([ap]m|z|utc|[-+][\d:]+)?"
_DATE = re.compile(
    rf"(\d{{4}}([-/.])\d\d?\2\d\d?|\d\d?([-/.])\d\d?\3(\d\d){{1,2}}|\d{{4}}-(0\d|1[0-2])"
    rf"|\d\d?[- ]?{_MONTH}[- ]?(\d\d){{1,2}}|{_MONTH} \d\d?,? \d{{4}})([t, ]+{_CLOCK})?|{_CLOCK}",
    re.IGNORECASE,
)
# What surveys write for no answer. The rarer codes are also ordinary numbers, so must recur.
_NINES = [sign * (10**digits - 1) for sign in (1, -1) for digits in range(2, 10)]
_RARER_CODES = [
    *range(-9, 0),
    9,
    *(sign * (10**n - last) for sign in (1, -1) for n in range(2, 7) for last in (2, 3, 4)),
    *(sign * int(digit * n) for sign in (1, -1) for digit in "78" for n in range(2, 7)),
]
_RECURS = 3
_CLEAR_GAP = 0.1  # Of the other values' range.


@dataclass(eq=False)
class Predictor:
    values: Floats | Ints  # Numbers with NaN for a gap, or levels with -1.
    factor: Factor | None = None
    matched: set[str] = field(default_factory=set)  # The values of `missing` that were dropped.
    notes: list[str] = field(default_factory=list)

    @property
    def empty(self) -> Bools:
        return np.isnan(self.values) if self.factor is None else self.values < 0


def read_predictor(column: pd.Series, uses: list[Variable], model: Model) -> Predictor:
    missing = {tables.key(value) for value in model.missing}
    as_factor = [use.is_factor for use in uses]
    as_number = any(not use.is_factor and use != Variable(use.column) for use in uses)
    if any(use.transform == "mo" for use in uses):
        _check_ordered(column, model)
        as_factor = [not as_number]
    if not as_number and (all(as_factor) or column.dtype.kind not in "iuf"):
        predictor = _factor(column, missing)
        if all(as_factor) or _is_meant_as_factor(column, predictor):
            return predictor
    if any(use.is_factor for use in uses):
        raise ModelError(
            f"Column {column.name!r} is used both as a number and as a factor; "
            "wrap it in C() everywhere, or copy it under another name."
        )
    predictor = read_numbers(column, missing)
    # A heavy-tailed link is there to disown far rows, and I() says that they are real.
    if not (model.distribution.link.heavy_tails or any(use.transform == "I" for use in uses)):
        refuse_codes(column, predictor.values, predictor.values)
    return predictor


def _check_ordered(column: pd.Series, model: Model) -> None:
    if column.name in model.baselines:
        raise ModelError(
            f"mo({column.name}) is measured from its lowest level; give it no baseline."
        )
    factor = tables.factor(column)[1]
    is_ordered = isinstance(column.dtype, pd.CategoricalDtype) and column.dtype.ordered
    if not (is_ordered or factor.numeric or factor.codes or len(factor) == 2):
        raise DataError(
            f"mo() needs the order of {column.name!r} ({listing(factor.labels, 6)}); number its "
            "levels, or make it an ordered Categorical."
        )


def with_baseline(predictor: Predictor, name: str, baseline: object, used: Bools) -> None:
    """Put a factor's chosen level first."""
    if predictor.factor is None:
        raise ModelError(f"{name!r} is a number, so it has no baseline; write it as C({name}).")
    at = tables.position_of(predictor.factor, baseline, name)
    if not (predictor.values[used] == at).any():
        raise ModelError(f"No answer has {name!r} at {baseline!r}; choose another baseline.")
    order = np.append(at, np.delete(np.arange(len(predictor.factor)), at))
    predictor.values = np.append(np.argsort(order), -1)[predictor.values]
    predictor.factor = predictor.factor.take(order)


def read_numbers(column: pd.Series, missing: set[str], fitted: Floats | None = None) -> Predictor:
    """The column as numbers. For new rows, the `fitted` values say what is ordinary."""
    values = tables.numbers(column, "correct it, or wrap the column in C() if it is a factor")
    predictor = Predictor(values)
    ordinary = values if fitted is None else fitted
    for code, listed in _listed_gaps(missing, tables.value_labels(column), ordinary).items():
        if (rows := values == code).any():
            predictor.values = np.where(rows, np.nan, predictor.values)
            predictor.matched.add(listed)
    real = [code for code in sorted(missing) if (predictor.values == tables.as_number(code)).any()]
    if real:
        predictor.notes.append(
            f"In {column.name!r}, {listing(real)} is an ordinary value, and was kept."
        )
    return predictor


def refuse_codes(column: pd.Series, values: Floats, ordinary: Floats) -> None:
    """Refuse a value that is labelled as no answer, or that looks like a code and lies far out."""
    labelled = {tables.as_number(code): text for code, text in tables.value_labels(column).items()}
    labelled = {code: text for code, text in labelled.items() if tables.label(code) != text}
    codes = [*_NINES, *labelled]
    low, high = np.fmin.reduce(values, initial=np.inf), np.fmax.reduce(values, initial=-np.inf)
    suspect = np.isin(values, [code for code in codes + _RARER_CODES if low <= code <= high])
    if not suspect.any():
        return
    seen, counts = np.unique(values[suspect], return_counts=True)
    seen = seen[np.isin(seen, codes) | (counts >= _RECURS)]
    far = _beyond(seen, ordinary, np.ptp)
    for code in seen.tolist():
        if code in far or means_no_answer(labelled.get(code, "")):
            text = (
                f"is labelled {labelled[code]!r}" if code in labelled else "lies far from the rest"
            )
            tables.refuse(
                column,
                values == code,
                f"and {code:g} {text}, like a code for no answer; list it in `missing` "
                f"(--missing), or write I({column.name}) in the formula if it is real",
            )


def _beyond(
    codes: Sequence[float] | Floats, values: Floats, gap: Callable[[Floats], float]
) -> list[float]:
    """The codes that lie more than a gap outside all the values that are not such codes."""
    rest = np.unique(values[~np.isin(values, codes) & ~np.isnan(values)])
    if len(rest) < 2:
        return []
    outside: list[float] = []
    # From the nearest outward, so that a code among the ordinary values widens their range.
    for code in sorted(codes, key=lambda code: max(rest[0] - code, code - rest[-1])):
        if max(rest[0] - code, code - rest[-1]) > gap(rest):
            outside.append(code)
        else:
            rest = np.union1d(rest, [code])
    return outside


def _listed_gaps(missing: set[str], labelled: dict[str, str], values: Floats) -> dict[float, str]:
    """The numbers that `missing` makes gaps of, each with the entry that does so.

    A label always counts. A number may be meant for the response alone, so it counts only where
    its label says no answer, or where it stands apart from the column's other values.
    """
    listed = {tables.as_number(text): text for text in missing}
    listed = {code: text for code, text in listed.items() if not math.isnan(code)}
    apart = _beyond(list(listed), values, _clear_gap) if listed else []
    gaps = {code: listed[code] for code in apart}
    for code, text in labelled.items():
        if text != code and tables.key(text) in missing:
            gaps[tables.as_number(code)] = tables.key(text)
        elif tables.key(code) in missing and means_no_answer(text):
            gaps[tables.as_number(code)] = tables.key(code)
    return gaps


def _clear_gap(rest: Floats) -> float:
    return max(_CLEAR_GAP * np.ptp(rest), 2 * np.diff(rest).max())


def _factor(column: pd.Series, missing: set[str]) -> Predictor:
    level, factor = tables.factor(column)
    predictor = Predictor(level, factor)
    if "NA" in factor.labels:
        predictor.notes.append(
            f"In {column.name!r}, 'NA' is a level; empty those cells if it is a gap."
        )
    if missing and (factor.numeric or factor.codes):
        codes = np.array(list(map(tables.as_number, factor.codes or factor.labels)))
        gaps = _listed_gaps(missing, tables.value_labels(column), codes)
        kept = ~np.isin(codes, list(gaps))
        predictor.matched = {gaps[code] for code in codes[~kept]}
        predictor.values = np.append(np.where(kept, np.cumsum(kept) - 1, -1), -1)[level]
        predictor.factor = factor.take(np.flatnonzero(kept))
    return predictor


def is_date(text: str) -> bool:
    return _DATE.fullmatch(text) is not None


def _is_meant_as_factor(column: pd.Series, predictor: Predictor) -> bool:
    """A column is meant as a number even with a stray word in it, or a label on some codes."""
    assert predictor.factor is not None
    factor = predictor.factor
    if tables.value_labels(column):
        pairs = zip(factor.codes or factor.labels, factor.labels, strict=True)
        return all(code != text or math.isnan(tables.as_number(code)) for code, text in pairs)
    if column.dtype.kind == "b" or isinstance(column.dtype, pd.CategoricalDtype):
        return True
    labels = [text for text in factor.labels if not tables.means_no_number(text)]
    dated = column.dtype.kind in "mM" or isinstance(column.dtype, pd.PeriodDtype)
    if dated or 10 * sum(map(is_date, labels)) > 9 * len(labels):
        raise DataError(
            f"Column {column.name!r} holds dates or times, such as {listing(labels[:1])}; for a "
            "trend, make it a number, such as the days since the first, or else write "
            f"C({column.name}) for one effect a value."
        )
    many = len(labels) > _DRESSED_LEVELS
    numbers = sum(
        not math.isnan(tables.as_number(text)) or (many and bool(_DRESSED_NUMBER.fullmatch(text)))
        for text in labels
    )
    return 2 * numbers <= len(labels)
