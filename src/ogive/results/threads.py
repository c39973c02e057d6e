"""Chunks of array work spread over the cores."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from ogive.backends.base import cores

Part = TypeVar("Part")
Result = TypeVar("Result")


def in_threads(work: Callable[[Part], Result], parts: Iterable[Part]) -> Iterator[Result]:
    """`map`, in order, so that a sum over the results is the same on any number of cores."""
    pool = ThreadPoolExecutor(cores())
    try:
        yield from pool.map(work, parts)
    finally:
        pool.shutdown(cancel_futures=True)  # Ctrl-C must not wait for the whole queue.
