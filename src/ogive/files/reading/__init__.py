"""`read`: a table from the analyst's own file."""

from collections.abc import Iterable, Sequence
from os import PathLike
from pathlib import Path

import pandas as pd

from ogive import limits
from ogive.errors import DataError, ModelError
from ogive.files.reading.delimited import read_delimited
from ogive.files.reading.grid import to_table
from ogive.files.reading.labelled import read_labelled, read_parquet
from ogive.files.reading.workbook import read_workbook

_WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")


def read(
    path: str | PathLike[str],
    *,
    sheet: str | int | None = None,
    header: int | Sequence[int] | None = None,
    separator: str | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
    totals: str | None = None,
    text: Iterable[str] = (),
) -> pd.DataFrame:
    """Read delimited text, Excel, Parquet, SPSS or Stata. An ambiguous file is refused.

    Args:
        path: The file. Its extension decides the format, and an unknown one means text.
        sheet: A workbook's sheet, by name or counted from 1.
        header: The line of the column names, counted from 1. With two numbers, the lines after
            the first up to the second are skipped.
        separator: One character, or "tab".
        decimal: "." or ",". The other one then separates thousands.
        encoding: Of a file that is not UTF-8, UTF-16 or Windows-1252.
        totals: "keep" or "drop", for rows that look like totals.
        text: Columns that stay text even if they hold only numbers.

    Returns:
        The table. `attrs["notes"]` says which lines were left out, and why.
    """
    if decimal not in (None, ".", ","):
        raise ModelError(f"Give `decimal` as '.' or ',', not {decimal!r}.")
    if totals not in (None, "keep", "drop"):
        raise ModelError(f"Give `totals` as 'keep' or 'drop', not {totals!r}.")
    if not isinstance(path, str | PathLike):
        raise DataError(f"Give the path of a file, not {type(path).__name__}.")
    file, lines = Path(path).expanduser(), _header_lines(header)
    suffix = file.suffix.lower()
    try:
        most = limits.WORKBOOK_BYTES if suffix in _WORKBOOKS else limits.FILE_BYTES
        if (size := file.stat().st_size) > most:
            raise DataError(
                f"It has {size / 1e6:,.0f} MB, and the limit is {most / 1e6:,.0f} MB; keep only "
                "the columns that the model uses, or add equal rows up as counts."
            )
        if suffix in (".parquet", ".pq"):
            return read_parquet(file)
        if suffix in (".sav", ".zsav", ".dta"):
            return read_labelled(file, encoding)
        if suffix in _WORKBOOKS:
            grid = read_workbook(file, sheet, lines, decimal)
        else:
            grid = read_delimited(file, lines, separator, encoding)
        return to_table(grid, decimal, totals, [text] if isinstance(text, str) else list(text))
    except OSError as error:
        problem = f"{error.strerror or error}; check the path."
    except DataError as error:
        problem = str(error)
    raise DataError(f"Cannot read {str(path)!r}: {problem[0].lower()}{problem[1:]}")


def _header_lines(header: int | Sequence[int] | None) -> tuple[int, int] | None:
    if header is None:
        return None
    lines = list(header) if isinstance(header, Sequence) else [header]
    if not lines or not all(isinstance(line, int) and line >= 1 for line in lines):
        raise ModelError(f"Give `header` as a line's number, counted from 1, not {header!r}.")
    return min(lines), max(lines)
