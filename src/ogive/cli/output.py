"""What a command prints and writes. The report is slow to import, so only --out imports it."""

import json
import os
import sys
from argparse import Namespace
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from ogive.cli import DISAGREE, FINE, UNDECIDED
from ogive.errors import OgiveError
from ogive.files.folder import PAGE, Folder
from ogive.quoting import printable
from ogive.results.fit import Fit
from ogive.results.loo import Loo
from ogive.text import records, table_text

if TYPE_CHECKING:
    from ogive.report.page import Report

VERDICT_CODES = {"agree": FINE, "disagree": DISAGREE, "inconclusive": UNDECIDED}
VERDICT_CODES |= {
    "calibrated": FINE,
    "miscalibrated": DISAGREE,
    "same": FINE,
    "different": DISAGREE,
}


def check_out(
    options: Namespace,
    inputs: Sequence[str],
    tables: Iterable[str],
    fits: Iterable[str],
    figures: Iterable[str] = (),
) -> None:
    """Refuse an --out that cannot take these results. Call this before sampling."""
    if options.out:
        from ogive.report.files import file_names
        from ogive.report.findings import TABLES

        Folder(options.out, inputs).check(file_names([*TABLES, *tables], fits, figures))


@contextmanager
def keeping(options: Namespace, fits: Mapping[str, Fit]) -> Iterator[None]:
    """Around the work that follows sampling: if it fails, --out still gets the fits."""
    try:
        yield
    except BaseException:
        if options.out:
            from ogive.report.files import write_results

            write_results(place := Folder(options.out).aside(), {}, fits)
            print(printable(f"ogive: The finished fit is in {place}"), file=sys.stderr)
        raise


@dataclass(eq=False)
class Output:
    """One command's results: text for people, data for --json, and the rest for --out."""

    text: list[str] = field(default_factory=list)
    data: dict[str, Any] = field(default_factory=dict)
    tables: dict[str, pd.DataFrame] = field(default_factory=dict)
    headings: dict[str, str] = field(default_factory=dict)
    fits: dict[str, Fit] = field(default_factory=dict)
    figures: dict[str, Callable[[], Any]] = field(default_factory=dict)
    report: Callable[[], "Report"] | None = None
    result: Any = None  # If given, its fits are written in place of `fits`.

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
            self.headings[name] = heading
            self.text.append(f"{heading}\n{table_text(table if shown is None else shown)}")

    def report_on(self, result: Any, factor: str | None = None, loo: Loo | None = None) -> None:
        """Have --out write the report on a result, and its fits."""

        def described() -> "Report":
            from ogive.report.contents import describe

            report = describe(result, factor, loo)
            report.captions = self.headings
            # The reader's notes, on lines that never reached the table, are the command's to add.
            for _, blocks in report.methods[:1]:
                blocks[0] = [*self.data.get("notes", ())] or blocks[0]
            return report

        self.result, self.report = result, described

    def deliver(self, options: Namespace, inputs: Sequence[str] = (), beside: bool = False) -> None:
        """Print, and then write over the earlier result or `beside` it, even if printing fails."""
        try:
            if options.json:
                tables = {k: records(x) for k, x in self.tables.items() if k not in self.data}
                print(json.dumps(self.data | tables, indent=1), flush=True)
            else:
                print("\n\n".join(self.text), flush=True)
        except OSError as error:
            # Python would otherwise try the rest of the text again at exit.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            if isinstance(error, BrokenPipeError):
                raise
            raise OgiveError(
                f"Cannot print the results ({error.strerror}); free some space, or send them "
                "elsewhere."
            ) from error
        finally:
            if options.out:
                self._write(options, inputs, beside)

    def _write(self, options: Namespace, inputs: Sequence[str], beside: bool) -> None:
        from ogive.report import origin
        from ogive.report.contents import fits_of
        from ogive.report.files import write_results

        def signed() -> "Report":
            assert self.report
            report, scheduler = self.report(), getattr(options, "scheduler", None)
            if inputs:
                report.origin["From"] = ", ".join(Path(path).name for path in inputs)
            report.origin["Command"] = origin.command(options.words, scheduler)
            return report

        fits = self.fits if self.result is None else fits_of(self.result)
        folder = Folder(options.out, inputs)
        with folder.replacing(beside) as draft:
            write_results(draft, self.tables, fits, signed if self.report else None, self.figures)
        where = f"{options.out}; open {folder.path / PAGE}" if self.report else options.out
        print(printable(f"Wrote the results to {where}"), file=sys.stderr)


def noted(result: Any, fits: Mapping[str, Fit]) -> Output:
    """A result as text and as data, with how its fits' table was understood."""
    notes = [note for fit in list(fits.values())[:1] for note in fit.notes]
    text = [str(result), "\n".join(map(printable, notes))]
    return Output(text, result.to_dict() | {"notes": notes})
