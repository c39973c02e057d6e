"""A column of text as numbers or as labels. Work is done once for each distinct text."""

from collections.abc import Callable
from contextlib import suppress

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from ogive.arrays import Bools
from ogive.errors import DataError
from ogive.models.table import NOT_A_NUMBER

_OTHER = {".": ",", ",": "."}
_GAPS = " '\u2019"  # Between thousands, whatever the decimal mark.
_SAMPLE = 10_000
_EMPTY = pa.array(["", "NA"])


def _number_pattern(mark: str) -> str:
    group = f"[{_OTHER[mark]}{_GAPS}]"
    whole = rf"(\d+|[1-9]\d{{0,2}}({group}\d{{3}})+|[1-9]\d?(,\d\d)+,\d{{3}})"
    return rf"^[-+]?({whole}([{mark}]\d*)?|[{mark}]\d+)([eE][-+]?\d+)?$"


def _matches(texts: pa.Array, pattern: str) -> Bools:
    return pc.match_substring_regex(texts, pattern).to_numpy(zero_copy_only=False)


class Column:
    """`marks` are the decimal marks under which its numbers can be read."""

    def __init__(self, name: str, cells: pa.ChunkedArray, as_text: bool) -> None:
        self.name, self.marks, self.empty, self.doubt = name, {"."}, False, -1
        self.cells, self.texts = cells, pa.array([], pa.string())
        self.numbers = None if as_text else _whole_numbers(cells)
        if self.numbers is not None:
            self.marks = set(_OTHER)
            return
        self.numbers = None if as_text else _measurements(cells)
        if self.numbers is not None:
            return
        coded = cells.dictionary_encode().combine_chunks()
        self.codes, self.written = coded.indices.to_numpy(), coded.dictionary
        texts = pc.replace_substring_regex(coded.dictionary, "[\xa0\u2009\u202f]", " ")
        self.texts = pc.utf8_trim_whitespace(pc.replace_substring(texts, "\0", ""))
        self.texts = pc.utf8_normalize(self.texts, "NFC")
        self.blank = _matches(self.texts, "^$")
        self.empty = bool(self.blank.all())
        self.absent = self.blank | _matches(self.texts, f"(?i)^({NOT_A_NUMBER})$")
        # Full-width digits and typographic signs become plain ones.
        self.plain = pc.replace_substring_regex(
            pc.utf8_normalize(self.texts, "NFKC"), "^[\u2212\u2013]", "-"
        )
        self.reads = {mark: _matches(self.plain, _number_pattern(mark)) for mark in _OTHER}
        numbers = self.reads["."] | self.reads[","]
        self.labels = as_text or not numbers.any() or 2 * numbers.sum() < (~self.absent).sum()
        self.marks = {m for m in _OTHER if self.labels or (self.reads[m] == numbers).all()}
        doubtful = numbers & _matches(self.plain, "[.,]")
        if not self.labels and len(self.marks) == 2 and doubtful.any():
            self.doubt = int(doubtful[self.codes].argmax())

    @property
    def has_point_thousands(self) -> bool:
        """A program that writes 49 for 49.000 would not write 1.200 for 1.2."""
        return bool(
            _matches(self.plain, r"\.\d\d0$").any() and _matches(self.plain, r"^\d+$").any()
        )

    def values(self, mark: str) -> pd.Series:
        if self.numbers is not None:
            # Joined by NumPy, because Arrow's own arrays are read-only.
            parts = [part.to_numpy(zero_copy_only=False) for part in self.numbers.chunks]
            return pd.Series(np.concatenate(parts), copy=False)
        texts = self.texts
        if not self.labels:
            numbers = self.reads[mark]
            plain = pc.replace_substring_regex(self.plain, rf"[{_OTHER[mark]}{_GAPS}]|^\+", "")
            plain = pc.replace_substring(plain, mark, ".")
            if (numbers | self.absent).all() and (found := _lossless(plain, numbers)) is not None:
                return pd.Series(found[self.codes], copy=False)
            texts = pc.if_else(numbers, plain, texts)
        elif _matches(texts, "(?i)^(true|false)$").all():
            return pd.Series(_matches(texts, "(?i)true")[self.codes])
        texts = pc.if_else(self.blank, None, texts)
        if texts.equals(self.written):
            return self.cells.cast(pa.large_string()).to_pandas()
        return texts.cast(pa.large_string()).take(self.codes).to_pandas()


def _lossless(plain: pa.Array, numbers: Bools) -> np.ndarray | None:
    """The numbers, unless they may be labels that would change or merge, as 007 or 1.10 and 1.1."""
    own = plain.filter(numbers)
    if _matches(own, r"^-?(0\d|\d{16,}$)").any():
        return None
    values = own.cast(pa.float64()).to_numpy()
    spellings = pc.replace_substring_regex(own, r"^-?(0)(\.0*)?$|\.0*$", r"\1")  # 8.0 is 8.
    if len(pd.unique(values + 0.0)) < len(pc.unique(spellings)):
        return None
    if numbers.all() and _matches(own, r"^-?\d+$").all():
        return values.astype(np.int64)
    result = np.full(len(numbers), np.nan)
    result[numbers] = values
    return result


def _whole_numbers(cells: pa.ChunkedArray) -> pa.ChunkedArray | None:
    """A column of bare digits and gaps, which needs no look at each distinct text."""
    digits = pc.ascii_is_decimal(cells)
    if not pc.any(digits).as_py():
        return None
    if not pc.all(digits).as_py():
        if not pc.all(pc.or_(digits, pc.is_in(cells, _EMPTY))).as_py():
            return None
        cells = pc.if_else(digits, cells, None)
    length = pc.binary_length(cells)
    longest = pc.max(length).as_py()
    padded = (
        longest > 1 and pc.any(pc.and_(pc.starts_with(cells, "0"), pc.greater(length, 1))).as_py()
    )
    return None if longest > 15 or padded else cells.cast(pa.int64())


def _measurements(cells: pa.ChunkedArray) -> pa.ChunkedArray | None:
    """A long column of plain decimals, which has too many distinct texts to look at each."""
    sample = pc.unique(cells[:_SAMPLE])
    if len(sample) < _SAMPLE / 2 or not _matches(sample, r"\.(\d\d?|\d{4,})$|^-?0\.").any():
        return None
    with suppress(pa.ArrowInvalid):
        values = pc.if_else(pc.is_in(cells, _EMPTY), None, cells).cast(pa.float64())
        # One number can have two spellings only if some, and not all, are padded with zeros.
        padded = pc.and_not(pc.ends_with(cells, "0"), pc.ends_with(cells, ".0"))
        if not pc.any(pc.match_substring_regex(cells.filter(padded), r"\.\d+$")).as_py():
            return values
        point = pc.find_substring(cells, ".")
        places = pc.subtract(pc.binary_length(cells), point).filter(pc.is_valid(values))
        if len(pc.unique(places)) == 1:
            return values
    return None


def decimal_marks(
    columns: list[Column], given: str | None, likely: str | None, place: Callable[[int], str]
) -> list[str]:
    """Each column's mark: by its own numbers, else by the other columns', else by the format.

    Where the other columns and the format disagree, neither decides: "1,2" may be two ticked boxes.
    """
    if given:
        return [given] * len(columns)
    evidence = {mark for column in columns if len(column.marks) == 1 for mark in column.marks}
    marks = []
    for column in columns:
        choices = column.marks
        if not choices:  # It mixes 1.5 and 1,5. The rarer ones stay text, and are named if used.
            choices = {max(_OTHER, key=lambda mark: column.reads[mark].sum())}
        elif column.doubt >= 0 and len(evidence) == 1 and likely in (None, *evidence):
            choices = evidence
        elif column.doubt >= 0 and likely and not (evidence or column.has_point_thousands):
            choices = {likely}
        elif column.doubt >= 0:
            value = column.texts[column.codes[column.doubt]].as_py()
            raise DataError(
                f"Column {column.name!r} has {value!r} on {place(column.doubt)}, which may be a "
                "decimal or have a thousands separator; give the decimal mark as decimal='.' or "
                "decimal=',' (--decimal)."
            )
        marks.append(max(choices))
    return marks
