"""The climb from one starting point to the mode above it."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ogive.arrays import Floats, Ints
from ogive.backends.gibbs.posterior import FORCE, PRECISION, VALUE, State, U
from ogive.backends.gibbs.target import Matrix, Target

_MOST_ITERATIONS = 200
_SD_UPDATES = 4, 11  # The fewest and the most.
_SETTLED_SD = 0.1  # The change in its log.


@dataclass(frozen=True, eq=False)
class Mode:
    """A local maximum of the posterior, with the group effects integrated out for each SD."""

    vectors: Floats  # As in State.
    information: Matrix  # Without the normal priors.
    logp: float

    @property
    def u(self) -> Floats:
        return self.vectors[U]

    @cached_property
    def curvature(self) -> Floats:
        """The precision of each parameter, given the others."""
        return self.information.diagonal() + self.vectors[PRECISION] + 1e-300


def climb(target: Target, start: Floats) -> Mode | None:
    """Fisher scoring from a point u. None if the data are impossible there."""
    state = target.state(start)
    u, logp = state.vectors[U], target.refresh(state)
    if not np.isfinite(logp):
        return None
    free, reach = _searched(target)
    fewest, most = _SD_UPDATES if target.design.sd_positions else (0, 0)
    for iteration in range(_MOST_ITERATIONS):
        information, change = target.information([state]), 0.0
        if 0 < iteration <= most:
            change = _estimate_sds(target, state, information.diagonal())
            logp = target.refresh(state)
        force = state.vectors[FORCE, free]
        # Damping by the force keeps each step within reach, and fades out near the mode.
        total = information + target.diagonal(
            state.vectors[PRECISION] + np.abs(state.vectors[FORCE]) / reach
        )
        step = target.solver(total[free][:, free])(force[:, None])[:, 0]
        if step @ force < 0.5 + 0.002 * len(free) and iteration > fewest and change < _SETTLED_SD:
            break
        start, before = u[free], logp
        for _ in range(30):
            u[free], step = start + step, step / 2
            if (logp := target.refresh(state)) >= before:
                break
        else:
            u[free] = start
            logp = target.refresh(state)
            break
    return Mode(state.vectors, information, logp)


def _searched(target: Target) -> tuple[Ints, Floats]:
    """The parameters that the mode search moves, and how far each may go in a step."""
    design = target.design
    reach, held = np.full(target.size, 2.0), list(design.sd_positions.values())
    # With few answers a group, the joint mode fits them exactly and sends sigma to 0.
    grouped = [term for term in design.terms if term.coding.grouped]
    thin = any(term.size * 8 > design.row_counts.sum() for term in grouped)
    for term in design.terms:
        own = design.slices[term.name]
        if (term.parameter == "location" and term.prior.lower == -np.inf) or term.pooled:
            reach[own] = 6 * (design.unit if term.parameter == "location" else 0.3)
        if thin and term.parameter == "scale" and not term.coding.grouped:
            held += range(own.start, own.stop)
    return np.setdiff1d(target.positions, held), reach


def _estimate_sds(target: Target, state: State, information: Floats) -> float:
    """MacKay's (1992) update, kept from 0 and from large jumps. Returns the largest log ratio."""
    value, precision, change = state.vectors[VALUE], state.vectors[PRECISION], 0.0
    for term in target.design.terms:
        if term.pooled:
            own, j = target.design.slices[term.name], target.design.sd_positions[term.name]
            reliability = np.sum(information[own] / (information[own] + precision[own]))
            wanted = (np.sum(value[own] ** 2) + value[j] ** 2) / (reliability + 1)
            if term.prior.support == (0, np.inf):
                state.vectors[U, j] = np.clip(wanted**0.5, 0.7 * value[j], 5 * value[j])
                change = max(change, abs(math.log(state.vectors[U, j] / value[j])))
    return change
