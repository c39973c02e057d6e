"""Run a compiled program through cmdstanpy, leaving no process, file, log line or setting."""

import io
import os
import re
import subprocess
import tempfile
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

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
_STANDING_STILL = (
    *("sample", "algorithm=fixed_param", "num_warmup=0", "num_samples=1"),
    *("adapt", "engaged=0"),
)
_WAKE_SECONDS = 0.1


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
        self, number: int, start: Mapping[str, Floats], report: Callable, **options: Any
    ) -> str:
        """One chain's file. `report` gets its new iterations, and stops it by raising.

        cmdstanpy gets one chain at a time: given several, it starts the rest after an interrupt.
        """
        inits, folder = _written(self.folder / f"{number}.json", start), self.folder / str(number)
        # Stan derives each chain's stream from the seed and the id, wherever the chain runs.
        options |= {"chains": 1, "chain_ids": [number + 1], "inits": str(inits)}
        options |= {"output_dir": folder, "sig_figs": _DIGITS, "show_progress": False}
        with ThreadPoolExecutor(1) as thread:
            fit, done = thread.submit(self.model.sample, self.data, **options), 0
            try:
                while not fit.done():
                    wait([fit], _WAKE_SECONDS)
                    before, done = done, sum(map(_iterations, folder.glob("*stdout*.txt")))
                    report(done - before)
                return fit.result().csv_files[0]
            finally:
                while not fit.done():
                    _kill(f"init={inits}")
                    wait([fit], _WAKE_SECONDS)

    def log_prob(self, points: Floats) -> Floats:
        """For each unconstrained point: the log density, then its gradient."""
        given = _written(self.folder / "u.json", {"params_r": points})
        output = given.with_suffix(".csv")
        self._call("log_prob", f"unconstrained_params={given}", output=output)
        return pd.read_csv(output, comment="#", dtype=float).to_numpy()

    def log_prob_at(self, point: Mapping[str, Floats]) -> pd.DataFrame:
        """The log density of the parameters themselves, then its gradient in the unconstrained."""
        given = _written(self.folder / "point.json", point)
        output = given.with_suffix(".csv")
        self._call("log_prob", "jacobian=0", f"constrained_params={given}", output=output)
        return pd.read_csv(output, comment="#", dtype=float)

    def at_zero(self) -> pd.DataFrame:
        """All variables where the unconstrained parameters are 0."""
        self._call(*_STANDING_STILL, "init=0", output=self.folder / "zero.csv")
        return pd.read_csv(self.folder / "zero.csv", comment="#", dtype=float)

    def transformed(self, parameters: Mapping[str, Floats]) -> pd.DataFrame:
        """All variables at each point [point, ...]. A chain that never moves writes them."""
        by_point = zip(*parameters.values(), strict=True)
        points = [dict(zip(parameters, point, strict=True)) for point in by_point]
        lines = []
        for first in range(0, len(points), _OPEN_FILES):
            batch = points[first : first + _OPEN_FILES]
            for chain, point in enumerate([*batch, batch[0]], 1):  # One chain has other file names.
                _written(self.folder / f"at_{chain}.json", point)
            words = [*_STANDING_STILL, f"num_chains={len(batch) + 1}"]
            self._call(*words, f"init={self.folder / 'at.json'}", output=self.folder / "at.csv")
            for chain in range(1, len(batch) + 1):
                text = (self.folder / f"at_{chain}.csv").read_text()
                header, line = re.findall(r"^[^#\n].*", text, re.MULTILINE)
                lines.append(line)
        return pd.read_csv(io.StringIO("\n".join([header, *lines])), dtype=float)

    def _call(self, *words: str, output: Path) -> None:
        """cmdstanpy offers none of those at given points."""
        command = [self.model.exe_file, *words, "data", f"file={self.data}"]
        command += ["output", f"file={output}", f"sig_figs={_DIGITS}"]
        ran = subprocess.run(command, capture_output=True, text=True, errors="replace")
        if ran.returncode:
            raise RuntimeError(ran.stderr)


def _kill(argument: str) -> None:
    """cmdstanpy keeps its processes to itself, so know ours by their arguments."""
    for child in psutil.Process().children():
        with suppress(psutil.Error):
            if argument in child.cmdline():
                child.kill()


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
