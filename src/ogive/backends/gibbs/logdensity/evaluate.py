"""The log density of a `Conditional`, block by block, and its gradient."""

import math

import numpy as np

from ogive.backends.gibbs.logdensity.conditional import Conditional, gather, scatter, sum_by_block
from ogive.backends.gibbs.logdensity.layout import CONSECUTIVE, SCATTERED, Layout
from ogive.backends.gibbs.logdensity.likelihood import Window, evaluate_window
from ogive.backends.gibbs.logdensity.predictors import add_score, move_predictors, scatter_add
from ogive.backends.gibbs.logdensity.priors import FIRST_SET, Priors, constrain, set_precision
from ogive.backends.gibbs.logdensity.state import State, table_at
from ogive.backends.gibbs.logdensity.thresholds import constrain_thresholds, threshold_prior
from ogive.backends.gibbs.simd.compiler import entry, inline
from ogive.backends.gibbs.simd.pointers import Pointer, at, pointers, unstack
from ogive.backends.gibbs.simd.vector import VECTOR, load, store


@inline
def set_values(priors: Priors, state: State, given: Conditional) -> None:
    """Pass the members' position on to the state's position, value, change and precision."""
    members, value = state.members, state.value
    scatter(given, members.position, state.position)
    scatter(given, members.position, value)
    for i in range(0, given.size, VECTOR):
        store(members.change, i, load(members.position, i) - load(members.old_position, i))
    for s in range(given.transformed_count):
        i = given.transformed[s]
        j = given.members[i]
        kind = priors.kind[j]
        if kind >= 0:
            scalar = constrain(priors.table[kind], state.position[j])
            value[j], state.derivative[j] = scalar.value, scalar.derivative
            members.change[i] = value[j] - members.old_value[i]
            set_precision(priors.table[kind], value, state.precision)
        elif kind <= FIRST_SET:
            constrain_thresholds(priors.sets[FIRST_SET - kind], state.position, value)
    scatter(given, members.change, state.change)


@inline
def update_likelihood(
    layout: Layout, state: State, given: Conditional, moved: bool, with_logs: bool, gain: Pointer
) -> None:
    """Set the members' score; and if `with_logs`, add each block's gain in log-likelihood.

    If the members have `moved`, this fills the trial tables. If not, it only sums the current ones.
    """
    predictors = layout.predictors
    scatter(given, state.members.zeros, state.score)
    for s in range(given.first, given.last):
        segment = layout.segments[s]
        n, stride, block = segment.length, segment.stride, at(given.record_block, segment.start)
        table = current = table_at(state.tables, state.current[s], predictors, stride)
        if moved:
            table = table_at(state.tables, state.trial[s], predictors, stride)
            move_predictors(layout, state, s, given.terms)
            cuts, counts = at(state.value, segment.first), at(layout.counts, segment.counts)
            edges, below, above = segment.edges, segment.below, segment.above
            window = Window(layout.link, predictors, segment, cuts, edges, below, above, counts)
            evaluate_window(window, table, state.scratch, with_logs)
        if with_logs:
            difference = state.scratch.probability
            for i in range(0, stride, VECTOR):
                store(difference, i, load(table.loglik, i) - load(current.loglik, i))
            pattern = CONSECUTIVE if given.consecutive[s] else SCATTERED
            scatter_add(n, difference, gain, 0 if given.blocks == 1 else pattern, block)
        add_score(layout, state, s, given.terms, table.by_predictor)
        if given.terms[len(layout.terms)]:
            for e in range(segment.edges):
                by_threshold = at(table.by_threshold, e * stride)
                scatter_add(n, by_threshold, state.score, segment.first + e, block)


@inline
def add_priors(link: int, priors: Priors, state: State, given: Conditional, out: Pointer) -> None:
    """Add the members' log priors to their blocks' totals, and set the members' gradient."""
    members, gradient = state.members, state.gradient
    gather(given, state.score, members.gradient)
    for i in range(0, given.size, VECTOR):
        distance = load(members.position, i) - load(given.prior_mean, i)
        scaled = load(members.precision, i) * distance
        store(members.log_prior, i, scaled * distance * -0.5)
        store(members.gradient, i, load(members.gradient, i) - scaled)
    for s in range(given.transformed_count):
        i = given.transformed[s]
        j = given.members[i]
        kind = priors.kind[j]
        if kind >= 0:
            prior = priors.table[kind]
            scalar = constrain(prior, members.position[i])
            members.log_prior[i] = scalar.log_prior
            gradient[j] = state.score[j] * scalar.derivative + scalar.gradient
            if prior.stop:  # An SD, which also scales its effects' density.
                sd, count, squares = scalar.value, prior.stop - prior.start, 0.0
                for k in range(prior.start, prior.stop):
                    squares += state.value[k] * state.value[k]
                members.log_prior[i] -= count * math.log(sd)
                gradient[j] += (squares / (sd * sd) - count) * scalar.derivative / sd
        elif kind <= FIRST_SET:
            bounds = priors.sets[FIRST_SET - kind]
            pinned = bounds.anchor < 0
            for k in range(bounds.start + pinned, bounds.stop - pinned):
                gradient[k] = state.score[k]
            members.log_prior[i] = threshold_prior(
                link, priors.table[0], bounds, state.position, state.value, gradient
            )
    for s in range(given.transformed_count):
        i = given.transformed[s]
        members.gradient[i] = gradient[given.members[i]]
    sum_by_block(given, np.int64(0), given.size, members.log_prior, out)


@entry
def refresh(layout: Layout, priors: Priors, state: State, everything: Conditional) -> float:
    """Bring a state up to date with its position, and return the log posterior."""
    layout, priors, state = pointers(layout), pointers(priors), pointers(state)
    members, given = state.members, unstack(everything, 0)
    # This is a move from zero, where the predictors are the offsets and the log-likelihood nothing.
    gather(given, state.position, members.position)
    for i in range(given.size):
        members.old_position[i] = members.old_value[i] = 0.0
    set_values(priors, state, given)
    gather(given, state.precision, members.precision)
    for s in range(given.last):
        start, stride = layout.segments[s].start, layout.segments[s].stride
        table = table_at(state.tables, state.current[s], layout.predictors, stride)
        for i in range(0, stride, VECTOR):
            store(table.loglik, i, load(members.zeros, 0))
            for p in range(layout.predictors):
                store(table.predictors, p * stride + i, load(at(layout.offsets, p), start + i))
    logdensity = members.old_value
    update_likelihood(layout, state, given, np.bool_(True), np.bool_(True), logdensity)
    for s in range(given.last):
        state.current[s], state.trial[s] = state.trial[s], state.current[s]
    add_priors(layout.link, priors, state, given, logdensity)
    scatter(given, members.gradient, state.gradient)
    return logdensity[0]
