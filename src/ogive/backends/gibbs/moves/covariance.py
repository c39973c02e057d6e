"""The update of the SDs and correlations t of correlated effects b, in two interwoven ways.

The first draws t given b, which is enough where the data pin each group's effects. The second
takes the effects along. It stands on a normal *surrogate* for each group's log-likelihood,

    Q(b) = h . b - b' J b / 2

under which b has the precision P = J + W(t) = L L', and t has the marginal density

    q(t) = p(t) det(W)^(G/2) prod over groups of exp(|inv(L) h|^2 / 2) / det(L).

Many slice steps are taken on a *summary* r(t) of that density, which has a few made-up groups. With
z = L' b - inv(L) h held, their end is accepted with the chance

    min(1, exp(gain in the log-likelihood - gain in Q + gain in log q - gain in log r)).

That is exact however poor the surrogate and its summary.
"""

import math
from typing import NamedTuple

import numpy as np

from ogive.arrays import Floats
from ogive.backends.gibbs.logdensity.conditional import Blocks, Conditional, new_conditional
from ogive.backends.gibbs.logdensity.covariance import (
    coupled_energy,
    coupling_slot,
    effect_positions,
    set_couplings,
    set_products,
)
from ogive.backends.gibbs.logdensity.evaluate import set_values, update_likelihood
from ogive.backends.gibbs.logdensity.priors import constrain, set_precision
from ogive.backends.gibbs.logdensity.state import State
from ogive.backends.gibbs.logdensity.target import Target
from ogive.backends.gibbs.moves.cholesky import factorise, solve
from ogive.backends.gibbs.moves.group_sd import effect_mean, mean_move
from ogive.backends.gibbs.moves.kernel import Move
from ogive.backends.gibbs.moves.trajectory import Posterior
from ogive.backends.gibbs.simd.compiler import inline, routine, spliced
from ogive.backends.gibbs.simd.elementary import log
from ogive.backends.gibbs.simd.pointers import Pointer, Record, at

_SLICE_WIDTH = 3.0  # In a log SD or an atanh.
_MOST_SHRINKS = 100  # By then the interval is a point.
# Costs, in CDFs: of the summary beside its groups, and the least to spend on it in a sweep.
_OVERHEAD, _LEAST_BUDGET = 100, 20_000
_EVALUATIONS = 5  # For a slice step, as a rule.
_PASSES, _MOST_REPEATS = 4, 8  # It may cost so many passes over the data, or rounds of steps.


class Groups(NamedTuple):
    size: int
    information: Floats  # J [term, term, group]
    natural: Floats  # h [term, group]
    weight: Floats  # The real groups that each stands for.


class CovarianceMove(NamedTuple):
    given: Conditional  # Of the effects.
    surrogate: Groups
    summary: Groups
    typical: Floats  # P at the t for which the Hamiltonian moves were tuned.
    repeats: int
    precision: Floats  # Each chain has its own of these: P,
    factor: Floats  # L, as `factorise` leaves it,
    solved: Floats  # inv(L) h,
    residual: Floats  # z,
    before: Floats  # and t before the move.


class _Point(NamedTuple):
    """The parts of a state that the densities of t read and set."""

    table: Record
    covariance: Record
    position: Pointer
    value: Pointer
    coupling: Pointer
    products: Pointer
    work: Pointer
    zeros: Pointer


class Surrogate:
    """The tuning of one covariance's move. `fit_surrogate` must see it before its first."""

    groups: Groups
    summary: Groups
    typical: Floats

    def __init__(self, covariance: Record) -> None:
        self.effects = effect_positions(covariance)

    def move(self, target: Target, one_pass: int) -> tuple[CovarianceMove, int]:
        """And its cost, given that of `one_pass` over the data."""
        terms = len(self.effects)
        block = Blocks.single(target.design.rows, self.effects.ravel(), np.empty(0, int))
        segments = range(len(target.layout.segments))
        given = new_conditional(target.layout, target.priors, block, segments)
        a_round = (
            _EVALUATIONS * math.comb(terms + 1, 2) * (_OVERHEAD + self.summary.size * terms**2)
        )
        repeats = int(np.clip(max(_PASSES * one_pass, _LEAST_BUDGET) // a_round, 1, _MOST_REPEATS))
        work = np.zeros((5, self.groups.information.size))
        cost = one_pass + repeats * a_round + 3 * self.groups.information.size
        move = CovarianceMove(given, self.groups, self.summary, self.typical, repeats, *work)
        return move, cost


@spliced
def covariance_move(
    posterior: Posterior,
    state: State,
    covariance: Record,
    move: CovarianceMove,
    rng: np.random.Generator,
) -> None:
    layout, priors = posterior.layout, posterior.priors
    given, members = move.given, state.members
    terms, groups, position = covariance.terms, covariance.groups, state.position
    effects, count = at(state.value, covariance.start), terms * (terms + 1) // 2
    point = _point(posterior, state, covariance)
    set_products(covariance, state.value, state.products)
    _slice_each(point, move, np.bool_(True), rng)

    for i in range(count):
        move.before[i] = position[_slot(covariance, i)]
    log_ratio = _marginal(point, move, move.summary) - _marginal(point, move, move.surrogate)
    _standardise(terms, groups, move, effects)
    for _ in range(move.repeats):
        _slice_each(point, move, np.bool_(False), rng)
    log_ratio -= _marginal(point, move, move.summary) - _marginal(point, move, move.surrogate)
    for i in range(given.size):
        members.old_position[i] = effects[i]
        members.position[i] = move.solved[i] + move.residual[i]
    solve(terms, groups, move.factor, members.position, np.bool_(True))

    gain = members.log_prior
    gain[0] = log_ratio + _surrogate(terms, move.surrogate, effects)
    gain[0] -= _surrogate(terms, move.surrogate, members.position)
    set_values(priors, state, given)
    update_likelihood(
        layout, priors, state, given, np.bool_(True), np.bool_(True), np.int64(1), gain
    )
    if -rng.standard_exponential() < gain[0] < math.inf:
        for s in range(given.last):
            state.current[s], state.trial[s] = state.trial[s], state.current[s]
    else:
        for i in range(given.size):
            position[covariance.start + i] = effects[i] = members.old_position[i]
        for i in range(count):
            position[_slot(covariance, i)] = move.before[i]
        _log_prior(point)
    for j in range(terms):
        prior = priors.table[covariance.row + j]
        state.derivative[prior.sd] = constrain(prior, position[prior.sd]).derivative
        set_precision(prior, state.value, state.precision)
    for j in range(terms):
        excess, variance = _mean_given_others(point, j)
        mean_move(posterior, state, priors.table[covariance.row + j], excess, variance, rng)


@routine
def _mean_given_others(point: _Point, j: int) -> tuple[float, float]:
    """How far term j's mean lies over the centre of its conditional prior, and that's variance."""
    covariance, pull = point.covariance, 0.0
    for k in range(covariance.terms):
        mean = effect_mean(point.table[covariance.row + k], point.value)
        pull += _prior_precision(point, max(j, k), min(j, k)) * mean
    own = _prior_precision(point, j, j)
    return pull / own, 1 / (own * covariance.groups)


@inline
def _prior_precision(point: _Point, j: int, k: int) -> float:
    """W[j, k], for j >= k."""
    covariance = point.covariance
    coupling = point.coupling[coupling_slot(covariance.sd, covariance.cor, j, k)]
    sd = point.value[covariance.sd + j]
    return 2 * coupling + 1 / (sd * sd) if j == k else coupling


@spliced
def update_regression(
    posterior: Posterior, state: State, covariance: Record, move: CovarianceMove, hmc: Move
) -> None:
    """Have the effects follow `hmc`'s block along inv(P(t)) P(typical t) times their usual slope.

    Near a correlation of 1 the prior is a ridge, and a move that left it would be rejected.
    """
    terms, groups, given, form = covariance.terms, covariance.groups, hmc.given, hmc.noncentring
    n, followers = given.size - given.dimension, at(given.members, given.dimension)
    pulled, count = move.residual, terms * groups
    first = 0  # They follow all together and in order, or not at all.
    while first < n and followers[first] != covariance.start:
        first += 1
    if first == n:
        return
    _marginal(_point(posterior, state, covariance), move, move.surrogate)
    for column in range(first, given.width * n, n):
        slope = at(form.slope, column)
        for i in range(count):
            pulled[i] = 0.0
        for j in range(terms):
            for k in range(terms):
                typical = at(move.typical, (j * terms + k) * groups)
                for g in range(groups):
                    pulled[j * groups + g] += typical[g] * slope[k * groups + g]
        solve(terms, groups, move.factor, pulled, np.bool_(False))
        solve(terms, groups, move.factor, pulled, np.bool_(True))
        for i in range(count):
            precision = form.information[first + i] + state.precision[covariance.start + i]
            form.regression[column + i] = pulled[i] * precision


@spliced
def _point(posterior: Posterior, state: State, covariance: Record) -> _Point:
    zeros = state.members.zeros
    own = state.position, state.value, state.coupling, state.products, state.work, zeros
    return _Point(posterior.priors.table, covariance, *own)


@inline
def _slot(covariance: Record, i: int) -> int:
    """The position of a coordinate of t: the SDs, and then the correlations."""
    return covariance.sd + i if i < covariance.terms else covariance.cor + i - covariance.terms


@routine
def _log_prior(point: _Point) -> float:
    """Of t, with each unbounded SD as its log, plus G log det(W) / 2. Sets what follows from t."""
    covariance, total = point.covariance, 0.0
    for j in range(covariance.terms):
        prior = point.table[covariance.row + j]
        scalar = constrain(prior, point.position[prior.sd])
        point.value[prior.sd] = scalar.value
        total += scalar.log_prior + (prior.folded - covariance.groups) * math.log(scalar.value)
    return total + set_couplings(
        covariance, point.position, point.value, point.coupling, point.work
    )


@routine
def _given_effects(point: _Point) -> float:
    covariance, total = point.covariance, _log_prior(point)
    for j in range(covariance.sd, covariance.sd + covariance.terms):
        total -= point.products[j] / (2 * point.value[j] * point.value[j])
    return total - coupled_energy(covariance, point.coupling, point.products)


@routine
def _marginal(point: _Point, move: CovarianceMove, groups: Groups) -> float:
    """log q or log r. It leaves those groups' L and inv(L) h in `move`."""
    terms, size, total = point.covariance.terms, groups.size, _log_prior(point)
    for j in range(terms):
        for k in range(j + 1):
            prior, start = _prior_precision(point, j, k), (j * terms + k) * size
            out, information = at(move.precision, start), at(groups.information, start)
            for g in range(size):
                out[g] = information[g] + prior
    factorise(terms, size, move.precision, point.zeros, move.factor)
    for i in range(terms * size):
        move.solved[i] = groups.natural[i]
    solve(terms, size, move.factor, move.solved, np.bool_(False))
    for j in range(terms):
        inverted, solved = at(move.factor, (j * terms + j) * size), at(move.solved, j * size)
        for g in range(size):
            total += groups.weight[g] * log(inverted[g]) + solved[g] * solved[g] / 2
    return total


@routine
def _slice_each(
    point: _Point, move: CovarianceMove, centred: bool, rng: np.random.Generator
) -> None:
    """A slice update of each coordinate (Neal 2003). A random order makes the whole reversible."""
    covariance, position = point.covariance, point.position
    count, forward = covariance.terms * (covariance.terms + 1) // 2, rng.random() < 0.5
    logdensity = _given_effects(point) if centred else _marginal(point, move, move.summary)
    for done in range(count):
        i = done if forward else count - 1 - done
        j = _slot(covariance, i)
        folded = i < covariance.terms and point.table[covariance.row + i].folded > 0
        start = math.log(abs(position[j])) if folded else position[j]
        level = logdensity - rng.standard_exponential()
        low = start - _SLICE_WIDTH * rng.random()
        high = low + _SLICE_WIDTH
        for left in range(_MOST_SHRINKS, -1, -1):
            proposal = low + (high - low) * rng.random() if left else start
            position[j] = math.exp(proposal) if folded else proposal
            logdensity = _given_effects(point) if centred else _marginal(point, move, move.summary)
            if logdensity > level:
                break
            low, high = (proposal, high) if proposal < start else (low, proposal)


@routine
def _standardise(terms: int, groups: int, move: CovarianceMove, effects: Pointer) -> None:
    for k in range(terms):
        out, solved = at(move.residual, k * groups), at(move.solved, k * groups)
        for j in range(k, terms):
            entry, effect = at(move.factor, (j * terms + k) * groups), at(effects, j * groups)
            for g in range(groups):
                out[g] = (
                    effect[g] / entry[g] - solved[g] if j == k else out[g] + entry[g] * effect[g]
                )


@routine
def _surrogate(terms: int, groups: Groups, effects: Pointer) -> float:
    total, size = 0.0, groups.size
    for i in range(terms * size):
        total += groups.natural[i] * effects[i]
    for j in range(terms):
        for k in range(terms):
            information = at(groups.information, (j * terms + k) * size)
            for g in range(size):
                total -= information[g] * effects[j * size + g] * effects[k * size + g] / 2
    return total
