"""Formats that store their columns' types: Parquet, SPSS and Stata."""

import json
from collections import Counter
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa

from ogive.errors import DataError
from ogive.models.table import VALUE_LABELS, Labelled, label

_UNLABELLED_CODES = 10  # A 0 to 10 scale often labels only its ends. With more, it is a number.


def read_parquet(path: Path) -> pd.DataFrame:
    try:
        table = pd.read_parquet(path)
    except pa.ArrowException as error:
        raise DataError(f"It is not a whole Parquet file ({error}); save it again.") from None
    table.attrs = {}
    named = [name for name in table.index.names if name and name not in table.columns]
    return (table.reset_index(named) if named else table).reset_index(drop=True)


def read_labelled(path: Path, encoding: str | None) -> pd.DataFrame:
    """Value labels become ordered categories that keep their codes. Declared gaps become empty."""
    import pyreadstat

    stata = path.suffix.lower() == ".dta"
    meta: Any
    try:
        if stata:
            table, meta = pyreadstat.read_dta(path, encoding=encoding)
        else:  # Only with `user_missing` does it say which labels belong to missing values.
            table, meta = pyreadstat.read_sav(path, encoding=encoding, user_missing=True)
    except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError, UnicodeError) as error:
        raise DataError(
            f"It is not a readable {'Stata' if stata else 'SPSS'} file ({error}); save it again, "
            "or name its `encoding` (--encoding)."
        ) from None
    of_numbers = {}
    for name in table:
        values, labels = table[name], meta.variable_value_labels.get(name, {})
        if values.dtype.kind in "iuf" or stata:  # Stata also labels its missing values .a to .z.
            labels = {code: text for code, text in labels.items() if not isinstance(code, str)}
        for span in meta.missing_ranges.get(name, []):
            values = values.mask(values.between(span["lo"], span["hi"]))
            labels = {c: text for c, text in labels.items() if not span["lo"] <= c <= span["hi"]}
        texts = _distinct_texts(labels)
        unlabelled = set(values.dropna().unique()) - {*labels, ""} if labels else set()
        if len(unlabelled) > _UNLABELLED_CODES:
            of_numbers[name] = texts
        elif labels:
            values = _categories(values, sorted({*labels, *unlabelled}), texts)
        table[name] = values
    if of_numbers:  # As text, because pandas copies `attrs` deeply at every step.
        table.attrs[VALUE_LABELS] = json.dumps(of_numbers)
    return table


def _distinct_texts(labels: dict[Any, str]) -> dict[str, str]:
    """Each code's label, with the code added where two share one."""
    texts = {label(code): label(text) or label(code) for code, text in labels.items()}
    seen = Counter(texts.values())
    return {code: text if seen[text] == 1 else f"{text} ({code})" for code, text in texts.items()}


def _categories(values: pd.Series, codes: list[Any], texts: dict[str, str]) -> pd.Series:
    texts = _distinct_texts({code: texts.get(label(code), "") for code in codes})
    levels = pd.Index([Labelled.of(text, code) for code, text in texts.items()], dtype=object)
    found = pd.Categorical.from_codes(pd.Index(codes).get_indexer(values), levels, ordered=True)
    return pd.Series(found, values.index)
