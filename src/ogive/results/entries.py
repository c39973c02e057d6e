"""The entries of a fit's table, labelled as the user knows them."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from ogive.arrays import Ints
from ogive.models.design import Design
from ogive.models.spec import Model


@dataclass(frozen=True, eq=False)
class Entries:
    """An *entry* is a row of the table, or of a wide table one row's answers in one column."""

    model: Model
    design: Design
    labels: pd.Index | None  # The table's own index. Without it, rows count from 0.

    @property
    def answers(self) -> Ints:
        """The entry of each single answer, in the table's order."""
        count = self.design.source.count.astype(np.int64)
        return np.repeat(np.arange(len(count)), count)

    @property
    def index(self) -> pd.Index:
        position = self.design.source.position
        if not (columns := self._columns()):
            return pd.Index(position, name="entry")
        line, column = np.divmod(position, len(columns))
        rows = pd.Index(line) if self.labels is None else self.labels[line]
        if self.model.response.form == "column":
            return rows.rename("row") if rows.names == [None] else rows
        levels = [rows.to_flat_index(), np.array(columns, object)[column]]
        return pd.MultiIndex.from_arrays(levels, names=[rows.name or "row", "column"])

    def _columns(self) -> tuple[str, ...]:
        """Format 1 did not keep their names, but as a rule they can be told."""
        design, response = self.design, self.model.response
        if design.source.columns:
            return design.source.columns
        if all(first == last for first, last in response.spans):
            return tuple(first for first, _ in response.spans)
        if response.form == "counts":
            return design.levels.labels
        return design.factors["item"].labels if "item" in design.factors else ()
