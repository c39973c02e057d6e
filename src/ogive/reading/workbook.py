"""One sheet of a workbook as a grid of text."""

import re
from pathlib import Path

from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, SheetTypeEnum

from ogive.errors import DataError, listing, suggestion
from ogive.reading.grid import Grid, from_rows
from ogive.reading.header import SAMPLE_ROWS, Row, find_header


def read_workbook(
    path: Path, sheet: str | int | None, header_lines: tuple[int, int] | None, decimal: str | None
) -> Grid:
    try:
        with CalamineWorkbook.from_path(path) as book:
            cells = _sheet(book, _chosen(book, sheet)).to_python(skip_empty_area=False)
    except CalamineError as error:
        raise DataError(f"It is not a whole workbook ({error}); save it again.") from None
    rows = [
        Row(line, line, [_text(value, decimal or ".") for value in row])
        for line, row in enumerate(cells, 1)
    ]
    header = find_header(rows[:SAMPLE_ROWS], header_lines, "row")
    return from_rows(header, rows[header.end :], "row")


def _sheet(book: CalamineWorkbook, name: str) -> CalamineSheet:
    return book.get_sheet_by_name(name, load_merged_cells=False)


def _chosen(book: CalamineWorkbook, sheet: str | int | None) -> str:
    names = [own.name for own in book.sheets_metadata if own.typ == SheetTypeEnum.WorkSheet]
    if sheet is None:
        used = [name for name in names if _sheet(book, name).start is not None]
        if len(used) > 1:
            raise DataError(
                f"It has the sheets {listing(used)}; name one, as in sheet={used[0]!r} (--sheet)."
            )
        return (used or book.sheet_names)[0]
    choices = {str(at): name for at, name in enumerate(names, 1)} | {name: name for name in names}
    if str(sheet) not in choices:
        raise DataError(f"It has no sheet {sheet!r}; {suggestion(sheet, names)}")
    return choices[str(sheet)]


def _text(value: object, decimal: str) -> str:
    if not isinstance(value, float):
        return str(value).strip()
    text = repr(value).removesuffix(".0")
    # The cell held a true number, so its three decimals must not pass for thousands.
    return re.sub(r"(\.\d{3})$", r"\g<1>0", text).replace(".", decimal)
