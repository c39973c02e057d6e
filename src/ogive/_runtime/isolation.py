"""An object in a process of its own, so that its crash or hang is an error and no more.

`multiprocessing` is not used: it reruns the caller's script, and leaves grandchildren behind.
"""

import os
import pickle
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from shutil import rmtree
from typing import Any

import cloudpickle
import psutil

from ogive.errors import BackendError, OgiveError

_LOOK_SECONDS = 0.05


class Worker:
    """Holds `make(*arguments)` in a new process. Close it when done."""

    def __init__(self, make: Callable[..., Any], *arguments: Any) -> None:
        self.peak_bytes = 0  # Resident during the last call, children included.
        self._recipe: Any = make, arguments
        scratch = tempfile.mkdtemp(prefix="ogive-")
        self._process = _start("serve", scratch, stdout=subprocess.PIPE)
        # A hung worker cannot watch for its parent's death, so a second process does.
        self._guard = _start("guard", scratch, str(self._process.pid), stdout=subprocess.DEVNULL)
        self._exchange = ThreadPoolExecutor(1)

    def call(self, method: str, *arguments: Any, limit: float) -> Any:
        """The method's result. Any failure is a BackendError; past `limit` seconds it is killed."""
        message = cloudpickle.dumps((self._recipe, method, arguments))
        self._recipe, self.peak_bytes = None, 0
        reply, deadline = self._exchange.submit(self._ask, message), time.monotonic() + limit
        while not wait([reply], _LOOK_SECONDS).done and self._process.poll() is None:
            self._measure()
            if time.monotonic() > deadline:
                self._kill()
                raise BackendError(
                    f"It was stopped after {limit:,.0f} s without an answer; raise the budget, "
                    "or use another backend."
                )
        if not reply.done() or reply.exception():
            with suppress(subprocess.TimeoutExpired):
                self._process.wait(5)
            self._kill()
            raise BackendError(f"Its process {_ending(self._process.returncode)}")
        self._measure()
        failure, result = reply.result()
        if failure:
            raise BackendError(failure)
        return result

    def close(self) -> None:
        """End the process, and every process that it started."""
        self._kill()
        self._exchange.shutdown()
        for pipe in self._process.stdin, self._process.stdout:
            with suppress(OSError):
                pipe.close()

    def _kill(self) -> None:
        self._guard.stdin.close()
        self._guard.wait()
        self._process.kill()
        self._process.wait()

    def _ask(self, message: bytes) -> Any:
        pickle.dump(message, self._process.stdin)
        self._process.stdin.flush()
        return pickle.load(self._process.stdout)

    def _measure(self) -> None:
        with suppress(psutil.Error):  # A child may end while it is measured.
            family = _family(psutil.Process(self._process.pid))
            self.peak_bytes = max(self.peak_bytes, sum(one.memory_info().rss for one in family))


def cause(error: BaseException) -> str:
    """An error as part of one printable sentence."""
    text = str(error) if isinstance(error, OgiveError) else f"{type(error).__name__}: {error}"
    line = " ".join(text.split())[:500].rstrip(".:")
    return "".join(x if x.isprintable() else repr(x)[1:-1] for x in line)


def serve() -> None:
    """The worker's side."""
    requests, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)  # What a sampler prints must not get into the replies.
    held = None
    while requests.peek(1):
        try:
            recipe, method, arguments = pickle.loads(pickle.load(requests))
            held = held if recipe is None else recipe[0](*recipe[1])
            reply = None, getattr(held, method)(*arguments)
        except Exception as error:
            reply = cause(error), None  # type: ignore[assignment]
        sys.stdout.flush()
        pickle.dump(reply, replies, pickle.HIGHEST_PROTOCOL)
        replies.flush()
    time.sleep(60)  # The guard finds the children through this process, and then ends it.


def guard() -> None:
    """Wait until the parent closes this process's input, or dies; then clear the worker away."""
    scratch, worker, family = sys.argv[1], int(sys.argv[2]), []
    sys.stdin.buffer.read()
    with suppress(psutil.Error):
        family = _family(psutil.Process(worker))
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


def _family(process: psutil.Process) -> list[psutil.Process]:
    return [process, *process.children(recursive=True)]


def _ending(code: int) -> str:
    if code >= 0:
        return f"ended with exit code {code}; use another backend."
    if code == -signal.SIGKILL:
        return "was killed, as happens when memory runs out; ask for fewer draws."
    return f"crashed ({signal.strsignal(-code)}); use another backend."
