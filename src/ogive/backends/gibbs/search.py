"""The search for a mode, from which the chains start."""

import numpy as np

from ogive.arrays import Floats, Ints
from ogive.backends import hints
from ogive.backends.gibbs.posterior import FORCE, PRECISION, VALUE, State, U
from ogive.backends.gibbs.priors import unconstrained
from ogive.backends.gibbs.target import Matrix, Target
from ogive.errors import BackendError


def find_mode(target: Target) -> tuple[State, Matrix]:
    """A point near the posterior's centre, by Fisher scoring, and the information there."""
    design = target.design
    state = target.state(unconstrained(design, target.priors, hints.start(design)))
    u, logp = state.vectors[U], target.refresh(state)
    if not np.isfinite(logp):
        raise BackendError("The data is impossible at the start; check the constant priors.")
    free, reach = _searched(target)
    for iteration in range(200):
        information = target.information([state])
        if 0 < iteration < 12 and design.sd_positions:
            _estimate_sds(target, state, information.diagonal())
            logp = target.refresh(state)
        force = state.vectors[FORCE, free]
        # Damping by the force keeps each step within reach, and fades out near the mode.
        total = information + target.diagonal(
            state.vectors[PRECISION] + np.abs(state.vectors[FORCE]) / reach
        )
        step = target.solver(total[free][:, free])(force[:, None])[:, 0]
        if step @ force < 0.5 + 0.002 * len(free) and iteration > 4 * bool(design.sd_positions):
            break
        start, before = u[free], logp
        for _ in range(30):
            u[free], step = start + step, step / 2
            if (logp := target.refresh(state)) >= before:
                break
        else:
            u[free] = start
            target.refresh(state)
            break
    return state, information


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


def _estimate_sds(target: Target, state: State, information: Floats) -> None:
    """MacKay's (1992) update, kept away from 0 and from large jumps."""
    value, precision = state.vectors[VALUE], state.vectors[PRECISION]
    for term in target.design.terms:
        if term.pooled:
            own, j = target.design.slices[term.name], target.design.sd_positions[term.name]
            reliability = np.sum(information[own] / (information[own] + precision[own]))
            wanted = (np.sum(value[own] ** 2) + value[j] ** 2) / (reliability + 1)
            if term.prior.support == (0, np.inf):
                state.vectors[U, j] = np.clip(wanted**0.5, 0.7 * value[j], 5 * value[j])
