"""One sheet of a workbook as a grid of text."""

import re
from pathlib import Path

from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum

from ogive.errors import DataError, listing, suggestion
from ogive.files.reading.grid import Grid, from_rows
from ogive.files.reading.header import SAMPLE_ROWS, Row, find_header


def read_workbook(
    path: Path, sheet: str | int | None, header_lines: tuple[int, int] | None, decimal: str | None
) -> Grid:
    try:
        with CalamineWorkbook.from_path(path) as book:
            has_merges = path.suffix.lower() != ".ods"  # Its merged cells cannot be asked for.
            page = book.get_sheet_by_name(_chosen(book, sheet), load_merged_cells=has_merges)
            cells = page.to_python(skip_empty_area=False)
            merged = page.merged_cell_ranges if has_merges else []
    except CalamineError as error:
        raise DataError(f"It is not a whole workbook ({error}); save it again.") from None
    rows = [
        Row(line, line, [_text(value, decimal or ".") for value in row])
        for line, row in enumerate(cells, 1)
    ]
    header = find_header(rows[:SAMPLE_ROWS], header_lines, "row")
    for (top, column), (bottom, _) in merged:  # A cell that is merged down stands in each row.
        if header.end <= top < len(rows) and column < len(rows[top].cells):
            for row in rows[top + 1 : bottom + 1]:
                row.cells[column] = rows[top].cells[column] * any(row.cells)
    return from_rows(header, rows[header.end :], "row")


def _chosen(book: CalamineWorkbook, sheet: str | int | None) -> str:
    names = [own.name for own in book.sheets_metadata if own.typ == SheetTypeEnum.WorkSheet]
    if sheet is None:
        used = [name for name in names if _holds_something(book, name)]
        if len(used) > 1:
            raise DataError(
                f"It has the sheets {listing(used)}; name one, as in sheet={used[0]!r} (--sheet)."
            )
        return (used or book.sheet_names)[0]
    choices = {str(at): name for at, name in enumerate(names, 1)} | {name: name for name in names}
    if str(sheet) not in choices:
        raise DataError(f"It has no sheet {sheet!r}; {suggestion(sheet, names)}")
    return choices[str(sheet)]


def _holds_something(book: CalamineWorkbook, name: str) -> bool:
    return book.get_sheet_by_name(name, load_merged_cells=False).start is not None


def _text(value: object, decimal: str) -> str:
    if not isinstance(value, float):
        return str(value).strip()
    text = repr(value).removesuffix(".0")
    # The cell held a true number, so its three decimals must not pass for thousands.
    return re.sub(r"(\.\d{3})$", r"\g<1>0", text).replace(".", decimal)
