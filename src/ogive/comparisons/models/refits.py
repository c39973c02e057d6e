"""Refits as tasks for any sampler and executor, and leave-one-out as a `Score`."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from ogive._runtime.isolation import cause
from ogive._runtime.resuming import Result
from ogive.arrays import Floats, Ints
from ogive.backends.base import Settings
from ogive.comparisons.models.scores import LEAVE_ONE_OUT, Score, Split
from ogive.fitting import Sampler, run_backend
from ogive.models.design import Design
from ogive.results.fit import Fit
from ogive.results.loo import Loo
from ogive.results.refits import refit, with_refits

# The arguments of `held_out` for each refit, and what makes a score of their results.
Plan = tuple[list[tuple], Callable[[Sequence[Result]], Score]]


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


def loo_plan(fit: Fit, sampler: Sampler, refits: int) -> Plan:
    """Refit the cells with the highest Pareto k over the limit."""
    design, cells = fit.design, fit.loo_plan(refits)

    def score(results: Sequence[Result]) -> Score:
        by_cell = dict(zip(cells, results, strict=True))
        return loo_score(fit, with_refits(fit.unchecked_loo, design, fit.draws.values, by_cell))

    return [(sampler, design, own, np.array([at]), np.ones(1)) for at, own in cells.items()], score


def loo_score(fit: Fit, found: Loo) -> Score:
    source = fit.design.source
    return Score(
        fit.design,
        Split(LEAVE_ONE_OUT, np.arange(len(source.cell)), source.count),
        found.by_cell[source.cell],
        found.mcse,
        fit.converged,
        p_loo=found.p_loo,
        max_k=float(found.pareto_k.max()),
        refitted=found.refitted,
        high_k=found.high_k,
    )
