"""Multiple imputation: whole votes from partial ones, and one posterior from their fits."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from os import PathLike
from typing import Any

import numpy as np
import pandas as pd

from ogive.backends.base import Draws
from ogive.diagnostics import Convergence, Diagnostics
from ogive.errors import ModelError, check_whole, listing
from ogive.models import table as columns
from ogive.models.design import Design, collapse
from ogive.models.outputs import from_user
from ogive.models.response import response_columns, votes
from ogive.models.spec import Model
from ogive.results.fit import Fit
from ogive.results.loo import Loo


def impute(
    model: Model, data: Any, tables: int = 128, *, seed: int | None = None
) -> list[pd.DataFrame]:
    """Copies of `data` in which each vote between 0 and 1 has become 0 or 1.

    In each copy every item draws one uniform number, and its votes count as 1 where they reach it.

    Args:
        model: A model from `item_response`, which says where the votes are.
        data: A DataFrame.
        tables: The number of copies.
        seed: Decides the result.
    """
    check_whole("tables", tables, 1)
    check_whole("seed", 0 if seed is None else seed, 0)
    if not isinstance(model, Model) or not model.thresholds_by:
        raise ModelError("Give `impute` a model from ogive.item_response, and then the table.")
    if model.levels and list(map(columns.as_number, model.levels)) != [0, 1]:
        raise ModelError("Imputed votes are 0 or 1; leave `levels` out of the model.")
    table = columns.as_table(data)
    names, partial = response_columns(model, table), votes(model, table)
    for name, outside in zip(names, ((partial < 0) | (partial > 1)).T, strict=True):
        if outside.any():
            columns.refuse(table[name], outside, "but a vote lies from 0 to 1; rescale the votes")
    item = np.arange(len(names))
    if model.response.form == "column":
        item = columns.factor(columns.column(table, model.thresholds_by))[0][:, None] + 1
    # On (0, 1], so that whole votes never change.
    bars = 1 - np.random.default_rng(seed).random((tables, item.max(initial=0) + 1))
    whole = (np.where(np.isnan(partial), np.nan, partial >= bar[item]) for bar in bars)
    return [table.assign(**dict(zip(names, own.T, strict=True))) for own in whole]


@dataclass(frozen=True, eq=False, repr=False)
class Pooled(Fit):
    """The mixture of several fits. Their chains differ on purpose, so each fit is judged alone."""

    fits: tuple[Fit, ...]

    @cached_property
    def diagnostics(self) -> Diagnostics:
        """For each parameter, the worst within any one fit."""
        each = [fit.diagnostics for fit in self.fits]
        return Diagnostics(
            np.max([own.r_hat for own in each], axis=0),
            np.min([own.ess_bulk for own in each], axis=0),
            np.min([own.ess_tail for own in each], axis=0),
            np.any([own.stuck for own in each], axis=0),
            each[0].draws,
        )

    @cached_property
    def convergence(self) -> Convergence:
        failed = [at for at, fit in enumerate(self.fits) if not fit.converged]
        if not failed:
            return Convergence(True, ())
        which = f"Of {len(self.fits)} fits, those at {listing(failed)} failed. In the first:"
        return Convergence(False, (which, *self.fits[failed[0]].convergence.problems))

    @property
    def notes(self) -> list[str]:
        pooled = f"Pooled from {len(self.fits)} fits; R-hat and ESS are the worst within any one."
        return [pooled, *super().notes]

    @cached_property
    def unchecked_loo(self) -> Loo:
        raise ModelError("Pooled fits saw different answers; cross-validate each of `.fits`.")

    def save(self, path: str | PathLike[str]) -> None:
        raise ModelError("A file holds one fit; save each of `.fits`, and pool them once loaded.")


def pool(fits: Iterable[Fit]) -> Pooled:
    """Join fits of one model to imputed tables, each with the same weight."""
    every = tuple(fits) if isinstance(fits, Iterable) else ()
    if not every or not all(type(fit) is Fit for fit in every):
        raise ModelError("Give `pool` a list of results of ogive.fit, one for each imputed table.")
    first = every[0]
    for at, fit in enumerate(every):
        if fit.model != first.model or fit.names != first.names:
            raise ModelError(
                f"The fits at 0 and {at} have different models or parameters; fit one model, with "
                "its `levels` declared, to tables with the same persons and items."
            )
        if fit.values.shape != first.values.shape:
            raise ModelError(
                f"The fits at 0 and {at} would weigh differently; give all the same `chains` "
                "and `draws`."
            )
    draws = Draws(
        # Through the user's units, because imputed predictors are centred differently.
        np.concatenate([from_user(first.design, fit.values) for fit in every]),
        sum(fit.draws.seconds for fit in every),
        sum(fit.draws.compile_seconds for fit in every),
        sum(fit.draws.divergences for fit in every),
    )
    design = _averaged([fit.design for fit in every])
    return Pooled(first.model, design, draws, first.backend, first.seed, every)


def _averaged(designs: list[Design]) -> Design:
    """The first design with the mean counts of all, if they have the same rows."""
    first = designs[0]
    for design in designs:
        if not all(np.array_equal(design.columns[k], v) for k, v in first.columns.items()):
            return first
    row, y, count = (
        np.concatenate([getattr(design.cells, name) for design in designs])
        for name in ("row", "y", "count")
    )
    cells = collapse(row, y, count)[0]
    cells = replace(cells, count=cells.count / len(designs))
    source = replace(first.with_cells(cells).source, dropped=first.source.dropped)
    return replace(first, cells=cells, source=source)
