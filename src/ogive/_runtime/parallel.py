"""Many independent tasks, on local processes or a cluster, with results kept for resuming."""

import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import (
    FIRST_COMPLETED,
    BrokenExecutor,
    CancelledError,
    Executor,
    Future,
    wait,
)
from contextlib import contextmanager, nullcontext
from itertools import islice
from pickle import PicklingError, UnpicklingError
from typing import Any

import numpy as np

from ogive import limits
from ogive._runtime.fingerprints import fingerprint
from ogive._runtime.isolation import process_pool
from ogive._runtime.machine import cores
from ogive._runtime.progress import progress_bar
from ogive._runtime.resuming import Result, Store
from ogive.errors import BackendError, ModelError, OgiveError, check_seconds

_IN_FLIGHT = 512  # A scheduler holds a copy of each submitted task's data.
_DASK_LOSSES = ("KilledWorker", "ClosedClientError")  # By name, as Dask is optional.


def run_tasks(
    function: Callable[..., Mapping[str, Any]],
    tasks: Sequence[tuple],
    *,
    executor: Executor | None = None,
    store: Store,
    timeout: float = limits.SILENT_SECONDS,
    progress: bool = False,
    label: str = "",
    keep: Callable[[Result], bool] = lambda _: True,
) -> list[Result]:
    """`function(*task)` for each task, in order. The first exception ends the run.

    Args:
        function: Returns a dict of arrays, numbers or texts. Its seed must be in the task.
        tasks: The arguments of each call.
        executor: Where to run, and left open. By default, a process for each core.
        store: Keeps each finished result, for a later run of the same function and task.
        timeout: The seconds with no task finishing, after which they count as hung.
        progress: Show progress on stderr.
        label: The name of the progress bar.
        keep: Whether a result is worth reusing, as a failure is not.
    """
    if not (executor is None or isinstance(executor, Executor)):
        raise ModelError(
            f"Give `executor` as a concurrent.futures.Executor, not {type(executor).__name__}; "
            "for Dask, pass client.get_executor()."
        )
    check_seconds("timeout", timeout)
    shared = {id(part): part for task in tasks for part in (function, *task)}
    hashes = {at: fingerprint(part) for at, part in shared.items()}  # A large Design only once.
    paths = [store.path(*(hashes[id(part)] for part in (function, *task))) for task in tasks]
    results = {at: kept for at, path in enumerate(paths) if (kept := store.read(path))}
    pending = {at: task for at, task in enumerate(tasks) if at not in results}

    def finish(at: int, returned: Mapping[str, Any]) -> None:
        results[at] = {name: np.asarray(value) for name, value in returned.items()}
        if keep(results[at]):
            store.write(paths[at], results[at])
        bar.update(1)

    with progress_bar(progress, label, len(tasks), "fits") as bar:
        bar.update(len(results))
        if pending:
            size = min(len(pending), cores())
            with process_pool(size) if executor is None else nullcontext(executor.submit) as submit:
                _gather(submit, function, pending, finish, timeout)
    return [results[at] for at in range(len(tasks))]


@contextmanager
def cluster(address: str | None) -> Iterator[Executor | None]:
    """An executor on the Dask scheduler at `address`; without an address, None."""
    if address is None:
        yield None
        return
    try:
        from distributed import Client
    except ImportError:
        raise OgiveError(
            "A cluster needs Dask; install ogive with its `dask` extra, as 'ogive[dask]'."
        ) from None
    try:
        # Dask takes an empty address as a request to start a cluster of its own.
        client = Client(address or "://", set_as_default=False)
    except (OSError, ValueError, RuntimeError) as error:
        raise OgiveError(
            f"Cannot reach a Dask scheduler at {address!r}; start one with `dask scheduler`, "
            "and give the address that it prints."
        ) from error
    with client:
        if not client.nthreads():
            print("Waiting for a worker to join the cluster.", file=sys.stderr)
        yield client.get_executor(pure=False)


def _gather(
    submit: Callable[..., Future],
    function: Callable[..., Any],
    tasks: dict[int, tuple],
    finish: Callable[[int, Any], None],
    timeout: float,
) -> None:
    waiting = iter(tasks.items())
    running: dict[Future, int] = {}
    try:
        while True:
            for at, task in islice(waiting, _IN_FLIGHT - len(running)):
                running[submit(function, *task)] = at
            if not running:
                return
            if not (done := wait(running, min(timeout, 1e9), FIRST_COMPLETED).done):
                raise BackendError(
                    f"No fit has finished in {timeout:,.0f} s; raise `timeout` (--timeout) and run "
                    "again with the same seed to resume, or use another backend."
                )
            # Successes first, so that they are kept if another task has failed.
            for future in sorted(done, key=lambda f: f.cancelled() or f.exception() is not None):
                finish(running.pop(future), future.result())
    except PicklingError as error:
        raise BackendError(
            "The work cannot be sent to another process; keep open files and locks out of your "
            "function, or pass executor=ThreadPoolExecutor(1)."
        ) from error
    except UnpicklingError as error:
        raise BackendError(
            "Another process cannot load the work; move any function that has a decorator "
            "such as @cache into a module, or pass executor=ThreadPoolExecutor(1)."
        ) from error
    except Exception as error:
        lost = isinstance(error, BrokenExecutor | CancelledError)
        if not (lost or type(error).__name__ in _DASK_LOSSES):
            raise
        raise BackendError(
            "A worker crashed, ran out of memory or was cut off; run again with the same seed "
            "to resume from the finished fits."
        ) from error
    finally:
        for future in running:
            future.cancel()
