"""The log posterior and its gradient, over the parameters and records that a move touches."""

import math
from typing import NamedTuple

import numpy as np

from ogive.arrays import Floats, Ints
from ogive.backends.gibbs import layout as columns
from ogive.backends.gibbs.lanes import LANES, aligned, read, whole_lanes, write
from ogive.backends.gibbs.layout import Layout
from ogive.backends.gibbs.native import Pointer, at, inline, routine, row
from ogive.backends.gibbs.predictors import collect, gather, spread
from ogive.backends.gibbs.priors import (
    LEADER,
    Priors,
    coordinate,
    place_thresholds,
    threshold_prior,
)
from ogive.backends.gibbs.scopes import Scope, load, store
from ogive.backends.gibbs.segment import SCRATCH, Segment, evaluate_segment

# Rows of State.vectors, by parameter, and of State.members, by member of the move in hand. CHANGE
# is the value less the one that the current table was computed at. SLOPE is the likelihood's
# derivative in the value, FORCE the posterior's in u, and RATE the value's in u.
U, VALUE, CHANGE, PRECISION, SLOPE, FORCE, RATE = range(7)
# Of State.members alone. OLD_VALUE is kept only where it is not OLD_U.
OLD_U, OLD_VALUE, ZERO, LOG_PRIOR = range(7, 11)


class State(NamedTuple):
    """One chain's position, and its working memory."""

    vectors: Floats
    members: Floats
    tables: Floats  # [2, record, quantity], except that each segment is a table of segment.py.
    side: Ints  # For each segment, which table is the current one; the other is the trial.
    scratch: Floats
    by_column: Floats  # Scratch too: a number for the column of ones, and for each of Layout.x.


def new_state(layout: Layout, priors: Priors, u: Floats) -> State:
    vectors = np.zeros((7, len(u)))
    vectors[U], vectors[VALUE], vectors[PRECISION] = u, priors.known, priors.precision
    vectors[RATE] = 1
    edges = max(2, layout.segments[:, columns.EDGES].max(initial=0))
    tables = aligned(2, len(layout.rows), 2 * layout.predictors + 1 + edges)
    side = np.zeros(len(layout.segments), np.int64)
    members = aligned(11, whole_lanes(len(u) + LANES) | 8)  # Odd lines keep the rows apart.
    return State(vectors, members, tables, side, aligned(SCRATCH), np.zeros(1 + layout.x_columns))


@inline
def table_of(layout: Layout, state: State, s: int, trial: int) -> Pointer:
    """Segment s's current or trial table."""
    _, records, quantities = state.tables.shape
    start = row(layout.segments, s, 0)[columns.START]
    return at(state.tables, ((at(state.side, 0)[s] ^ trial) * records + start) * quantities)


@inline
def set_precision(priors: Priors, vectors: Floats, kind: int) -> None:
    """Pass an SD's value on to its coefficients."""
    pool, precision = row(priors.pools, kind, 0), row(vectors, PRECISION, 0)
    sd = row(vectors, VALUE, 0)[pool[0]]
    for j in range(pool[1], pool[2]):
        precision[j] = 1 / (sd * sd)


@inline
def place(priors: Priors, state: State, scope: Scope) -> None:
    """From the members' U, set the vectors' U, VALUE and CHANGE, and any SD's PRECISION."""
    vectors, own, old = state.vectors, row(state.members, U, 0), row(state.members, OLD_U, 0)
    u, value, change = row(vectors, U, 0), row(vectors, VALUE, 0), row(state.members, CHANGE, 0)
    store(scope, own, u)
    store(scope, own, value)
    for i in range(0, scope.size, LANES):
        write(change, i, read(own, i) - read(old, i))
    for s in range(scope.special_count):
        i = scope.special[s]
        j = scope.members[i]
        kind = at(priors.kind, 0)[j]
        if kind >= 0:
            value[j], row(vectors, RATE, 0)[j], _, _, _ = coordinate(
                row(priors.table, kind, 0), u[j]
            )
            change[i] = value[j] - row(state.members, OLD_VALUE, 0)[i]
            set_precision(priors, vectors, kind)
        elif kind <= LEADER:
            place_thresholds(row(priors.sets, LEADER - kind, 0), u, value)
    store(scope, change, row(vectors, CHANGE, 0))


@inline
def log_likelihood(
    layout: Layout, state: State, scope: Scope, trial: int, logs: bool, logp: Pointer
) -> None:
    """Set each member's SLOPE; and if `logs`, add each block's gain in log-likelihood to `logp`.

    A trial first moves the predictors by CHANGE and fills the trial table. Otherwise the current
    table is only summed.
    """
    change, slope = row(state.vectors, CHANGE, 0), row(state.vectors, SLOPE, 0)
    count, by_column = layout.predictors, at(state.by_column, 1)
    store(scope, row(state.members, ZERO, 0), slope)
    for s in range(scope.first, scope.last):
        segment, table = row(layout.segments, s, 0), table_of(layout, state, s, trial)
        n, stride = segment[columns.LENGTH], segment[columns.STRIDE]
        if trial:
            spread(layout, s, scope.terms, change, table_of(layout, state, s, 0), table, by_column)
            described = Segment(
                layout.link,
                count,
                n,
                stride,
                row(state.vectors, VALUE, segment[columns.FIRST]),
                segment[columns.EDGES],
                segment[columns.BELOW],
                segment[columns.ABOVE],
                segment[columns.SET_EDGES] + 1,
                at(layout.counts, segment[columns.COUNTS]),
            )
            evaluate_segment(described, table, at(state.scratch, 0), logs)
        results, block = at(table, count * stride), at(scope.record_block, segment[columns.START])
        how = 0 if scope.blocks == 1 else columns.IN_STEP if scope.in_step[s] else columns.SCATTERED
        if logs:
            gain, before = at(state.scratch, 0), at(table_of(layout, state, s, 0), count * stride)
            for i in range(0, stride, LANES):
                write(gain, i, read(results, i) - read(before, i))
            collect(n, gain, logp, how, block)
        gather(layout, s, scope.terms, at(results, stride), slope, by_column)
        for e in range(segment[columns.EDGES] * scope.terms[len(layout.terms)]):
            collect(
                n, at(results, (count + 1 + e) * stride), slope, segment[columns.FIRST] + e, block
            )


@inline
def pool_squares(priors: Priors, vectors: Floats, kind: int) -> tuple[int, float]:
    """The number of an SD's coefficients, and their sum of squares."""
    pool, value, squares = row(priors.pools, kind, 0), row(vectors, VALUE, 0), 0.0
    for j in range(pool[1], pool[2]):
        squares += value[j] * value[j]
    return pool[2] - pool[1], squares


@inline
def add_priors(link: int, priors: Priors, state: State, scope: Scope, logp: Pointer) -> None:
    """Add the members' log priors to their blocks' `logp`, and set the members' FORCE."""
    vectors, own, precision = (
        state.vectors,
        row(state.members, U, 0),
        row(state.members, PRECISION, 0),
    )
    force, part, slope = (
        row(state.members, FORCE, 0),
        row(state.members, LOG_PRIOR, 0),
        row(vectors, SLOPE, 0),
    )
    load(scope, slope, force)
    for i in range(0, scope.size, LANES):
        distance = read(own, i) - read(scope.mean, i)
        tension = read(precision, i) * distance
        write(part, i, tension * distance * -0.5)
        write(force, i, read(force, i) - tension)
    whole = row(vectors, FORCE, 0)
    for s in range(scope.special_count):
        i = scope.special[s]
        j = scope.members[i]
        kind = at(priors.kind, 0)[j]
        if kind >= 0:
            x, rate, part[i], pull, _ = coordinate(row(priors.table, kind, 0), own[i])
            whole[j] = slope[j] * rate + pull
            size, squares = pool_squares(priors, vectors, kind)
            if size:
                part[i] -= size * math.log(x)
                whole[j] += (squares / (x * x) - size) * rate / x
        elif kind <= LEADER:
            prior, bounds = row(priors.table, 0, 0), row(priors.sets, LEADER - kind, 0)
            u, value = row(vectors, U, 0), row(vectors, VALUE, 0)
            part[i] = threshold_prior(link, prior, bounds, u, value, slope, whole)
    for s in range(scope.special_count):
        force[scope.special[s]] = whole[scope.members[scope.special[s]]]
    sum_by_block(scope, np.int64(0), scope.size, part, logp)


@routine
def sum_by_block(scope: Scope, start: int, stop: int, values: Pointer, totals: Pointer) -> None:
    """Add members' values to their blocks' totals: the own members', the carried, or both."""
    n, own = scope.blocks, scope.width * scope.blocks
    if n == 1:
        whole = 0.0
        for i in range(start, stop):
            whole += values[i]
        totals[0] += whole
        return
    for first in range(start, own, n):
        part = at(values, first)
        for b in range(n):
            totals[b] += part[b]
    for i in range(own, stop):
        totals[scope.member_block[i]] += values[i]


@inline
def keep_trial(
    layout: Layout, state: State, scope: Scope, accepted: Pointer, some_rejected: bool
) -> None:
    """Make the trial table the current one, after copying back the rejected blocks' records."""
    for s in range(scope.first, scope.last):
        segment = row(layout.segments, s, 0)
        block, stride = at(scope.record_block, segment[columns.START]), segment[columns.STRIDE]
        current, trial = table_of(layout, state, s, 0), table_of(layout, state, s, 1)
        for i in range(stride if some_rejected else 0):
            if not accepted[block[i]]:
                for q in range(2 * layout.predictors + 1 + segment[columns.EDGES]):
                    trial[q * stride + i] = current[q * stride + i]
        at(state.side, 0)[s] ^= 1
