"""Draws of parameters from the prior, and of answers from parameters."""

import numpy as np

from ogive.arrays import Floats
from ogive.models.design import Cells, Design, collapse
from ogive.models.reference import conditions


def draw_prior(design: Design, draws: int, rng: np.random.Generator) -> Floats:
    """Canonical parameters from the prior: [draws, design.size]."""
    parts = [term.draw_prior(draws, rng) for term in design.terms]
    parts.append(design.thresholds.draw_prior(draws, design.family.link, rng))
    return design.join({name: value for part in parts for name, value in part.items()}, draws)


def draw_cells(design: Design, values: Floats, rng: np.random.Generator) -> Cells:
    """New answers from one canonical vector, as many in each row as the design has."""
    given = conditions(design, values, np.arange(design.rows))
    return collapse(*design.family.draw(given, design.row_counts.astype(np.int64), rng))[0]
