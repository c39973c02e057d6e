"""`kfold`: cross-validation by refitting, with single answers or whole groups held out."""

import math
import os
from collections.abc import Sequence
from concurrent.futures import Executor
from typing import Any

import numpy as np
import pandas as pd

from ogive import limits
from ogive._runtime.parallel import run_tasks
from ogive._runtime.resuming import Result, Store
from ogive.arrays import Floats, Ints
from ogive.backends.base import Settings
from ogive.comparisons.models.refits import Plan, held_out, succeeded
from ogive.comparisons.models.scores import Score, Split, entry_levels
from ogive.comparisons.sampling import check_refittable, checked_design
from ogive.errors import BackendError, DataError, ModelError, check_whole
from ogive.fitting import Sampler, checked_settings
from ogive.models.design import Design
from ogive.models.spec import Model
from ogive.models.table import as_table
from ogive.results.refits import own_settings

_EXACT_DEALING = 10**9  # NumPy's limit for drawing without replacement.


def kfold(
    model: Model,
    data: Any,
    folds: int = 10,
    by: str | None = None,
    *,
    backend: Sampler = "gibbs",
    chains: int = 4,
    draws: int = 1000,
    seed: int | None = None,
    executor: Executor | None = None,
    store: str | os.PathLike[str] | None = None,
    timeout: float = limits.SILENT_SECONDS,
    progress: bool = False,
) -> Score:
    """K-fold cross-validation. `compare` ranks results that have the same table, folds and seed.

    Args:
        model: What to fit.
        data: A DataFrame.
        folds: The number of parts, each of which is predicted by a fit to the others.
        by: A column whose groups are held out whole, to ask how well a new one is predicted. Each
            answer's probability is then averaged over the effects that a new group might have.
            A model with an unpooled term in that column has no such answer, and is refused.
            Without it, single answers are dealt to the folds, and counts are split.
        backend: A backend's name, or a function `f(design, settings)` as for `fit`.
        chains: The number of chains of each fit.
        draws: The draws kept in each chain.
        seed: Decides the folds and the draws. The default is 0, so that results can be compared.
        executor: Where the fits run. By default, on local processes.
        store: A folder that keeps finished fits, for a later run to reuse.
        timeout: The seconds with no fit finishing, after which a backend counts as hung.
        progress: Show progress on stderr.
    """
    check_refittable(backend)
    settings = checked_settings(chains, draws, None, 0 if seed is None else seed, progress)
    design = checked_design(model, data, settings)
    split = fold_split(model, [design], as_table(data), folds, by, settings.seed)
    tasks, score = fold_plan(backend, design, settings, split)
    with Store(store) as kept:
        results = run_tasks(
            held_out,
            tasks,
            executor=executor,
            store=kept,
            timeout=timeout,
            progress=progress,
            label="folds",
            keep=succeeded,
        )
        return score(results)


def fold_split(
    model: Model, designs: list[Design], table: pd.DataFrame, folds: int, by: str | None, seed: int
) -> Split:
    """Deal the answers to the folds, in a way that does not depend on the model."""
    check_whole("folds", folds, 2)
    source, rng = designs[0].source, np.random.default_rng(seed)
    count, answers = source.count, source.count if source.answers is None else source.answers
    if by is None:
        _check_enough(folds, int(answers.sum()), "answers")
        entry, taken, fold = _dealt(answers, folds, rng)
        return Split(
            f"{folds}-fold cross-validation", entry, taken * (count / answers)[entry], fold
        )
    for design in designs:
        _check_predicts_new(design, by)
    levels, _ = entry_levels(by, model, designs, table)
    if (levels < 0).any():
        raise DataError(f"Column {by!r} is empty in some rows; fill it in, or remove those rows.")
    group, seen = pd.factorize(levels, sort=True)
    _check_enough(folds, len(seen), f"groups of {by!r}")
    fold = (rng.permutation(len(seen)) % folds)[group]
    method = f"{folds}-fold cross-validation on new groups of {by!r}"
    return Split(method, np.arange(len(count)), count, fold, group)


def fold_plan(sampler: Sampler, design: Design, settings: Settings, split: Split) -> Plan:
    """Refit without each fold in turn."""
    tasks, places = [], {}
    for fold in np.unique(split.fold).tolist():  # type: ignore[arg-type]
        held = split.fold == fold
        cells, places[fold] = np.unique(design.source.cell[split.entry[held]], return_inverse=True)
        count = np.bincount(places[fold], split.count[held])
        tasks.append((sampler, design, own_settings(settings, fold), cells, count))

    def score(results: Sequence[Result]) -> Score:
        pointwise = np.empty(len(split.entry))
        for fold, result in zip(places, results, strict=True):
            if not succeeded(result):
                raise BackendError(f"Fold {fold + 1} could not run: {result['failure']}.")
            pointwise[split.fold == fold] = result["log_p"][places[fold]]
        mcse = math.hypot(*(result["mcse"] for result in results))
        return Score(design, split, pointwise, mcse, all(result["converged"] for result in results))

    return tasks, score


def _dealt(count: Floats, folds: int, rng: np.random.Generator) -> tuple[Ints, Floats, Ints]:
    """Shuffle the single answers into equal folds.

    Cutting each count evenly would make every fold a copy of the rest, and flatter large models.
    """
    left, parts = count.astype(np.int64), []
    for fold in range(folds):
        if left.sum() < _EXACT_DEALING:
            taken = rng.multivariate_hypergeometric(left, int(left.sum()) // (folds - fold))
        else:
            taken = rng.binomial(left, 1 / (folds - fold))
        entry = np.flatnonzero(taken)
        parts.append((entry, taken[entry].astype(float), np.full(len(entry), fold)))
        left = left - taken
    entry, counts, numbers = map(np.concatenate, zip(*parts, strict=True))
    return entry, counts, numbers


def _check_enough(folds: int, size: int, things: str) -> None:
    if folds > size:
        raise ModelError(f"{size:,} {things} cannot fill {folds:,} folds; ask for fewer folds.")


def _check_predicts_new(design: Design, by: str) -> None:
    if design.thresholds.by == by:
        raise ModelError(
            f"Each level of {by!r} has its own thresholds, so a new one cannot be predicted; "
            "hold out another factor, or single answers."
        )
    for term in design.terms:
        unpooled = [] if term.coding.grouped else list(term.coding.factors)
        if by in unpooled + [name for name, _ in term.coding.only]:
            raise ModelError(
                f"The term {term.name!r} is not pooled, so the other groups of {by!r} say nothing "
                "about a new one; write it like (1 | group), or hold out single answers."
            )
