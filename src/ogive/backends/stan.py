"""Stan's NUTS, through CmdStan. The program and its data come from `ogive.stan`."""

import json
import re
import time
from pathlib import Path

import numpy as np
from tqdm import tqdm

from ogive.arrays import Floats
from ogive.backends import hints
from ogive.backends.base import Density, Draws, Settings, cores
from ogive.models.design import Design
from ogive.stan import data, program
from ogive.stan.build import executable
from ogive.stan.runs import read_csv, run, workspace

_OUTPUTS = ("coefficient", "sd", "threshold")
_USUAL_ACCEPTANCE = 0.8
_DENSE_METRIC = 50  # Warm-up is too short to estimate a larger covariance matrix well.
_FEW_LEVELS = 10  # With fewer, a group SD is uncertain enough to leave a trace of its funnel.
_LITTLE_INFORMATION = 25  # A log sigma known less well than this makes a funnel with its mu.


def sample(design: Design, settings: Settings) -> Draws:
    began = time.perf_counter()
    compiled = executable(program(design), settings.progress)
    ready = time.perf_counter()
    # The coordinates are already scaled, so a regular posterior needs half the usual warm-up.
    usual = 500 if _acceptance(design) == _USUAL_ACCEPTANCE else 1000
    warmup = usual if settings.warmup is None else settings.warmup
    arguments = _arguments(design, settings, warmup)
    # Stan derives each chain's stream from the seed and the id, wherever the chain runs.
    jobs = [[f"id={chain + 1}", *arguments] for chain in range(settings.chains)]
    values, divergences = np.empty((settings.chains, settings.draws, design.size)), 0
    total = settings.chains * (warmup + settings.draws * _thinning(design))
    with workspace(data(design)) as folder:
        if settings.progress:
            with tqdm(total=total, desc="stan", leave=False) as bar:
                run(compiled, folder, jobs, cores(), lambda: bar.update(_done(folder) - bar.n))
        else:
            run(compiled, folder, jobs, cores())
        for chain in range(settings.chains):
            table = read_csv(folder / f"{chain}.csv", ("divergent__", *_OUTPUTS), settings.draws)
            values[chain] = _canonical(design, table[:, 1:])
            divergences += int(table[:, 0].sum())
    return Draws(values, time.perf_counter() - ready, ready - began, divergences)


def density(design: Design) -> Density:
    compiled, inputs = executable(program(design)), data(design) | {"echo": 1}

    def log_prob(u: Floats, variable: str) -> Floats:
        with workspace(inputs) as folder:
            (folder / "u.json").write_text(json.dumps({"params_r": u.tolist()}))
            run(compiled, folder, [["log_prob", "unconstrained_params=u.json", "jacobian=1"]])
            return read_csv(folder / "0.csv", [variable], len(u))

    def to_canonical(u: Floats) -> Floats:
        header = ",".join(["lp__", *(f"raw.{at + 1}" for at in range(design.size))])
        with workspace(inputs) as folder:
            table = np.column_stack([np.zeros(len(u)), u])
            np.savetxt(folder / "u.csv", table, delimiter=",", header=header, comments="")
            run(compiled, folder, [["generate_quantities", "fitted_params=u.csv"]])
            echoes = [f"echo_{name}" for name in _OUTPUTS]
            return _canonical(design, read_csv(folder / "0.csv", echoes, len(u)))

    return Density(
        lambda u: log_prob(u, "lp__")[:, 0], lambda u: log_prob(u, "g_raw"), to_canonical
    )


def _acceptance(design: Design) -> float:
    """The target acceptance rate: an uncertain scale makes a funnel, which needs smaller steps."""
    scales = [term for term in design.terms if term.parameter == "scale" and not term.pooled]
    least = min((hints.information(design, term).min() for term in scales), default=np.inf)
    if least < _LITTLE_INFORMATION:
        return 0.99
    few = any(term.pooled and term.size < _FEW_LEVELS for term in design.terms)
    return 0.95 if few else _USUAL_ACCEPTANCE


def _thinning(design: Design) -> int:
    """An item's sigma moves only as fast as all its persons do: 0.1 effective draws a step."""
    scaled = any(term.parameter == "scale" for term in design.terms)
    grouped = any(term.coding.grouped for term in design.terms)
    return 3 if design.thresholds.by and scaled and grouped else 1


def _arguments(design: Design, settings: Settings, warmup: int) -> list[str]:
    # A covariance from fewer draws than parameters is singular, and each step then takes ages.
    dense = design.size <= _DENSE_METRIC and warmup >= max(8 * design.size, 150)
    window = max(25, 3 * design.size) if dense else 25
    thin = _thinning(design)
    return [
        *("random", f"seed={settings.seed}"),
        *("sample", f"num_warmup={warmup}", f"num_samples={settings.draws * thin}", f"thin={thin}"),
        *("adapt", f"engaged={int(warmup > 0)}", f"delta={_acceptance(design)}"),
        *(f"window={window}", "algorithm=hmc", f"metric={'dense_e' if dense else 'diag_e'}"),
    ]


def _canonical(design: Design, table: Floats) -> Floats:
    """The program's outputs, less the thresholds that are known."""
    others = np.ones(design.threshold_slice.start, bool)
    return table[:, np.concatenate([others, design.thresholds.estimated])]


def _done(folder: Path) -> int:
    """The iterations that the chains have reported so far."""
    logs = (log.read_text(errors="replace") for log in folder.glob("*.log"))
    return sum(int(["0", *re.findall(r"Iteration: *(\d+) /", log)][-1]) for log in logs)
