"""Hamiltonian Monte Carlo within Gibbs, on many independent blocks at once."""

import math
from typing import NamedTuple

import numpy as np

from ogive.arrays import Floats
from ogive.backends.gibbs.logdensity.conditional import Conditional, gather, sum_by_block
from ogive.backends.gibbs.logdensity.evaluate import add_priors, set_values, update_likelihood
from ogive.backends.gibbs.logdensity.layout import Layout
from ogive.backends.gibbs.logdensity.priors import NORMAL, Priors, constrain, set_precision
from ogive.backends.gibbs.logdensity.slots import tie
from ogive.backends.gibbs.logdensity.state import State
from ogive.backends.gibbs.moves import noncentred
from ogive.backends.gibbs.moves.cholesky import factorise, solve
from ogive.backends.gibbs.moves.kernel import Move
from ogive.backends.gibbs.simd.compiler import inline, routine, spliced
from ogive.backends.gibbs.simd.elementary import log, sin_cos
from ogive.backends.gibbs.simd.pointers import Pointer, at, workspace
from ogive.backends.gibbs.simd.vector import VECTOR, broadcast, load, store

# How a proposal is accepted. The first two are not exact, and serve only to start a chain: SCATTER
# takes anything that the typical set could hold, and CLIMB also any clear gain in density.
SCATTER, CLIMB, EXACT = range(3)
_JITTER = 0.3  # Of the step size, so that a path of many steps does not keep coming full circle.
_SHORTENED = 0.75  # The longest step of a shortened trajectory, over the usual one.
_SHORT_IN_CLIMB = 0.3  # Their share then, when the metric may be far off.
# The fall in log density that SCATTER allows, and the gain that is clear to CLIMB: so much for each
# parameter, plus a constant.
_TYPICAL_FALL, _CLEAR_GAIN = (3.0, 6.0), (2.0, 15.0)


class Posterior(NamedTuple):
    layout: Layout
    priors: Priors


class Trajectory(NamedTuple):
    """Working memory: five arrays for the blocks' parameters, then four for the blocks."""

    effects: noncentred.Effects
    momentum: Floats  # Whitened by the metric.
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
def hmc_move(
    posterior: Posterior,
    state: State,
    move: Move,
    path: Trajectory,
    rng: np.random.Generator,
    rule: int,
    has_score: bool,
) -> bool:
    """Move each block along its own trajectory, and accept each on its own (Neal 2011).

    With the metric M = L L', the step size e and a momentum r ~ N(0, I), a leapfrog step is

        r += tan(e / 2) inv(L) gradient(x)
        x += sin(e) inv(L') r
        r += tan(e / 2) inv(L) gradient(x)

    and the end is accepted with the chance min(1, exp(gain in logdensity(x) - r . r / 2)).

    `has_score`: the state's score is left from this same move. Returns whether it now is.
    """
    (layout, priors), given, members = posterior, move.given, state.members
    width, n, form, effects = given.width, given.blocks, move.noncentring, path.effects
    dimension, has_effects = width * n, given.size > width * n
    _begin(state, given, path)
    noncentred.standardise(given, form, members, effects)
    if move.pooled or move.cholesky[0] == 0:
        metric = _with_couplings(state, move) if given.pair_count else move.metric
        factorise(width, n, metric, members.precision, move.cholesky)
    scale = 1 - _JITTER * rng.random() if move.steps > 2 else 1.0
    if rng.random() < (_SHORT_IN_CLIMB if rule == CLIMB else move.short_rate):
        scale *= _SHORTENED * math.sqrt(rng.random())
    _draw_normals(dimension, path.momentum, path.spare, rng)

    for point in range(move.steps + 1):
        is_first, is_last = point == 0, point == move.steps
        if not is_first:
            for i in range(0, dimension, VECTOR):
                store(path.step, i, scale * load(move.drift, i) * load(path.momentum, i))
            solve(width, n, move.cholesky, path.step, np.bool_(True))
            for i in range(dimension):
                members.position[i] += path.step[i]
            if has_effects:
                noncentred.follow(priors, given, form, members, effects, path.step)
            set_values(priors, state, given)

        # Only the two ends need the log density. Its likelihood is measured from the first.
        logdensity = path.initial_logdensity if is_first else path.logdensity
        for b in range(0, n, VECTOR):
            store(logdensity, b, broadcast(0.0))
        if not (is_first and has_score):
            update_likelihood(layout, priors, state, given, not is_first, is_last, logdensity)
        add_priors(layout.link, priors, state, given, logdensity)
        for i in range(0, dimension, VECTOR):
            store(path.gradient, i, load(members.gradient, i))
        if has_effects:
            noncentred.add_through_mean(given, form, members, effects, path.gradient)
        if form.moves_sd:
            logdensity[0] += noncentred.add_through_variance(
                priors, given, form, state, effects, path.gradient
            )

        solve(width, n, move.cholesky, path.gradient, np.bool_(False))
        kicks = scale if is_first or is_last else 2 * scale  # Two steps' half kicks meet.
        for i in range(0, dimension, VECTOR):
            before = load(path.momentum, i)
            after = before + kicks * load(move.kick, i) * load(path.gradient, i)
            fall = (before * before - after * after) * 0.5
            store(path.momentum, i, after)
            store(path.kinetic_fall, i, load(path.kinetic_fall, i) + fall)

    sum_by_block(given, np.int64(0), dimension, path.kinetic_fall, path.log_ratio)
    rejected = _metropolis(width, n, path, move.rejection, rule, rng)
    if rejected:
        _restore(priors, state, given, path.accepted)
    if rejected < n:
        _keep_trial(layout, state, given, path.accepted, rejected)
    return rejected == 0


@inline
def _with_couplings(state: State, move: Move) -> Pointer:
    """The metric with the correlated effects' couplings, put where its factor will be."""
    given, metric = move.given, move.cholesky
    width, n = given.width, given.blocks
    for i in range(width * width * n):
        metric[i] = move.metric[i]
    for p in range(0, 3 * given.pair_count, 3):
        a, b, coupling = given.pairs[p], given.pairs[p + 1], state.coupling[given.pairs[p + 2]]
        if a < width * n:
            metric[a // n * width * n + b] += 2 * coupling if a == b else coupling
    return metric


@inline
def _begin(state: State, given: Conditional, path: Trajectory) -> None:
    members = state.members
    gather(given, state.position, members.position)
    gather(given, state.precision, members.precision)
    for i in range(0, given.size, VECTOR):
        store(members.old_position, i, load(members.position, i))
    for s in range(given.transformed_count):
        i = given.transformed[s]
        members.old_value[i] = state.value[given.members[i]]
    for i in range(0, given.width * given.blocks, VECTOR):
        store(path.kinetic_fall, i, broadcast(0.0))
        store(path.log_ratio, i, broadcast(0.0))


@routine
def _draw_normals(n: int, out: Pointer, spare: Pointer, rng: np.random.Generator) -> None:
    """By Box and Muller's method: the generator's own branches at random, and is 3 times slower."""
    if n < 2 * VECTOR:
        for i in range(n):
            out[i] = rng.standard_normal()
        return
    half = (n + 1) // 2
    for i in range(half):
        out[i], spare[i] = 1 - rng.random(), 2 * math.pi * rng.random()
    for i in range(half):
        radius = math.sqrt(max(-2 * log(out[i]), 0.0))
        sin, cos = sin_cos(spare[i])
        out[i], spare[i] = radius * sin, radius * cos
    for i in range(n - half):
        out[half + i] = spare[i]


@inline
def _metropolis(
    width: int, n: int, path: Trajectory, rejection: Pointer, rule: int, rng: np.random.Generator
) -> int:
    """Set which blocks are accepted, and return how many are not."""
    for b in range(n):
        gain = path.logdensity[b] - path.initial_logdensity[b]
        log_ratio = gain + path.log_ratio[b]  # So far that holds the fall in kinetic energy.
        if not abs(log_ratio) < math.inf:
            log_ratio = -math.inf
        elif rule == SCATTER:
            log_ratio = gain + _TYPICAL_FALL[0] * width + _TYPICAL_FALL[1]
        elif rule == CLIMB:
            log_ratio = max(log_ratio, gain - _CLEAR_GAIN[0] * width - _CLEAR_GAIN[1])
        path.log_ratio[b] = log_ratio
        # At equilibrium the mean of tanh(|log ratio| / 2) is the rejection rate, and far less
        # noisy. Three lines stand in for the tanh.
        size = abs(log_ratio) if rule == EXACT else max(-2 * log_ratio, 0.0)
        rejection[b] += min(size / 2, 0.4 + size / 5, 1.0)
    # What is left of an exponential draw is exponential again, so one lasts until a rejection.
    rejected, allowance = 0, rng.standard_exponential()
    for b in range(n):
        allowance += min(path.log_ratio[b], 0.0)
        path.accepted[b] = 1.0
        if allowance < 0:
            path.accepted[b] = 0.0
            rejected += 1
            allowance = rng.standard_exponential()
    return rejected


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
