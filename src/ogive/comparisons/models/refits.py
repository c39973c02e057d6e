"""Refits as tasks for any sampler and executor, and leave-one-out as a `Score`."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from ogive._runtime.isolation import cause
from ogive._runtime.resuming import Result
from ogive.arrays import Floats, Ints
from ogive.backends.base import Settings
from ogive.comparisons.models.scores import Score, Split
from ogive.comparisons.samplers.runs import Sampler, run_backend
from ogive.models.design import Design
from ogive.results.fit import Fit
from ogive.results.loo import Loo
from ogive.results.refits import refit, with_refits


def held_out(
    sampler: Sampler, design: Design, settings: Settings, cells: Ints, count: Floats
) -> Result:
    """`refit`, with an error returned as "failure", so that it costs no other fit its result."""
    try:
        return refit(partial(run_backend, sampler), design, settings, cells, count)
    except Exception as error:
        return {"failure": cause(error)}


def succeeded(result: Result) -> bool:
    return "failure" not in result


def refit_tasks(fit: Fit, sampler: Sampler, refits: int) -> list[tuple]:
    """The arguments of `held_out` for the cells with the highest Pareto k over the limit."""
    return [
        (sampler, fit.design, settings, np.array([cell]), np.ones(1))
        for cell, settings in fit.loo_plan(refits).items()
    ]


def refitted_score(fit: Fit, tasks: Sequence[tuple], results: Sequence[Result]) -> Score:
    """The score from the results of `refit_tasks`."""
    by_cell = {int(task[3][0]): result for task, result in zip(tasks, results, strict=True)}
    return loo_score(fit, with_refits(fit.unchecked_loo, fit.design, fit.draws.values, by_cell))


def loo_score(fit: Fit, found: Loo) -> Score:
    source = fit.design.source
    return Score(
        fit.design,
        Split("leave-one-out cross-validation", np.arange(len(source.cell)), source.count),
        found.pointwise[source.cell],
        found.mcse,
        fit.converged,
        p_loo=found.p_loo,
        max_k=float(found.pareto_k.max()),
        refitted=found.refitted,
        high_k=found.high_k,
    )
