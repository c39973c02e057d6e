"""What a command prints and writes."""

import json
import sys
from argparse import Namespace
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pandas as pd

from ogive.cli import DISAGREE, FINE, UNDECIDED
from ogive.errors import OgiveError
from ogive.files import write_text
from ogive.text import csv_text, records, table_text

VERDICT_CODES = {"agree": FINE, "disagree": DISAGREE, "inconclusive": UNDECIDED}


@dataclass(eq=False)
class Output:
    """One command's results, as text for people, data for --json, and tables for --out."""

    text: list[str] = field(default_factory=list)
    data: dict[str, Any] = field(default_factory=dict)
    tables: dict[str, pd.DataFrame] = field(default_factory=dict)

    def add(
        self,
        name: str,
        table: pd.DataFrame,
        heading: str | None = None,
        shown: pd.DataFrame | None = None,
    ) -> None:
        """A table for --json and --out. With a heading it is printed too, or `shown` is."""
        self.tables[name] = table
        if heading:
            self.text.append(f"{heading}\n{table_text(table if shown is None else shown)}")

    def deliver(self, options: Namespace, inputs: Sequence[str] = ()) -> None:
        """Print first, so that a failure to write loses nothing."""
        if options.json:
            tables = {
                name: records(table) for name, table in self.tables.items() if name not in self.data
            }
            print(json.dumps(self.data | tables, indent=1))
        else:
            print("\n\n".join(self.text))
        if options.out:
            paths = {name: Path(options.out, f"{name}.csv") for name in self.tables}
            for path in paths.values():
                if path.exists() and any(path.samefile(source) for source in inputs):
                    raise OgiveError(
                        f"{str(path)!r} is an input, so it was not replaced; choose another --out."
                    )
            for name, path in paths.items():
                write_text(path, csv_text(self.tables[name]))
            print(f"Wrote the results to {options.out}", file=sys.stderr)
