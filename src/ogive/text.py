"""Tables and labels as text. Users' labels stay text, in a terminal and in a spreadsheet."""

import json
from typing import Any

import pandas as pd


def printable(text: object) -> str:
    """Control characters written out, so that a label cannot steer the terminal."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in str(text))


def table_text(table: pd.DataFrame, most: int = 100) -> str:
    """A table for the terminal. Rows past `most` are counted and not shown."""
    shown = table.head(most).rename(index=printable, columns=printable)
    shown = shown.rename_axis([name and printable(name) for name in shown.index.names])
    columns = {at: _formatted(shown.iloc[:, at]) for at in range(shown.shape[1])}
    text = pd.DataFrame(columns).set_axis(shown.columns, axis=1).to_string()
    rest = len(table) - len(shown)
    return f"{text}\n... and {rest:,} more rows" if rest else text


def _formatted(values: pd.Series) -> pd.Series:
    if values.dtype.kind not in "iuf":
        return values.map(printable)
    size = values.abs()
    form = ",.3f" if size.max() < 1000 else ",.1f"
    if (values.dropna() % 1 == 0).all() or str(values.name).startswith("ess"):
        form = ",.0f"
    elif str(values.name) in ("mean", "sd", "estimate", "se") and 0 < size.min() < 0.01:
        form = "#.4g"
    return values.map(lambda value: "-" if pd.isna(value) else format(value, form))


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
        runs = isinstance(value, str) and value.startswith(("=", "+", "-", "@", "\t", "\r"))
        return f"'{value}" if runs else value

    flat = table.reset_index(allow_duplicates=True).rename(columns=inert)
    for at, dtype in enumerate(flat.dtypes):
        if dtype.kind not in "biuf":
            flat.isetitem(at, flat.iloc[:, at].map(inert))
    return flat.to_csv(index=False, lineterminator="\n")
