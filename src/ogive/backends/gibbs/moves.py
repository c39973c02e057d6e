"""The two exact updates of the sweep: a Hamiltonian step on blocks, and a slice step on an SD."""

import math
from typing import NamedTuple

import numpy as np

from ogive.arrays import Floats, Ints
from ogive.backends.gibbs.layout import Layout
from ogive.backends.gibbs.native import Pointer, at, inline, log, routine, row
from ogive.backends.gibbs.posterior import (
    CHANGE,
    FORCE,
    PRECISION,
    RATE,
    VALUE,
    Scope,
    State,
    U,
    add_priors,
    constrain,
    evaluate,
    gather,
    keep_trial,
    pool_squares,
    set_precision,
)
from ogive.backends.gibbs.priors import FOLDED, Priors, coordinate

# Columns of Moves.table. POOLED: the metric depends on an SD. RESCALES: the block holds an SD.
WIDTH, BLOCKS, SIZE, FIRST, LAST, STEPS, POOLED, RESCALES = range(8)
# Rows of Work.members and Work.blocks.
_OLD_U, _OLD_VALUE, _MOMENTUM, _PULL, _STEP, _NATURAL, _VARIANCE, _RESIDUAL = range(8)
_LOGLIK, _LOGP, _START, _ENERGY = range(4)
# How a move accepts. The first two are not exact, and serve only to start a chain.
SCATTER, CLIMB, EXACT = range(3)


class Moves(NamedTuple):
    """One padded row for each move.

    A move's members are its own parameters [width, block] and then those that it *carries*. A
    carried parameter b keeps its standardised residual z in b = v h + sqrt(v) z. There,
    v = 1 / (information + prior precision), and h = base + carry . own. Under a Gaussian stand-in
    for the likelihood z is independent of the own parameters, so they move as if b were
    integrated out (Papaspiliopoulos, Roberts & Skold 2007).
    """

    table: Ints
    members: Ints
    member_block: Ints
    record_block: Ints
    terms: Ints
    metric: Floats  # [width, width, block], without the normal priors' precision.
    drift: Floats  # sin(angle) for each block,
    kick: Floats  # and tan(angle / 2).
    carry: Floats  # [width, carried]
    information: Floats
    base: Floats
    sd: Ints  # Which own parameter is a carried one's SD, or -1.


class Work(NamedTuple):
    members: Floats
    blocks: Floats
    factor: Floats  # Each move's Cholesky factors, with the diagonal inverted.
    rejection: Floats  # [move, block]: a running sum of the chance of rejection.
    secant: Floats  # [2, move, width]: a one-block move's last step, and the change in its force.


def new_work(moves: Moves) -> Work:
    count, width = len(moves.table), moves.table[:, WIDTH].max()
    return Work(
        np.zeros((8, moves.members.shape[1] | 8)),
        np.zeros((4, moves.drift.shape[1] | 8)),
        np.zeros(moves.metric.shape),
        np.zeros(moves.drift.shape),
        np.zeros((2 * count, width)),
    )


@inline
def scope_of(moves: Moves, m: int) -> Scope:
    spec = row(moves.table, m, 0)
    return Scope(
        row(moves.members, m, 0),
        spec[SIZE],
        spec[BLOCKS],
        row(moves.member_block, m, 0),
        row(moves.record_block, m, 0),
        row(moves.terms, m, 0),
        spec[FIRST],
        spec[LAST],
    )


@inline
def _subtract_product(n: int, out: Pointer, a: Pointer, b: Pointer) -> None:
    if n == 1:
        out[0] -= a[0] * b[0]
    else:
        for i in range(n):
            out[i] -= a[i] * b[i]


@routine
def _factorise(
    width: int, n: int, metric: Pointer, precision: Pointer, members: Pointer, factor: Pointer
) -> None:
    for k in range(width):
        for j in range(k + 1):
            out, given = at(factor, (k * width + j) * n), at(metric, (k * width + j) * n)
            for b in range(n):
                out[b] = given[b] + precision[members[k * n + b]] if j == k else given[b]
            for i in range(j):
                left, right = at(factor, (k * width + i) * n), at(factor, (j * width + i) * n)
                _subtract_product(n, out, left, right)
            pivot = at(factor, (j * width + j) * n)
            for b in range(n):
                # Any positive pivot keeps the move exact, should rounding make this one negative.
                out[b] = 1 / math.sqrt(abs(out[b])) if j == k else out[b] * pivot[b]


@routine
def _solve(width: int, n: int, factor: Pointer, vector: Pointer, transposed: int) -> None:
    for step in range(width):
        k = width - 1 - step if transposed else step
        out, pivot = at(vector, k * n), at(factor, (k * width + k) * n)
        for done in range(step):
            j = width - 1 - done if transposed else done
            entry = j * width + k if transposed else k * width + j
            _subtract_product(n, out, at(factor, entry * n), at(vector, j * n))
        for b in range(n):
            out[b] *= pivot[b]


@inline
def _begin(vectors: Floats, moves: Moves, m: int, scope: Scope, work: Work) -> None:
    """Remember the position, and standardise what is carried."""
    u, value, precision = row(vectors, U, 0), row(vectors, VALUE, 0), row(vectors, PRECISION, 0)
    old_u, old_value = row(work.members, _OLD_U, 0), row(work.members, _OLD_VALUE, 0)
    for i in range(scope.size):
        old_u[i], old_value[i] = u[scope.members[i]], value[scope.members[i]]
    own = moves.table[m, WIDTH] * scope.blocks
    n, carried = scope.size - own, at(scope.members, own)
    variance, information = row(work.members, _VARIANCE, 0), row(moves.information, m, 0)
    for i in range(n):
        variance[i] = 1 / (information[i] + precision[carried[i]])
    if moves.table[m, RESCALES]:
        natural, residual = row(work.members, _NATURAL, 0), row(work.members, _RESIDUAL, 0)
        for i in range(n):
            natural[i] = row(moves.base, m, 0)[i]
        for k in range(own):
            for i in range(n):
                natural[i] += row(moves.carry, m, k * n)[i] * old_u[k]
        for i in range(n):
            residual[i] = (old_u[own + i] - variance[i] * natural[i]) / math.sqrt(variance[i])


@inline
def _advance(
    priors: Priors, vectors: Floats, moves: Moves, m: int, scope: Scope, work: Work
) -> None:
    """Add the step to the own parameters, and carry the others along."""
    u, step, width = row(vectors, U, 0), row(work.members, _STEP, 0), moves.table[m, WIDTH]
    own = width * scope.blocks
    for i in range(own):
        u[scope.members[i]] += step[i]
    constrain(priors, vectors, scope.members, own)
    n, carried, block = scope.size - own, at(scope.members, own), at(scope.member_block, own)
    natural, variance = row(work.members, _NATURAL, 0), row(work.members, _VARIANCE, 0)
    if not moves.table[m, RESCALES]:
        for i in range(n):
            natural[i] = 0.0
    for k in range(width):
        carry, moved = row(moves.carry, m, k * n), at(step, k * scope.blocks)
        for i in range(n):
            natural[i] += carry[i] * (moved[block[i]] if scope.blocks > 1 else moved[0])
    if moves.table[m, RESCALES]:
        precision, residual = row(vectors, PRECISION, 0), row(work.members, _RESIDUAL, 0)
        for i in range(n):
            variance[i] = 1 / (row(moves.information, m, 0)[i] + precision[carried[i]])
            u[carried[i]] = variance[i] * natural[i] + math.sqrt(variance[i]) * residual[i]
    else:
        for i in range(n):
            u[carried[i]] += variance[i] * natural[i]
    constrain(priors, vectors, carried, n)
    value, change = row(vectors, VALUE, 0), row(vectors, CHANGE, 0)
    for i in range(scope.size):
        change[scope.members[i]] = value[scope.members[i]] - row(work.members, _OLD_VALUE, 0)[i]


@inline
def _pull(vectors: Floats, moves: Moves, m: int, scope: Scope, work: Work) -> None:
    """The force on the own parameters, through all that they carry; and the carry's Jacobian."""
    force, pull, width = row(vectors, FORCE, 0), row(work.members, _PULL, 0), moves.table[m, WIDTH]
    own = width * scope.blocks
    for i in range(own):
        pull[i] = force[scope.members[i]]
    n, carried, block = scope.size - own, at(scope.members, own), at(scope.member_block, own)
    variance, weighted = row(work.members, _VARIANCE, 0), row(work.members, _STEP, own)
    for i in range(n):
        weighted[i] = force[carried[i]] * variance[i]
    for k in range(width):
        carry, total = row(moves.carry, m, k * n), 0.0
        if scope.blocks == 1:
            for i in range(n):
                total += carry[i] * weighted[i]
            pull[k] += total
        else:
            for i in range(n):
                pull[k * scope.blocks + block[i]] += carry[i] * weighted[i]
    if moves.table[m, RESCALES]:
        value, natural, total = row(vectors, VALUE, 0), row(work.members, _NATURAL, 0), 0.0
        for i in range(n):
            total += log(variance[i]) / 2
        work.blocks[_LOGP, 0] += total
        for i in range(n):
            k, j = row(moves.sd, m, 0)[i], carried[i]
            if k >= 0:
                sd = scope.members[k]
                by_log_sd = weighted[i] * (value[j] + variance[i] * natural[i]) + variance[i]
                pull[k] += by_log_sd * vectors[PRECISION, j] * vectors[RATE, sd] / value[sd]


@inline
def block_move(
    layout: Layout,
    priors: Priors,
    state: State,
    moves: Moves,
    m: int,
    work: Work,
    rng: np.random.Generator,
    rule: int,
    factorised: bool,
    gathered: bool,
) -> bool:
    """Hamiltonian Monte Carlo within Gibbs (Neal 2011), accepting each block on its own.

    Kicks of tan(angle / 2) and drifts of sin(angle) rotate a standard normal without error, so
    one step suffices where the metric fits. On any target they preserve volume and reverse.
    `gathered`: the likelihood's sums are left from this same move. Returns whether they now are.
    """
    scope, vectors, spec = scope_of(moves, m), state.vectors, row(moves.table, m, 0)
    width, n, steps = spec[WIDTH], scope.blocks, spec[STEPS]
    factor, precision = row(work.factor, m, 0), row(vectors, PRECISION, 0)
    if spec[POOLED] or not factorised:
        _factorise(width, n, row(moves.metric, m, 0), precision, scope.members, factor)
    momentum, pull = row(work.members, _MOMENTUM, 0), row(work.members, _PULL, 0)
    loglik, logp = row(work.blocks, _LOGLIK, 0), row(work.blocks, _LOGP, 0)
    start, energy = row(work.blocks, _START, 0), row(work.blocks, _ENERGY, 0)
    step, drift, kick = row(work.members, _STEP, 0), row(moves.drift, m, 0), row(moves.kick, m, 0)
    # An occasional short step frees a block from a place that is stiffer than its metric.
    length = 1 - 0.4 * rng.random() if steps > 1 else 1.0
    if rng.random() < (0.3 if rule == CLIMB else 0.1 if steps > 1 else 0.06):
        length *= 0.05 + 0.7 * rng.random()
    _begin(vectors, moves, m, scope, work)
    for i in range(width * n):
        momentum[i] = rng.standard_normal()

    for stage in range(steps + 1):
        if stage:
            for k in range(width):
                for b in range(n):
                    step[k * n + b] = length * drift[b] * momentum[k * n + b]
            _solve(width, n, factor, step, np.int64(1))
            _advance(priors, vectors, moves, m, scope, work)
            evaluate(layout, state, scope)
        if stage or not gathered:
            gather(layout, state, min(stage, 1), scope, loglik)
        for b in range(n):
            logp[b] = loglik[b]
        add_priors(layout.link, priors, vectors, scope, logp)
        _pull(vectors, moves, m, scope, work)
        if stage == 0:
            for b in range(n):
                start[b], energy[b] = logp[b], 0.0
        if n == 1 and (stage == 0 or stage == steps):
            for k in range(width):
                j, moved, forced = (
                    scope.members[k],
                    row(work.secant, 2 * m, 0),
                    row(work.secant, 2 * m + 1, 0),
                )
                moved[k] = vectors[U, j] - work.members[_OLD_U, k]
                forced[k] = forced[k] - pull[k] - precision[j] * moved[k] if stage else pull[k]
        _solve(width, n, factor, pull, np.int64(0))
        kicks = length * (2 if 0 < stage < steps else 1)
        for k in range(width):
            for b in range(n):
                before = momentum[k * n + b]
                after = before + kicks * kick[b] * pull[k * n + b]
                momentum[k * n + b] = after
                energy[b] += (before * before - after * after) / 2

    accepted, taken = start, 0
    for b in range(n):
        gain = logp[b] - start[b]
        ratio = gain + energy[b]
        if rule != EXACT:
            ratio = gain + 3.0 * width + 6 if rule == SCATTER else max(ratio, gain - 2.0 * width)
        # NaN fails the first test, and so is rejected.
        keep = abs(energy[b]) < math.inf and (ratio >= 0 or ratio > -rng.standard_exponential())
        accepted[b] = keep
        # At equilibrium the mean of tanh(|ratio| / 2) is that chance, and far less noisy.
        chance = min(abs(ratio) / 2, 0.4 + abs(ratio) / 5, 1.0) if abs(ratio) < math.inf else 1.0
        row(work.rejection, m, 0)[b] += chance if rule == EXACT else 1.0 - keep
        taken += keep
    if taken:
        keep_trial(layout, state, scope, accepted, taken < n)
    if taken < n:
        _restore(priors, vectors, scope, work, accepted)
        for k in range(width if n == 1 else 0):
            work.secant[2 * m, k] = math.nan
    for i in range(scope.size):
        row(vectors, CHANGE, 0)[scope.members[i]] = 0.0
    return taken == n


@inline
def _restore(priors: Priors, vectors: Floats, scope: Scope, work: Work, accepted: Pointer) -> None:
    for i in range(scope.size):
        if not accepted[scope.member_block[i]]:
            j = scope.members[i]
            vectors[U, j], vectors[VALUE, j] = work.members[_OLD_U, i], work.members[_OLD_VALUE, i]
            if priors.kind[j] >= 0:
                vectors[RATE, j] = coordinate(row(priors.table, priors.kind[j], 0), vectors[U, j])[
                    1
                ]
                set_precision(priors, vectors, priors.kind[j])


@routine
def _sd_logp(prior: Pointer, t: float, size: int, squares: float) -> float:
    """In t, which is the SD's logarithm, or its u if it is bounded."""
    sd, _, logp, _, _ = coordinate(prior, math.exp(t) if prior[FOLDED] else t)
    return logp + t * prior[FOLDED] - size * math.log(sd) - squares / (2 * sd * sd)


@inline
def sd_move(priors: Priors, vectors: Floats, kind: int, rng: np.random.Generator) -> None:
    """Draw an SD given its coefficients, by slice sampling with a fixed interval (Neal 2003)."""
    size, squares = pool_squares(priors, vectors, kind)
    j, prior = priors.pools[kind, 0], row(priors.table, kind, 0)
    t = math.log(vectors[VALUE, j]) if prior[FOLDED] else vectors[U, j]
    level = _sd_logp(prior, t, size, squares) - rng.standard_exponential()
    width = 12 / math.sqrt(size)
    low = t - width * rng.random()
    high = low + width
    for _ in range(100):
        proposal = low + (high - low) * rng.random()
        if _sd_logp(prior, proposal, size, squares) > level:
            vectors[U, j] = math.exp(proposal) if prior[FOLDED] else proposal
            vectors[VALUE, j], vectors[RATE, j], _, _, _ = coordinate(prior, vectors[U, j])
            set_precision(priors, vectors, kind)
            return
        low, high = (proposal, high) if proposal < t else (low, proposal)
