"""Average effects of the predictors on each category's probability and on the expected rating."""

from dataclasses import replace

import numpy as np
import pandas as pd

from ogive.arrays import Floats, Ints, chunks
from ogive.errors import DataError, ModelError
from ogive.models import reference
from ogive.models.coding import distinct
from ogive.models.design import Design
from ogive.models.rebinding import rebind, with_new_effects
from ogive.models.table import label
from ogive.results.groups import keyed_levels
from ogive.results.moments import moments
from ogive.results.prediction import quantities, quantity_names
from ogive.threads import in_threads

# Evaluations for each predictor: of every draw, and of the posterior mean alone.
_IN_EVERY_DRAW, _AT_THE_MEAN = 1_000, 4_000_000
_FEWEST_ROWS = 4
_STEP = 1e-6  # Of a predictor's SD. Upward only, so that log(x) stays defined.


def predictors(design: Design) -> list[str]:
    """The columns that have an effect to report: all but those that only name pooled groups."""
    terms = design.terms + design.constants
    fixed = {name for term in terms if not term.coding.grouped for name in term.coding.factors}
    fixed |= {name for term in terms for name, _ in term.coding.only}
    found = [name for name in design.columns if name in fixed or name not in design.factors]
    if not found:
        raise ModelError("This model has no predictor outside its groups; ask for contrasts.")
    return found


def effects_table(design: Design, values: Floats, interval: float, seed: int) -> pd.DataFrame:
    """`values` are canonical draws [draw, parameter]."""
    design = replace(design, thresholds=replace(design.thresholds, levels=keyed_levels(design)))
    outcomes, parts = quantity_names(design), []
    for name in predictors(design):
        changes, settings, per = _changes(design, name)
        try:
            found = _summaries(design, values, name, settings, interval, seed) / per
        except DataError:  # An interaction lacks a combination, so the average is undefined.
            found = np.full((len(changes) * len(outcomes), 4), np.nan)
        index = pd.MultiIndex.from_product(
            [[name], changes, outcomes], names=["predictor", "change", "outcome"]
        )
        parts.append(pd.DataFrame(found, index, ["mean", "sd", "lower", "upper"]))
    return pd.concat(parts)


def _changes(design: Design, name: str) -> tuple[list[str], Floats | float, float]:
    """The changes in words; the values to set, or a step from each row's own; and the divisor."""
    if name in design.factors:
        labels, base = (
            design.factors[name].labels,
            design.columns[name][design.row_counts > 0].min(),
        )
        others = np.delete(np.arange(len(labels)), base)
        return [f"{labels[at]} vs {labels[base]}" for at in others], np.append(base, others), 1.0
    seen = np.unique(design.columns[name])
    if len(seen) == 2:
        return [f"{label(seen[1])} vs {label(seen[0])}"], seen, 1.0
    step = _STEP * float(seen.std() or 1.0)
    return ["per unit"], step, step


def _summaries(
    design: Design, values: Floats, name: str, settings: Floats | float, interval: float, seed: int
) -> Floats:
    """[change and outcome, moment].

    On a large table each draw averages over a sample of rows, and the sample's error is measured
    at the posterior mean and taken away. The sample then decides only the intervals' widths.
    """
    count = 2 if isinstance(settings, float) else len(settings)
    others = [v for key, v in design.columns.items() if key != name or isinstance(settings, float)]
    key, rows = distinct(others or [np.zeros(design.rows, int)])
    weight = np.bincount(key, design.row_counts)
    centre = values.mean(axis=0, keepdims=True)
    order = np.argsort(reference.predictor(design, centre[0], "location", rows), kind="stable")
    few, many = (
        _sample(rows[order], weight[order], max(_FEWEST_ROWS, most // count))
        for most in (_IN_EVERY_DRAW, _AT_THE_MEAN)
    )

    def averages(draws: Floats, sample: tuple[Ints, Floats], which: slice) -> Floats:
        """[draw, setting, outcome]"""
        rows, weight = sample
        if isinstance(settings, float):
            own = design.columns[name][rows] + np.array([[0.0], [settings]])[which]
        else:
            own = np.repeat(settings[which, None], len(rows), axis=1)
        columns = {key: np.tile(v[rows], len(own)) for key, v in design.columns.items()}
        moved = rebind(design, columns | {name: own.ravel()}, design.factors, own.size)
        draws = with_new_effects(design, moved, draws, np.random.default_rng(seed))
        total = np.zeros((len(draws), len(own), len(quantity_names(design))))
        for part in chunks(len(rows), total.size):
            at = np.arange(own.size).reshape(own.shape)[:, part]
            found = quantities(moved, draws, at.ravel()).reshape(*at.shape, -1, len(draws))
            total += np.einsum("srqd,r->dsq", found, weight[part])
        return total

    def corrected(which: slice) -> Floats:
        found = averages(values, few, which)
        if len(few[0]) < len(many[0]):
            found += averages(centre, many, which) - averages(centre, few, which)
        return found

    base = corrected(slice(0, 1))

    def work(part: slice) -> Floats:
        change = corrected(slice(part.start + 1, part.stop + 1)) - base
        return moments(change.reshape(len(values), -1), interval)

    return np.vstack([np.empty((0, 4)), *in_threads(work, chunks(count - 1, base.size))])


def _sample(rows: Ints, weight: Floats, most: int) -> tuple[Ints, Floats]:
    """All the rows, or `most` that are evenly spaced by weight; and weights that sum to 1."""
    weight = weight / weight.sum()
    if len(rows) <= most:
        return rows, weight
    at = np.searchsorted(np.cumsum(weight), (np.arange(most) + 0.5) / most)
    return rows[at], np.full(most, 1 / most)
