"""Progress on stderr."""

import sys
from contextlib import nullcontext
from types import SimpleNamespace
from typing import Any


def progress_bar(shown: bool, label: str, total: int, unit: str = "draws") -> Any:
    """A context for a tqdm bar that clears itself when done, or for a silent stand-in."""
    if not shown:  # Spares a quick fit the import of tqdm, and its lock.
        return nullcontext(SimpleNamespace(update=lambda _: None, set_postfix_str=lambda _: None))
    from tqdm import tqdm

    pause = 0.5 if sys.stderr.isatty() else 15.0  # A log keeps every redraw.
    return tqdm(desc=label, total=total, unit=f" {unit}", leave=False, mininterval=pause)
