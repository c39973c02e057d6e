"""Fitting a model again without some answers, to see how well it predicts them."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ogive.arrays import Bools, Floats, Ints, chunks
from ogive.backends.base import Settings
from ogive.comparisons.isolation import cause
from ogive.comparisons.runs import Sampler, run_backend
from ogive.comparisons.scores import Score, Split
from ogive.diagnostics import diagnose, judge
from ogive.models.design import Cells, Design, Term
from ogive.models.outputs import parameter_names, to_user
from ogive.models.reference import log_probability
from ogive.results.fit import Fit
from ogive.results.loo import loo, monte_carlo_error
from ogive.resuming import Result

_NEW_EFFECTS = 8  # For each draw. A large group multiplies the error of its one integral.


def held_out(
    sampler: Sampler, design: Design, settings: Settings, cells: Ints, count: Floats
) -> Result:
    """Fit without `count` answers of each of `cells`, and give the log probability of one of each.

    An error is returned as "failure", so that it costs no other fit its result.
    """
    every = design.cells
    rest = every.count - np.bincount(cells, count, len(every))
    training = design.with_cells(replace(every, count=rest))
    try:
        draws = run_backend(sampler, training, settings)
    except Exception as error:
        return {"failure": cause(error)}
    found = diagnose(to_user(design, draws.values))
    total = draws.values[..., 0].size
    test = Cells(every.row[cells], every.y[cells], count)
    log_p, mcse = _predicted(training, draws.values, test, settings.seed)
    converged = judge(found, parameter_names(design), draws.divergences, total).converged
    return {"log_p": log_p, "mcse": mcse, "converged": converged}


def succeeded(result: Result) -> bool:
    return "failure" not in result


def own_settings(settings: Settings, number: int) -> Settings:
    """Settings for one of many refits, with a seed that no other has."""
    seed = int(np.random.SeedSequence((settings.seed, number)).generate_state(1)[0]) % 2**31
    return replace(settings, seed=seed, progress=False)


def refit_tasks(fit: Fit, sampler: Sampler, refits: int) -> list[tuple]:
    """The arguments of `held_out` for the cells with the highest Pareto k over the limit."""
    if not fit.converged:  # Its other cells are no better.
        return []
    found = fit.unchecked_loo
    cells = np.argsort(-found.pareto_k, kind="stable")[: min(refits, found.high_k)]
    chains, draws, _ = fit.draws.values.shape
    settings = Settings(chains, draws, fit.seed)
    return [
        (sampler, fit.design, own_settings(settings, int(cell)), np.array([cell]), np.ones(1))
        for cell in cells
    ]


def loo_score(fit: Fit, tasks: Sequence[tuple], results: Sequence[Result]) -> Score:
    """PSIS-LOO, with the converged refits in place of its estimates."""
    design, found = fit.design, fit.unchecked_loo
    exact = {
        int(task[3][0]): result
        for task, result in zip(tasks, results, strict=True)
        if succeeded(result) and result["converged"]
    }
    pointwise, mcse, count = found.pointwise.copy(), found.mcse, design.cells.count
    if exact:
        pointwise[list(exact)] = [result["log_p"][0] for result in exact.values()]
        # The refitted cells' share of the error is now that of their own, independent, draws.
        only = replace(design.cells, count=count * np.isin(np.arange(len(count)), list(exact)))
        rest = found.influence - loo(design.with_cells(only), fit.draws.values).influence
        own = (count[cell] * result["mcse"] for cell, result in exact.items())
        mcse = math.hypot(monte_carlo_error(rest), *own)
    source = design.source
    return Score(
        design,
        Split("leave-one-out cross-validation", np.arange(len(source.cell)), source.count),
        pointwise[source.cell],
        mcse,
        fit.converged,
        p_loo=found.p_loo + float(count @ (found.pointwise - pointwise)),
        max_k=float(found.pareto_k.max()),
        refitted=len(exact),
        high_k=found.high_k - len(exact),
    )


def _predicted(training: Design, values: Floats, test: Cells, seed: int) -> tuple[Floats, float]:
    """Each test cell's log mean probability, and the Monte Carlo error of their weighted sum."""
    rng, flat = np.random.default_rng(seed), values.reshape(-1, training.size).copy()
    log_p, influence = np.empty(len(test)), np.zeros(len(flat))
    unseen = {
        term: np.bincount(term.index, training.row_counts, term.size) == 0
        for term in training.terms
        if term.coding.grouped and term.index is not None
    }
    for part in chunks(len(test), len(flat)):
        rows, y = test.row[part], test.y[part]
        new = {term: _among(term, rows, empty) for term, empty in unseen.items()}
        found = []
        # Given its SD, an effect with no answers has its prior, so new draws need no sampler.
        for _ in range(_NEW_EFFECTS if any(map(len, new.values())) else 1):
            for term, levels in new.items():
                at = training.sd_positions.get(term.name)
                sd = term.prior.scale if at is None else flat[:, [at]]
                effects = sd * rng.standard_normal((len(flat), len(levels)))
                flat[:, training.slices[term.name].start + levels] = effects
            with np.errstate(all="ignore"):
                found.append(log_probability(training, flat, rows, y))
        with np.errstate(all="ignore"):
            top = np.max(found, axis=(0, 1))
            p = np.exp(found - top).mean(axis=0)
            log_p[part] = top + np.log(p.mean(axis=0))
            influence += np.einsum("dc,c", p, test.count[part] / p.mean(axis=0))
    return log_p, monte_carlo_error(influence.reshape(values.shape[:2]))


def _among(term: Term, rows: Ints, wanted: Bools) -> Ints:
    """The wanted levels of a term that `rows` use."""
    assert term.index is not None
    levels = np.unique(term.index[rows])
    return levels[wanted[levels]]
