"""`compare_grid`: several models on several backends, in one call and one table."""

import os
from collections.abc import Callable, Mapping
from concurrent.futures import Executor
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd

from ogive import limits
from ogive._runtime.isolation import cause
from ogive._runtime.parallel import run_tasks
from ogive._runtime.resuming import Result, Store
from ogive.backends.base import Settings
from ogive.comparisons import sampling
from ogive.comparisons.models.folds import fold_plan, fold_split
from ogive.comparisons.models.ranking import check_comparable, check_finite, rank
from ogive.comparisons.models.refits import held_out, loo_plan, succeeded
from ogive.comparisons.models.scores import Score, Split, entry_levels
from ogive.comparisons.sampling import Backends
from ogive.errors import BackendError, ModelError, check_whole
from ogive.fitting import Sampler, checked_settings, run_backend
from ogive.models.design import Design
from ogive.models.spec import Model
from ogive.models.table import as_table
from ogive.quoting import printable
from ogive.results.fit import Fit
from ogive.results.refits import REFITS
from ogive.text import notebook_html, table_text

Key = tuple[str, str]  # A model's name and a backend's.


def compare_grid(
    models: Mapping[str, Model],
    data: Any,
    backends: Backends = ("gibbs",),
    *,
    refits: int = REFITS,
    folds: int | None = None,
    fold_by: str | None = None,
    chains: int = 4,
    draws: int = 1000,
    seed: int | None = None,
    executor: Executor | None = None,
    store: str | os.PathLike[str] | None = None,
    timeout: float = limits.SILENT_SECONDS,
    progress: bool = False,
) -> Grid:
    """Fit every model on every backend, and rank the models by cross-validation.

    Args:
        models: Models by name.
        data: A DataFrame.
        backends: Names, or functions `f(design, settings)`. One that fails is reported.
        refits: For each fit, the most cells with a high Pareto k to refit exactly, worst first.
        folds: Use K-fold cross-validation with this many folds, in place of leave-one-out.
        fold_by: With `folds`, a column whose groups are held out whole. See `kfold`.
        chains: The number of chains of each fit.
        draws: The draws kept in each chain.
        seed: Decides the folds and the draws. The default is 0, so that a killed run resumes.
        executor: Where the fits run. By default, on local processes.
        store: A folder that keeps finished fits, for a later run to reuse.
        timeout: The seconds with no fit finishing, after which a backend counts as hung.
        progress: Show progress on stderr.
    """
    if not (isinstance(models, Mapping) and models):
        raise ModelError("Give the models by name, as in {'equal': model_a, 'unequal': model_b}.")
    if not (samplers := sampling.named_samplers(backends)):
        raise ModelError("Name at least one backend, such as 'gibbs'.")
    for sampler in samplers.values():
        sampling.check_refittable(sampler)
    if fold_by is not None and folds is None:
        raise ModelError("Holding out groups needs a number of folds; give that too.")
    check_whole("refits", refits, 0)
    settings = checked_settings(chains, draws, None, 0 if seed is None else seed, False)
    table, split = as_table(data), None
    designs = {
        name: sampling.checked_design(model, table, settings) for name, model in models.items()
    }
    check_comparable(designs)
    if folds is not None:
        first = next(iter(models.values()))
        split = fold_split(first, list(designs.values()), table, folds, fold_by, settings.seed)

    grid = Grid(dict(models), tuple(samplers), table, settings.seed, {}, {}, {})
    with Store(store) as kept:
        where: dict[str, Any] = {"executor": executor, "store": kept, "timeout": timeout}
        run = partial(run_tasks, **where, progress=progress, keep=succeeded)
        for backend, sampler in samplers.items():
            try:
                _fill(grid, backend, sampler, designs, settings, split, refits, run)
            except BackendError as error:  # It crashed or hung. The others must still finish.
                kept.unfinished = True
                for name in models:
                    grid.failures.setdefault((name, backend), cause(error))
    if not grid.scores:
        raise BackendError(f"Nothing could be compared: {' '.join(grid.problems)}")
    return grid


@dataclass(frozen=True, eq=False, repr=False)
class Grid:
    """What `compare_grid` found. `fits`, `scores` and `failures` are keyed by (model, backend)."""

    models: dict[str, Model]
    backends: tuple[str, ...]
    data: pd.DataFrame
    seed: int
    fits: dict[Key, Fit]
    scores: dict[Key, Score]
    failures: dict[Key, str]

    @property
    def method(self) -> str:
        return next(iter(self.scores.values())).split.method

    @cached_property
    def table(self) -> pd.DataFrame:
        """`compare`'s table for each backend in turn, best first. A failure has an empty row."""
        ranked = {b: rank(scores) for b in self.backends if (scores := self._scores_on(b))}
        table = pd.concat(ranked, names=["backend"]).swaplevel()
        table = table.reindex([*table.index, *self.failures])
        return table.assign(converged=table["converged"].eq(True))

    @property
    def problems(self) -> list[str]:
        """A sentence for each row of the table that is missing or cannot be trusted."""
        found = {key: f"it failed: {failure}." for key, failure in self.failures.items()}
        found |= {key: score.doubt for key, score in self.scores.items() if score.doubt}
        return [f"{name!r} on {backend!r}: {text}" for (name, backend), text in found.items()]

    def drivers(self, factor: str, backend: str | None = None) -> pd.DataFrame:
        """Each group's part of each model's difference from the best one, the largest first.

        Args:
            factor: A factor of any of the models, or any column of the table.
            backend: Whose fits to use. By default, the first with the most converged models.

        Returns:
            For each level and `model`: its number of answers `n`; its part `elpd_diff`, negative
            where the best model does better; that as a `share` of the whole difference; and
            whether both models `converged`.
        """
        if backend is None:
            backend = max(
                self.backends,
                key=lambda b: sum(1 + s.converged for s in self._scores_on(b).values()),
            )
        scores = self._scores_on(backend)
        if len(scores) < 2:
            raise ModelError(f"Two models must have finished on {backend!r}; see `problems`.")
        best = scores.pop(max(scores, key=lambda name: scores[name].elpd))
        designs = [best.design, *(score.design for score in scores.values())]
        codes, levels = entry_levels(factor, next(iter(self.models.values())), designs, self.data)

        def by_level(values: Any) -> Any:  # An answer with no level falls into the bin left off.
            return np.bincount(codes[best.split.entry] + 1, values, len(levels) + 1)[1:]

        count, parts = best.split.count, []
        for name, score in scores.items():
            gaps = by_level(count * (score.pointwise - best.pointwise))
            part = pd.DataFrame(
                {"model": name, "n": by_level(count).astype(np.int64), "elpd_diff": gaps},
                levels.index(factor),
            )
            share = part["elpd_diff"] / (score.elpd - best.elpd)
            parts.append(part.assign(share=share, converged=score.converged and best.converged))
        return pd.concat(parts).sort_values("elpd_diff", key=lambda x: -x.abs(), kind="stable")

    def _scores_on(self, backend: str) -> dict[str, Score]:
        return {name: score for (name, on), score in self.scores.items() if on == backend}

    def __str__(self) -> str:
        shown = table_text(self.table.dropna(axis=1, how="all"))
        heading = printable(f"Models by {self.method}, best first:")
        return "\n".join([heading, shown, *self.problems])

    __repr__ = __str__

    def _repr_html_(self) -> str:
        lines = [f"Models by {self.method}, best first:", *self.problems]
        return notebook_html(lines, self.table.dropna(axis=1, how="all"))


def _fill(
    grid: Grid,
    backend: str,
    sampler: Sampler,
    designs: dict[str, Design],
    settings: Settings,
    split: Split | None,
    refits: int,
    run: Callable[..., list[Result]],
) -> None:
    """Add one backend's fits, scores and failures to the grid."""
    whole = [(sampler, design, settings) for design in designs.values()]
    plans = {}
    results = run(_sampled, whole, label=printable(backend))
    for (name, design), result in zip(designs.items(), results, strict=True):
        if not succeeded(result):
            grid.failures[name, backend] = str(result["failure"])
            continue
        fit = Fit(grid.models[name], design, sampling.stored_draws(result), backend, settings.seed)
        grid.fits[name, backend] = fit
        if split:
            plans[name] = fold_plan(sampler, design, settings, split)
        else:
            plans[name] = loo_plan(fit, sampler, refits)
    every = [task for tasks, _ in plans.values() for task in tasks]
    finished = iter(run(held_out, every, label=f"{printable(backend)}, held out"))
    for name, (tasks, scored) in plans.items():
        fit = grid.fits[name, backend]
        try:
            score = scored([next(finished) for _ in tasks])
            check_finite(name, score)
        except (BackendError, ModelError) as error:
            grid.failures[name, backend] = cause(error)
        else:
            grid.scores[name, backend] = replace(score, converged=score.converged and fit.converged)


def _sampled(sampler: Sampler, design: Design, settings: Settings) -> Result:
    try:
        return sampling.storable(run_backend(sampler, design, settings))
    except Exception as error:  # Whatever it was, the other models must still finish.
        return {"failure": cause(error)}
