"""Numba's compilation: its options, timing it, and keeping its result on disk."""

import pickle
import threading
import time
import warnings
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from typing import Any

from numba import njit
from numba.core import event
from numba.core.serialize import dumps

from ogive._runtime.process_state import SharedChange

_OPTIONS: dict[str, Any] = {"error_model": "numpy", "no_cfunc_wrapper": True}
_INNER: dict[str, Any] = _OPTIONS | {"no_cpython_wrapper": True}
_SUMS = {"reassoc", "contract"}  # Reordering a sum lets it vectorise.

# These two are for kernels to call, and must lie in the caller's file for its cache to follow them.
inner = njit(**_INNER)
summing = njit(fastmath=_SUMS, **_INNER)


def kernel(function: Any) -> Any:
    """A loop for Python to call. Callers allocate, which compiles faster."""
    return cached(njit(nogil=True, **_OPTIONS)(function))


class _CompilerClock(event.Listener):
    """Runs while any thread is in Numba's compiler. Its own TimingListener expects one thread."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._inside: list[int] = []  # A thread for each entry to the compiler, which nest.
        self._since = self._total = 0.0

    def seconds(self) -> float:
        with self._lock:
            return self._total + (time.perf_counter() - self._since if self._inside else 0.0)

    def on_start(self, _: object) -> None:
        with self._lock:
            if not self._inside:
                self._since = time.perf_counter()
            self._inside.append(threading.get_ident())

    def on_end(self, _: object) -> None:
        with self._lock:
            if threading.get_ident() in self._inside:  # Or it began before anyone listened.
                self._inside.remove(threading.get_ident())
                if not self._inside:
                    self._total += time.perf_counter() - self._since

    @contextmanager
    def listening(self) -> Iterator[None]:
        with self._lock:
            self._inside.clear()
        with event.install_listener("numba:compiler_lock", self):
            yield


_clock = _CompilerClock()
_listening = SharedChange(_clock.listening)


@contextmanager
def timed_compilation() -> Iterator[Callable[[], float]]:
    """Gives a function for the seconds that Numba spent compiling, or loading from its cache."""
    with _listening:
        start, end = _clock.seconds(), None
        yield lambda: (_clock.seconds() if end is None else end) - start
        end = _clock.seconds()


def cached(compiled: Any) -> Any:
    """As `cache=True`, under which a damaged file or a full disk would end the fit."""
    try:
        compiled.enable_caching()
    except RuntimeError:
        _warn("No folder can be written, so each run compiles anew; name one in NUMBA_CACHE_DIR.")
    else:
        compiled._cache._cache_file = _CheckedFiles(compiled._cache._cache_file)
    return compiled


class _CheckedFiles:
    """Numba's files for one function. Machine code is run only if it is whole, and the right one.

    Numba writes its index before the code, and without a lock, so the two can fall out of step.
    """

    def __init__(self, files: Any) -> None:
        self.files, self.flush = files, files.flush

    def save(self, key: Any, code: Any) -> None:
        content = dumps((key, self.files._source_stamp, code))
        try:
            self.files.save(key, (zlib.crc32(content), content))
        except Exception as error:
            why = getattr(error, "strerror", None) or type(error).__name__
            _warn(
                f"Cannot keep compiled code in {self.files._cache_path} ({why}), so the next run "
                "compiles again; free some space, or name another folder in NUMBA_CACHE_DIR."
            )

    def load(self, key: Any) -> Any:
        with suppress(Exception):  # Damage can surface as any error.
            if (entry := self.files.load(key)) is None:
                return None
            checksum, content = entry
            if zlib.crc32(content) == checksum:
                *written_for, code = pickle.loads(content)
                return code if written_for == [key, self.files._source_stamp] else None
        _warn(f"The compile cache in {self.files._cache_path} is damaged; compiling again.")
        with suppress(OSError):
            self.flush()
        return None


@cache  # Once, and not for each function.
def _warn(message: str) -> None:
    warnings.warn(message, RuntimeWarning, stacklevel=1)
