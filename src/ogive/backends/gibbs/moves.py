"""The main update of the sweep: a Hamiltonian step on each of many blocks."""

import math
from typing import NamedTuple

import numpy as np

from ogive.arrays import Floats, Ints
from ogive.backends.gibbs.elementary import log, sin_cos
from ogive.backends.gibbs.lanes import LANES, aligned, lanes, read, write
from ogive.backends.gibbs.layout import Layout
from ogive.backends.gibbs.metric import factorise, solve
from ogive.backends.gibbs.native import Pointer, at, inline, routine, row
from ogive.backends.gibbs.posterior import (
    FORCE,
    LOG_PRIOR,
    OLD_U,
    OLD_VALUE,
    PRECISION,
    RATE,
    VALUE,
    State,
    U,
    add_priors,
    keep_trial,
    log_likelihood,
    place,
    set_precision,
    sum_by_block,
)
from ogive.backends.gibbs.priors import NORMAL, Priors, coordinate
from ogive.backends.gibbs.scopes import Scope, Scopes, load, scope_of

# Columns of Moves.table. POOLED: the metric depends on an SD. RESCALES: the block holds an SD.
# SHORT: the percentage of moves that take a short step.
STEPS, POOLED, RESCALES, SHORT = range(4)
# Rows of Work.members and of Work.blocks.
_MOMENTUM, _PULL, _STEP, _KINETIC, _NATURAL, _VARIANCE, _RESIDUAL = range(7)
_LOGP, _START, _ENERGY = range(3)
# How a move accepts. The first two are not exact, and serve only to start a chain.
SCATTER, CLIMB, EXACT = range(3)


class Moves(NamedTuple):
    """One padded row for each move.

    A *carried* parameter b keeps its standardised residual z in b = v h + sqrt(v) z. There,
    v = 1 / (information + prior precision), and h = base + carry . own. Under a Gaussian stand-in
    for the likelihood z is independent of the own parameters, so they move as if b were
    integrated out (Papaspiliopoulos, Roberts & Skold 2007).
    """

    table: Ints
    sd: Ints  # Which own parameter is a carried one's SD, or -1.
    metric: Floats  # [width, width, block], without the normal priors' precision.
    drift: Floats  # sin(angle) for each own parameter,
    kick: Floats  # and tan(angle / 2).
    carry: Floats  # [width, carried]
    information: Floats
    base: Floats


class Work(NamedTuple):
    members: Floats
    blocks: Floats
    factor: Floats  # Each move's Cholesky factors.
    rejection: Floats  # [move, block]: a running sum of the chance of rejection.
    secant: Floats  # Two rows for each one-block move: its last step, and the fall in its force.


def new_work(scopes: Scopes, moves: Moves) -> Work:
    return Work(
        aligned(7, scopes.members.shape[1] | 8),
        aligned(3, moves.drift.shape[1] | 8),
        np.zeros(moves.metric.shape),
        np.zeros(moves.drift.shape),
        np.zeros((2 * len(moves.table), scopes.sizes[:, 1].max())),
    )


@inline
def _begin(state: State, scope: Scope, moves: Moves, m: int, work: Work) -> None:
    """Take the members out, and standardise those that are carried."""
    u, old, precision = (
        row(state.members, U, 0),
        row(state.members, OLD_U, 0),
        row(state.members, PRECISION, 0),
    )
    load(scope, row(state.vectors, U, 0), u)
    for s in range(scope.special_count):
        i = scope.special[s]
        row(state.members, OLD_VALUE, 0)[i] = row(state.vectors, VALUE, 0)[scope.members[i]]
    load(scope, row(state.vectors, PRECISION, 0), precision)
    for i in range(0, scope.size, LANES):
        write(old, i, read(u, i))
    own = scope.width * scope.blocks
    n, variance = scope.size - own, row(work.members, _VARIANCE, 0)
    for i in range(0, n, LANES):
        write(variance, i, 1 / (read(row(moves.information, m, 0), i) + read(precision, own + i)))
    if moves.table[m, RESCALES]:
        natural, residual = row(work.members, _NATURAL, 0), row(work.members, _RESIDUAL, 0)
        for i in range(n):
            natural[i] = row(moves.base, m, 0)[i]
        _carry(scope.width, scope.blocks, n, row(moves.carry, m, 0), u, scope.member_block, natural)
        for i in range(n):
            residual[i] = (u[own + i] - variance[i] * natural[i]) / math.sqrt(variance[i])


@routine
def _carry(
    width: int, blocks: int, n: int, carry: Pointer, own: Pointer, block: Pointer, out: Pointer
) -> None:
    for k in range(width):
        rate, moved = at(carry, k * n), at(own, k * blocks)
        if blocks == 1:
            step = moved[0]
            for i in range(0, n, LANES):
                write(out, i, read(out, i) + read(rate, i) * step)
        else:
            for i in range(n):
                out[i] += rate[i] * moved[block[i]]


@inline
def _advance(priors: Priors, state: State, scope: Scope, moves: Moves, m: int, work: Work) -> None:
    """Add the step to the own parameters, and carry the others along."""
    u, step, own = row(state.members, U, 0), row(work.members, _STEP, 0), scope.width * scope.blocks
    for i in range(own):
        u[i] += step[i]
    n, carried, rescales = scope.size - own, at(u, own), moves.table[m, RESCALES]
    natural, variance = row(work.members, _NATURAL, 0), row(work.members, _VARIANCE, 0)
    for i in range(0, 0 if rescales else n, LANES):
        write(natural, i, lanes(0.0))
    _carry(
        scope.width,
        scope.blocks,
        n,
        row(moves.carry, m, 0),
        step,
        at(scope.member_block, own),
        natural,
    )
    if not rescales:
        for i in range(0, n, LANES):
            write(carried, i, read(carried, i) + read(variance, i) * read(natural, i))
        return
    precision, residual = row(state.members, PRECISION, own), row(work.members, _RESIDUAL, 0)
    for k in range(own):
        kind = priors.kind[scope.members[k]]
        if kind >= 0 and priors.pools[kind, 2]:
            sd = coordinate(row(priors.table, kind, 0), u[k])[0]
            new = 1 / (sd * sd)  # A power of 0 would raise, where this move must be rejected.
            for i in range(n):
                precision[i] = new if row(moves.sd, m, 0)[i] == k else precision[i]
    for i in range(n):
        variance[i] = 1 / (row(moves.information, m, 0)[i] + precision[i])
        carried[i] = variance[i] * natural[i] + math.sqrt(variance[i]) * residual[i]


@inline
def _pull(priors: Priors, state: State, scope: Scope, moves: Moves, m: int, work: Work) -> None:
    """The force on the own parameters, through all that they carry; and the carry's Jacobian."""
    force, pull, own = (
        row(state.members, FORCE, 0),
        row(work.members, _PULL, 0),
        scope.width * scope.blocks,
    )
    for i in range(0, own, LANES):
        write(pull, i, read(force, i))
    n, part, variance = (
        scope.size - own,
        row(state.members, LOG_PRIOR, 0),
        row(work.members, _VARIANCE, 0),
    )
    for k in range(scope.width if n else 0):
        carry = row(moves.carry, m, k * n)
        if scope.blocks == 1:
            along = 0.0
            for i in range(n):
                along += carry[i] * force[own + i] * variance[i]
            pull[k] += along
            continue
        for i in range(n):
            part[own + i] = carry[i] * force[own + i] * variance[i]
        sum_by_block(scope, own, scope.size, part, at(pull, k * scope.blocks))
    if not moves.table[m, RESCALES]:
        return
    carried, natural, total = row(state.members, U, own), row(work.members, _NATURAL, 0), 0.0
    for i in range(n):
        total += log(variance[i]) / 2
        by_variance = force[own + i] * (carried[i] + variance[i] * natural[i]) + 1
        part[i] = by_variance * variance[i] * row(state.members, PRECISION, own)[i]
    work.blocks[_LOGP, 0] += total
    for k in range(own):
        j, total = scope.members[k], 0.0
        if priors.kind[j] >= 0 and priors.pools[priors.kind[j], 2]:
            for i in range(n):
                total += part[i] if row(moves.sd, m, 0)[i] == k else 0.0
            pull[k] += total * state.vectors[RATE, j] / state.vectors[VALUE, j]


@inline
def block_move(
    layout: Layout,
    priors: Priors,
    state: State,
    scopes: Scopes,
    moves: Moves,
    m: int,
    work: Work,
    rng: np.random.Generator,
    rule: int,
    factorised: bool,
    summed: bool,
) -> bool:
    """Hamiltonian Monte Carlo within Gibbs (Neal 2011), accepting each block on its own.

    Kicks of tan(angle / 2) and drifts of sin(angle) rotate a standard normal without error, so
    one step suffices where the metric fits. On any target they preserve volume and reverse.
    `summed`: the likelihood's slopes are left from this same move. Returns whether they now are.
    """
    scope, steps, factor = scope_of(scopes, m), moves.table[m, STEPS], row(work.factor, m, 0)
    width, n = scope.width, scope.blocks
    momentum, pull = row(work.members, _MOMENTUM, 0), row(work.members, _PULL, 0)
    logp = row(work.blocks, _LOGP, 0)
    start, energy = row(work.blocks, _START, 0), row(work.blocks, _ENERGY, 0)
    step, drift, kick = row(work.members, _STEP, 0), row(moves.drift, m, 0), row(moves.kick, m, 0)
    _begin(state, scope, moves, m, work)
    if moves.table[m, POOLED] or not factorised:
        factorise(width, n, row(moves.metric, m, 0), row(state.members, PRECISION, 0), factor)
    # An occasional short step frees a block from a place that is stiffer than its metric.
    length = 1 - 0.3 * rng.random() if steps > 2 else 1.0
    if 100 * rng.random() < (30 if rule == CLIMB else moves.table[m, SHORT]):
        length *= 0.75 * math.sqrt(rng.random())
    own, kinetic = width * n, row(work.members, _KINETIC, 0)
    _draw_normals(own, momentum, pull, rng)

    for stage in range(steps + 1):
        if stage:
            for i in range(0, own, LANES):
                write(step, i, length * read(drift, i) * read(momentum, i))
            solve(width, n, factor, step, np.int64(1))
            _advance(priors, state, scope, moves, m, work)
            place(priors, state, scope)
        ends = stage == 0 or stage == steps  # Between them, only the force is needed.
        for b in range(0, n, LANES):
            write(logp, b, lanes(0.0))
        if stage or not summed:
            log_likelihood(layout, state, scope, min(stage, 1), stage == steps, logp)
        add_priors(layout.link, priors, state, scope, logp)
        _pull(priors, state, scope, moves, m, work)
        for b in range(0, 0 if stage else n, LANES):
            write(start, b, read(logp, b))
            write(energy, b, lanes(0.0))
        if n == 1 and ends:
            moved, fall = row(work.secant, 2 * m, 0), row(work.secant, 2 * m + 1, 0)
            for k in range(width):
                moved[k] = row(state.members, U, 0)[k] - row(state.members, OLD_U, 0)[k]
                known = row(state.members, PRECISION, 0)[k] * moved[k]
                fall[k] = fall[k] - pull[k] - known if stage else pull[k]
        solve(width, n, factor, pull, np.int64(0))
        kicks = length * (1 if ends else 2)
        for i in range(0, own, LANES):
            before = read(momentum, i)
            after = before + kicks * read(kick, i) * read(pull, i)
            lost = (before * before - after * after) * 0.5
            write(momentum, i, after)
            write(kinetic, i, read(kinetic, i) + lost if stage else lost)

    sum_by_block(scope, np.int64(0), own, kinetic, energy)
    taken = _judge(width, n, start, logp, energy, row(work.rejection, m, 0), rule, rng)
    if taken:
        keep_trial(layout, state, scope, start, taken < n)
    if taken < n:
        _restore(priors, state, scope, start)
        work.secant[2 * m, 0] = math.nan
    return taken == n


@inline
def _draw_normals(n: int, out: Pointer, spare: Pointer, rng: np.random.Generator) -> None:
    """By Box and Muller's method: the generator's own branches at random, and is 3 times slower."""
    if n < 2 * LANES:
        for i in range(n):
            out[i] = rng.standard_normal()
        return
    half = (n + 1) // 2
    for i in range(half):
        out[i], spare[i] = 1 - rng.random(), 2 * math.pi * rng.random()
    for i in range(half):
        radius, (sin, cos) = math.sqrt(max(-2 * log(out[i]), 0.0)), sin_cos(spare[i])
        out[i], spare[i] = radius * sin, radius * cos
    for i in range(n - half):
        out[half + i] = spare[i]


@inline
def _judge(
    width: int,
    n: int,
    start: Pointer,
    logp: Pointer,
    energy: Pointer,
    rejection: Pointer,
    rule: int,
    rng: np.random.Generator,
) -> int:
    """Replace each block's `start` by 1 if it is accepted and 0 if not. Returns how many are."""
    for b in range(n):
        gain = logp[b] - start[b]
        ratio = gain + energy[b]
        if rule != EXACT:
            ratio = (
                gain + 3.0 * width + 6 if rule == SCATTER else max(ratio, gain - 2.0 * width - 15)
            )
        energy[b] = ratio if abs(gain + energy[b]) < math.inf else -math.inf
        # At equilibrium the mean of tanh(|ratio| / 2) is the rejection rate, and far less noisy.
        size = abs(energy[b]) if rule == EXACT else max(-2 * energy[b], 0.0)
        rejection[b] += min(size / 2, 0.4 + size / 5, 1.0)
    # What is left of an exponential draw is exponential again, so one lasts until a rejection.
    taken, allowance = n, rng.standard_exponential()
    for b in range(n):
        start[b], allowance = 1.0, allowance + min(energy[b], 0.0)
        if allowance < 0:
            start[b], taken, allowance = 0.0, taken - 1, rng.standard_exponential()
    return taken


@inline
def _restore(priors: Priors, state: State, scope: Scope, accepted: Pointer) -> None:
    vectors = state.vectors
    for i in range(scope.size):
        if not accepted[scope.member_block[i]]:
            j = scope.members[i]
            old = row(state.members, OLD_U if priors.kind[j] == NORMAL else OLD_VALUE, 0)
            vectors[U, j], vectors[VALUE, j] = row(state.members, OLD_U, 0)[i], old[i]
            if priors.kind[j] >= 0:
                prior = row(priors.table, priors.kind[j], 0)
                vectors[RATE, j] = coordinate(prior, vectors[U, j])[1]
                set_precision(priors, vectors, priors.kind[j])
