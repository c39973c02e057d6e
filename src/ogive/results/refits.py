"""Fitting a model again without some answers, to see how well it predicts them."""

import math
from collections.abc import Callable, Mapping
from dataclasses import replace

import numpy as np

from ogive._runtime.resuming import Result
from ogive.arrays import Floats, Ints, chunks
from ogive.backends import load_backend
from ogive.backends.base import Draws, Settings
from ogive.diagnostics import diagnose, judge
from ogive.errors import BackendError
from ogive.models.design import Cells, Design
from ogive.models.outputs import parameter_names, to_user
from ogive.models.reference import log_probability
from ogive.results.loo import Loo, loo, monte_carlo_error, total_and_se

REFITS = 20  # The most for one fit, by default.
_REFIT_SECONDS = 60.0
_ROUNDING = 1e-9
_NEW_EFFECTS = 8  # For each draw. A large group multiplies the error of its one integral.


def default_refits(draws: Draws) -> int:
    """As many as take a minute at the fit's own speed, up to REFITS."""
    slow = draws.seconds * REFITS > _REFIT_SECONDS
    return int(_REFIT_SECONDS / draws.seconds) if slow else REFITS


def own_settings(settings: Settings, number: int) -> Settings:
    """Settings for one of many refits, with a seed that no other has."""
    seed = int(np.random.SeedSequence((settings.seed, number)).generate_state(1)[0]) % 2**31
    return replace(settings, seed=seed, progress=False)


def refit(
    sample: Callable[[Design, Settings], Draws],
    design: Design,
    settings: Settings,
    cells: Ints,
    count: Floats,
) -> Result:
    """Fit without `count` answers of each of `cells`; gives the log probability of one of each."""
    every = design.cells
    rest = every.count - np.bincount(cells, count, len(every))
    rest[rest < _ROUNDING] = 0  # Sampling weights leave fractions.
    training = design.with_cells(replace(every, count=rest))
    draws = sample(training, settings)
    found = diagnose(to_user(design, draws.values))
    total = draws.values[..., 0].size
    test = Cells(every.row[cells], every.y[cells], count)
    log_p, mcse = _predicted(training, draws.values, test, settings.seed)
    converged = judge(found, parameter_names(design), draws.divergences, total).converged
    return {"log_p": log_p, "mcse": mcse, "converged": converged and not draws.problem}


def refit_by_gibbs(design: Design, settings: Settings, cell: int) -> Result:
    """Without one answer of a cell. Unlike the others, gibbs compiles nothing for a new table."""
    try:
        return refit(load_backend("gibbs").sample, design, settings, np.array([cell]), np.ones(1))
    except BackendError, np.linalg.LinAlgError:  # The cell keeps its estimate and its warning.
        return {"converged": False}


def with_refits(found: Loo, design: Design, values: Floats, results: Mapping[int, Result]) -> Loo:
    """PSIS-LOO, with the converged refits of some cells in place of its estimates."""
    exact = {cell: result for cell, result in results.items() if result.get("converged")}
    if not exact:
        return found
    pointwise, count = found.by_cell.copy(), design.cells.count
    pointwise[list(exact)] = [result["log_p"][0] for result in exact.values()]
    elpd, se = total_and_se(pointwise, count)
    # The refitted cells' share of the error is now that of their own, independent, draws.
    only = replace(design.cells, count=count * np.isin(np.arange(len(count)), list(exact)))
    rest = found.influence - loo(design.with_cells(only), values).influence
    own = (count[cell] * result["mcse"] for cell, result in exact.items())
    return replace(
        found,
        elpd=elpd,
        se=se,
        p_loo=found.p_loo + found.elpd - elpd,
        mcse=math.hypot(monte_carlo_error(rest), *own),
        by_cell=pointwise,
        influence=rest,
        refitted=len(exact),
    )


def _predicted(training: Design, values: Floats, test: Cells, seed: int) -> tuple[Floats, float]:
    """Each test cell's log mean probability, and the Monte Carlo error of their weighted sum."""
    rng, flat = np.random.default_rng(seed), values.reshape(-1, training.size).copy()
    log_p, influence = np.empty(len(test)), np.zeros(len(flat))
    by_name, unseen = training.split(flat), {}
    for term in training.group_terms:
        index = np.asarray(term.index)
        unseen[term] = index, np.flatnonzero(np.bincount(index, training.row_counts) == 0)
    for part in chunks(len(test), len(flat)):
        rows, y = test.row[part], test.y[part]
        new = {term: np.intersect1d(index[rows], empty) for term, (index, empty) in unseen.items()}
        found = []
        # Given its SD, an effect with no answers has its prior, so new draws need no sampler.
        for _ in range(_NEW_EFFECTS if any(map(len, new.values())) else 1):
            effects = training.new_effects(
                by_name, {term: len(at) for term, at in new.items()}, rng
            )
            for term, at in new.items():
                by_name[term.name][:, at] = effects[term.name]
            with np.errstate(all="ignore"):
                found.append(log_probability(training, flat, rows, y))
        with np.errstate(all="ignore"):
            top = np.max(found, axis=(0, 1))
            p = np.exp(found - top).mean(axis=0)
            log_p[part] = top + np.log(p.mean(axis=0))
            influence += np.einsum("dc,c", p, test.count[part] / p.mean(axis=0))
    return log_p, monte_carlo_error(influence.reshape(values.shape[:2]))
