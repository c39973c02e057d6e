"""A move along the curved ridge that a few groups' pooled scales leave under free thresholds.

To multiply every sigma, every threshold and all of mu by one factor changes no probability, so
only the priors weigh that factor. Its log is proposed as a random walk.
"""

import math
from typing import NamedTuple

import numpy as np

from ogive.arrays import Floats, Ints
from ogive.backends.gibbs.logdensity.target import Target
from ogive.backends.gibbs.simd.compiler import routine
from ogive.backends.gibbs.simd.pointers import Pointer

_STEP, _LONGEST_STEP = 2.0, 0.7  # In SDs of the scale effects' mean, and as a log.


class Stretch(NamedTuple):
    groups: int  # Of the scale term, or 0 if there is no such move.
    sd: int  # The position of their SD.
    multiplied: Floats  # 1 or 0 for each of the block's parameters,
    shifted: Floats  # as is this, for the logs.


NO_STRETCH = Stretch(0, 0, np.empty(0), np.empty(0))


def stretch_of(target: Target, parameters: Ints) -> Stretch:
    """For a block that holds all the effects."""
    design, (multiplied, shifted) = target.design, np.zeros((2, target.size))
    scales = [t for t in design.group_terms if t.parameter == "scale" and t.pooled and t.x is None]
    if not scales or design.thresholds.rule != "free":
        return NO_STRETCH
    term = min(scales, key=lambda term: term.size)
    for other in design.terms:
        multiplied[design.slices[other.name]] = other.moves_mu
    anchors = target.priors.sets["anchor"]
    shifted[design.slices[term.name]] = shifted[target.slots.sets] = 1
    multiplied[target.slots.sets] = 0
    multiplied[anchors], shifted[anchors] = 1, 0
    sd = design.sd_positions[term.name]
    return Stretch(term.size, sd, multiplied[parameters], shifted[parameters])


@routine
def propose_stretch(
    stretch: Stretch,
    width: int,
    sd: float,
    position: Pointer,
    step: Pointer,
    rng: np.random.Generator,
) -> float:
    """Set the step, and return the log Jacobian."""
    spread = _STEP * sd / math.sqrt(stretch.groups)
    log_factor, log_jacobian = min(spread, _LONGEST_STEP) * rng.standard_normal(), 0.0
    for k in range(width):
        growth = stretch.multiplied[k] * math.expm1(log_factor)
        step[k] = growth * position[k] + stretch.shifted[k] * log_factor
        log_jacobian += stretch.multiplied[k] * log_factor
    return log_jacobian
