"""CSV and TSV files as a grid of text."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path

import numpy as np
import pyarrow as pa
from charset_normalizer import from_bytes
from pyarrow import csv as arrow_csv

from ogive import limits
from ogive.errors import DataError, ModelError
from ogive.files.reading.grid import Grid, from_rows
from ogive.files.reading.header import SAMPLE_ROWS, Row, find_header

# Among all code pages, a short Western file is often taken for a Baltic or Arabic one.
_ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252"]
_SEPARATORS = "\t;,|"  # Ties go to the first: with "1,5;2,5" the commas are decimal.
_SAMPLE_CHARACTERS = 2_000_000


def read_delimited(
    path: Path, header_lines: tuple[int, int] | None, separator: str | None, encoding: str | None
) -> Grid:
    with path.open("rb") as file:
        data = file.read(limits.FILE_BYTES)
    text, notes = _decoded(data, encoding)
    del data
    if "\r" in text:
        text = text.replace("\r\n", "\n").replace("\r", "\n")
    if text[:1000].count("\0") > len(text[:1000]) / 20:
        raise DataError(
            "It is not plain text; give the file its proper extension, such as .xlsx, or name "
            "its `encoding` (--encoding)."
        )
    if hint := re.match(r'"?sep=(.)"?.*', text[:200]):  # Excel's own convention.
        text, separator = text[hint.end() :], separator or hint[1]
    sample = text[: text.find("\n", _SAMPLE_CHARACTERS) + 1 or None]
    separator = _separator(sample, separator)
    header = find_header(list(islice(_rows(sample, separator), SAMPLE_ROWS)), header_lines, "line")
    start = 0
    for _ in range(header.end):
        start = text.find("\n", start) + 1 or len(text)
    if "NA" in text and _quotes_its_text(text[:start], separator):
        text = text[:start] + _without_bare_na(text[start:], separator)
    columns = _regular_columns(text, start, separator, len(header.names))
    if columns:
        lines = np.arange(header.end + 1, header.end + 1 + len(columns[0]), dtype=np.uint32)
        grid = Grid(header, columns, lines, "line")
    else:
        grid = from_rows(header, _rows(text[start:], separator, header.end), "line")
    grid.notes[:0] = notes
    grid.likely_decimal = "." if separator == "," and len(header.names) > 1 else None
    return grid


def _decoded(data: bytes, encoding: str | None) -> tuple[str, list[str]]:
    found = from_bytes(
        data,
        cp_isolation=[encoding] if encoding else _ENCODINGS,
        threshold=np.inf,  # A table is not prose, so nothing counts as too untidy.
        chunk_size=1,  # Nor is it scored as prose: of the encodings that fit, Unicode comes first.
        preemptive_behaviour=False,
    ).best()
    if found is None:
        raise DataError(
            f"It is not text in {encoding or 'UTF-8, UTF-16 or Windows-1252'}; name its "
            "`encoding` (--encoding), or save it as UTF-8."
        )
    guessed = found.encoding == "cp1252" and not encoding
    return str(found), ["Read as Windows-1252; if names look wrong, give `encoding`."] * guessed


def _separator(sample: str, given: str | None) -> str:
    """The one that splits the most lines into the same number of fields."""
    if given is not None:
        given = "\t" if given in ("tab", r"\t") else given
        if not (isinstance(given, str) and len(given) == 1 and given.isascii()) or given in '"\n\r':
            raise ModelError(f"Give `separator` as one character or 'tab', not {given!r}.")
        return given
    lines = re.sub(r'"[^"]*"', "_", sample[:200_000]).split("\n")
    lines = [line for line in lines if line.strip()][:SAMPLE_ROWS]

    def agreement(separator: str) -> int:
        fields = Counter(line.count(separator) for line in lines)
        return max((seen for count, seen in fields.items() if count), default=0)

    best = max(_SEPARATORS, key=agreement)
    # In a single column of numbers such as 1,5 the name has no comma, and no line has two.
    one_column = all(re.fullmatch(r"\s*-?[\d.]+(,\d+)*\s*", line) for line in lines[1:])
    return ";" if lines and best == "," and "," not in lines[0] and one_column else best


def _quotes_its_text(header: str, separator: str) -> bool:
    """Whether the column names are quoted even where they need not be, as R writes them."""
    names = header.rstrip("\n").rpartition("\n")[2]
    quoted = re.fullmatch(rf'("([^"]|"")*"({re.escape(separator)}|$))+', names)
    plain = any(re.fullmatch(r'"[\w.]+"', name) for name in names.split(separator))
    return quoted is not None and plain


def _without_bare_na(body: str, separator: str) -> str:
    """In a file that quotes its text, NA without quotes is a gap."""
    parts, edge = body.split('"'), f"[^{re.escape(separator)}\n]"
    outside = re.sub(f"(?<!{edge})NA(?!{edge})", "", '"'.join(parts[::2]))
    parts[::2] = outside.split('"')
    return '"'.join(parts)


def _rows(text: str, separator: str, before: int = 0) -> Iterator[Row]:
    text = re.sub(f'" +(?={re.escape(separator)}|$)', '"', text, flags=re.MULTILINE)
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True, strict=True)
    line = before + 1
    try:
        for cells in reader:
            yield Row(line, before + reader.line_num, [cell.strip() for cell in cells])
            line = before + reader.line_num + 1
    except csv.Error:
        raise DataError(
            f"A quotation mark on line {line} does not close at the end of its field; close it, "
            'and write a quotation mark inside a field as "".'
        ) from None


def _regular_columns(text: str, start: int, separator: str, width: int) -> list[pa.ChunkedArray]:
    """The columns, read quickly, if every line is one whole row; otherwise none."""
    if text.find('"', start) >= 0 and text.find(f'{separator} "', start) >= 0:
        return []
    names = [str(at) for at in range(width)]
    with suppress(pa.ArrowInvalid):
        table = arrow_csv.read_csv(
            pa.BufferReader(pa.py_buffer(text.encode())[len(text[:start].encode()) :]),
            arrow_csv.ReadOptions(column_names=names),
            arrow_csv.ParseOptions(delimiter=separator, ignore_empty_lines=False),
            arrow_csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
        )
        if len(table) == text.count("\n", start) + (not text.endswith("\n")):
            return table.columns
    return []
