"""The answers as a program observes them, in the form that costs least.

- "answers": `y`, one for each answer.
- "counts": `counts`, a histogram for each distinct row of predictors.
- "cells": `y` and its `cell_count`, where rows hold many answers and have no common categories, or
  where answers have sampling weights.
"""

import numpy as np

from ogive.arrays import Ints
from ogive.models.design import Design
from ogive.programs.program import Datum, Dimension, Program

_MOST_REPEATED = 4  # Gaussian answers in a row, up to which they are written out one by one.


def form(design: Design) -> str:
    if design.weighted:
        return "cells"
    if design.thresholds.rule == "none":
        return "answers" if design.answers_per_row <= _MOST_REPEATED else "cells"
    categories = design.thresholds.categories
    if design.answers_per_row <= categories.max():
        return "answers"
    return "cells" if np.ptp(categories) else "counts"


def observed_cells(design: Design) -> Ints:
    """The cell of each observation, in the forms that have `y`."""
    cells = np.arange(len(design.cells))
    return np.repeat(cells, design.cells.count.astype(int)) if form(design) == "answers" else cells


def add_observations(program: Program) -> Ints:
    """Returns the Design's row of each observation."""
    design, first = program.design, program.syntax.first_index
    cells, thresholds = design.cells, design.thresholds
    program.form, at = form(design), observed_cells(design)
    rows = np.arange(design.rows) if program.form == "counts" else cells.row[at]
    each = program.dimensions["observation"] = Dimension("observation", "n_obs", len(rows))
    if thresholds.rule == "none":
        program.inputs.append(Datum("y", (each,), cells.y[at].astype(float)))
    else:
        most = int(thresholds.categories.max())
        category = program.dimensions["category"] = Dimension("category", "n_category", most)
        if program.form == "counts":
            counts = np.zeros((design.rows, most))
            counts[cells.row, cells.y] = cells.count
            program.inputs.append(Datum("counts", (each, category), counts))
            program.inputs.append(Datum("row_total", (each,), design.row_counts))
        else:
            program.inputs.append(Datum("y", (each,), cells.y[at].astype(int) + first))
        if (
            thresholds.by and design.has_latent_score
        ):  # How many edges come before those of the observation's own set.
            program.inputs.append(
                Datum("set_start", (each,), thresholds.row_set[rows] * (most + 1))
            )
    if program.form == "cells":
        program.inputs.append(Datum("cell_count", (each,), cells.count.astype(float)))
    return rows
