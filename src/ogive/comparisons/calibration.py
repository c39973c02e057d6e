"""`calibrate`: simulation-based calibration (Talts et al. 2018; Modrak et al. 2023).

Parameters drawn from the prior are a draw from the posterior of the data that they generate, so
their rank among a correct sampler's independent draws is uniform.
"""

import math
import sys
import time
from concurrent.futures import Executor
from dataclasses import replace
from os import PathLike
from typing import Any

import numpy as np
import pandas as pd

from ogive import limits
from ogive._runtime.isolation import cause
from ogive._runtime.parallel import run_tasks
from ogive._runtime.resuming import Store
from ogive.arrays import Floats
from ogive.backends.base import Settings
from ogive.comparisons.samplers.ranks import BINS, Calibration
from ogive.comparisons.sampling import Sampler, named_samplers, run_backend
from ogive.diagnostics import diagnose, too_divergent
from ogive.fitting import check_room, check_whole, checked_settings
from ogive.models import reference
from ogive.models.design import Design
from ogive.models.lowering import lower
from ogive.models.outputs import parameter_names, to_user
from ogive.models.reference import draw_cells, draw_prior
from ogive.models.spec import Model

# Two effective draws for each one that is ranked leave those all but independent.
_LEAST_ESS = 2 * BINS
_LONGEST = 64  # Times the first attempt's draws.
_BLANK_RUN = {"status": "", "draws": 0, "ess": np.nan, "divergent": False, "problem": ""}


def calibrate(
    model: Model,
    data: Any,
    backend: Sampler = "gibbs",
    *,
    runs: int = 200,
    chains: int = 4,
    draws: int = 150,
    seed: int | None = None,
    executor: Executor | None = None,
    store: str | PathLike[str] | None = None,
    timeout: float = limits.SILENT_SECONDS,
    progress: bool = False,
) -> Calibration:
    """Test a sampler on data simulated from the model's priors.

    The verdict is "calibrated", "miscalibrated" or "inconclusive".

    Args:
        model: The model, whose priors generate the data.
        data: A DataFrame. Its predictors and its numbers of answers are kept.
        backend: A backend's name, or a function `f(design, settings)` that returns canonical
            draws [chain, draw, parameter] for the data in `design.cells`.
        runs: The number of data sets to simulate and fit.
        chains: The number of chains in each fit.
        draws: The draws in each chain at first. A fit with too low an ESS is repeated with more.
        seed: Decides the result, on any executor. Without one, a seed is drawn and recorded,
            except that with `store` it is 0, so that the same call resumes.
        executor: Where the fits run. By default, on a process for each core.
        store: A folder that keeps finished fits. By default they stay in the user's cache until
            all have finished.
        timeout: The seconds with no fit finishing, after which a backend counts as hung.
        progress: Show progress on stderr.
    """
    start = time.perf_counter()
    [name] = named_samplers([backend])
    check_whole("runs", runs, 1)
    seed = 0 if seed is None and store is not None else seed
    settings = checked_settings(chains, draws, None, seed, False)
    design = lower(model, data)
    check_room(design, settings)
    if progress:
        print(f"Calibrating with seed {settings.seed}, which also resumes it.", file=sys.stderr)
    with Store(store) as kept:
        results = run_tasks(
            _one_run,
            [(design, backend, settings, run) for run in range(runs)],
            executor=executor,
            store=kept,
            timeout=timeout,
            progress=progress,
            label="calibrate",
            keep=lambda result: result["status"] != "failed",
        )
    rows = [_BLANK_RUN | {key: x[key].item() for key in _BLANK_RUN if key in x} for x in results]
    table = pd.DataFrame(rows).rename_axis("run")
    ranked = table.index[table["status"] == "ranked"]
    names = [*parameter_names(design), "log likelihood", "log prior"]
    ranks = pd.DataFrame([results[run]["ranks"] for run in ranked], ranked, names, dtype=int)
    return Calibration(name, ranks, table, settings.seed, time.perf_counter() - start)


def simulated(design: Design, seed: int, run: int) -> tuple[Floats, Design]:
    """The true canonical parameters and the data of one run, to look into it by hand."""
    rng = np.random.default_rng([seed, run, 0])
    truth = draw_prior(design, 1, rng)[0]
    return truth, design.with_cells(draw_cells(design, truth, rng))


def _one_run(design: Design, sampler: Sampler, settings: Settings, run: int) -> dict[str, Any]:
    try:
        with np.errstate(all="ignore"):  # Priors reach values that no real data would.
            truth, design = simulated(design, settings.seed, run)
            rng = np.random.default_rng([settings.seed, run, 1])
            return _ranked(truth, design, sampler, settings, rng)
    except Exception as error:  # Whatever it was, it is counted, and the other runs go on.
        return {"status": "failed", "problem": cause(error)}


def _ranked(
    truth: Floats, design: Design, sampler: Sampler, settings: Settings, rng: np.random.Generator
) -> dict[str, Any]:
    length, most, before = settings.draws, _LONGEST * settings.draws, 0
    while True:
        attempt = replace(settings, draws=length, seed=int(rng.integers(2**31)))
        check_room(design, attempt)
        draws = run_backend(sampler, design, attempt)
        values = draws.values
        if not np.isfinite(values).all():
            return {"status": "failed", "problem": "its draws are not all finite"}
        ess, total = _least_ess(design, values), values[..., 0].size
        if ess >= _LEAST_ESS or length >= most or total <= before:
            break
        growth = np.clip(2 * _LEAST_ESS / max(ess, 1), 2, 8)
        length, before = min(most, math.ceil(length * growth)), total
    divergent = too_divergent(draws.divergences, total)
    found = {"draws": total, "ess": ess, "divergent": divergent}
    if ess < _LEAST_ESS or total < BINS:
        problem = f"the ESS stayed below {_LEAST_ESS} with {total:,} draws; raise `draws`"
        return found | {"status": "not converged", "problem": problem}
    spaced = ((np.arange(BINS - 1) + 0.5) * total / (BINS - 1)).astype(int)
    quantities = _quantities(design, np.vstack([truth, values.reshape(total, -1)[spaced]]))
    true, drawn = quantities[0], quantities[1:]
    # Ties are broken at random: with extreme data, many draws have a likelihood of exactly 1.
    ranks = (drawn < true).sum(axis=0) + rng.integers((drawn == true).sum(axis=0) + 1)
    return found | {"status": "ranked", "ranks": ranks.astype(np.int16)}


def _quantities(design: Design, values: Floats) -> Floats:
    """The parameters in the user's units, the log likelihood and the log prior."""
    logs = np.stack(
        [reference.log_likelihood(design, values), reference.log_prior(design, values)], axis=-1
    )
    return np.concatenate([to_user(design, values), np.where(np.isnan(logs), -np.inf, logs)], -1)


def _least_ess(design: Design, values: Floats) -> float:
    # A thousand draws show whether the ranked ones are independent, at a bounded cost.
    step = max(1, values[..., 0].size // (10 * _LEAST_ESS))
    found = diagnose(_quantities(design, np.ascontiguousarray(values[:, ::step])))
    if found.stuck[: design.size].any():
        return 0.0
    # The log likelihood or a flat log prior may be constant, which has no ESS.
    return float(np.nan_to_num(np.nanmin([found.ess_bulk, found.ess_tail])))
