"""`calibrate`: simulation-based calibration (Talts et al. 2018; Modrak et al. 2023).

Parameters drawn from the prior are a draw from the posterior of the data that they generate, so
their rank among a correct sampler's independent draws is uniform.
"""

import math
import sys
import time
from collections.abc import Callable
from concurrent.futures import Executor
from dataclasses import replace
from functools import partial
from os import PathLike
from typing import Any, cast

import numpy as np
import pandas as pd

from ogive import limits
from ogive._runtime.isolation import cause
from ogive._runtime.parallel import run_tasks
from ogive._runtime.resuming import Store
from ogive.arrays import Floats
from ogive.backends.base import Settings
from ogive.comparisons.samplers.calibrated import BINS, Calibration
from ogive.comparisons.sampling import named_samplers
from ogive.comparisons.simulators import Simulate, check_simulate
from ogive.comparisons.trials import ModelTrial, OwnModel, OwnTrial, Trial, simulated
from ogive.diagnostics import too_divergent
from ogive.errors import ModelError, check_whole
from ogive.fitting import Sampler, check_room, checked_settings, sampler_name
from ogive.models.lowering import lower
from ogive.models.spec import Model
from ogive.models.weights import refuse_weighted
from ogive.own_samplers import bound

# Two effective draws for each one that is ranked leave those all but independent.
_LEAST_ESS = 2 * BINS
_LONGEST = 64  # Times the first attempt's draws.
_BLANK_RUN = {"status": "", "draws": 0, "ess": np.nan, "divergent": False, "problem": ""}


def calibrate(
    model: Model | None = None,
    data: Any = None,
    backend: Sampler = "gibbs",
    *,
    simulate: Simulate | None = None,
    sample: Callable[..., Any] | None = None,
    log_likelihood: Callable[..., float] | None = None,
    runs: int = 200,
    chains: int = 4,
    draws: int = 150,
    seed: int | None = None,
    executor: Executor | None = None,
    store: str | PathLike[str] | None = None,
    timeout: float = limits.SILENT_SECONDS,
    progress: bool = False,
) -> Calibration:
    """Test a sampler on data simulated from the priors: a Model's, or those of any model.

    The verdict is "calibrated", "miscalibrated" or "inconclusive".

    Args:
        model: The model, whose priors generate the data.
        data: A DataFrame. Its predictors and its numbers of answers are kept.
        backend: A backend's name, or a function as for `fit`.
        simulate: In place of those three, `simulate(rng)` returns true values by name, drawn from
            the prior, and data drawn from them.
        sample: With it, `sample(data, seed)` returns draws, in any form that `agree` takes. It is
            also given `chains` and `draws`, if it has such arguments.
        log_likelihood: With those, `log_likelihood(values, data)` of one draw. It is ranked too,
            and alone shows a sampler that ignores the data.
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
    check_whole("runs", runs, 1)
    seed = 0 if seed is None and store is not None else seed
    settings = checked_settings(chains, draws, None, seed, False)
    own = OwnModel(cast(Any, simulate), cast(Any, sample), log_likelihood)
    name, new_trial = _trials(model, data, backend, own, settings)
    if progress:
        print(f"Calibrating with seed {settings.seed}, which also resumes it.", file=sys.stderr)
    with Store(store) as kept:
        results = run_tasks(
            _one_run,
            [(new_trial, settings, run) for run in range(runs)],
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
    names = results[ranked[0]]["names"].tolist() if len(ranked) else []
    if any(results[run]["names"].tolist() != names for run in ranked):
        raise ModelError("`sample` must return the same variables and shapes each time.")
    ranks = pd.DataFrame([results[run]["ranks"] for run in ranked], ranked, names, dtype=int)
    return Calibration(name, ranks, table, settings.seed, time.perf_counter() - start)


def _trials(
    model: Model | None, data: Any, backend: Sampler, own: OwnModel, settings: Settings
) -> tuple[str, Callable[[int, int], Trial]]:
    """The sampler's name, and what makes a trial of a seed and a run."""
    if own.simulate is None and own.sample is None and own.log_likelihood is None:
        [name] = named_samplers([backend])
        design = lower(model, data)  # type: ignore[arg-type]
        refuse_weighted(design, "Calibration", "calibrate the model without them, or `validate` it")
        check_room(design, settings)
        simulated(design, settings.seed, 0)  # It refuses a prior that cannot be drawn from.
        return name, partial(ModelTrial, design, bound(backend, cast(Model, model), data, design))
    if model is not None or data is not None or not callable(own.sample):
        raise ModelError("Give either a model and its table, or both `simulate` and `sample`.")
    check_simulate(own.simulate, settings.seed)
    return sampler_name(own.sample), partial(OwnTrial, own)


def _one_run(new_trial: Callable[..., Trial], settings: Settings, run: int) -> dict[str, Any]:
    try:
        with np.errstate(all="ignore"):  # Priors reach values that no real data would.
            rng = np.random.default_rng([settings.seed, run, 1])
            return _ranked(new_trial(settings.seed, run), settings, rng)
    except Exception as error:  # Whatever it was, it is counted, and the other runs go on.
        return {"status": "failed", "problem": cause(error)}


def _ranked(trial: Trial, settings: Settings, rng: np.random.Generator) -> dict[str, Any]:
    length, most, before = settings.draws, _LONGEST * settings.draws, 0
    while True:
        draws = trial.draw(replace(settings, draws=length, seed=int(rng.integers(2**31))))
        values = draws.values
        if not np.isfinite(values).all():
            return {"status": "failed", "problem": "its draws are not all finite"}
        ess, total = _least_ess(trial, values), values[..., 0].size
        if ess >= _LEAST_ESS or length >= most or total <= before or not trial.can_grow:
            break
        growth = np.clip(2 * _LEAST_ESS / max(ess, 1), 2, 8)
        length, before = min(most, math.ceil(length * growth)), total
    divergent = too_divergent(draws.divergences, total)
    found = {"draws": total, "ess": ess, "divergent": divergent}
    if ess < _LEAST_ESS or total < BINS:
        remedy = "raise `draws`" if trial.can_grow else "give the function an argument `draws`"
        problem = f"the ESS stayed below {_LEAST_ESS} with {total:,} draws; {remedy}"
        return found | {"status": "not converged", "problem": problem}
    spaced = ((np.arange(BINS - 1) + 0.5) * total / (BINS - 1)).astype(int)
    quantities = trial.quantities(np.vstack([trial.truth, values.reshape(total, -1)[spaced]]))
    true, drawn = quantities[0], quantities[1:]
    # Ties are broken at random: with extreme data, many draws have a likelihood of exactly 1.
    ranks = (drawn < true).sum(axis=0) + rng.integers((drawn == true).sum(axis=0) + 1)
    return found | {"status": "ranked", "ranks": ranks.astype(np.int16), "names": trial.names}


def _least_ess(trial: Trial, values: Floats) -> float:
    # A thousand draws show whether the ranked ones are independent, at a bounded cost.
    step = max(1, values[..., 0].size // (10 * _LEAST_ESS))
    found = trial.diagnose(np.ascontiguousarray(values[:, ::step]))
    if found.stuck.any():
        return 0.0
    return float(np.nan_to_num(np.nanmin([found.ess_bulk, found.ess_tail])))
