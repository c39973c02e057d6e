"""A Design's parameters as the verdict compares them: with the predictors centred.

A fit reports thresholds and intercepts at a predictor's zero. Far from the data they are little but
the slope again, and hide their own faults. The canonical parameters have no such origin or unit, so
they are what is tested, and only the values shown are put back into the user's units.
"""

from itertools import pairwise

import numpy as np

from ogive.arrays import Floats, Ints
from ogive.comparisons.samplers.quantities import Layout
from ogive.models.design import Design
from ogive.models.outputs import outputs, parameter_names, recentred, sigma_slice

CENTRED = " at the predictor means"


def layout(design: Design) -> Layout:
    """A block for each variable with several elements, and the neighbouring thresholds."""
    blocks, neighbours = {}, []
    for output in outputs(design):
        estimated = output.positions[output.positions >= 0].tolist()
        if len(estimated) > 1:
            blocks[output.name] = slice(estimated[0], estimated[-1] + 1)
        if output.name == "thresholds":
            for one_set in np.split(output.positions, design.thresholds.offsets[1:-1]):
                # The gap to a known threshold is the other threshold over again.
                neighbours += [pair for pair in pairwise(one_set.tolist()) if min(pair) >= 0]
    return Layout(blocks, neighbours)


def quantity_names(design: Design) -> list[str]:
    """`Layout.names`, marking each parameter that is not the one that a fit reports."""
    names = layout(design).names(parameter_names(design))
    for at in recentred(design).tolist():
        names[at] += CENTRED
    return names


def in_user_units(design: Design, quantities: Ints, values: Floats) -> Floats:
    """Values [quantity, ...] per unit of each predictor, and still at the predictors' means."""
    # One more place stands for every quantity that is not a parameter.
    unit, is_sigma = np.ones(design.size + 1), np.zeros(design.size + 1, bool)
    for unknown in design.unknowns:
        unit[design.layout[unknown.name]] = unknown.spread
    is_sigma[sigma_slice(design)] = True
    at = np.clip(quantities, -1, design.size)
    shown = (values.T / unit[at]).T
    with np.errstate(over="ignore"):
        shown[is_sigma[at]] = np.exp(shown[is_sigma[at]])
    return shown
