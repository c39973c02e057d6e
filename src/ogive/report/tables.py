"""Tables cut to the width of a sheet of paper."""

import pandas as pd
import wcwidth

from ogive.text import as_text

_PAGE = 96  # Digits across A4, at the size that tables are printed.
_PADDING = 2
_WRAPS_AT = 16  # A longer text takes several lines.


def pieces(table: pd.DataFrame) -> list[pd.DataFrame]:
    """The table as text. One that is too wide is cut in pieces, which each have the rows' names."""
    text = as_text(table)
    names = text.index.to_frame(allow_duplicates=True)
    room = _PAGE - sum(_width(column) for _, column in names.items())
    parts: list[list[int]] = [[]]
    used = 0
    for at, (_, column) in enumerate(text.items()):
        width = _width(column)
        if parts[-1] and used + width > room:
            parts.append([])
            used = 0
        parts[-1].append(at)
        used += width
    return [text.iloc[:, part] for part in parts]


def is_long(text: object) -> bool:
    """Whether a cell may take several lines."""
    return wcwidth.width(str(text)) > _WRAPS_AT


def _width(column: pd.Series) -> int:
    """A heading may break after each underscore."""
    texts = [*str(column.name).split("_"), *map(str, column)]
    return min(max(map(wcwidth.width, texts)), _WRAPS_AT) + _PADDING
