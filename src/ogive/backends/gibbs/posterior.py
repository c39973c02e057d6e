"""The log posterior and its gradient, over the parameters and records that a move touches."""

import math
from typing import NamedTuple

import numpy as np

from ogive.arrays import Floats, Ints
from ogive.backends.gibbs import layout as columns
from ogive.backends.gibbs.layout import Layout
from ogive.backends.gibbs.native import Pointer, at, inline, routine, row
from ogive.backends.gibbs.priors import (
    LEADER,
    Priors,
    coordinate,
    place_thresholds,
    threshold_prior,
)
from ogive.backends.gibbs.scopes import Scope, load, store
from ogive.backends.gibbs.segment import SCRATCH, evaluate_segment

# Rows of State.vectors, by parameter, and of State.members, by member of the move in hand. CHANGE
# is the value less the one that the current table was computed at. SLOPE is the likelihood's
# derivative in the value, FORCE the posterior's in u, and RATE the value's in u.
U, VALUE, CHANGE, PRECISION, SLOPE, FORCE, RATE = range(7)
OLD_U, OLD_VALUE, ZERO, LOG_PRIOR = range(7, 11)  # Of State.members alone.


class State(NamedTuple):
    """One chain's position, and its working memory."""

    vectors: Floats
    members: Floats
    tables: Floats  # Two tables of segment.py, one above the other.
    side: Ints  # For each segment, which table is the current one; the other is the trial.
    scratch: Floats


def new_state(layout: Layout, priors: Priors, u: Floats) -> State:
    vectors = np.zeros((7, len(u)))
    vectors[U], vectors[VALUE], vectors[PRECISION] = u, priors.known, priors.precision
    vectors[RATE] = 1
    edges = max(2, layout.segments[:, columns.EDGES].max(initial=0))
    tables = np.zeros((2 * (2 * layout.predictors + 1 + edges), len(layout.rows) | 8))
    side = np.zeros(len(layout.segments), np.int64)
    return State(vectors, np.zeros((11, len(u) | 8)), tables, side, np.zeros(SCRATCH))


@inline
def table_of(state: State, s: int, trial: int, start: int) -> Pointer:
    """Segment s's current or trial table, from record `start`."""
    return row(state.tables, (at(state.side, 0)[s] ^ trial) * (len(state.tables) >> 1), start)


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
    vectors, own, old = state.vectors, row(state.members, U, 0), row(state.members, OLD_VALUE, 0)
    u, value, change = row(vectors, U, 0), row(vectors, VALUE, 0), row(state.members, CHANGE, 0)
    store(scope, own, u)
    store(scope, own, value)
    for i in range(scope.size):
        change[i] = own[i] - old[i]
    for s in range(scope.special_count):
        i = scope.special[s]
        j = scope.members[i]
        kind = at(priors.kind, 0)[j]
        if kind >= 0:
            value[j], row(vectors, RATE, 0)[j], _, _, _ = coordinate(
                row(priors.table, kind, 0), u[j]
            )
            change[i] = value[j] - old[i]
            set_precision(priors, vectors, kind)
        elif kind <= LEADER:
            place_thresholds(row(priors.sets, LEADER - kind, 0), u, value)
    store(scope, change, row(vectors, CHANGE, 0))


@inline
def log_likelihood(layout: Layout, state: State, scope: Scope, trial: int, loglik: Pointer) -> None:
    """Set each block's `loglik` and each member's SLOPE.

    A trial first moves the predictors by CHANGE and fills the trial table. Otherwise the current
    table is only summed.
    """
    change, slope = row(state.vectors, CHANGE, 0), row(state.vectors, SLOPE, 0)
    stride, count = state.tables.shape[1], layout.predictors
    store(scope, row(state.members, ZERO, 0), slope)
    for b in range(scope.blocks):
        loglik[b] = 0.0
    for s in range(scope.first, scope.last):
        segment, shared = row(layout.segments, s, 0), row(layout.shared, s, 0)
        start = segment[columns.START]
        n, table = segment[columns.STOP] - start, table_of(state, s, trial, start)
        if trial:
            for p in range(count):
                new, old = at(table, p * stride), at(table_of(state, s, 0, start), p * stride)
                for i in range(n):
                    new[i] = old[i]
            for t in range(len(layout.terms)):
                if scope.terms[t]:
                    p, index, x, has_x = _term(layout, t, start)
                    _spread(n, at(table, p * stride), change, shared[t], index, x, has_x)
            evaluate_segment(
                layout.link,
                count,
                n,
                row(state.vectors, VALUE, segment[columns.FIRST]),
                segment[columns.EDGES],
                segment[columns.BELOW],
                segment[columns.ABOVE],
                segment[columns.SET_EDGES] + 1,
                at(layout.counts, segment[columns.COUNTS]),
                table,
                stride,
                at(state.scratch, 0),
            )
        results, block, plain = (
            at(table, count * stride),
            at(scope.record_block, start),
            np.bool_(False),
        )
        how = 0 if scope.blocks == 1 else columns.IN_STEP if scope.in_step[s] else columns.SCATTERED
        _collect(n, results, loglik, how, block, results, plain)
        for t in range(len(layout.terms)):
            if scope.terms[t]:
                p, index, x, has_x = _term(layout, t, start)
                _collect(n, at(results, (1 + p) * stride), slope, shared[t], index, x, has_x)
        for e in range(segment[columns.EDGES] * scope.terms[len(layout.terms)]):
            own = at(results, (count + 1 + e) * stride)
            _collect(n, own, slope, segment[columns.FIRST] + e, block, own, plain)


@inline
def _term(layout: Layout, t: int, start: int) -> tuple[int, Pointer, Pointer, bool]:
    term = row(layout.terms, t, 0)
    index, x = row(layout.places, term[columns.INDEX], start), row(layout.x, term[columns.X], start)
    return term[columns.PREDICTOR], index, x, term[columns.X] >= 0


@inline
def _spread(
    n: int, out: Pointer, vector: Pointer, shared: int, index: Pointer, x: Pointer, has_x: bool
) -> None:
    """out += vector[index] * x."""
    if shared == columns.SCATTERED:
        for i in range(n):
            out[i] += vector[index[i]] * x[i] if has_x else vector[index[i]]
    elif shared == columns.IN_STEP:
        own = at(vector, index[0])
        for i in range(n):
            out[i] += own[i] * x[i] if has_x else own[i]
    elif vector[shared] != 0:
        step = vector[shared]
        for i in range(n):
            out[i] += step * x[i] if has_x else step


@routine
def _collect(
    n: int, values: Pointer, vector: Pointer, shared: int, index: Pointer, x: Pointer, has_x: bool
) -> None:
    """vector[index] += values * x."""
    if shared == columns.SCATTERED:
        for i in range(n):
            vector[index[i]] += values[i] * x[i] if has_x else values[i]
    elif shared == columns.IN_STEP:
        own = at(vector, index[0])
        for i in range(n):
            own[i] += values[i] * x[i] if has_x else values[i]
    else:
        total = 0.0
        if has_x:
            for i in range(n):
                total += values[i] * x[i]
        else:
            for i in range(n):
                total += values[i]
        vector[shared] += total


@inline
def pool_squares(priors: Priors, vectors: Floats, kind: int) -> tuple[int, float]:
    """The number of an SD's coefficients, and their sum of squares."""
    pool, value, total = row(priors.pools, kind, 0), row(vectors, VALUE, 0), 0.0
    for j in range(pool[1], pool[2]):
        total += value[j] * value[j]
    return pool[2] - pool[1], total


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
    for i in range(scope.size):
        distance = own[i] - scope.mean[i]
        part[i] = -precision[i] * distance * distance / 2
        force[i] -= precision[i] * distance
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
    sum_by_block(scope, 0, part, logp)


@inline
def sum_by_block(scope: Scope, start: int, values: Pointer, totals: Pointer) -> None:
    """Add each member's value to its block's total, from the own members' start or their end."""
    n, block, plain = scope.blocks, scope.member_block, np.bool_(False)
    own = max(start, scope.width * n * (n > 1))
    for i in range(start, own, n):
        _collect(n, at(values, i), totals, np.int64(columns.IN_STEP), block, values, plain)
    how = 0 if n == 1 else columns.SCATTERED
    _collect(scope.size - own, at(values, own), totals, how, at(block, own), values, plain)


@inline
def keep_trial(
    layout: Layout, state: State, scope: Scope, accepted: Pointer, some_rejected: bool
) -> None:
    """Make the trial table the current one, after copying back the rejected blocks' records."""
    stride = state.tables.shape[1]
    for s in range(scope.first, scope.last):
        segment = row(layout.segments, s, 0)
        start = segment[columns.START]
        current, trial = table_of(state, s, 0, start), table_of(state, s, 1, start)
        for i in range(segment[columns.STOP] - start if some_rejected else 0):
            if not accepted[scope.record_block[start + i]]:
                for q in range(2 * layout.predictors + 1 + segment[columns.EDGES]):
                    trial[q * stride + i] = current[q * stride + i]
        at(state.side, 0)[s] ^= 1
