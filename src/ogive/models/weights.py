"""The two kinds of weight: frequencies, and a survey's sampling weights."""

import numpy as np
import pandas as pd

from ogive.arrays import Floats
from ogive.errors import ModelError, listing
from ogive.models import table as tables
from ogive.models.design import Design

_NOTED_RATIO = 1.25  # Between an interval's width, and the one that its own answers justify.


def frequencies(column: pd.Series) -> Floats:
    values = tables.numbers(column, "correct it")
    if (fractional := (values > 0) & (values % 1 > 0)).any():
        tables.refuse(
            column,
            fractional,
            "and `weights` are frequencies, which must be whole numbers; give a survey's weights "
            "as `sampling_weights` (--sampling-weights)",
        )
    return tables.counts(column)


def sampling_weights(column: pd.Series) -> Floats:
    values = tables.numbers(column, "correct it")
    if (values < 0).any():
        tables.refuse(column, values < 0, "and a weight cannot be negative; correct or empty it")
    return values


def kish_weights(weights: Floats, answers: Floats) -> Floats:
    """Scaled to add up, over the answers, to Kish's effective size, (sum w)^2 / sum w^2."""
    weights = weights / weights.max()
    return weights * (answers @ weights) / (answers @ weights**2)


def weight_notes(design: Design) -> list[str]:
    """What one scaling of all the weights cannot give."""
    source, squares = design.source, design.source.squared_weights
    if squares is None:
        return []
    notes = [
        f"With their sampling weights they count as {source.count.sum():,.0f} (Kish's effective "
        "size). The intervals allow for no strata or clusters."
    ]
    for name, factor in design.factors.items():
        level = design.columns[name][design.cells.row[source.cell]]
        with np.errstate(invalid="ignore"):
            ratio = np.sqrt(np.bincount(level, source.count) / np.bincount(level, squares))
        if (off := np.flatnonzero(np.abs(np.log(ratio)) > np.log(_NOTED_RATIO))).size:
            notes.append(
                f"The weights differ by {name!r}, so the intervals of "
                f"{listing((factor.labels[at] for at in off), 4)} are {ratio[off].min():.1f} to "
                f"{ratio[off].max():.1f} times as wide as they should be; to compare its levels, "
                "rescale the weights to a mean of 1 within each."
            )
    return notes


def refuse_weighted(design: Design, task: str, remedy: str = "fit the model without them") -> None:
    if design.weighted:
        raise ModelError(f"{task} needs whole answers, which `sampling_weights` undo; {remedy}.")
