"""Chunks of array work spread over the cores."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from threading import current_thread

from ogive._runtime.machine import cores


def in_threads[Part, Result](
    work: Callable[[Part], Result], parts: Iterable[Part]
) -> Iterator[Result]:
    """`map`, in order, so that a sum over the results is the same on any number of cores."""
    parts = list(parts)
    # Inside other such work, the cores are already taken.
    if len(parts) < 2 or current_thread().name.startswith(__name__):
        yield from map(work, parts)
        return
    pool = ThreadPoolExecutor(cores(), __name__)
    try:
        yield from pool.map(work, parts)
    finally:
        pool.shutdown(cancel_futures=True)  # Ctrl-C must not wait for the whole queue.
