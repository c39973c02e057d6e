"""Rows of totals, which would otherwise be fitted as one more group."""

import re
from collections.abc import Callable
from contextlib import suppress

import numpy as np
import pandas as pd

from ogive.errors import DataError
from ogive.models.table import as_number

_TOTAL = r"(?i)(grand |sub-? ?)?(total[es]?|sum|summe|gesamt|totaal):?"
_SUBTOTAL = r"(?i)sub-? ?total\b.*"
_MEAN = r"(?i)(mean|average):?"
_LAST_ROWS = 3


def total_rows(
    table: pd.DataFrame, texts: pd.Series, place: Callable[[int], str], drop: bool
) -> list[int]:
    """The rows that add up the others. One that only says so is refused, unless `drop`.

    `texts` has each distinct text of the table.
    """
    columns = [table.iloc[:, at] for at in range(table.shape[1])]
    labels = [column for column in columns if column.dtype.kind == "O"]
    found: list[int] = []

    def doubt(row: int, word: str) -> None:
        if not drop:
            raise DataError(
                f"{place(row).capitalize()} says {word!r} but is not the sum of the other rows; "
                "give totals='drop' or totals='keep' (--totals)."
            )
        found.append(row)

    if len(texts) and len(words := texts[texts.str.fullmatch(_SUBTOTAL)]):
        for column in labels:
            for row in np.flatnonzero(column.isin(words)).tolist():
                doubt(row, column.iloc[row])
    for row in dict.fromkeys([*range(max(2, len(table) - _LAST_ROWS), len(table)), 0]):
        if row in found or len(table) < 3:
            continue
        total, mean = (_word(labels, row, pattern) for pattern in (_TOTAL, _MEAN))
        gap = any(pd.isna(column.iloc[row]) for column in labels)
        if not (total or mean or _may_be_a_sum(columns, row)):
            continue
        others = np.ones(len(table), bool)
        others[[row, *found]] = False
        others[row or len(table) :] = False
        sums, means, numbers = _agreements(columns, row, others, bool(total or mean))
        unnamed = sums >= max(numbers - 1, 3 - gap) and others.sum() >= 3
        if (total and sums) or (mean and means == numbers > 1) or unnamed:
            found.append(row)
        elif total and row and len(found) + 1 + others.sum() == len(table):
            doubt(row, total)
    return sorted(set(found))


def _word(labels: list[pd.Series], row: int, pattern: str) -> str | None:
    """The row's label of this kind, if no other row has it."""
    for column in labels:
        word = column.iloc[row]
        if isinstance(word, str) and re.fullmatch(pattern, word) and (column == word).sum() == 1:
            return word
    return None


def _may_be_a_sum(columns: list[pd.Series], row: int) -> bool:
    """A quick screen: a sum of counts is above each of them."""
    near = [column.iloc[max(0, row - 1000) : row + 1000] for column in columns]
    numeric = (part for part in near if part.dtype.kind in "if")
    return sum((part >= part.loc[row]).sum() == 1 for part in numeric) > 1


def _agreements(
    columns: list[pd.Series], row: int, others: np.ndarray, named: bool
) -> tuple[int, int, int]:
    """How many of the row's numbers are the others' sum, their mean, and there in all."""
    sums = means = numbers = 0
    for column in columns:
        if column.dtype.kind == "b" or np.isnan(own := as_number(column.iloc[row])):
            continue
        if column.dtype.kind == "O" and not named:
            continue
        with suppress(ValueError):
            values = column.to_numpy(float, na_value=np.nan)
            counted = others & ~np.isnan(values)
            total = values.sum(where=counted)
            rounding = 0.006 if own % 1 else 1e-9
            numbers += 1
            # A sum of zeros, or of a single number, is a coincidence.
            sums += bool(abs(total - own) < rounding and np.count_nonzero(values[counted]) > 1)
            means += abs(total / max(1, counted.sum()) - own) < 10 * rounding
    return sums, means, numbers
