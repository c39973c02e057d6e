"""Run a compiled program through cmdstanpy, leaving no process, file, log line or setting."""

import io
import os
import re
import subprocess
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import FIRST_EXCEPTION, Future, ThreadPoolExecutor, wait
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import cmdstanpy
import pandas as pd
import psutil

from ogive._runtime.process_state import SharedChange
from ogive.arrays import Floats
from ogive.errors import BackendError
from ogive.text import as_json

_DIGITS = 17  # Seventeen lose nothing, so close thresholds stay in order.
_THREADS = "STAN_NUM_THREADS"
_OPEN_FILES = 200

Result = TypeVar("Result")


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
        starts: Sequence[Mapping[str, Floats]],
        workers: int,
        read: Callable[[str], Result],
        watch: Callable[[int], object] | None = None,
        **options: Any,
    ) -> list[Result]:
        """What `read` makes of a chain's file for each start. `watch` gets the iterations so far.

        cmdstanpy gets one chain at a time: given several, it starts the rest after an interrupt.
        """

        def chain(number: int) -> Result:
            # Stan derives each chain's stream from the seed and the id, wherever the chain runs.
            fit = self.model.sample(
                self.data,
                inits=str(_written(self.folder / f"start-{number}.json", starts[number])),
                chains=1,
                chain_ids=[number + 1],
                output_dir=self.folder / str(number),
                sig_figs=_DIGITS,
                show_progress=False,
                refresh=1 if watch else None,  # The log reaches the disk only in whole buffers.
                **options,
            )
            return read(fit.csv_files[0])

        pool, futures = ThreadPoolExecutor(workers), []
        try:
            for number in range(len(starts)):
                futures.append(pool.submit(chain, number))
            running = set(futures)
            while running:
                ended, running = wait(running, 0.5, FIRST_EXCEPTION)
                for future in ended:
                    future.result()
                if watch:
                    watch(sum(map(_iterations, self.folder.glob("*/*stdout*.txt"))))
            return [future.result() for future in futures]
        finally:
            pool.shutdown(wait=False, cancel_futures=True)
            self._stop(futures)

    def log_prob(self, points: Floats) -> Floats:
        """For each unconstrained point: the log density, then its gradient."""
        given, output = (
            _written(self.folder / "u.json", {"params_r": points}),
            self.folder / "u.csv",
        )
        self._call("log_prob", f"unconstrained_params={given}", output=output)
        return pd.read_csv(output, comment="#", dtype=float).to_numpy()

    def transformed(self, parameters: Mapping[str, Floats]) -> pd.DataFrame:
        """All variables at each point [point, ...]. A chain that never moves writes them."""
        points = [
            dict(zip(parameters, x, strict=True)) for x in zip(*parameters.values(), strict=True)
        ]
        lines = []
        for first in range(0, len(points), _OPEN_FILES):
            batch = points[first : first + _OPEN_FILES]
            for chain, point in enumerate([*batch, batch[0]], 1):  # One chain has other file names.
                _written(self.folder / f"at_{chain}.json", point)
            words = ["sample", "algorithm=fixed_param", "num_warmup=0", "num_samples=1"]
            words += ["adapt", "engaged=0", f"num_chains={len(batch) + 1}"]
            self._call(*words, f"init={self.folder / 'at.json'}", output=self.folder / "at.csv")
            for chain in range(1, len(batch) + 1):
                text = (self.folder / f"at_{chain}.csv").read_text()
                header, line = re.findall(r"^[^#\n].*", text, re.MULTILINE)
                lines.append(line)
        table = io.StringIO("\n".join([header, *lines]))
        return pd.read_csv(table, dtype=float, float_precision="round_trip")

    def _call(self, *words: str, output: Path) -> None:
        """cmdstanpy offers neither of those at given points."""
        command = [self.model.exe_file, *words, "data", f"file={self.data}"]
        command += ["output", f"file={output}", f"sig_figs={_DIGITS}"]
        ran = subprocess.run(command, capture_output=True, text=True, errors="replace")
        if ran.returncode:
            raise RuntimeError(ran.stderr)

    def _stop(self, futures: list[Future[Result]]) -> None:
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
            _written(ready.data, data)
            yield ready
    except (OSError, RuntimeError, ValueError) as error:
        # The rest of cmdstanpy's message lists files that are now gone.
        cause = " ".join(str(error).partition("Command and output files")[0].split())[:400]
        raise BackendError(
            f"Stan failed ({cause}); check that memory and the disk of {tempfile.gettempdir()} "
            "are not full, or try another backend."
        ) from error


def _written(path: Path, values: Mapping[str, Any]) -> Path:
    path.write_text(as_json(values))
    return path


def _iterations(log: Path) -> int:
    """How far a chain has come, by the end of its log."""
    with log.open("rb") as file:
        file.seek(max(0, log.stat().st_size - 4096))
        return int([b"0", *re.findall(rb"Iteration: *(\d+) /", file.read())][-1])
