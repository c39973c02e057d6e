"""Ctrl-C that lands in a finaliser or a compiler's callback, where Python would only print it."""

import _thread
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any


@contextmanager
def heeding_interrupts() -> Iterator[None]:
    def hook(ignored: Any) -> None:
        if ignored.exc_type is KeyboardInterrupt:
            # A moment later, or it would be raised within this hook and lost again.
            threading.Timer(0.01, _thread.interrupt_main).start()
        else:
            before(ignored)

    if threading.current_thread() is not threading.main_thread():  # It gets no Ctrl-C.
        yield
        return
    before, sys.unraisablehook = sys.unraisablehook, hook
    try:
        yield
    finally:
        sys.unraisablehook = before
