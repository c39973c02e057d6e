"""The log density of a `Conditional`, block by block, and its gradient."""

import math

import numpy as np

from ogive.backends.gibbs.logdensity.bins import from_bins, through_bins
from ogive.backends.gibbs.logdensity.conditional import Conditional, gather, scatter, sum_by_block
from ogive.backends.gibbs.logdensity.covariance import (
    coupled_energy,
    coupling_slot,
    set_couplings,
    set_products,
)
from ogive.backends.gibbs.logdensity.layout import Layout
from ogive.backends.gibbs.logdensity.monotonic import share_out, shares_prior
from ogive.backends.gibbs.logdensity.priors import FIRST_SET, Priors, constrain, set_precision
from ogive.backends.gibbs.logdensity.segments import (
    Pass,
    add_second_half,
    add_segments,
    post_second_half,
)
from ogive.backends.gibbs.logdensity.slots import clear_targets, pass_back, tie
from ogive.backends.gibbs.logdensity.state import State, table_at
from ogive.backends.gibbs.logdensity.thresholds import constrain_thresholds, threshold_prior
from ogive.backends.gibbs.simd.compiler import entry, inline, routine
from ogive.backends.gibbs.simd.pointers import Pointer, Record, at, pointers, unstack
from ogive.backends.gibbs.simd.vector import VECTOR, load, store

_DIFFERENCE = 1e-5


@inline
def _log_gaps(priors: Priors, state: State) -> Pointer:
    return state.gaps.log if len(priors.bins.table) else state.position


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
            set_precision(priors.table[kind], value, state.precision)
            size = priors.table[kind].shares
            if size:
                share_out(size, at(state.position, j + 1 - size), at(value, j + 1 - size))
        elif kind <= FIRST_SET:
            if len(priors.bins.table):
                from_bins(priors.bins, state.position, state.gaps)
            constrain_thresholds(priors.sets[FIRST_SET - kind], _log_gaps(priors, state), value)
    for s in range(given.transformed_count):
        i = given.transformed[s]
        members.change[i] = value[given.members[i]] - members.old_value[i]
    scatter(given, members.change, state.change)
    if len(priors.ties):
        tie(priors.ties, value)
        tie(priors.ties, state.change)


@inline
def update_likelihood(
    layout: Layout,
    priors: Priors,
    state: State,
    given: Conditional,
    moved: bool,
    with_logs: bool,
    weight: int,
    gain: Pointer,
) -> None:
    """Set the members' score; and if `with_logs`, add each block's gain in log-likelihood.

    The soft segments count `weight` times in the score, and at 0 are left out.
    """
    scatter(given, state.members.zeros, state.score)
    if len(priors.ties):
        clear_targets(priors.ties, state.score)
    rest = moved, with_logs, state.score, gain
    if weight and given.first < given.stiff:
        add_segments(layout, state, given, Pass(given.first, given.stiff, *rest))
        _weigh_score(priors, state, given, weight)
    if given.middle < given.last:
        post_second_half(state, moved, with_logs)
    add_segments(layout, state, given, Pass(given.stiff, given.middle, *rest))
    if given.middle < given.last:
        add_second_half(layout, state, given, gain)
    if len(priors.ties):
        pass_back(priors.ties, state.score)


@inline
def _weigh_score(priors: Priors, state: State, given: Conditional, weight: int) -> None:
    pass_back(priors.ties, state.score)
    clear_targets(priors.ties, state.score)
    for i in range(given.size):
        state.score[given.members[i]] *= weight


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
    for p in range(0, 3 * given.pair_count, 3):
        a, b, coupling = given.pairs[p], given.pairs[p + 1], state.coupling[given.pairs[p + 2]]
        members.log_prior[a] -= coupling * members.position[a] * members.position[b]
        members.gradient[a] -= coupling * members.position[b]
        members.gradient[b] -= coupling * members.position[a]
    for s in range(given.transformed_count):
        i = given.transformed[s]
        j = given.members[i]
        kind = priors.kind[j]
        if kind >= 0:
            prior = priors.table[kind]
            scalar = constrain(prior, members.position[i])
            log_shares, score, size = 0.0, state.score[j], prior.shares
            if size:
                u, scores = at(state.position, j + 1 - size), at(state.score, j + 1 - size)
                effects, rates = at(state.value, j + 1 - size), at(gradient, j + 1 - size)
                log_shares, score = shares_prior(size, u, effects, scores, rates)
            members.log_prior[i] = scalar.log_prior + log_shares
            gradient[j] = score * scalar.derivative + scalar.gradient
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
                link, priors.table[0], bounds, _log_gaps(priors, state), state.value, gradient
            )
            if len(priors.bins.table):
                members.log_prior[i] += through_bins(priors.bins, state.gaps, gradient)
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
    for c in range(len(priors.covariances)):
        set_couplings(
            priors.covariances[c], state.position, state.value, state.coupling, state.work
        )
    gather(given, state.precision, members.precision)
    for s in range(given.last):
        start, stride = layout.segments[s].start, layout.segments[s].stride
        table = table_at(state.tables, state.current[s], layout.predictors, stride)
        for i in range(0, stride, VECTOR):
            store(table.loglik, i, load(members.zeros, 0))
            for p in range(layout.predictors):
                store(table.predictors, p * stride + i, load(at(layout.offsets, p), start + i))
    logdensity = members.old_value
    true = np.bool_(True)
    update_likelihood(layout, priors, state, given, true, true, np.int64(1), logdensity)
    for s in range(given.last):
        state.current[s], state.trial[s] = state.trial[s], state.current[s]
    add_priors(layout.link, priors, state, given, logdensity)
    scatter(given, members.gradient, state.gradient)
    for c in range(len(priors.covariances)):
        logdensity[0] += _add_covariance(priors.covariances[c], state)
    return logdensity[0]


@routine
def _add_covariance(covariance: Record, state: State) -> float:
    """Complete a covariance's gradient, and return the part of its log prior that no member has.

    No move follows that gradient, so central differences will do.
    """
    u, value, coupling, products = state.position, state.value, state.coupling, state.products
    set_products(covariance, value, products)
    for j in range(covariance.terms):
        for k in range(j + 1):
            slot = coupling_slot(covariance.sd, covariance.cor, j, k)
            moved, step = (value, _DIFFERENCE * value[slot]) if j == k else (u, _DIFFERENCE)
            start, change = moved[slot], 0.0
            for sign in 1.0, -1.0:
                moved[slot] = start + sign * step
                log_prior = set_couplings(covariance, u, value, coupling, state.work)
                change += sign * (log_prior - coupled_energy(covariance, coupling, products))
            moved[slot] = start
            rate = change / (2 * step) * state.derivative[slot]
            state.gradient[slot] = state.gradient[slot] + rate if j == k else rate
    return set_couplings(covariance, u, value, coupling, state.work)
