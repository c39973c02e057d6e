"""Partial non-centring (Papaspiliopoulos, Roberts and Skold 2007) of effects in a block's move.

Under a normal approximation to the likelihood, an effect b given a block's parameters x has

    variance v = 1 / (information + prior precision),  mean v h,  h = intercept + regression . x

A move of x keeps the residual z = (b - v h) / sqrt(v) fixed, and b follows. Its density gains the
Jacobian sqrt(v), which is constant unless x holds b's SD.

Where x holds SDs, h also has a term for each *parent* of b: another effect of the same group, or
that of a group around it. The information is then what is left with b's children integrated out.
"""

import math
from typing import NamedTuple

from ogive.arrays import Floats, Ints
from ogive.backends.gibbs.logdensity.conditional import Conditional, sum_by_block
from ogive.backends.gibbs.logdensity.priors import Priors, constrain
from ogive.backends.gibbs.logdensity.state import Members, State
from ogive.backends.gibbs.simd.compiler import inline, routine
from ogive.backends.gibbs.simd.elementary import log
from ogive.backends.gibbs.simd.pointers import Pointer, at
from ogive.backends.gibbs.simd.products import add_rows, row_products
from ogive.backends.gibbs.simd.vector import VECTOR, broadcast, load, store, whole_vectors


class Noncentring(NamedTuple):
    moves_sd: int  # Whether the block holds the SD of any of the effects.
    sd: Ints  # For each effect, which of the block's parameters that is, or -1.
    regression: Floats  # [width, effect]. Each chain has its own where effects are correlated.
    slope: Floats  # v times the regression, at the typical prior that it was fitted for.
    information: Floats
    intercept: Floats
    link_count: int
    links: Ints  # Pairs: a child and its parent. No child comes after a link that reads it.
    link_weight: Floats  # In the child's h.


class Effects(NamedTuple):
    """Working memory, for each effect."""

    variance: Floats
    natural: Floats  # h, without the parents' part. If v is constant, only its latest change.
    residual: Floats
    noise: Floats  # sqrt(v) z
    summand: Floats
    sums: Floats  # Of those, for each of a single block's parameters.


@inline
def standardise(given: Conditional, form: Noncentring, members: Members, effects: Effects) -> None:
    first = given.dimension
    n, position, variance = given.size - first, at(members.position, first), effects.variance
    for i in range(0, n, VECTOR):
        store(variance, i, 1 / (load(form.information, i) + load(members.precision, first + i)))
    if form.moves_sd:
        for i in range(0, n, VECTOR):
            store(effects.natural, i, load(form.intercept, i))
        _add_regression(given, form.regression, members.position, effects.natural)
        for i in range(n):
            effects.residual[i] = position[i] - variance[i] * effects.natural[i]
        for link in range(form.link_count):
            child, parent = form.links[2 * link], form.links[2 * link + 1]
            effects.residual[child] -= variance[child] * form.link_weight[link] * position[parent]
        for i in range(n):
            effects.noise[i] = effects.residual[i]
            effects.residual[i] /= math.sqrt(variance[i])


@routine
def _add_regression(given: Conditional, regression: Pointer, x: Pointer, out: Pointer) -> None:
    first = given.dimension
    n, block = given.size - first, at(given.member_block, first)
    if given.blocks == 1:
        add_rows(given.width, whole_vectors(n), n, regression, x, out)
        return
    for k in range(given.width):
        coefficient, row = at(regression, k * n), at(x, k * given.blocks)
        for i in range(n):
            out[i] += coefficient[i] * row[block[i]]


@inline
def follow(
    priors: Priors,
    given: Conditional,
    form: Noncentring,
    members: Members,
    effects: Effects,
    step: Pointer,
) -> None:
    """Move the effects with their conditional mean and SD, once the blocks have taken `step`."""
    first, variance, natural = given.dimension, effects.variance, effects.natural
    n, position = given.size - first, at(members.position, first)
    if not form.moves_sd:
        for i in range(0, n, VECTOR):
            store(natural, i, broadcast(0.0))
        _add_regression(given, form.regression, step, natural)
        for i in range(0, n, VECTOR):
            store(position, i, load(position, i) + load(variance, i) * load(natural, i))
        return
    _add_regression(given, form.regression, step, natural)
    precision = at(members.precision, first)
    for k in range(given.width):
        kind = priors.kind[given.members[k]]
        if kind >= 0 and priors.table[kind].stop:
            sd = constrain(priors.table[kind], members.position[k]).value
            new = 1 / (sd * sd)  # A power of 0 would raise, where this move must be rejected.
            for i in range(n):
                precision[i] = new if form.sd[i] == k else precision[i]
    for i in range(n):
        variance[i] = 1 / (form.information[i] + precision[i])
        effects.noise[i] = math.sqrt(variance[i]) * effects.residual[i]
        position[i] = variance[i] * natural[i] + effects.noise[i]
    for link in range(form.link_count):
        child, parent = form.links[2 * link], form.links[2 * link + 1]
        position[child] += variance[child] * form.link_weight[link] * position[parent]


@inline
def add_through_mean(
    given: Conditional, form: Noncentring, members: Members, effects: Effects, gradient: Pointer
) -> None:
    """Add the part of the blocks' gradient that comes through h."""
    first = given.dimension
    n, by_effect, variance = given.size - first, at(members.gradient, first), effects.variance
    for link in range(form.link_count - 1, -1, -1):
        child, parent = form.links[2 * link], form.links[2 * link + 1]
        by_effect[parent] += variance[child] * form.link_weight[link] * by_effect[child]
    if given.blocks == 1:
        for i in range(0, n, VECTOR):
            store(effects.summand, i, load(by_effect, i) * load(variance, i))
        store(effects.summand, n, broadcast(0.0))
        sums = effects.sums
        row_products(given.width, whole_vectors(n), n, form.regression, effects.summand, sums)
        for k in range(given.width):
            gradient[k] += sums[k]
        return
    for k in range(given.width):
        coefficient = at(form.regression, k * n)
        for i in range(n):
            effects.summand[first + i] = coefficient[i] * by_effect[i] * variance[i]
        sum_by_block(given, first, given.size, effects.summand, at(gradient, k * given.blocks))


@inline
def add_through_variance(
    priors: Priors,
    given: Conditional,
    form: Noncentring,
    state: State,
    effects: Effects,
    gradient: Pointer,
) -> float:
    """Add the part of a single block's gradient that comes through v. Returns the log Jacobian."""
    first, members, variance = given.dimension, state.members, effects.variance
    n, log_jacobian = given.size - first, 0.0
    for i in range(n):
        log_jacobian += log(variance[i]) / 2
        shifted = 2 * members.position[first + i] - effects.noise[i]  # b plus its mean.
        by_log_sd = members.gradient[first + i] * shifted + 1  # The conditional SD.
        effects.summand[i] = by_log_sd * variance[i] * members.precision[first + i]
    for k in range(given.width):
        j, total = given.members[k], 0.0
        if priors.kind[j] >= 0 and priors.table[priors.kind[j]].stop:
            for i in range(n):
                total += effects.summand[i] if form.sd[i] == k else 0.0
            gradient[k] += total * state.derivative[j] / state.value[j]
    return log_jacobian
