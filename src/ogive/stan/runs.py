"""Run a compiled program through cmdstanpy, leaving no process, file, log line or setting."""

import json
import os
import re
import subprocess
import tempfile
from collections.abc import Callable, Iterator
from concurrent.futures import FIRST_EXCEPTION, Future, ThreadPoolExecutor, wait
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import cmdstanpy
import numpy as np
import psutil

from ogive._runtime.process_state import SharedChange
from ogive.arrays import Floats
from ogive.errors import BackendError

_DIGITS = 17  # Seventeen lose nothing, so close thresholds stay in order.
_THREADS = "STAN_NUM_THREADS"


@SharedChange
@contextmanager
def _quiet() -> Iterator[None]:
    """Silences cmdstanpy's logger, and undoes its change to os.environ."""
    threads = os.environ.get(_THREADS)
    try:
        with cmdstanpy.disable_logging():
            yield
    finally:
        if threads is None:
            os.environ.pop(_THREADS, None)
        else:
            os.environ[_THREADS] = threads


@dataclass(frozen=True)
class Runner:
    """A compiled program, and a temporary folder that holds its data."""

    model: cmdstanpy.CmdStanModel
    folder: Path

    @property
    def data(self) -> Path:
        return self.folder / "data.json"

    def sample(
        self,
        chains: int,
        workers: int,
        keep: Callable[[int, cmdstanpy.CmdStanMCMC], None],
        watch: Callable[[int], object] | None = None,
        starts: Floats | None = None,
        **options: Any,
    ) -> None:
        """Hand each finished chain to `keep`, and the iterations done so far to `watch`.

        cmdstanpy gets one chain at a time: given several, it starts the rest after an interrupt.
        """

        def chain(number: int) -> None:
            # Stan derives each chain's stream from the seed and the id, wherever the chain runs.
            inits = None
            if starts is not None:
                inits = str(self.folder / f"start-{number}.json")
                Path(inits).write_text(json.dumps({"raw": starts[number].tolist()}))
            fit = self.model.sample(
                self.data,
                inits=inits,
                chains=1,
                chain_ids=[number + 1],
                output_dir=self.folder / str(number),
                sig_figs=_DIGITS,
                show_progress=False,
                refresh=1 if watch else None,  # The log reaches the disk only in whole buffers.
                **options,
            )
            keep(number, fit)

        pool, futures = ThreadPoolExecutor(workers), []
        try:
            for number in range(chains):
                futures.append(pool.submit(chain, number))
            running = set(futures)
            while running:
                ended, running = wait(running, 0.5, FIRST_EXCEPTION)
                for future in ended:
                    future.result()
                if watch:
                    watch(sum(map(_iterations, self.folder.glob("*/*stdout*.txt"))))
        finally:
            pool.shutdown(wait=False, cancel_futures=True)
            self._stop(futures)

    def log_prob(self, raw: Floats) -> Floats:
        """For each point [point, raw]: the log density, then its gradient."""
        return self.model.log_prob(self._points(raw), self.data, sig_figs=_DIGITS).to_numpy(float)

    def generated_quantities(self, raw: Floats) -> Floats:
        """[point, quantity]. cmdstanpy offers this only at the draws of one of its own fits."""
        output = self.folder / "quantities.csv"
        command = [self.model.exe_file, "generate_quantities", f"fitted_params={self._points(raw)}"]
        command += ["data", f"file={self.data}", "output", f"file={output}", f"sig_figs={_DIGITS}"]
        ran = subprocess.run(command, capture_output=True, text=True, errors="replace")
        if ran.returncode:
            raise RuntimeError(ran.stderr)
        lines = [line for line in output.read_text().splitlines() if not line.startswith("#")]
        return np.loadtxt(lines[1:], delimiter=",", ndmin=2)

    def _points(self, raw: Floats) -> Path:
        """A file of draws, so that one process evaluates them all."""
        path = self.folder / "points.csv"
        header = ",".join(["lp__", *(f"raw.{at + 1}" for at in range(raw.shape[1]))])
        table = np.column_stack([np.zeros(len(raw)), raw])
        np.savetxt(path, table, delimiter=",", header=header, comments="")
        return path

    def _stop(self, futures: list[Future[None]]) -> None:
        """End the chains. cmdstanpy keeps its processes to itself, so know ours by their data."""
        while running := [future for future in futures if not future.done()]:
            for child in psutil.Process().children():
                with suppress(psutil.Error):
                    if f"file={self.data}" in child.cmdline():
                        child.kill()
            wait(running, 0.05)


@contextmanager
def runner(program: Path, data: dict[str, Any]) -> Iterator[Runner]:
    try:
        with _quiet, tempfile.TemporaryDirectory(prefix="ogive-") as folder:
            ready = Runner(cmdstanpy.CmdStanModel(exe_file=program), Path(folder))
            ready.data.write_text(json.dumps(data))
            yield ready
    except (OSError, RuntimeError, ValueError) as error:
        # The rest of cmdstanpy's message lists files that are now gone.
        cause = " ".join(str(error).partition("Command and output files")[0].split())[:400]
        raise BackendError(
            f"Stan failed ({cause}); check that memory and the disk of {tempfile.gettempdir()} "
            "are not full, or try another backend."
        ) from error


def _iterations(log: Path) -> int:
    """How far a chain has come, by the end of its log."""
    with log.open("rb") as file:
        file.seek(max(0, log.stat().st_size - 4096))
        return int([b"0", *re.findall(rb"Iteration: *(\d+) /", file.read())][-1])
