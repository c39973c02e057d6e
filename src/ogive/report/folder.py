"""A folder of results. It keeps a record of the files that ogive wrote, and touches no others."""

import hashlib
import json
import os
import re
import sys
import tempfile
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from ogive.errors import OgiveError, listing
from ogive.files import replacing, write_text
from ogive.report.page import Report, render
from ogive.results.fit import Fit
from ogive.text import csv_text

PAGE, _RECORD = "report.html", ".ogive-files.json"
MOST_CSV_NUMBERS = 5_000_000  # About 60 MB. Past this, only the netCDF file holds the draws.


def fit_files(labels: Iterable[str]) -> list[tuple[str, str]]:
    """The names of each fit's netCDF file and CSV of draws. No label can leave the folder."""
    ends: list[str] = []
    for label in labels:
        end = "-" + re.sub("[^a-z0-9]+", "-", label.lower())[:60].strip("-") if label else ""
        while end in ends or end == "-":
            end += f"-{len(ends) + 1}"
        ends.append(end)
    return [(f"fit{end}.nc", f"draws{end}.csv") for end in ends]


def write_draws(fit: Fit, path: Path) -> None:
    """A row for each draw, in the layout that `validate` reads."""
    chains, draws, size = fit.values.shape
    flag = "" if fit.converged else ",False"
    names = ["draw", *fit.names] + ["converged"] * (not fit.converged)
    header = csv_text(pd.DataFrame(columns=names).rename_axis("chain")).rstrip("\n")
    numbers = np.indices((chains, draws)).reshape(2, -1).T
    rows = np.hstack([numbers, fit.values.reshape(-1, size)])
    with replacing(path) as temporary, temporary.open("w", encoding="utf-8", newline="") as file:
        # Several times quicker than pandas.
        np.savetxt(file, rows, "%d,%d" + ",%.10g" * size + flag, header=header, comments="")


class Folder:
    def __init__(self, path: str | os.PathLike[str], inputs: Sequence[str] = ()) -> None:
        self.path, self.inputs = Path(path), inputs
        # Each file's checksum. None stands for a file that is being written.
        self.record: dict[str, str | None] = {}
        try:
            found = json.loads((self.path / _RECORD).read_text(encoding="utf-8"))
            self.record = {name: x for name, x in found.items() if name == Path(name).name}
        except (OSError, ValueError, AttributeError):  # Without a record, no file counts as ours.
            pass

    def check(self, tables: Iterable[str] = (), fits: Iterable[str] = ()) -> None:
        """Refuse a folder that cannot take a report with these tables and fits."""
        try:
            nearest = next(p for p in (self.path, *self.path.parents) if os.path.lexists(p))
            tempfile.TemporaryFile(dir=nearest).close()
            names = [PAGE, *(f"{name}.csv" for name in tables)]
            for name in names + [name for pair in fit_files(fits) for name in pair]:
                self._check_free(name)
        except OSError as error:
            raise OgiveError(
                f"Cannot write in {str(self.path)!r} ({error.strerror}); choose another folder."
            ) from error

    def write(
        self,
        tables: Mapping[str, pd.DataFrame],
        fits: Mapping[str, Fit] | None = None,
        describe: Callable[[], Report] | None = None,
    ) -> Path:
        """Write the fits and the tables, and only then the page, which cannot cost them."""
        written: dict[str, str] = {}  # What each file holds.
        errors: list[OgiveError] = []

        def put(name: str, what: str, write: Callable[[Path], None]) -> None:
            try:
                self.put(name, write)
                written[name] = what
            except OgiveError as error:  # The other files can still be written.
                errors.append(error)

        def put_tables(named: Mapping[str, pd.DataFrame]) -> None:
            for name, table in named.items():
                if f"{name}.csv" not in written:
                    what = f"A table of {len(table):,} rows."
                    put(f"{name}.csv", what, partial(write_text, text=csv_text(table)))

        fits = fits or {}
        for fit, (saved, draws) in zip(fits.values(), fit_files(fits), strict=True):
            small = fit.draws.values.size <= MOST_CSV_NUMBERS
            rest = f" With over {MOST_CSV_NUMBERS:,} numbers, its draws have no CSV." * (not small)
            put(saved, f"The whole fit, for ogive.load and ArviZ.{rest}", fit.save)
            if small:
                put(draws, "A row for each draw.", partial(write_draws, fit))
        put_tables(tables)
        if describe:
            unwritten = bool(errors)
            try:
                report = describe()
                put_tables(report.tables)
                report.add_remaining(tables)
                put(PAGE, "", partial(write_text, text=render(report, written)))
            except Exception as error:  # Whatever it was, the user must hear what was kept.
                errors.append(
                    OgiveError(
                        f"The report failed ({error!r}); take the tables and the fits from "
                        f"{str(self.path)!r}."
                    )
                )
            # An earlier fit stays for as long as the new one could not be written.
            self._remove(({PAGE} if unwritten else set(self.record)) - set(written))
        if errors:
            raise errors[0]
        return self.path / PAGE

    def put(self, name: str, write: Callable[[Path], None]) -> None:
        self._check_free(name)
        earlier = self.record.get(name)
        self._note(name, None)
        try:
            write(self.path / name)
            earlier = _checksum(self.path / name)
        finally:
            self._note(name, earlier)

    def _note(self, name: str, checksum: str | None) -> None:
        self.record[name] = checksum
        write_text(self.path / _RECORD, json.dumps(self.record, indent=1))

    def _remove(self, names: set[str]) -> None:
        stale = sorted(name for name in names if self._is_ours(name) and not self._is_input(name))
        for name in stale:
            (self.path / name).unlink()
            del self.record[name]
        if stale:
            write_text(self.path / _RECORD, json.dumps(self.record, indent=1))
            print(f"Removed an earlier run's {listing(stale)}", file=sys.stderr)

    def _is_input(self, name: str) -> bool:
        path = self.path / name
        return path.exists() and any(os.path.exists(x) and path.samefile(x) for x in self.inputs)

    def _is_ours(self, name: str) -> bool:
        path = self.path / name
        known = name in self.record and path.is_file()
        return known and self.record[name] in (None, _checksum(path))

    def _check_free(self, name: str) -> None:
        shown = repr(str(self.path / name))
        if self._is_input(name):
            raise OgiveError(
                f"{shown} is an input, which is never replaced; choose another folder."
            )
        if os.path.lexists(self.path / name) and not self._is_ours(name):
            raise OgiveError(
                f"{shown} was not written by ogive, or has been changed since; move it, or choose "
                "another folder."
            )


def _checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
