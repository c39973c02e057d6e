"""`Score`: how well a model predicts answers that were held out, singly or in folds."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from ogive.arrays import Floats, Ints
from ogive.models import table as tables
from ogive.models.coding import Factor
from ogive.models.design import Design
from ogive.models.response import response_columns
from ogive.models.spec import Model
from ogive.quoting import printable
from ogive.results.loo import total_and_se

LEAVE_ONE_OUT = "leave-one-out cross-validation"


@dataclass(frozen=True, eq=False)
class Split:
    """The answers, in bundles that share an entry of the table and were held out alike."""

    method: str
    entry: Ints  # A position in `Design.source`.
    count: Floats
    fold: Ints | None = None  # None: each answer was held out alone.
    group: Ints | None = None  # If whole groups were held out.

    def matches(self, other: Split) -> bool:
        fields = "entry", "count", "fold", "group"
        return all(np.array_equal(getattr(self, f), getattr(other, f)) for f in fields)

    def total_and_se(self, pointwise: Floats) -> tuple[float, float]:
        """The answers of a new group share its effect, so there the SE counts groups."""
        if self.group is None:
            return total_and_se(pointwise, self.count)
        sums = np.bincount(self.group, self.count * pointwise)
        return total_and_se(sums, np.ones(len(sums)))


@dataclass(frozen=True, eq=False, repr=False)
class Score:
    """A model's held-out log probabilities. `ogive.compare` ranks these as it does fits."""

    design: Design
    split: Split
    pointwise: Floats  # For one answer of each bundle.
    mcse: float
    converged: bool
    p_loo: float = math.nan
    max_k: float = math.nan  # Before any refit.
    refitted: int = 0
    high_k: int = 0  # The cells over the limit that were not refitted.

    @cached_property
    def elpd(self) -> float:
        return self.split.total_and_se(self.pointwise)[0]

    @cached_property
    def se(self) -> float:
        return self.split.total_and_se(self.pointwise)[1]

    @property
    def doubt(self) -> str | None:
        """Why `elpd` cannot be trusted, and what to do."""
        if not self.converged:
            return "NOT CONVERGED: do not use its elpd; take more draws, or use another backend."
        if self.high_k:
            return (
                f"Pareto k is too high in {self.high_k:,} cells that have no converged refit, so "
                "its elpd may be too high; allow more refits, or use K-fold."
            )
        return None

    def __repr__(self) -> str:
        return (
            f"elpd {self.elpd:,.1f} (SE {self.se:,.1f}, Monte Carlo error {self.mcse:.2f}), by "
            f"{printable(self.split.method)}. {self.doubt or ''}"
        ).strip()


def entry_levels(
    name: str, model: Model, designs: list[Design], table: pd.DataFrame
) -> tuple[Ints, Factor]:
    """Each entry's level of a factor or a column, or -1. The designs have the same entries."""
    for design in designs:
        if name in design.factors:
            return design.columns[name][design.cells.row[design.source.cell]], design.factors[name]
    codes, factor = tables.factor(tables.column(table, name))
    return codes[designs[0].source.position // len(response_columns(model, table))], factor
