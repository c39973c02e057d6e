"""Diagnostics that do not depend on where a predictor's zero is.

At a far origin a threshold is mostly a multiple of the slope, which hides how it mixes itself.
"""

from dataclasses import replace

import numpy as np

from ogive.arrays import Floats, Ints
from ogive.diagnostics import Diagnostics, diagnose
from ogive.models.design import Design


def strict_diagnostics(design: Design, canonical: Floats, reported: Diagnostics) -> Diagnostics:
    """For each parameter, the worse of its diagnostics as reported and as centred."""
    at = recentred(design)
    if not len(at):
        return reported
    centred = diagnose(canonical[..., at])
    worse = {"r_hat": np.fmax, "ess_bulk": np.fmin, "ess_tail": np.fmin, "stuck": np.logical_or}
    merged = {name: getattr(reported, name).copy() for name in worse}
    for name, values in merged.items():
        values[at] = worse[name](values[at], getattr(centred, name))
    return replace(reported, **merged)


def recentred(design: Design) -> Ints:
    """The parameters that depend on where some predictor's zero is."""
    moved = np.zeros(design.size, bool)
    for term in design.terms + design.constants:
        for shift in term.coding.shifts:
            if shift.target != "thresholds":
                moved[design.slices[shift.target]][shift.to] = True
            elif term.parameter == "location":
                moved[design.threshold_slice] = True
    return np.flatnonzero(moved)
