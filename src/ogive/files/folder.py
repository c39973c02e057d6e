"""A folder of results. It keeps a record of the files that ogive wrote, and touches no others."""

import hashlib
import json
import os
import secrets
import sys
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from ogive._runtime.atomic import write_text
from ogive.errors import OgiveError, listing

PAGE, _RECORD = "report.html", ".ogive-files.json"
Record = dict[str, list[str]]  # Each file's checksum; while it is replaced, the old and the new.


class Folder:
    def __init__(self, path: str | os.PathLike[str], inputs: Sequence[str] = ()) -> None:
        self.path, self.inputs = Path(path).expanduser(), [Path(x).expanduser() for x in inputs]

    def check(self, names: Iterable[str]) -> None:
        """Refuse a folder that cannot take these files."""
        with self._explained():
            nearest = next(p for p in (self.path, *self.path.parents) if os.path.lexists(p))
            tempfile.TemporaryFile(dir=nearest).close()
            record = self._record()
            for name in names:
                self._check_free(name, record)

    def aside(self) -> Path:
        """A new folder within. It is not hidden, so what a killed run had finished can be found."""
        return self.path / f"unfinished-{secrets.token_hex(3)}"

    @contextmanager
    def replacing(self, beside: bool = False) -> Iterator[Path]:
        """A folder to write, whose files take the earlier result's place once all are whole.

        With `beside`, the earlier result's other files stay.
        """
        draft = self.aside()
        try:
            yield draft
            with self._explained():
                self._move_in(draft, beside)
        except BaseException as error:
            with suppress(OSError):
                draft.rmdir()  # If it is empty.
            kept = f" What had finished is in {str(draft)!r}." * draft.exists()
            if isinstance(error, OgiveError):
                raise type(error)(f"{error}{kept}") from error
            if isinstance(error, Exception):
                raise OgiveError(f"The report failed ({error!r}).{kept}") from error
            print(kept.strip(), file=sys.stderr)
            raise

    def _move_in(self, draft: Path, beside: bool) -> None:
        new, record = {path.name: [_checksum(path)] for path in draft.iterdir()}, self._record()
        for name in new:
            self._check_free(name, record)
        earlier = [] if beside else sorted(record.keys() - new.keys())
        earlier = [x for x in earlier if self._is_ours(x, record) and not self._is_input(x)]
        fits = [name for name in earlier if name.endswith(".nc")]  # They may have taken hours.
        stale = [name for name in earlier if name not in fits]
        self._note(record | {name: record.get(name, []) + own for name, own in new.items()})
        # The page goes first and comes last, so that it never stands beside another run's files.
        for name in [PAGE] * (PAGE in new) + stale:
            (self.path / name).unlink(missing_ok=True)
        for name in sorted(new, key=PAGE.__eq__):
            (draft / name).replace(self.path / name)
        draft.rmdir()
        self._note({name: own for name, own in (record | new).items() if name not in stale})
        for verb, names in ("Removed", stale), ("Kept", fits):
            if names:
                print(f"{verb} an earlier run's {listing(names)}", file=sys.stderr)

    def _record(self) -> Record:
        try:
            found = json.loads((self.path / _RECORD).read_text(encoding="utf-8"))
            return {name: list(own) for name, own in found.items() if name == Path(name).name}
        except OSError, ValueError, AttributeError, TypeError:  # Then no file counts as ours.
            return {}

    def _note(self, record: Record) -> None:
        write_text(self.path / _RECORD, json.dumps(record, indent=1))

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise OgiveError(
                f"Cannot write in {str(self.path)!r} ({error.strerror}); choose another folder."
            ) from error

    def _is_input(self, name: str) -> bool:
        path = self.path / name
        return path.exists() and any(x.exists() and path.samefile(x) for x in self.inputs)

    def _is_ours(self, name: str, record: Record) -> bool:
        path = self.path / name
        return name in record and path.is_file() and _checksum(path) in record[name]

    def _check_free(self, name: str, record: Record) -> None:
        shown = repr(str(self.path / name))
        if self._is_input(name):
            raise OgiveError(
                f"{shown} is an input, which is never replaced; choose another folder."
            )
        if os.path.lexists(self.path / name) and not self._is_ours(name, record):
            raise OgiveError(
                f"{shown} was not written by ogive, or has been changed since; move it, or choose "
                "another folder."
            )


def _checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
