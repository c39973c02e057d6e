"""Progress on stderr."""

import sys
from typing import Any


class _Silent:
    """Spares a quick fit the import of tqdm, and its lock."""

    def __enter__(self) -> "_Silent":
        return self

    def __exit__(self, *_: object) -> None:
        pass

    def update(self, _: int = 1) -> None:
        pass

    def set_postfix_str(self, _: str) -> None:
        pass


def progress_bar(shown: bool, label: str, total: int, unit: str = "draws") -> Any:
    """A tqdm bar that clears itself when done, or a stand-in that shows nothing."""
    if not shown:
        return _Silent()
    from tqdm import tqdm

    pause = 0.5 if sys.stderr.isatty() else 15.0  # A log keeps every redraw.
    return tqdm(desc=label, total=total, unit=f" {unit}", leave=False, mininterval=pause)
