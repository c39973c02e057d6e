"""Changes to settings of the whole process, which fits in several threads must be able to share.

Saving a setting and restoring it is wrong when two threads overlap: the second saves what the
first has changed, and restores that for good.
"""

import re
import sys
import threading
import warnings
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from functools import lru_cache
from typing import Any

from threadpoolctl import ThreadpoolController


class SharedChange:
    """A context that the first thread to come enters, and the last to go leaves."""

    def __init__(self, change: Callable[[], AbstractContextManager[Any]]) -> None:
        self._change = change
        self._lock = threading.Lock()
        self._users = 0
        self._undo = ExitStack()

    def __enter__(self) -> None:
        with self._lock:
            if not self._users:
                self._undo.enter_context(self._change())
            self._users += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._users -= 1
            if not self._users:
                self._undo.close()


@lru_cache(maxsize=1)
def _thread_pools(modules: int) -> ThreadpoolController:
    """Finding the libraries takes milliseconds, and only a new module can bring another."""
    return ThreadpoolController()


def _limit_blas() -> AbstractContextManager[Any]:
    return _thread_pools(len(sys.modules)).select(user_api="blas").limit(limits=1)


@SharedChange
@contextmanager
def _shared_blas_limit() -> Iterator[None]:
    """Held by a thread of its own: threadpoolctl lets only the one that set a limit lift it."""
    limited, released = threading.Event(), threading.Event()

    def hold() -> None:
        try:
            with _limit_blas():
                limited.set()
                released.wait()
        finally:
            limited.set()

    holder = threading.Thread(target=hold, daemon=True)
    try:
        holder.start()
        limited.wait()
        yield
    finally:
        released.set()
        holder.join()


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """Threaded sums would round by the number of cores, and so change a seed's draws."""
    # The second is for the libraries that keep a limit for each thread, as MKL does.
    with _shared_blas_limit, _limit_blas():
        yield


class _ThreadPattern:
    """Stands for the regular expression of a warning filter, and matches in one thread only."""

    def __init__(self, pattern: str) -> None:
        self.pattern = pattern
        self.thread: int | None = threading.get_ident()

    def match(self, message: str) -> bool:
        return threading.get_ident() == self.thread and bool(re.match(self.pattern, message))


@contextmanager
def ignoring_warnings(pattern: str = "") -> Iterator[None]:
    """Ignore the warnings of this thread that start with `pattern`, and those of no other.

    `catch_warnings` would silence every thread, and undo what they change meanwhile.
    """
    matcher = _ThreadPattern(pattern)
    entry = ("ignore", matcher, Warning, None, 0)
    filters: Any = warnings.filters
    filters.insert(0, entry)
    try:
        yield
    finally:
        matcher.thread = None
        # Another thread's `catch_warnings` may have put a copy in the list's place.
        current: Any = warnings.filters
        for each in filters, current:
            with suppress(ValueError):
                each.remove(entry)


@contextmanager
def dropping_new_filters() -> Iterator[None]:
    """Remove the warning filters that libraries add as they are imported."""
    filters: Any = warnings.filters
    before = list(filters)
    try:
        yield
    finally:
        for entry in list(filters):
            if entry not in before and not isinstance(entry[1], _ThreadPattern):
                with suppress(ValueError):
                    filters.remove(entry)
