"""The two kinds of weight: frequencies, and a survey's sampling weights."""

import pandas as pd

from ogive.arrays import Floats
from ogive.errors import ModelError
from ogive.models import table as tables
from ogive.models.design import Design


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


def refuse_weighted(design: Design, task: str, remedy: str = "fit the model without them") -> None:
    if design.weighted:
        raise ModelError(f"{task} needs whole answers, which `sampling_weights` undo; {remedy}.")
