"""Tables and labels as text. Users' labels stay text, in a terminal and in a spreadsheet."""

import html
import json
from collections.abc import Iterable
from typing import Any

import pandas as pd

from ogive._runtime.process_state import SharedChange
from ogive.quoting import printable

# A column of estimates shows significant digits once it has a value below this.
_SMALL = {"mean": 0.01, "sd": 0.01, "estimate": 0.01, "se": 0.01, "lower": 0.001, "upper": 0.001}
_RUNNABLE = ("=", "+", "-", "@", "\t", "\r")  # A spreadsheet takes these to begin a formula.
_wide_characters = SharedChange(lambda: pd.option_context("display.unicode.east_asian_width", True))


def in_order(table: pd.DataFrame, column: str = "rank") -> pd.DataFrame:
    """`sort_values` fails where a factor shares the column's name, as an academic rank does."""
    return table.iloc[table[column].argsort(kind="stable")]


def table_text(table: pd.DataFrame, most: int = 100) -> str:
    """A table for the terminal. Rows past `most` are counted and not shown."""
    with _wide_characters:
        text = as_text(table.head(most)).to_string()
    rest = len(table) - most
    return f"{text}\n... and {rest:,} more rows" if rest > 0 else text


def notebook_html(lines: Iterable[str], table: pd.DataFrame | None = None, most: int = 40) -> str:
    """Sentences and then a table, the first sentence in bold."""
    first, *others = (html.escape(printable(line)) for line in lines)
    parts = [f"<p><b>{first}</b></p>", f"<p>{'<br>'.join(others)}</p>"]
    if table is not None:
        shown = as_text(table.head(most))
        if shown.index.nlevels == 1:  # The index's name then shares the row of the columns' names.
            shown = shown.rename_axis(index=None, columns=shown.index.name)
        parts.append(shown.to_html(border=0, escape=True, sparsify=False))
        parts += [f"<p>... and {len(table) - most:,} more rows</p>"] * (len(table) > most)
    # These classes keep a notebook from reading $x_$ as mathematics.
    return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(parts)}</div>'


def as_text(table: pd.DataFrame) -> pd.DataFrame:
    """The table with its numbers rounded for reading, and its labels printable."""
    shown = table.rename(index=printable, columns=printable)
    shown = shown.rename_axis([name and printable(name) for name in shown.index.names])
    columns = {at: _formatted(shown.iloc[:, at]) for at in range(shown.shape[1])}
    return pd.DataFrame(columns).set_axis(shown.columns, axis=1)


def _formatted(values: pd.Series) -> pd.Series:
    if values.dtype.kind not in "iuf":
        return values.map(printable)
    name, size = str(values.name), values.abs()
    form = ",.3f" if size.max() < 1000 else ",.1f"
    # Estimates can be in any unit, and one column holds several.
    small = _SMALL.get(name, 0)
    uneven = small and size.max() >= 1000 and size.min() < 100
    tiny = 0 < size.min() < small or (0 < size.max() < 0.001 and not name.startswith("p"))
    if ((values.dropna() % 1 == 0).all() and not name.startswith("p")) or name.startswith("ess"):
        form = ",.0f"
    elif name.startswith("value_"):  # Each row has a unit of its own.
        form = "#.5g"
    elif tiny or uneven:
        form = "#.4g"

    def written(value: float) -> str:
        return format(value, ",.1f" if form == "#.4g" and abs(value) >= 1000 else form)

    return values.map(lambda value: "-" if pd.isna(value) else written(value))


def records(table: pd.DataFrame) -> list[dict[str, Any]]:
    """A table as plain data for JSON. What is not finite becomes None."""
    flat = table.reset_index(allow_duplicates=True)
    flat = flat.loc[:, ~flat.columns.duplicated(keep="last")].assign(
        **({"level": table.index} if table.index.name in table.columns else {})
    )
    return json.loads(flat.to_json(orient="records", double_precision=15))


def csv_text(table: pd.DataFrame) -> str:
    """A table as CSV. A leading apostrophe keeps a spreadsheet from running a label."""

    def inert(value: Any) -> Any:
        return f"'{value}" if isinstance(value, str) and value.startswith(_RUNNABLE) else value

    flat = table.reset_index(allow_duplicates=True).rename(columns=inert)
    for at, dtype in enumerate(flat.dtypes):
        if dtype.kind not in "biuf":
            flat.isetitem(at, flat.iloc[:, at].map(inert))
    return flat.to_csv(index=False, lineterminator="\n")


def from_csv(label: str) -> str:
    """A label as it was before `csv_text`."""
    return label[1:] if label.startswith("'") and label[1:].startswith(_RUNNABLE) else label


def as_json(content: Any) -> str:
    """With arrays as nested lists."""
    return json.dumps(content, default=lambda array: array.tolist())
