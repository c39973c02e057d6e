"""Progress on stderr."""

import sys
import threading
from contextlib import nullcontext
from functools import cache
from types import SimpleNamespace
from typing import Any


def progress_bar(shown: bool, label: str, total: int, unit: str = "draws") -> Any:
    """A context for a tqdm bar that clears itself when done, or for a silent stand-in."""
    if not shown:  # Spares a quick fit the import of tqdm.
        return nullcontext(SimpleNamespace(update=lambda _: None, set_postfix_str=lambda _: None))
    pause = 0.5 if sys.stderr.isatty() else 15.0  # A log keeps every redraw.
    return _bar()(desc=label, total=total, unit=f" {unit}", leave=False, mininterval=pause)


@cache
def _bar() -> Any:
    from tqdm import tqdm

    class Bar(tqdm):
        """tqdm's own lock is multiprocessing's, which starts a process to watch over it."""

    Bar.set_lock(threading.RLock())
    return Bar
