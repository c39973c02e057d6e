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
    NORMAL,
    Priors,
    coordinate,
    place_thresholds,
    threshold_prior,
)
from ogive.backends.gibbs.segment import SCRATCH, evaluate_segment

# Rows of State.vectors, each with an entry for every parameter. CHANGE is the value less the one
# that the current table was computed at. SLOPE is the likelihood's derivative in the value, FORCE the
# posterior's in u, and RATE the value's in u.
U, VALUE, CHANGE, PRECISION, SLOPE, FORCE, RATE = range(7)


class State(NamedTuple):
    """One chain's position, and its working memory."""

    vectors: Floats
    tables: Floats  # Two tables of segment.py, one above the other.
    side: Ints  # For each segment, which table is the current one; the other is the trial.
    scratch: Floats


class Scope(NamedTuple):
    """What a move touches. Its blocks share no record and no parameter."""

    members: Pointer  # Positions of the parameters.
    size: int
    blocks: int
    member_block: Pointer
    record_block: Pointer
    terms: Pointer  # Whether each term, and last the thresholds, has a member.
    first: int  # Segments.
    last: int


def new_state(layout: Layout, priors: Priors, u: Floats) -> State:
    vectors = np.zeros((7, len(u)))
    vectors[U], vectors[VALUE], vectors[PRECISION], vectors[RATE] = (
        u,
        priors.known,
        priors.precision,
        1,
    )
    edges = max(2, layout.segments[:, columns.EDGES].max(initial=0))
    tables = np.zeros((2 * (2 * layout.predictors + 1 + edges), len(layout.rows) | 8))
    return State(vectors, tables, np.zeros(len(layout.segments), np.int64), np.zeros(SCRATCH))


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


@routine
def constrain(priors: Priors, vectors: Floats, members: Pointer, size: int) -> None:
    """Bring the members' values up to date with u."""
    u, value, kinds = row(vectors, U, 0), row(vectors, VALUE, 0), at(priors.kind, 0)
    for i in range(size):
        j = members[i]
        kind = kinds[j]
        if kind == NORMAL:
            value[j] = u[j]
        elif kind >= 0:
            value[j], row(vectors, RATE, 0)[j], _, _, _ = coordinate(
                row(priors.table, kind, 0), u[j]
            )
            set_precision(priors, vectors, kind)
        elif kind <= LEADER:
            place_thresholds(row(priors.sets, LEADER - kind, 0), u, value)


@inline
def evaluate(layout: Layout, state: State, scope: Scope) -> None:
    """Fill the trial table, moving the predictors by CHANGE from the current one."""
    change, stride = row(state.vectors, CHANGE, 0), state.tables.shape[1]
    for s in range(scope.first, scope.last):
        segment = row(layout.segments, s, 0)
        start = segment[columns.START]
        n = segment[columns.STOP] - start
        current, trial = table_of(state, s, 0, start), table_of(state, s, 1, start)
        for p in range(layout.predictors):
            new, old = at(trial, p * stride), at(current, p * stride)
            for i in range(n):
                new[i] = old[i]
        for t in range(len(layout.terms)):
            if scope.terms[t]:
                term, shared = row(layout.terms, t, 0), row(layout.shared, s, 0)[t]
                new = at(trial, term[columns.PREDICTOR] * stride)
                x = row(layout.x, term[columns.X], start)
                index = row(layout.index, term[columns.INDEX], start)
                _add_term(n, new, change, shared, index, x, term[columns.X] >= 0)
        evaluate_segment(
            layout.link,
            layout.predictors,
            n,
            row(state.vectors, VALUE, segment[columns.FIRST]),
            segment[columns.EDGES],
            segment[columns.BELOW],
            segment[columns.ABOVE],
            segment[columns.SET_EDGES] + 1,
            at(layout.counts, segment[columns.COUNTS]),
            trial,
            stride,
            at(state.scratch, 0),
        )


@inline
def _add_term(
    n: int, out: Pointer, change: Pointer, shared: int, index: Pointer, x: Pointer, has_x: bool
) -> None:
    if shared < 0:
        for i in range(n):
            out[i] += change[index[i]] * x[i] if has_x else change[index[i]]
    elif change[shared] != 0:
        step = change[shared]
        for i in range(n):
            out[i] += step * x[i] if has_x else step


@inline
def _total(n: int, values: Pointer) -> float:
    total = 0.0
    for i in range(n):
        total += values[i]
    return total


@inline
def gather(layout: Layout, state: State, trial: int, scope: Scope, loglik: Pointer) -> None:
    """Sum a table into each block's log-likelihood and each member's SLOPE."""
    slope, stride = row(state.vectors, SLOPE, 0), state.tables.shape[1]
    for i in range(scope.size):
        slope[scope.members[i]] = 0.0
    for b in range(scope.blocks):
        loglik[b] = 0.0
    for s in range(scope.first, scope.last):
        segment = row(layout.segments, s, 0)
        start = segment[columns.START]
        n = segment[columns.STOP] - start
        table = at(table_of(state, s, trial, start), layout.predictors * stride)
        own, block = table, at(scope.record_block, start)
        if scope.blocks == 1:
            loglik[0] += _total(n, own)
        else:
            for i in range(n):
                loglik[block[i]] += own[i]
        for t in range(len(layout.terms)):
            if not scope.terms[t]:
                continue
            term, shared = row(layout.terms, t, 0), row(layout.shared, s, 0)[t]
            own = at(table, (1 + term[columns.PREDICTOR]) * stride)
            x, has_x = row(layout.x, term[columns.X], start), term[columns.X] >= 0
            if shared < 0:
                index = row(layout.index, term[columns.INDEX], start)
                for i in range(n):
                    slope[index[i]] += own[i] * x[i] if has_x else own[i]
            elif has_x:
                total = 0.0
                for i in range(n):
                    total += own[i] * x[i]
                slope[shared] += total
            else:
                slope[shared] += _total(n, own)
        if scope.terms[len(layout.terms)]:
            for e in range(segment[columns.EDGES]):
                slope[segment[columns.FIRST] + e] += _total(
                    n, at(table, (layout.predictors + 1 + e) * stride)
                )


@inline
def pool_squares(priors: Priors, vectors: Floats, kind: int) -> tuple[int, float]:
    """The number of an SD's coefficients, and their sum of squares."""
    pool, value, total = row(priors.pools, kind, 0), row(vectors, VALUE, 0), 0.0
    for j in range(pool[1], pool[2]):
        total += value[j] * value[j]
    return pool[2] - pool[1], total


@inline
def add_priors(link: int, priors: Priors, vectors: Floats, scope: Scope, logp: Pointer) -> None:
    """Add each member's log prior to its block's `logp`, and set its FORCE."""
    u, value, precision = row(vectors, U, 0), row(vectors, VALUE, 0), row(vectors, PRECISION, 0)
    slope, force = row(vectors, SLOPE, 0), row(vectors, FORCE, 0)
    kinds, mean = at(priors.kind, 0), at(priors.mean, 0)
    total = 0.0
    for i in range(scope.size):
        j = scope.members[i]
        kind, own = kinds[j], 0.0
        if kind == NORMAL:
            distance = value[j] - mean[j]
            own, force[j] = (
                -precision[j] * distance * distance / 2,
                slope[j] - precision[j] * distance,
            )
        elif kind >= 0:
            x, rate, own, pull, _ = coordinate(row(priors.table, kind, 0), u[j])
            force[j] = slope[j] * rate + pull
            size, squares = pool_squares(priors, vectors, kind)
            if size:
                own -= size * math.log(x)
                force[j] += (squares / (x * x) - size) * rate / x
        elif kind <= LEADER:
            bounds = row(priors.sets, LEADER - kind, 0)
            own = threshold_prior(link, row(priors.table, 0, 0), bounds, u, value, slope, force)
        if scope.blocks == 1:
            total += own
        else:
            logp[scope.member_block[i]] += own
    logp[0] += total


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
