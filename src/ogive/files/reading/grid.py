"""A file's cells as text, and the way from there to a table."""

import json
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import reduce

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from ogive._runtime.threads import in_threads
from ogive.arrays import Bools, Ints
from ogive.errors import DataError
from ogive.files.reading.header import Header, Row
from ogive.files.reading.totals import total_rows
from ogive.files.reading.values import Column, decimal_marks
from ogive.models.table import ORIGIN, folded


@dataclass(eq=False)
class Grid:
    header: Header
    columns: list[pa.ChunkedArray]
    lines: Ints  # Where each row lies in the file.
    unit: str  # "line" or "row"
    likely_decimal: str | None = None
    notes: list[str] = field(default_factory=list)

    def place(self, row: int) -> str:
        return f"{self.unit} {self.lines[row]}"

    def keep(self, rows: Bools) -> None:
        self.columns = [column.filter(rows) for column in self.columns]
        self.lines = self.lines[rows]


def from_rows(header: Header, rows: Iterable[Row], unit: str) -> Grid:
    """A row of the wrong length is refused, since its cells may lie under the wrong names."""
    width = len(header.names)
    named = max(at for at, name in enumerate(header.names, 1) if name)
    columns: list[list[str]] = [[] for _ in range(width)]
    lines, footer = [], []
    for row in rows:
        if not any(row.cells):
            continue
        if len(row.cells) == 1 < named:
            footer.append(row)
            continue
        if footer or len(row.cells) < named or any(row.cells[width:]):
            row = (*footer, row)[0]
            raise DataError(
                f"{unit.title()} {row.line} ({row.cells[0][:40]!r}...) has {len(row.cells)} "
                f"fields, and the header on {unit} {header.line} has {width}; correct it, or give "
                "`header` or `separator` (--header, --separator)."
            )
        lines.append(row.line)
        for column, cell in zip(columns, row.cells + [""] * (width - named), strict=False):
            column.append(cell)
    arrays = [pa.chunked_array([column], pa.string()) for column in columns]
    notes = [f"Skipped the note on {unit} {row.line}, under the table." for row in footer]
    return Grid(header, arrays, np.array(lines, int), unit, notes=notes)


def to_table(grid: Grid, decimal: str | None, totals: str | None, text: list[str]) -> pd.DataFrame:
    _drop_blank_rows(grid)
    if not len(grid.lines):
        raise DataError(f"It has no rows under the column names on {grid.unit} {grid.header.line}.")
    table, texts = _typed(grid, decimal, text)
    if totals != "keep" and (found := total_rows(table, texts, grid.place, totals == "drop")):
        grid.notes += [f"Skipped the totals on {grid.place(row)}." for row in found]
        grid.keep(~np.isin(np.arange(len(table)), found))
        table, _ = _typed(grid, decimal, text)
    starts = np.append(0, np.flatnonzero(np.diff(grid.lines) != 1) + 1)
    shifts = grid.lines[starts] - starts
    # As text, because pandas copies `attrs` deeply at every step.
    origin = json.dumps([grid.unit, len(table), starts.tolist(), shifts.tolist()])
    table.attrs = {"notes": grid.header.notes + grid.notes, ORIGIN: origin}
    return table


def _drop_blank_rows(grid: Grid) -> None:
    """In a single column a blank is a missing answer, to be counted as one."""
    if len(grid.columns) == 1:
        return
    blank = _blank(grid.columns[0])
    if pc.any(blank).as_py():
        grid.keep(~reduce(pc.and_, map(_blank, grid.columns[1:]), blank).to_numpy())


def _blank(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    return pc.or_(pc.utf8_is_space(cells), pc.equal(pc.binary_length(cells), 0))


def _typed(grid: Grid, decimal: str | None, text: list[str]) -> tuple[pd.DataFrame, pd.Series]:
    """The table, and the distinct texts of its columns."""
    as_text, names = set(map(folded, text)), grid.header.names

    def column_at(at: int) -> Column:
        name = names[at]
        return Column(name or f"column {at + 1}", grid.columns[at], folded(name) in as_text)

    every = zip(names, in_threads(column_at, range(len(names))), strict=True)
    columns = [column for name, column in every if name or not column.empty]
    marks = decimal_marks(columns, decimal, grid.likely_decimal, grid.place)
    values = {at: column.values(marks[at]) for at, column in enumerate(columns)}
    table = pd.DataFrame(values, copy=False)
    table.columns = pd.Index([column.name for column in columns])
    return table, pa.chunked_array([column.texts for column in columns], pa.string()).to_pandas()
