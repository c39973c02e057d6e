"""The climb from one starting point to the mode above it, by Fisher scoring."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ogive.arrays import Floats, Ints
from ogive.backends.gibbs.logdensity.information import Fisher, Matrix
from ogive.backends.gibbs.logdensity.state import State
from ogive.backends.gibbs.logdensity.target import Target

_MOST_ITERATIONS, _MOST_HALVINGS = 200, 30
_SD_UPDATES = 4, 11  # The fewest and the most.
_SETTLED_SD = 0.1  # The change in its log.
_SD_RATIOS = 0.7, 5  # Bounds on one update, which keep an SD from 0 and from large jumps.
_SIGMA_RATIOS = 0.7, 1.4  # Likewise.
_NEAR = 0.5, 0.002  # The squared distance to stop at, in SDs: a constant, and more a parameter.
# How far a step may go: for an unbounded location in latent units, other effects, and the rest.
_LOCATION_REACH, _EFFECT_REACH, _REACH = 6, 1.8, 2.0
_MOST_FITTED = 0.6  # Of the answers, by the effects. Crossed ones would count several times.
_FEW_ANSWERS = 8  # With fewer to a group, the joint mode fits them exactly and sends sigma to 0.


@dataclass(frozen=True, eq=False)
class Mode:
    """A local maximum of the posterior, with the group effects integrated out for each SD."""

    position: Floats  # These three are as in State.
    value: Floats
    precision: Floats
    information: Matrix  # Without the normal priors.
    logdensity: float

    @cached_property
    def curvature(self) -> Floats:
        """The precision of each parameter, given the others."""
        return self.information.diagonal() + self.precision + 1e-300


def climb(fisher: Fisher, start: Floats) -> Mode | None:
    """None if the data are impossible at the start."""
    target = fisher.target
    state = target.state(start)
    if not np.isfinite(logdensity := target.logdensity(state)):
        return None
    free, reach = _searched(target)
    fewest, most = _SD_UPDATES if target.design.sd_positions else (0, 0)
    for iteration in range(_MOST_ITERATIONS):
        information, change = fisher([state]), 0.0
        if 0 < iteration <= most:
            change = _estimate_sigma(target, state, information.diagonal(), free)
            change = max(change, _estimate_sds(target, state, information.diagonal()))
            logdensity = target.logdensity(state)
        # Damping by the gradient keeps each step within reach, and fades out near the mode.
        total = information + fisher.diagonal(state.precision + np.abs(state.gradient) / reach)
        step = fisher.solver(total[free][:, free])(state.gradient[free, None])[:, 0]
        is_near = step @ state.gradient[free] < _NEAR[0] + _NEAR[1] * len(free)
        if is_near and iteration > fewest and change < _SETTLED_SD:
            break
        start, before = state.position[free], logdensity
        for halvings in range(_MOST_HALVINGS):
            state.position[free] = start + step / 2**halvings
            if (logdensity := target.logdensity(state)) >= before:
                break
        else:
            state.position[free] = start
            logdensity = target.logdensity(state)
            break
    return Mode(state.position, state.value, state.precision, information, logdensity)


def _searched(target: Target) -> tuple[Ints, Floats]:
    """The parameters that the climb moves, and how far each may go in a step."""
    design = target.design
    reach, held = np.full(target.size, _REACH), [*design.pools, *design.covariance_positions]
    largest = max((term.size for term in design.terms if term.coding.grouped), default=0)
    is_sparse = largest * _FEW_ANSWERS > design.row_counts.sum()
    for term in design.terms:
        span = design.slices[term.name]
        if term.moves_mu and (term.pooled or term.prior.lower == -np.inf):
            reach[span] = _LOCATION_REACH * design.unit
        elif term.pooled:
            reach[span] = _EFFECT_REACH
        if is_sparse and term.parameter == "scale" and not term.coding.grouped:
            held += range(span.start, span.stop)
    return np.setdiff1d(target.positions, held), reach


def _estimate_sigma(target: Target, state: State, information: Floats, free: Ints) -> float:
    """Move an overall log sigma that the climb holds, allowing for what the effects have fitted.

    Left at the answers' whole spread, it would leave the groups nothing. Returns its change.
    """
    design = target.design
    overall = (t for t in design.terms if t.parameter == "scale" and t.x is None and t.size == 1)
    j = next((design.slices[term.name].start for term in overall), None)
    if j is None or j in free:
        return 0.0
    reliability = information / (information + state.precision + 1e-300)
    fitted = sum(reliability[design.slices[t.name]].sum() for t in design.group_terms if t.moves_mu)
    score = state.gradient[j] + min(fitted, _MOST_FITTED * design.row_counts.sum())
    step = np.clip(score / (information[j] + state.precision[j]), *np.log(_SIGMA_RATIOS))
    state.position[j] += step
    return abs(step)


def _estimate_sds(target: Target, state: State, information: Floats) -> float:
    """MacKay's (1992) update. Returns the largest log ratio."""
    value, change = state.value, 0.0
    for prior in target.folded_priors:
        effects, j = slice(prior["start"], prior["stop"]), prior["sd"]
        reliability = information[effects] / (information[effects] + state.precision[effects])
        variance = (np.sum(value[effects] ** 2) + value[j] ** 2) / (reliability.sum() + 1)
        state.position[j] = np.clip(variance**0.5, *np.multiply(_SD_RATIOS, value[j]))
        change = max(change, abs(math.log(state.position[j] / value[j])))
    return change
