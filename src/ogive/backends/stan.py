"""The Stan backend: a generated program under CmdStan's NUTS, through cmdstanpy."""

import math
import time
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from scipy.linalg import helmert
from scipy.special import expit, softmax

from ogive import programs
from ogive.arrays import Floats
from ogive.backends import nuts
from ogive.backends.base import Density, Draws, Settings
from ogive.models.design import Design
from ogive.programs.program import Program, Sample
from ogive.stan.build import executable
from ogive.stan.runs import runner

_FIRST_WINDOW = 25  # Stan's own. A dense metric needs some three draws for each parameter.
_STATS = {
    "diverging": "divergent__",
    "energy": "energy__",
    "n_steps": "n_leapfrog__",
    "acceptance_rate": "accept_stat__",
    "step_size": "stepsize__",
    "lp": "lp__",
    "tree_depth": "treedepth__",
}


def prepare(design: Design, settings: Settings) -> None:
    executable(programs.program(design, "stan").text, settings.progress)


def sample(design: Design, settings: Settings) -> Draws:
    began = time.perf_counter()
    program, tuned = programs.program(design, "stan"), nuts.tuning(design, settings)
    compiled = executable(program.text, settings.progress)
    ready = time.perf_counter()
    wanted = {*_STATS.values(), *(variable.name for variable in program.canonical)}

    def chain(number: int, report: Callable[[int], None]) -> nuts.Chain:
        path = stan.sample(number, starts[number], report, **options)
        # cmdstanpy would parse every column, and with a slower parser.
        table = pd.read_csv(
            path, comment="#", usecols=lambda name: name.partition(".")[0] in wanted, dtype=float
        )
        stats = {name: table[theirs].to_numpy() for name, theirs in _STATS.items()}
        stats["reached_max_treedepth"] = stats["tree_depth"] >= tuned.max_depth
        return _canonical(program, table), stats

    starts, options = nuts.initial_values(program, settings), _options(program, settings, tuned)
    with runner(compiled, program.data | {"predict": 0}) as stan:
        chains = nuts.run_chains("stan", settings, tuned, chain)
    return nuts.joined(chains, tuned, time.perf_counter() - ready, ready - began)


def density(design: Design) -> Density:
    program = programs.program(design, "stan")
    compiled, data = executable(program.text), program.data | {"predict": 0}
    # Stan transforms only points that have a finite density, which any has without answers.
    each = (program.dimensions["observation"],)
    no_answers = {one.name: one.value[:0] for one in program.inputs if one.shape[:1] == each}

    def log_prob(u: Floats) -> Floats:
        with runner(compiled, data) as stan:
            return stan.log_prob(u)

    def to_canonical(points: Floats) -> Floats:
        ends = np.cumsum([math.prod(one.free_shape) for one in program.samples])[:-1]
        parts = zip(program.samples, np.split(points, ends, axis=1), strict=True)
        values = {one.name: _constrained(one, part) for one, part in parts}
        with runner(compiled, data | no_answers | {"n_obs": 0}) as stan:
            return _canonical(program, stan.transformed(values))

    return Density(lambda u: log_prob(u)[:, 0], lambda u: log_prob(u)[:, 1:], to_canonical)


def _options(program: Program, settings: Settings, tuned: nuts.Tuning) -> dict[str, Any]:
    metric = nuts.first_metric(program.samples)
    return {
        "seed": settings.seed,
        "refresh": 1 if settings.progress else None,  # The log reaches the disk in whole buffers.
        "iter_warmup": tuned.warmup,
        "iter_sampling": settings.draws * tuned.thinning,
        "thin": tuned.thinning,
        "adapt_delta": tuned.target_accept,
        "max_treedepth": tuned.max_depth,
        "adapt_metric_window": max(_FIRST_WINDOW, 3 * len(metric) * tuned.dense),
        "metric": "dense_e" if tuned.dense else "diag_e",
        "inv_metric": np.diag(metric) if tuned.dense else metric,
    }


def _constrained(sample: Sample, free: Floats) -> Floats:
    """Stan's own transforms, which CmdStan does not offer apart: [point, ...]."""
    free, (lower, upper) = free.reshape(len(free), *sample.free_shape), sample.law.bounds
    if sample.support == "correlation":
        size = sample.shape[0].size
        partial = np.tile(np.eye(size), (len(free), 1, 1))
        partial[:, *np.tril_indices(size, -1)] = np.tanh(free)
        left = np.insert(np.cumprod(1 - partial**2, axis=2)[..., :-1], 0, 1.0, axis=2)
        return partial * np.sqrt(left)
    if sample.support != "real":
        zero_sum = free @ helmert(sample.shape[-1].size)
        return softmax(zero_sum, axis=-1) if sample.support == "simplex" else zero_sum
    if np.isfinite(upper).all():
        return lower + (upper - lower) * expit(free)
    return lower + np.exp(free) if np.isfinite(lower).all() else free


def _canonical(program: Program, table: pd.DataFrame) -> Floats:
    variables = table.columns.str.partition(".").get_level_values(0)
    values = table.to_numpy()
    return program.to_canonical({v.name: values[:, variables == v.name] for v in program.canonical})
