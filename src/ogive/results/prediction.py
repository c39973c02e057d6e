"""Category probabilities and expected ratings, for rows that the fit may not have seen."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from ogive.arrays import Floats, Ints, chunks
from ogive.models import reference
from ogive.models.coding import distinct
from ogive.models.design import Design
from ogive.models.rebinding import read_rows, rebind, with_new_effects
from ogive.models.table import as_table
from ogive.results.moments import moments
from ogive.results.probabilities import by_parameter, probability
from ogive.threads import in_threads


def quantity_names(design: Design) -> list[str]:
    if design.link == "gaussian":
        return ["sigma", "expected"]
    return [*(f"p_{label}" for label in design.levels.labels), "expected"]


def quantities(design: Design, values: Floats, rows: Ints) -> Floats:
    """[row, quantity, draw], in the order of `quantity_names`."""
    if design.link == "gaussian":
        mu, log_sigma = (reference.predictor(design, values, p, rows) for p in design.parameters)
        return np.stack([np.exp(log_sigma).T, mu.T], axis=1)
    order = design.thresholds.levels[design.thresholds.row_set[rows]]
    at, y = np.nonzero(order >= 0)
    result = np.zeros((len(rows), len(design.levels) + 1, len(values)))
    result[at, order[at, y]] = probability(design, values, rows[at], y)
    result[:, -1] = np.einsum("rkd,k->rd", result[:, :-1], design.levels.scores)
    return result


class Prediction:
    """New rows, collapsed to distinct ones and bound to a fit's draws [draw, parameter]."""

    def __init__(self, design: Design, values: Floats, data: Any, seed: int) -> None:
        table = as_table(data)
        columns, factors, complete = read_rows(design, table)
        key, first = distinct([*columns.values()] or [np.zeros(len(table), int)])
        columns = {name: column[first] for name, column in columns.items()}
        self.index, self.row = table.index, np.full(len(table), -1)
        self.row[complete] = key
        self.design = rebind(design, columns, factors, len(first))
        self.values = with_new_effects(design, self.design, values, np.random.default_rng(seed))
        if len(first) * len(design.terms) > 2 * design.size:
            self.values = by_parameter(self.values)
        self.names = quantity_names(design)
        self.new = {
            f"new_{':'.join(term.coding.factors)}": np.append(moved.index >= term.size, False)
            for term, moved in zip(design.terms, self.design.terms, strict=True)
            if term.coding.grouped and moved.index is not None
        }

    def _parts(self) -> Iterator[Ints]:
        rows = np.arange(self.design.rows)
        return (rows[part] for part in chunks(len(rows), len(self.values) * len(self.names)))

    def draws(self) -> Floats:
        """[draw, row, quantity]; NaN for a row with an empty predictor."""
        found = in_threads(partial(quantities, self.design, self.values), self._parts())
        gap = np.full((1, len(self.names), len(self.values)), np.nan)
        return np.concatenate([*found, gap])[self.row].transpose(2, 0, 1)

    def table(self, interval: float) -> pd.DataFrame:
        def work(rows: Ints) -> Floats:
            found = quantities(self.design, self.values, rows).reshape(-1, len(self.values))
            return moments(found.T, interval).reshape(len(rows), -1, 4)

        gap = np.full((1, len(self.names), 4), np.nan)
        found = np.concatenate([*in_threads(work, self._parts()), gap])[self.row]
        names = [name + end for end in ("", "_lower", "_upper") for name in self.names]
        table = pd.DataFrame(np.hstack([found[..., at] for at in (0, 2, 3)]), self.index, names)
        return table.assign(**{name: flags[self.row] for name, flags in self.new.items()})
