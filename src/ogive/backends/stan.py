"""Stan's NUTS, through cmdstanpy. The program and its data come from `ogive.stan`."""

import time
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from cmdstanpy import CmdStanMCMC

from ogive._runtime.machine import cores
from ogive._runtime.progress import progress_bar
from ogive.arrays import Floats
from ogive.backends import hints
from ogive.backends.base import Density, Draws, Settings
from ogive.backends.starts import raw_starts
from ogive.models.design import Design
from ogive.stan import data, program
from ogive.stan.build import executable
from ogive.stan.coordinates import to_raw
from ogive.stan.runs import runner

_OUTPUTS = ("divergent__", "coefficient", "sd", "threshold")
_DENSE_METRIC = 100  # Warm-up is too short to estimate a larger covariance matrix well.


def sample(design: Design, settings: Settings) -> Draws:
    began = time.perf_counter()
    compiled = executable(program(design), settings.progress)
    ready = time.perf_counter()
    values = np.empty((settings.chains, settings.draws, design.size))
    divergences = np.zeros(settings.chains, int)

    def keep(chain: int, fit: CmdStanMCMC) -> None:
        # fit.draws() would also parse the raw coordinates, and with a slower parser.
        table = pd.read_csv(fit.csv_files[0], comment="#", usecols=_wanted, dtype=float)
        divergences[chain] = table.pop("divergent__").sum()
        values[chain] = _canonical(design, table.to_numpy())

    options = _options(design, settings)
    starts = raw_starts(design, settings, partial(to_raw, design))
    total = settings.chains * (options["iter_warmup"] + options["iter_sampling"])
    with (
        runner(compiled, data(design)) as stan,
        progress_bar(settings.progress, "stan", total) as bar,
    ):
        watch = (lambda done: bar.update(max(done - bar.n, 0))) if settings.progress else None
        stan.sample(settings.chains, cores(), keep, watch, starts, **options)
    return Draws(values, time.perf_counter() - ready, ready - began, int(divergences.sum()))


def density(design: Design) -> Density:
    compiled, inputs = executable(program(design)), data(design) | {"echo": 1}

    def log_prob(u: Floats) -> Floats:
        with runner(compiled, inputs) as stan:
            return stan.log_prob(u)

    def to_canonical(u: Floats) -> Floats:
        with runner(compiled, inputs) as stan:
            return _canonical(design, stan.generated_quantities(u))

    return Density(lambda u: log_prob(u)[:, 0], lambda u: log_prob(u)[:, 1:], to_canonical)


def _options(design: Design, settings: Settings) -> dict[str, Any]:
    # A covariance from fewer draws than parameters is singular, and each step then takes ages.
    small, needed = design.size <= _DENSE_METRIC, max(10 * design.size, 150)
    warmup = settings.warmup or max(hints.warmup(design), needed * small)
    dense, thin = small and warmup >= needed, hints.thinning(design)
    return {
        "seed": settings.seed,
        "iter_warmup": warmup,
        "iter_sampling": settings.draws * thin,
        "thin": thin,
        "adapt_delta": hints.target_acceptance(design),
        "adapt_metric_window": max(25, 3 * design.size) if dense else 25,
        "metric": "dense_e" if dense else "diag_e",
    }


def _wanted(column: str) -> bool:
    return column.partition(".")[0] in _OUTPUTS


def _canonical(design: Design, table: Floats) -> Floats:
    """The program's outputs, less the thresholds that are known."""
    others = np.ones(design.threshold_slice.start, bool)
    return table[:, np.concatenate([others, design.thresholds.estimated])]
