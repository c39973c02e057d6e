"""Chunks of array work spread over the cores."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor, ThreadPoolExecutor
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


def with_helpers[Part, Result](
    pool: Executor, work: Callable[[Part], Result], parts: Iterable[Part]
) -> list[Result]:
    """`map` for short work. The caller takes parts too, as a thread can take long to wake."""
    waiting, results = deque(enumerate(parts)), dict[int, Result]()

    def take_parts() -> None:
        while True:
            try:
                number, part = waiting.popleft()
            except IndexError:
                return
            results[number] = work(part)

    helpers = [pool.submit(take_parts) for _ in range(min(cores(), len(waiting)) - 1)]
    try:
        take_parts()
    finally:
        waiting.clear()  # Ctrl-C must not wait for them all.
    for helper in helpers:
        if not helper.cancel():
            helper.result()
    return [results[number] for number in sorted(results)]
