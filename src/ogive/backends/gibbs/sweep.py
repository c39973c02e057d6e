"""The compiled entry points. Their argument types never vary, so they compile only once."""

import numpy as np

from ogive.arrays import Floats, Ints
from ogive.backends.gibbs import layout as columns
from ogive.backends.gibbs.layout import Layout
from ogive.backends.gibbs.links import GAUSSIAN
from ogive.backends.gibbs.moves import SCATTER, Moves, Work, block_move, sd_move
from ogive.backends.gibbs.native import at, entry, exp, row
from ogive.backends.gibbs.posterior import (
    CHANGE,
    FORCE,
    OLD_VALUE,
    PRECISION,
    VALUE,
    ZERO,
    State,
    U,
    add_priors,
    log_likelihood,
    place,
)
from ogive.backends.gibbs.priors import Priors, coordinate
from ogive.backends.gibbs.scopes import Scopes, load, scope_of, store
from ogive.backends.gibbs.segment import evaluate_segment


@entry
def refresh(layout: Layout, priors: Priors, state: State, whole: Scopes) -> float:
    """Bring a state up to date with its u. Returns the log posterior, and leaves its FORCE."""
    vectors, members, scope = state.vectors, state.members, scope_of(whole, np.int64(0))
    load(scope, row(vectors, U, 0), row(members, U, 0))
    for i in range(scope.size):
        row(members, OLD_VALUE, 0)[i] = 0.0
    place(priors, state, scope)
    load(scope, row(vectors, PRECISION, 0), row(members, PRECISION, 0))
    for s in range(scope.last):
        at(state.side, 0)[s] = 0
    for p in range(layout.predictors):
        for i in range(len(layout.rows)):
            row(state.tables, p, 0)[i] = row(layout.offsets, p, 0)[i]
    logp = row(members, VALUE, 0)
    log_likelihood(layout, state, scope, np.int64(1), logp)
    for s in range(scope.last):
        at(state.side, 0)[s] = 1
    add_priors(layout.link, priors, state, scope, logp)
    store(scope, row(members, FORCE, 0), row(vectors, FORCE, 0))
    store(scope, row(members, ZERO, 0), row(vectors, CHANGE, 0))
    return logp[0]


@entry
def sweep(
    layout: Layout,
    priors: Priors,
    state: State,
    scopes: Scopes,
    moves: Moves,
    work: Work,
    rng: np.random.Generator,
    rule: int,
    thin: int,
    vector: int,
    positions: Ints,
    draws: Floats,
    secants: Floats,
) -> None:
    """Fill each row of `draws` with `positions` of a State vector, after `thin` more sweeps."""
    count, factorised, summed = len(moves.table), False, False
    for draw in range(len(draws)):
        for _ in range(thin):
            for m in range(count):
                whole = block_move(
                    layout, priors, state, scopes, moves, m, work, rng, rule, factorised, summed
                )
                summed = whole and count == 1
            for kind in range(len(priors.pools)):
                if priors.pools[kind, 2] and rule != SCATTER:
                    sd_move(priors, state.vectors, kind, rng)
            factorised = True
        source, out = row(state.vectors, vector, 0), row(draws, draw, 0)
        for i in range(len(positions)):
            out[i] = source[at(positions, 0)[i]]
        if len(secants):
            for i in range(secants.shape[1]):
                secants[draw, i] = at(work.secant, 0)[i]


@entry
def add_information(
    layout: Layout,
    priors: Priors,
    state: State,
    ones: Floats,
    among: Floats,
    across: Floats,
    bands: Floats,
    curvature: Floats,
) -> None:
    """Add the expected (Fisher) information at a refreshed state.

    among[p * P + q, record] is between predictors, across[p * edges + e, record] between a
    predictor and threshold e of the record's set, and bands[0 or 1, position] the diagonal and the
    one above it between thresholds. `curvature` is that of the priors in Priors.table, in u.
    """
    table, count = state.tables, layout.predictors
    for p in range(count):  # The upper table is the trial one after a refresh, and free to use.
        for i in range(len(layout.rows)):
            row(table, p, 0)[i] = row(table, len(table) // 2 + p, 0)[i]
    for j in range(len(priors.kind)):
        if priors.kind[j] >= 0:
            curvature[j] += coordinate(row(priors.table, priors.kind[j], 0), state.vectors[U, j])[4]
    for s in range(len(layout.segments)):
        segment = row(layout.segments, s, 0)
        start, first, size = (
            segment[columns.START],
            segment[columns.SET_FIRST],
            segment[columns.SET_EDGES],
        )
        n, totals = segment[columns.STOP] - start, at(layout.totals, start)
        if layout.link == GAUSSIAN:
            for i in range(n):
                among[0, start + i] += totals[i] * exp(-2 * table[1, start + i])
                among[3, start + i] += 2 * totals[i]
            continue
        # Score each category as if it were the answer, and weight by its probability.
        for k in range(size + 1):
            below, above, low = np.int64(k == 0), np.int64(k == size), max(k - 1, 0)
            edges = 2 - below - above
            cuts, scratch = row(state.vectors, VALUE, first + low), at(state.scratch, 0)
            for part in range(0, n, columns.WIDTH // 4):
                own = row(table, 0, start + part)
                length = min(n - part, columns.WIDTH // 4)
                evaluate_segment(
                    layout.link,
                    count,
                    length,
                    cuts,
                    edges,
                    below,
                    above,
                    size + 1,
                    at(ones, 0),
                    own,
                    table.shape[1],
                    scratch,
                )
            for i in range(start, start + n):
                weight = totals[i - start] * exp(table[count, i])
                if not weight > 0:
                    continue
                for p in range(count):
                    score = weight * table[count + 1 + p, i]
                    for q in range(count):
                        among[p * count + q, i] += score * table[count + 1 + q, i]
                    for e in range(edges):
                        across[p * (len(across) // count) + low + e, i] += (
                            score * table[2 * count + 1 + e, i]
                        )
                for e in range(edges):
                    for f in range(e, edges):
                        product = table[2 * count + 1 + e, i] * table[2 * count + 1 + f, i]
                        bands[f - e, first + low + e] += weight * product
