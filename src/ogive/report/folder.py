"""A folder of results. It keeps a record of the files that ogive wrote, and touches no others."""

import hashlib
import json
import os
import secrets
import sys
import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import pandas as pd

from ogive.errors import OgiveError, listing
from ogive.files import write_text
from ogive.report.files import PAGE, fit_files, write_results
from ogive.report.page import Report
from ogive.results.fit import Fit

_RECORD = ".ogive-files.json"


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

    def check(self, tables: Iterable[str], fits: Iterable[str], figures: Iterable[str]) -> None:
        """Refuse a folder that cannot take a report with these results."""
        with self._writing():
            nearest = next(p for p in (self.path, *self.path.parents) if os.path.lexists(p))
            tempfile.TemporaryFile(dir=nearest).close()
            names = [PAGE, *(f"{x}.csv" for x in tables), *(f"{x}.png" for x in figures)]
            for name in names + [name for pair in fit_files(fits) for name in pair]:
                self._check_free(name)

    def write(
        self,
        tables: Mapping[str, pd.DataFrame],
        fits: Mapping[str, Fit],
        describe: Callable[[], Report] | None = None,
        figures: Mapping[str, Callable[[], Any]] | None = None,
    ) -> Path:
        """Write everything aside, and replace an earlier result only once the new one is whole."""
        draft = self._draft()
        try:
            write_results(draft, tables, fits, describe, figures or {})
            with self._writing():
                self._move_in(draft, whole_report=bool(describe or fits))
        except BaseException as error:
            with suppress(OSError):
                draft.rmdir()  # If it is empty.
            kept = f" What had finished is in {str(draft)!r}." * draft.exists()
            if isinstance(error, OgiveError):
                raise OgiveError(f"{error}{kept}") from error
            if isinstance(error, Exception):
                raise OgiveError(f"The report failed ({error!r}).{kept}") from error
            print(kept.strip(), file=sys.stderr)
            raise
        return self.path / PAGE

    def set_aside(self, fits: Mapping[str, Fit]) -> Path:
        """Save fits whose report cannot be made, and return their folder."""
        draft = self._draft()
        for fit, (saved, _) in zip(fits.values(), fit_files(fits), strict=True):
            fit.save(draft / saved)
        return draft

    def _draft(self) -> Path:
        # Not hidden, so that what a killed run had finished can be found.
        return self.path / f"unfinished-{secrets.token_hex(3)}"

    def _move_in(self, draft: Path, whole_report: bool) -> None:
        new = {path.name: _checksum(path) for path in draft.iterdir()}
        for name in new:
            self._check_free(name)
        ours = {name for name in self.record if self._is_ours(name) and not self._is_input(name)}
        stale = sorted(ours - set(new)) * whole_report
        self._note(self.record | dict.fromkeys(new))
        if PAGE in ours and whole_report:  # A page must never stand beside another run's files.
            (self.path / PAGE).unlink()
        for name in sorted(new, key=PAGE.__eq__):
            (draft / name).replace(self.path / name)
        draft.rmdir()
        for name in stale:
            (self.path / name).unlink(missing_ok=True)
        self._note({name: x for name, x in (self.record | new).items() if name not in stale})
        if stale:
            print(f"Removed an earlier run's {listing(stale)}", file=sys.stderr)

    def _note(self, record: Mapping[str, str | None]) -> None:
        write_text(self.path / _RECORD, json.dumps(record, indent=1))
        self.record = dict(record)

    @contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise OgiveError(
                f"Cannot write in {str(self.path)!r} ({error.strerror}); choose another folder."
            ) from error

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
