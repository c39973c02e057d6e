"""The compiled entry points. Their argument types never vary, so they compile only once."""

import numpy as np

from ogive.arrays import Floats, Ints
from ogive.backends.gibbs import layout as columns
from ogive.backends.gibbs.elementary import exp
from ogive.backends.gibbs.lanes import where
from ogive.backends.gibbs.layout import Layout
from ogive.backends.gibbs.links import GAUSSIAN
from ogive.backends.gibbs.moves import SCATTER, Moves, Work, block_move
from ogive.backends.gibbs.native import Pointer, at, entry, inline, row
from ogive.backends.gibbs.posterior import (
    FORCE,
    OLD_U,
    OLD_VALUE,
    PRECISION,
    VALUE,
    State,
    U,
    add_priors,
    log_likelihood,
    place,
    table_of,
)
from ogive.backends.gibbs.priors import Priors, coordinate
from ogive.backends.gibbs.scopes import Scopes, load, scope_of, store
from ogive.backends.gibbs.sds import sd_move
from ogive.backends.gibbs.segment import Segment, evaluate_segment


@entry
def refresh(layout: Layout, priors: Priors, state: State, whole: Scopes) -> float:
    """Bring a state up to date with its u. Returns the log posterior, and leaves its FORCE."""
    vectors, members, scope = state.vectors, state.members, scope_of(whole, np.int64(0))
    load(scope, row(vectors, U, 0), row(members, U, 0))
    for i in range(scope.size):
        row(members, OLD_U, 0)[i] = row(members, OLD_VALUE, 0)[i] = 0.0
    place(priors, state, scope)
    load(scope, row(vectors, PRECISION, 0), row(members, PRECISION, 0))
    for s in range(scope.last):
        segment, table = row(layout.segments, s, 0), table_of(layout, state, s, 0)
        start, stride = segment[columns.START], segment[columns.STRIDE]
        for p in range(layout.predictors):
            for i in range(stride):
                table[p * stride + i] = row(layout.offsets, p, start)[i]
        for i in range(stride):  # So that the gain is the whole log-likelihood.
            table[layout.predictors * stride + i] = 0.0
    logp = row(members, VALUE, 0)
    logp[0] = 0.0
    log_likelihood(layout, state, scope, np.int64(1), np.bool_(True), logp)
    for s in range(scope.last):
        at(state.side, 0)[s] ^= 1
    add_priors(layout.link, priors, state, scope, logp)
    store(scope, row(members, FORCE, 0), row(vectors, FORCE, 0))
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
                    sd_move(layout, priors, state, kind, rng)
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

    among[p * P + q, record] is between predictors q <= p, across[p * edges + e, record] between a
    predictor and threshold e of the record's set, and bands[0 or 1, position] the diagonal and the
    one above it between thresholds. `curvature` is that of the priors in Priors.table, in u.
    """
    count = layout.predictors
    for j in range(len(priors.kind)):
        if priors.kind[j] >= 0:
            curvature[j] += coordinate(row(priors.table, priors.kind[j], 0), state.vectors[U, j])[4]
    for s in range(len(layout.segments)):
        segment = row(layout.segments, s, 0)
        start, n, stride = segment[columns.START], segment[columns.LENGTH], segment[columns.STRIDE]
        first, size = segment[columns.SET_FIRST], segment[columns.SET_EDGES]
        totals, table = at(layout.totals, start), table_of(layout, state, s, 1)
        for i in range(count * stride):
            table[i] = table_of(layout, state, s, 0)[i]
        if layout.link == GAUSSIAN:
            for i in range(n):
                among[0, start + i] += totals[i] * exp(-2 * table[stride + i])
                among[3, start + i] += 2 * totals[i]
            continue
        # Score each category as if it were the answer, and weight by its probability.
        weight, scores = at(table, count * stride), at(table, (count + 1) * stride)
        for k in range(size + 1):
            below, above, low = int(k == 0), int(k == size), max(k - 1, 0)
            edges, cuts = 2 - below - above, row(state.vectors, VALUE, first + low)
            category = Segment(
                layout.link, count, n, stride, cuts, edges, below, above, size + 1, at(ones, 0)
            )
            evaluate_segment(category, table, at(state.scratch, 0), np.bool_(True))
            for i in range(n):
                weight[i] = totals[i] * exp(weight[i])
            for a in range(count + edges):
                for b in range(a, count + edges):
                    if a >= count:
                        out = row(bands, b - a, first + low + a - count)
                    elif b >= count:
                        out = row(across, a * (len(across) // count) + low + b - count, start)
                    else:
                        out = row(among, b * count + a, start)
                    _add_products(
                        n, weight, at(scores, a * stride), at(scores, b * stride), out, a >= count
                    )


@inline
def _add_products(
    n: int, weight: Pointer, left: Pointer, right: Pointer, out: Pointer, summed: bool
) -> None:
    """A category of no weight adds nothing, even if its scores have overflowed."""
    if summed:
        whole = 0.0
        for i in range(n):
            whole += where(weight[i] > 0, weight[i] * left[i] * right[i], 0.0)
        out[0] += whole
    else:
        for i in range(n):
            out[i] += where(weight[i] > 0, weight[i] * left[i] * right[i], 0.0)
