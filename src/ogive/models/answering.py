"""Other answers, written into the user's table in its own layout."""

import numpy as np
import pandas as pd

from ogive.arrays import Floats, Ints
from ogive.errors import ModelError
from ogive.models.coding import Factor
from ogive.models.design import Cells, Design
from ogive.models.response import response_columns
from ogive.models.spec import Model


def with_answers(
    model: Model, design: Design, table: pd.DataFrame, entry: Ints, y: Ints | Floats, count: Ints
) -> pd.DataFrame:
    """A copy of the table, in which each `entry` of `design.source` has `count` answers `y`."""
    result = _filled(model, design, table.copy(), entry, y, count)
    if model.response.form != "counts" and design.family.discrete:
        for name in response_columns(model, result):
            result[name] = _keeping_order(result[name], design.levels)
    return result


def dealt(design: Design, cells: Cells) -> tuple[Ints, Ints | Floats, Ints]:
    """Cells with as many answers in each row as the design has, dealt out to its entries."""
    entries = np.argsort(design.cells.row[design.source.cell], kind="stable")
    of_entries, of_cells = np.cumsum(design.source.count[entries]), np.cumsum(cells.count)
    ends = np.union1d(of_entries, of_cells)
    entry, cell = entries[np.searchsorted(of_entries, ends)], np.searchsorted(of_cells, ends)
    return entry, cells.y[cell], np.diff(ends, prepend=0).astype(np.int64)


def _keeping_order(answers: pd.Series, levels: Factor) -> pd.Series:
    """Answers in words carry their order, so that the same model can be fitted to them."""
    if levels.labels == ("False", "True"):
        return answers.map({"False": False, "True": True}).astype("boolean")
    return answers if levels.numeric else answers.astype(pd.CategoricalDtype(levels.index(), True))


def _filled(
    model: Model, design: Design, table: pd.DataFrame, entry: Ints, y: Ints | Floats, count: Ints
) -> pd.DataFrame:
    names, source = response_columns(model, table), design.source
    line, column = np.divmod(source.position[entry], len(names))
    rows = design.cells.row[source.cell[entry]]
    if model.response.form == "counts" and design.family.discrete:
        counts = np.zeros((len(table), len(names)), np.int64)
        np.add.at(counts, (line, y), count)
        table[names] = counts
        return table.assign(**({model.weights: 1} if model.weights else {}))
    if model.response.form == "counts" or (model.weights and len(names) > 1):
        raise ModelError("New answers would not fit this table's layout; give one answer a row.")
    labels = design.levels.index().to_numpy()[design.thresholds.levels]
    y = design.family.recode(labels, design.thresholds.row_set[rows], y)
    if model.weights:  # The people in one row need not give the same answer.
        return table.iloc[line].assign(**{names[0]: y, model.weights: count})
    for at, name in enumerate(names):
        answers = pd.Series(y[column == at], line[column == at]).reindex(range(len(table)))
        table[name] = answers.to_numpy()
    return table
