"""The reference density and simulator, in plain NumPy and SciPy. Backends are held against it.

`values` is always an array [..., design.size] of canonical parameters. Results that have a
value for each row or cell take a selection, so that callers can work in chunks.
"""

import numpy as np

from ogive.arrays import Floats, Ints, chunks
from ogive.models.design import Cells, Design, collapse
from ogive.models.families.base import Conditions

_ALL = slice(None)


def predictor(design: Design, values: Floats, parameter: str, rows: Ints | slice = _ALL) -> Floats:
    """mu, log sigma, alpha, beta or the shift at a step: [..., rows]."""
    total = np.tile(design.offset(parameter, rows), (*values.shape[:-1], 1))
    for term in design.terms:
        if term.parameter == parameter:
            total += term.contribution(values[..., design.slices[term.name]], rows)
    return total


def thresholds(design: Design, values: Floats) -> Floats:
    """All thresholds, known and estimated: [..., thresholds]."""
    return design.thresholds.complete(values[..., design.threshold_slice])


def conditions(design: Design, values: Floats, rows: Ints) -> Conditions:
    predictors = [predictor(design, values, name, rows) for name in design.parameters]
    steps = [predictor(design, values, name, rows) for name in design.steps]
    shifts = np.stack(steps, axis=-2) if steps else None
    return Conditions(predictors, thresholds(design, values), design.thresholds, rows, shifts)


def log_probability(design: Design, values: Floats, rows: Ints, y: Ints | Floats) -> Floats:
    """The log probability (or Gaussian density) of a single answer `y` at each of `rows`."""
    categories = design.thresholds.categories[design.thresholds.row_set[rows]]
    return design.family.log_probability(ingredients(design, values, rows, y), y, categories)


def ingredients(design: Design, values: Floats, rows: Ints, y: Ints | Floats) -> list[Floats]:
    distinct, at = np.unique(rows, return_inverse=True)
    return design.family.ingredients(conditions(design, values, distinct).take(at), y)


def log_likelihood(design: Design, values: Floats, cells: Cells | None = None) -> Floats:
    """The log probability of all the answers, in a fixed order: [...]."""
    cells = design.cells if cells is None else cells
    total = np.zeros(values.shape[:-1])
    for part in chunks(len(cells), total.size):
        log_p = log_probability(design, values, cells.row[part], cells.y[part])
        total += np.einsum("...c,c", log_p, cells.count[part])
    return total


def log_prior(design: Design, values: Floats) -> Floats:
    """The log prior density of the canonical parameters, up to a constant: [...]."""
    ordered, by_name = design.ordered_sets, design.split(values)
    total = ordered.sets.log_prior(ordered.values(values), design.family.link)
    total = sum((term.log_prior(by_name) for term in design.terms), total)
    return sum((one.log_prior(by_name) for one in design.correlations), total)


def log_density(design: Design, values: Floats) -> Floats:
    """The log posterior density of the canonical parameters, up to a constant: [...]."""
    return log_prior(design, values) + log_likelihood(design, values)


def draw_prior(design: Design, draws: int, rng: np.random.Generator) -> Floats:
    """Canonical parameters from the prior: [draws, design.size]."""
    drawn, ordered = (
        {"thresholds": np.zeros((draws, design.thresholds.estimated.sum()))},
        design.ordered_sets,
    )
    for term in design.terms:
        drawn |= term.draw_prior(draws, rng, drawn)
    for one in design.correlations:
        drawn |= one.draw_prior(draws, rng)
        drawn |= one.correlated(drawn, drawn)
    values = design.join(drawn, draws)
    cuts = ordered.sets.draw_prior(draws, design.family.link, rng)
    values[:, ordered.positions] = ordered.parameters(cuts)
    return values


def draw_cells(design: Design, values: Floats, rng: np.random.Generator) -> Cells:
    """New answers from one canonical vector, as many in each row as the design has."""
    given = conditions(design, values, np.arange(design.rows))
    return collapse(*design.family.draw(given, design.row_counts.astype(np.int64), rng))[0]
