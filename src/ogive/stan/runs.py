"""Run a compiled program, and read the CSV files that it writes.

cmdstanpy's runner is not used: it logs to the terminal, changes os.environ, and goes on starting
chains after an interrupt.
"""

import json
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from ogive.arrays import Floats
from ogive.errors import BackendError


@contextmanager
def workspace(data: dict[str, Any]) -> Iterator[Path]:
    """A temporary folder that holds data.json."""
    try:
        with tempfile.TemporaryDirectory(prefix="ogive-") as folder:
            Path(folder, "data.json").write_text(json.dumps(data))
            yield Path(folder)
    except OSError as error:
        raise BackendError(f"Stan could not run ({error}).") from error


def run(
    program: Path,
    folder: Path,
    jobs: Sequence[Sequence[str]],
    workers: int = 1,
    watch: Callable[[], object] = lambda: None,
) -> None:
    """Run each job's arguments, `workers` at a time. Job i writes i.csv and i.log in `folder`."""
    waiting = list(enumerate(jobs))
    running: dict[int, subprocess.Popen[bytes]] = {}
    began = time.perf_counter()
    try:
        while waiting or running:
            while waiting and len(running) < workers:
                number, arguments = waiting.pop(0)
                # Seventeen digits lose nothing, so close thresholds stay in order.
                output = ["output", f"file={number}.csv", "sig_figs=17", "refresh=50"]
                with (folder / f"{number}.log").open("wb") as log:
                    running[number] = subprocess.Popen(
                        [program, *arguments, "data", "file=data.json", *output],
                        cwd=folder,
                        stdin=subprocess.DEVNULL,
                        stdout=log,
                        stderr=log,
                    )
            time.sleep(min(0.001 + (time.perf_counter() - began) / 200, 0.1))
            watch()
            for number, process in list(running.items()):
                if process.poll():
                    raise _failure(process.returncode, folder / f"{number}.log")
                if process.returncode == 0:
                    del running[number]
    finally:
        for process in running.values():
            process.kill()
            process.wait()


def _failure(code: int, log: Path) -> BackendError:
    how = f"was killed by signal {-code}" if code < 0 else f"stopped with exit code {code}"
    lines = [line.strip() for line in log.read_text(errors="replace").splitlines() if line.strip()]
    return BackendError(f"Stan {how}. Its last words: {' '.join(lines[-4:])}")


def read_csv(path: Path, variables: Sequence[str], rows: int) -> Floats:
    """[row, column] for every element of the variables, in the order that the file has them."""
    with path.open() as file:
        header = next((line for line in file if not line.startswith("#")), "").strip().split(",")
        columns = [at for at, name in enumerate(header) if name.partition(".")[0] in variables]
        try:
            return np.loadtxt(file, delimiter=",", usecols=columns).reshape(rows, len(columns))
        except ValueError as error:  # CmdStan does not notice a failed write.
            raise BackendError(
                f"Stan's output is cut short; is the disk of {path.parent.parent} full?"
            ) from error
