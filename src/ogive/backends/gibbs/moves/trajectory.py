"""What every move of a block does: set out, visit some points, and stay or go back."""

from typing import NamedTuple

from ogive.arrays import Floats
from ogive.backends.gibbs.logdensity.bins import from_bins
from ogive.backends.gibbs.logdensity.conditional import Conditional, gather
from ogive.backends.gibbs.logdensity.evaluate import add_priors, set_values, update_likelihood
from ogive.backends.gibbs.logdensity.layout import Layout
from ogive.backends.gibbs.logdensity.priors import NORMAL, Priors, constrain, set_precision
from ogive.backends.gibbs.logdensity.slots import tie
from ogive.backends.gibbs.logdensity.state import State
from ogive.backends.gibbs.moves import noncentred
from ogive.backends.gibbs.moves.kernel import Move
from ogive.backends.gibbs.simd.compiler import inline, spliced
from ogive.backends.gibbs.simd.pointers import Pointer, at, workspace
from ogive.backends.gibbs.simd.vector import VECTOR, broadcast, load, store


class Posterior(NamedTuple):
    layout: Layout
    priors: Priors


class Trajectory(NamedTuple):
    """Working memory: seven arrays for the blocks' parameters, then four for the blocks."""

    effects: noncentred.Effects
    momentum: Floats  # Whitened by the metric.
    drift: Floats  # These two are as in Move, for shortened steps.
    kick: Floats
    gradient: Floats
    step: Floats
    kinetic_fall: Floats
    spare: Floats
    logdensity: Floats
    initial_logdensity: Floats
    log_ratio: Floats
    accepted: Floats  # 1 or 0.


def new_trajectory(size: int) -> Trajectory:
    count = len(noncentred.Effects._fields)
    rows = workspace(count + len(Trajectory._fields) - 1, size)
    return Trajectory(noncentred.Effects(*rows[:count]), *rows[count:])


@spliced
def set_out(state: State, move: Move, path: Trajectory) -> None:
    members, given = state.members, move.given
    gather(given, state.position, members.position)
    gather(given, state.precision, members.precision)
    for i in range(0, given.size, VECTOR):
        store(members.old_position, i, load(members.position, i))
    for s in range(given.transformed_count):
        i = given.transformed[s]
        members.old_value[i] = state.value[given.members[i]]
    noncentred.standardise(given, move.noncentring, members, path.effects)


@spliced
def visit(
    posterior: Posterior,
    state: State,
    move: Move,
    path: Trajectory,
    point: int,
    is_last: bool,
    has_score: bool,
) -> None:
    """Take `path.step`, unless this is point 0. Then set the path's gradient and log density.

    Only the two ends need the log density. Its likelihood is measured from the first.
    """
    layout, priors = posterior.layout, posterior.priors
    given, members = move.given, state.members
    form, effects, has_effects = move.noncentring, path.effects, given.size > given.dimension
    if point:
        for i in range(given.dimension):
            members.position[i] += path.step[i]
        if has_effects:
            noncentred.follow(priors, given, form, members, effects, path.step)
        set_values(priors, state, given)
    logdensity = path.logdensity if point else path.initial_logdensity
    for b in range(0, given.blocks, VECTOR):
        store(logdensity, b, broadcast(0.0))
    if point or not has_score:
        is_whole = move.stride == 1 or is_last or point % move.stride == 0
        weight = move.stride if is_whole else 0
        update_likelihood(layout, priors, state, given, point > 0, is_last, weight, logdensity)
    add_priors(layout.link, priors, state, given, logdensity)
    for i in range(0, given.dimension, VECTOR):
        store(path.gradient, i, load(members.gradient, i))
    if has_effects:
        noncentred.add_through_mean(given, form, members, effects, path.gradient)
    if form.moves_sd:
        logdensity[0] += noncentred.add_through_variance(
            priors, given, form, state, effects, path.gradient
        )


@spliced
def settle(posterior: Posterior, state: State, move: Move, path: Trajectory, rejected: int) -> None:
    """Keep the blocks that `path` has accepted, and put the `rejected` others back."""
    if rejected:
        _restore(posterior.priors, state, move.given, path.accepted)
    if rejected < move.given.blocks:
        _keep_trial(posterior.layout, state, move.given, path.accepted, rejected)


@inline
def _restore(priors: Priors, state: State, given: Conditional, accepted: Pointer) -> None:
    """Put back the members of the rejected blocks."""
    members = state.members
    for i in range(given.size):
        if accepted[given.member_block[i]]:
            continue
        j, old = given.members[i], members.old_position[i]
        kind = priors.kind[j]
        state.position[j] = old
        state.value[j] = old if kind == NORMAL else members.old_value[i]
        if kind >= 0:
            state.derivative[j] = constrain(priors.table[kind], old).derivative
            set_precision(priors.table[kind], state.value, state.precision)
    tie(priors.ties, state.value)
    if given.dimension > given.width * given.blocks:
        from_bins(priors.bins, state.position, state.gaps)


@inline
def _keep_trial(
    layout: Layout, state: State, given: Conditional, accepted: Pointer, rejected: int
) -> None:
    """Make the trial tables the current ones, after copying back the rejected blocks' records."""
    for s in range(given.first, given.last):
        if rejected:
            segment = layout.segments[s]
            current, trial = at(state.tables, state.current[s]), at(state.tables, state.trial[s])
            block, stride = at(given.record_block, segment.start), segment.stride
            rows = 2 * layout.predictors + 1 + segment.edges
            for i in range(stride):
                if not accepted[block[i]]:
                    for q in range(rows):
                        trial[q * stride + i] = current[q * stride + i]
        state.current[s], state.trial[s] = state.trial[s], state.current[s]
