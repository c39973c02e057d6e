"""Finished results on disk, from which a run that was killed resumes."""

import os
import time
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from ogive._runtime.atomic import replacing
from ogive._runtime.fingerprints import fingerprint, own_code
from ogive._runtime.machine import cache_folder
from ogive.errors import OgiveError

Result = dict[str, Any]  # Arrays, numbers or texts; all arrays once read from disk.
_ABANDONED_SECONDS = 30 * 86_400


class Store:
    """Results in a folder, for good; or without one, in the cache until a `with` block succeeds."""

    def __init__(self, folder: str | os.PathLike[str] | None = None) -> None:
        self._lasting = folder is not None
        self._folder = cache_folder() / "runs" if folder is None else Path(folder).expanduser()
        self._used: list[Path] = []
        self.unfinished = False  # For a block that survives a failure, and may be run again.

    def __enter__(self) -> Store:
        return self

    def __exit__(self, failure: object, *_: object) -> None:
        if self._lasting or failure or self.unfinished:
            return
        # The other files belong to runs that are going on, or that may yet be resumed.
        with suppress(OSError):
            old = time.time() - _ABANDONED_SECONDS
            abandoned = [path for path in self._folder.iterdir() if path.stat().st_mtime < old]
            for path in self._used + abandoned:
                path.unlink(missing_ok=True)

    def path(self, *inputs: object) -> Path:
        """Where the result of these inputs lies, as long as ogive's code is unchanged."""
        self._used.append(self._folder / f"{fingerprint(inputs, own_code())}.npz")
        return self._used[-1]

    def read(self, path: Path) -> Result | None:
        try:
            with path.open("rb") as file, np.load(file, allow_pickle=False) as arrays:
                return dict(arrays)
        except Exception:  # Absent, or damaged in any way: the work is done again.
            return None

    def write(self, path: Path, result: Mapping[str, Any]) -> None:
        try:
            with replacing(path) as temporary, temporary.open("wb") as file:
                np.savez(file, allow_pickle=False, **result)
        except OgiveError:  # A cache that cannot be written only costs the chance to resume.
            if self._lasting:
                raise
