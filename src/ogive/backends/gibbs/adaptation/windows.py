"""Window adaptation: a window fits the metric to the last one's draws, and then the step sizes."""

import math

import numpy as np

from ogive.arrays import Bools, Floats
from ogive.backends.gibbs.adaptation import steps
from ogive.backends.gibbs.adaptation.metric import fit_metric
from ogive.backends.gibbs.adaptation.mixing import adapt_to_mixing, thinning_shortfall
from ogive.backends.gibbs.adaptation.optimise import Mode
from ogive.backends.gibbs.adaptation.surrogate import fit_surrogate
from ogive.backends.gibbs.adaptation.walls import adapt_to_walls
from ogive.backends.gibbs.chains import Chains
from ogive.backends.gibbs.logdensity.information import Matrix
from ogive.backends.gibbs.logdensity.monotonic import monotonic_spans
from ogive.backends.gibbs.moves.hmc import CLIMB, SCATTER
from ogive.backends.gibbs.moves.kernel import SHORT_OTHERWISE, Kernel

# A metric may cost so many records evaluated. The last is kept, so it may cost so many sweeps.
_EARLY_BUDGET, _LAST_BUDGET, _BUDGET_SWEEPS = 6e5, (2e6, 8e6), 200
_CALL_OVERHEAD = 5e4  # In records, for each position.
_CATEGORY_COST = 2  # In gradients, for the expected information.
_LEAST_POSITIONS, _MOST_POSITIONS = 2, 32  # Whatever the budget.
# A block so wide can afford few positions, so its metric leans on the expected information at more.
_WIDE, _MOST_WIDE_POSITIONS = 48, 128
_SCATTER_SWEEPS = 2
_MOST_CLIMBS = 12  # Half-windows, on the way to the typical set.
_MOST_DRIFT = 10, 2  # Of the log density there: a constant, plus so many of its SDs.
# One window is enough where the first climb keeps such a step size, and so few steps then leave
# no more than this shortfall.
_FREE_STEP, _EASY_STEPS, _EASY_SHORTFALL = 1.5, 2, 1.0
_STUCK = 0.99, 0.8  # A climb's rejection rate in one chain, and at most that in another.
_LATEST_DRAWS = 4  # Of a climb, for its metric. Earlier ones are on their way still.
# A posterior counts as near normal, and skips the windows, if
_LEAST_INFORMATION = 4  # the data pin every parameter to half the link's SD; and, in
_CHECK_SWEEPS = 20  # this many sweeps,
_MOST_EXCESS = 1.3  # no block is rejected more than so many times the aim, and
_MOST_SHORTFALL = 0.4  # successive draws are all but uncorrelated.
# So few sweeps can miss a level's tails. Once any level's excess is over the first of these, all
# those over the second take two steps.
_DOUBTFUL_EXCESS = 0.8, 0.6
# A second step for the global block gains more ESS than it costs if one is rejected so often; or if
# a sweep costs so little that setting up takes as long as sampling.
_LONE_GLOBAL_REJECTION, _SLIGHT_COST = 0.08, 3000


def warm_up(chains: Chains, mode: Mode) -> None:
    """Tune for a posterior with one mode."""
    scatter(chains, mode)
    if not _is_near_normal(chains, mode):
        adapt_to_mixing(chains, window_adaptation(chains))


def scatter(chains: Chains, mode: Mode) -> None:
    """Fit the metric at the mode, and start the chains around it."""
    position = mode.position[None]
    centre = next(chains.fisher.target.visit(position))
    for surrogate in chains.surrogates:
        fit_surrogate(surrogate, chains.fisher.target, mode.information, centre, position)
    for kernel in chains.kernels:
        fit_metric(chains, kernel, mode.information, centre, position)
    chains.states = [chains.target.state(mode.position) for _ in chains.streams]
    chains.explore(_SCATTER_SWEEPS, SCATTER)


def window_adaptation(chains: Chains) -> Floats:
    """Returns draws at the tuning that it ends with."""
    draws, is_easy = _find_typical_set(chains)
    chains.kernels[-1].moves_pools = chains.kernels[-1].is_single
    draws = _window(chains, draws, _EARLY_BUDGET)
    if is_easy and all(kernel.steps.mean() <= _EASY_STEPS for kernel in chains.kernels):
        draws = steps.settle_step_sizes(chains)
        if steps.have_enough_steps(chains) and _worst_shortfall(chains, draws) <= _EASY_SHORTFALL:
            return draws
        steps.choose_steps(chains)
    draws = _window(chains, draws, np.clip(_BUDGET_SWEEPS * chains.cost, *_LAST_BUDGET))
    adapt_to_walls(chains, draws)
    return steps.settle_step_sizes(chains)


def _window(chains: Chains, draws: Floats, budget: float) -> Floats:
    _adapt_metric(chains, draws, budget)
    draws = steps.adapt_step_sizes(chains, steps.BATCHES)
    steps.choose_steps(chains)
    return draws


def _is_near_normal(chains: Chains, mode: Mode) -> bool:
    """Whether the mode's metric will do, with a second step for the blocks that need it."""
    target, design = chains.target, chains.target.design
    information = mode.information.diagonal().copy()
    for term in design.terms:
        if term.moves_mu:
            information[design.slices[term.name]] *= (design.family.link.spread * design.unit) ** 2
    is_grouped = any(term.coding.grouped or term.pooled for term in design.terms)
    has_funnel = is_grouped or monotonic_spans(design)
    if has_funnel or chains.jumps or information[target.positions].min() <= _LEAST_INFORMATION:
        return False
    sweeps = steps.sweeps_each(chains, _CHECK_SWEEPS)
    draws, needs_more = chains.explore(sweeps, same_moves=True), False
    for kernel in chains.kernels:
        if (chosen := _needs_second_step(chains, kernel)).any():
            kernel.step_size[chosen] = steps.longest_step(2)
            needs_more = True
    if needs_more:
        steps.choose_steps(chains)
        draws = chains.explore(sweeps)
        if any(steps.excess_rejection(chains, k).max() > _MOST_EXCESS for k in chains.kernels):
            return False
    return _worst_shortfall(chains, draws) <= _MOST_SHORTFALL


def _needs_second_step(chains: Chains, kernel: Kernel) -> Bools:
    """For each block, after a run of single steps."""
    if kernel.is_single:
        is_slight = len(chains.kernels) == 1 and chains.cost < _SLIGHT_COST
        return (kernel.rejection > _LONE_GLOBAL_REJECTION) | is_slight
    if chains.target.design.link == "stable":  # Its bounded shapes are skewed.
        return np.ones(len(kernel.steps), bool)
    excess = steps.excess_rejection(chains, kernel)
    return (excess > _DOUBTFUL_EXCESS[1]) & (excess.max() > _DOUBTFUL_EXCESS[0])


def _worst_shortfall(chains: Chains, draws: Floats) -> float:
    return thinning_shortfall(draws, chains.target.size, lags=1)[chains.target.positions].max()


def _find_typical_set(chains: Chains) -> tuple[Floats, bool]:
    """Accept any clear gain, until the log density drifts no more than it varies.

    Also says whether the chains were there from the start, and moved freely.
    """
    before = chains.logdensities().mean()
    for climbs in range(_MOST_CLIMBS):
        draws = steps.adapt_step_sizes(chains, steps.BATCHES // 2, CLIMB)
        logdensity = chains.logdensities()
        sd = max(math.sqrt(chains.target.size), logdensity.std())
        is_level = abs(logdensity.mean() - before) < _MOST_DRIFT[0] + _MOST_DRIFT[1] * sd
        is_free = all(kernel.step_size.mean() > _FREE_STEP for kernel in chains.kernels)
        _restart_stuck_chains(chains, draws)
        if is_level and (climbs or is_free):
            break
        before = logdensity.mean()
        _adapt_metric(chains, draws[:, -_LATEST_DRAWS:], _EARLY_BUDGET)
    return draws, climbs == 0


def _restart_stuck_chains(chains: Chains, draws: Floats) -> None:
    """One that began beyond a wall would hold down every chain's step size.

    It takes the freest chain's position, and in `draws` its draws.
    """
    rejection = chains.rejection
    freest = rejection.argmin()
    for chain in np.flatnonzero((rejection > _STUCK[0]) & (rejection[freest] < _STUCK[1])):
        chains.target.logdensity(chains.states[chain], chains.states[freest].position)
        draws[chain] = draws[freest]


def _adapt_metric(chains: Chains, draws: Floats, budget: float) -> None:
    target, every = chains.fisher.target, draws.reshape(-1, draws.shape[-1])
    is_wide = len(chains.kernels[-1].metric) > _WIDE

    def affordable(positions: Floats, gradients: float, most: int = _MOST_POSITIONS) -> Floats:
        """Evenly spaced ones, when each costs so many gradients."""
        count = budget / (gradients * (len(target.layout.rows) + target.size) + _CALL_OVERHEAD)
        count = np.clip(count, _LEAST_POSITIONS, min(most, len(positions)))
        return positions[np.linspace(len(positions) - 1, 0, int(count)).astype(int)]

    def information(positions: Floats) -> Matrix:
        # A narrow gap is very informative about itself, and would swamp the average in the values.
        positions, cuts = positions.copy(), target.slots.sets
        positions[:, cuts] = centre.position[cuts]
        return chains.fisher(target.visit(positions))

    centre = next(target.visit(every.mean(axis=0)[None]))
    most = _MOST_WIDE_POSITIONS if is_wide else _MOST_POSITIONS
    expected = information(affordable(every, _CATEGORY_COST * (chains.fisher.edges + 1), most))
    for surrogate in chains.surrogates:
        positions = affordable(every, 2 + len(surrogate.effects))
        fit_surrogate(surrogate, target, expected, centre, positions)
    for kernel in chains.kernels:
        positions, parameters = every, kernel.blocks.parameters
        if kernel.sds:
            # A stuck chain would count many times, and make the metric far too heavy. In other
            # blocks such draws are kept, since they are all that the metric learns of a funnel.
            moved = (np.diff(draws[..., parameters[:, 0]], axis=1) != 0).all(axis=2)
            positions = draws[:, 1:][moved] if moved.any() else every
        positions = affordable(positions, 2 + len(parameters))
        there = information(positions) if len(parameters) > _WIDE else None
        fit_metric(chains, kernel, expected, centre, positions, there)
        kernel.short_rate = SHORT_OTHERWISE
