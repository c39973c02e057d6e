"""Tables cut to the width of a sheet of paper."""

import pandas as pd
import wcwidth

from ogive.text import as_text
from ogive.text.words import widest, words_of

_PAGE = 98  # Digits across A4, at the size that tables are printed.
_PADDING = 1.6
_WRAPS_AT = 16  # A longer text takes several lines.


def pieces(table: pd.DataFrame) -> list[pd.DataFrame]:
    """The table as text. One that is too wide is cut in pieces, which each have the rows' names."""
    text = as_text(table)
    names = [text.index.get_level_values(at) for at in range(text.index.nlevels)]
    room = _PAGE - sum(map(_width, names))
    parts: list[list[int]] = [[]]
    used = 0.0
    for at, (_, column) in enumerate(text.items()):
        width = _width(column)
        if parts[-1] and used + width > room:
            parts.append([])
            used = 0.0
        parts[-1].append(at)
        used += width
    return [text.iloc[:, part] for part in parts]


def is_long(text: object) -> bool:
    """Whether a cell may take several lines."""
    return wcwidth.width(str(text)) > _WRAPS_AT


def _width(column: pd.Series | pd.Index) -> float:
    """A heading may break after each underscore, and a long text between its words."""
    texts = [*str(column.name).split("_"), *map(str, column)]
    longest_word = widest(word for text in texts if is_long(text) for word in words_of(text))
    return max(min(widest(texts), _WRAPS_AT), longest_word) + _PADDING
