"""Finding the column names under titles, and among the header rows of survey exports."""

import re
import unicodedata
from collections import Counter
from dataclasses import dataclass
from typing import NamedTuple

from ogive.errors import DataError

SAMPLE_ROWS = 200
_NO_NAME = {"", "Response", "Open-Ended Response"}  # In SurveyMonkey's second row.
_QUALTRICS = {("StartDate", "Start Date"), ("ResponseId", "Response ID"), ("V1", "ResponseID")}


class Row(NamedTuple):
    line: int
    end: int  # Its last line: a quoted cell may hold line breaks.
    cells: list[str]


@dataclass(frozen=True)
class Header:
    names: list[str]  # Empty where a column has no name.
    line: int
    end: int  # The data begins after this line.
    notes: list[str]


def find_header(sample: list[Row], given: tuple[int, int] | None, unit: str) -> Header:
    """`sample` is the top of the file, and `unit` is "line" or "row"."""
    width = max((len(row.cells) for row in sample), default=0)
    filled = [row for row in sample if any(row.cells)]
    if not filled:
        raise DataError("It is empty; give a table with a row of column names.")
    rows = [row.cells + [""] * (width - len(row.cells)) for row in filled]
    if given is None:
        at = _below_titles(rows)
    elif given[0] in (starts := [row.line for row in filled]):
        at = starts.index(given[0])
    else:
        raise DataError(
            f"{unit.title()} {given[0]} is empty, or not among the first {SAMPLE_ROWS}; give "
            f"`header` (--header) the {unit} of the column names."
        )
    names, extra = filled[at].cells, 0
    if given is None or given[0] < given[1]:
        names, extra = _names(names, rows[at:])
    end = filled[at + extra].end if given is None else max(given[1], filled[at].end)
    notes = [f"The column names are on {unit} {filled[at].line}; what is above was skipped."]
    notes = notes * (at > 0) + [f"The header runs to {unit} {end}."] * (end > filled[at].end)
    names = [" ".join(unicodedata.normalize("NFC", name).split()) for name in names]
    return Header(names, filled[at].line, end, notes)


def _is_number(cell: str) -> bool:
    return re.fullmatch(r"[-+]?[\d.,\s]*\d(e[-+]?\d+)?", cell, re.IGNORECASE) is not None


def _below_titles(rows: list[list[str]]) -> int:
    """The first row that is not a title, a detail of the export, or names of column groups."""
    used = [at for at, cells in enumerate(zip(*rows, strict=True)) if sum(map(bool, cells)) > 1]
    for at, row in enumerate(rows[:-1]):
        texts, below = [cell for cell in row if cell], rows[at + 1]
        if len(texts) == 2 and texts[0].endswith(":") and not texts[1].endswith(":"):
            continue
        # The first column often has no name, when it was a data frame's index.
        if all(row[column] for column in used[1:]) or _is_second_header(row, below):
            return at
        better = (
            all(below[column] for column in used)
            and not any(map(_is_number, below))
            and any(_is_number(cell) for later in rows[at + 2 : at + 7] for cell in later)
        )
        if len(texts) > 2 and not better and 2 * len(texts) > len(used):
            return at
    return 0


def _is_second_header(first: list[str], second: list[str]) -> bool:
    """As SurveyMonkey writes it: each question above, and its items or "Response" below."""
    if not first[0] or second[0] or sum(map(bool, first)) < 2:
        return False
    items = any(below and not above for above, below in zip(first, second, strict=True))
    return bool(_NO_NAME & set(second) - {""}) or (items and not any(map(_is_number, second)))


def _names(own: list[str], rows: list[list[str]]) -> tuple[list[str], int]:
    """The names, and how many more rows belong to the header that begins `rows`."""
    for at, row in enumerate(rows[1:3], 1):
        if any(re.match(r"""\{['"]ImportId""", cell) for cell in row):
            return own, at
    if len(rows) < 2:
        return own, 0
    units = all(re.fullmatch(r"|\(.*\)|\[.*\]", cell) for cell in rows[1])
    units &= not any(cell[:1] in "([" for row in rows[2:] for cell in row if cell)
    if units or _QUALTRICS & set(zip(*rows[:2], strict=True)):
        return own, 1
    if not _is_second_header(*rows[:2]):
        return own, 0
    question, pairs = "", []
    for above, below in zip(*rows[:2], strict=True):
        question = above or question
        pairs.append((question, above if below in _NO_NAME else below))
    seen = Counter(name for _, name in pairs)
    return [
        f"{q}: {name}" if seen[name] > 1 and name not in ("", q) else name for q, name in pairs
    ], 1
