"""Work in other processes, so that its crash or hang is an error and no more.

`multiprocessing` is not used: it reruns the caller's script, and leaves grandchildren behind.
A process is a fresh interpreter, because JAX does not survive a fork.
"""

import os
import pickle
import signal
import subprocess
import sys
import tempfile
import time
import traceback
from collections.abc import Callable, Iterator
from concurrent.futures import BrokenExecutor, Future, ThreadPoolExecutor, wait
from contextlib import ExitStack, closing, contextmanager, suppress
from functools import partial
from queue import SimpleQueue
from shutil import rmtree
from typing import Any

import cloudpickle
import psutil

from ogive.errors import BackendError, OgiveError

_POLL_SECONDS = 0.05
_held: Any = None  # In a Worker's process, its object.


class ProcessEnded(BackendError, BrokenExecutor):
    """The process crashed, exited or was killed before it answered."""


class Process:
    """Runs functions, one at a time, in a new process. Close it when done."""

    def __init__(self) -> None:
        scratch = tempfile.mkdtemp(prefix="ogive-")
        self._child = _start("serve", scratch, stdout=subprocess.PIPE)
        # A hung process cannot watch for its parent's death, so a second one does.
        self._guard = _start("guard", scratch, str(self._child.pid), stdout=subprocess.DEVNULL)
        self._exchange = ThreadPoolExecutor(1)

    def run(self, task: Callable[[], Any], poll: Callable[[], None] = lambda: None) -> Any:
        """Return or raise what `task()` does, and call `poll` now and then meanwhile."""
        try:
            message = cloudpickle.dumps(task)
        except Exception as error:
            raise pickle.PicklingError(str(error)) from error
        reply = self._exchange.submit(self._ask, message)
        while not wait([reply], _POLL_SECONDS).done and self._child.poll() is None:
            poll()
        if not reply.done() or reply.exception():
            with suppress(subprocess.TimeoutExpired):
                self._child.wait(5)
            self._kill()
            raise ProcessEnded(f"Its process {_ending(self._child.returncode)}")
        failure, result = reply.result()
        if failure is not None:
            raise failure
        return result

    def close(self) -> None:
        """End the process, and every process that it started."""
        self._kill()
        self._exchange.shutdown()
        for pipe in self._child.stdin, self._child.stdout:
            with suppress(OSError):
                pipe.close()

    def _kill(self) -> None:
        self._guard.stdin.close()
        self._guard.wait()
        self._child.kill()
        self._child.wait()

    def _ask(self, message: bytes) -> Any:
        pickle.dump(message, self._child.stdin)
        self._child.stdin.flush()
        return pickle.load(self._child.stdout)


class Worker(Process):
    """Holds `make(*arguments)` in a new process, and times and measures its methods."""

    def __init__(self, make: Callable[..., Any], *arguments: Any) -> None:
        super().__init__()
        self.peak_bytes = 0  # Resident during the last call, children included.
        self._make: Any = partial(make, *arguments)

    def call(self, method: str, *arguments: Any, limit: float) -> Any:
        """The method's result. Any failure is a BackendError; past `limit` seconds it is killed."""
        task = partial(_call_held, self._make, method, arguments)
        self._make, self.peak_bytes, deadline = None, 0, time.monotonic() + limit

        def poll() -> None:
            self._measure()
            if time.monotonic() > deadline:
                self._kill()
                raise BackendError(
                    f"It was stopped after {limit:,.0f} s without an answer; raise the budget, "
                    "or use another backend."
                )

        try:
            return self.run(task, poll)
        except pickle.PickleError as error:
            raise BackendError(cause(error)) from error
        finally:
            self._measure()

    def _measure(self) -> None:
        with suppress(psutil.Error):  # A child may end while it is measured.
            family = _family(self._child.pid)
            self.peak_bytes = max(self.peak_bytes, sum(one.memory_info().rss for one in family))


@contextmanager
def process_pool(size: int) -> Iterator[Callable[..., Future]]:
    """Gives an executor's `submit`. The processes last until the block ends, even in mid-task."""
    idle: SimpleQueue[Process] = SimpleQueue()

    def run(task: Callable[[], Any]) -> Any:
        process = idle.get()
        try:
            return process.run(task)
        finally:
            idle.put(process)

    with ThreadPoolExecutor(size) as threads, ExitStack() as processes:
        for _ in range(size):
            idle.put(processes.enter_context(closing(Process())))
        yield lambda function, *arguments: threads.submit(run, partial(function, *arguments))


def cause(error: BaseException) -> str:
    """An error as part of one printable sentence."""
    text = str(error) if isinstance(error, OgiveError) else f"{type(error).__name__}: {error}"
    line = " ".join(text.split())[:500].rstrip(".:")
    return "".join(x if x.isprintable() else repr(x)[1:-1] for x in line)


def serve() -> None:
    """The process's side of `Process.run`."""
    requests, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)  # What a sampler prints must not get into the replies.
    while requests.peek(1):
        reply = _attempt(pickle.load(requests))
        sys.stdout.flush()
        cloudpickle.dump(reply, replies)
        replies.flush()
    time.sleep(60)  # The guard finds the children through this process, and then ends it.


def _attempt(message: bytes) -> tuple[Exception | None, Any]:
    """A pickled task's error or its result."""
    try:
        task = pickle.loads(message)
    except Exception as error:
        return pickle.UnpicklingError(cause(error)), None
    try:
        return None, task()
    except Exception as error:
        error.add_note(traceback.format_exc())  # A pickle drops the traceback.
        with suppress(Exception):  # Not every error survives pickling.
            return pickle.loads(cloudpickle.dumps(error)), None
        return BackendError(cause(error)), None


def _call_held(make: Callable[[], Any] | None, method: str, arguments: tuple) -> Any:
    global _held
    try:
        if make is not None:
            _held = make()
        return getattr(_held, method)(*arguments)
    except Exception as error:
        raise BackendError(cause(error)) from error


def guard() -> None:
    """Wait until the parent closes this process's input, or dies; then clear the worker away."""
    scratch, worker, family = sys.argv[1], int(sys.argv[2]), []
    sys.stdin.buffer.read()
    with suppress(psutil.Error):
        family = _family(worker)
    for one in family:
        with suppress(psutil.Error):
            one.kill()
    if os.name == "posix":  # The children of a worker that crashed are still in its group.
        with suppress(OSError):
            os.killpg(worker, signal.SIGKILL)
    rmtree(scratch, ignore_errors=True)


def _start(role: str, scratch: str, *arguments: str, stdout: int) -> Any:
    code = f"from {__name__} import {role}; {role}()"
    paths = os.pathsep.join(os.path.abspath(path) for path in sys.path)
    return subprocess.Popen(
        [sys.executable, "-P", "-c", code, scratch, *arguments],
        stdin=subprocess.PIPE,
        stdout=stdout,
        env=os.environ | {"PYTHONPATH": paths, "TMPDIR": scratch},
        start_new_session=True,  # Ctrl-C is for the parent alone, which then closes the worker.
    )


def _family(pid: int) -> list[psutil.Process]:
    process = psutil.Process(pid)
    return [process, *process.children(recursive=True)]


def _ending(code: int) -> str:
    if code >= 0:
        return f"ended with exit code {code}; use another backend."
    if code == -signal.SIGKILL:
        return "was killed, as happens when memory runs out; ask for fewer draws."
    return f"crashed ({signal.strsignal(-code)}); use another backend."
