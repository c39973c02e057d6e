"""Warm-up: fit the metrics, then choose each block's steps and the sweeps for each draw.

All tuning is frozen before the first draw is kept, so it can cost speed but never accuracy.
"""

import math
from collections.abc import Iterator

import numpy as np

from ogive.arrays import Floats, Ints
from ogive.backends.gibbs.blocks import one_block
from ogive.backends.gibbs.chains import Chains
from ogive.backends.gibbs.effort import (
    DEAR,
    PATHS,
    choose_effort,
    set_steps,
    slowness_of,
    sweeps_each,
)
from ogive.backends.gibbs.moves import CLIMB, EXACT, SCATTER
from ogive.backends.gibbs.plan import Tuning
from ogive.backends.gibbs.posterior import PRECISION, U
from ogive.backends.gibbs.search import Mode

_REJECTION = 0.06  # The rate to aim for, in a block of one parameter.


def warm_up(chains: Chains, mode: Mode) -> None:
    """Tune for a posterior with one mode."""
    pooled = any(term.coding.grouped for term in chains.target.design.terms)
    if _scatter(chains, mode) and not (pooled or chains.extra_moves) and _tuned_at_once(chains):
        return
    _tune_blocks(chains)
    choose_effort(chains)


def tune(chains: Chains, mode: Mode) -> None:
    """Fit the metrics and the steps to one mode of several."""
    _scatter(chains, mode)
    _tune_blocks(chains)


def _tune_blocks(chains: Chains) -> None:
    draws = _climb(chains)
    _add_sd_moves(chains)
    for batches in 4, 4:
        _refit(chains, draws)
        draws = _adapt(chains, batches, EXACT)
        _choose_steps(chains)
    _adapt(chains, 4, EXACT)


def _scatter(chains: Chains, mode: Mode) -> bool:
    """Scatter the chains about the mode. Returns whether the data pin down every parameter."""
    target, information = chains.target, mode.information
    for tuning in chains.tunings:
        tuning.fit(target, information, mode.vectors, mode.u[None])
    chains.states = [target.state(mode.u) for _ in chains.streams]
    chains.pack()
    chains.explore(2, SCATTER)
    precision, design = information.diagonal().copy(), target.design
    for term in design.terms:
        if term.parameter == "location":
            precision[design.slices[term.name]] *= design.unit**2
    return bool(precision[target.positions].min() > 4)


def _rejection(chains: Chains, sweeps: int) -> Iterator[tuple[int, Tuning, Ints, Floats]]:
    """For each move, its blocks' rejection rate since `pack`, over the rate to aim for."""
    total = np.mean([work.rejection for work in chains.works], axis=0) / sweeps
    # With sigma known and the groups pooled, a group's curvature is bounded, and it cannot stick.
    terms = chains.target.design.terms
    bounded = all(t.parameter == "location" and (t.pooled or t.size < 8) for t in terms)
    for m, (tuning, chosen) in enumerate(chains.parts):
        # Rejections that come from few parameters come from their tails, where a block sticks.
        aim = _REJECTION * math.sqrt(len(tuning.metric))
        if tuning.steps[chosen[0]] > 1 or tuning.sds(chains.target):
            aim = min(aim, 0.15)
        else:
            aim = min(aim * (1.7 if bounded and len(tuning.steps) > 1 else 1), 0.3)
        yield m, tuning, chosen, total[m, : len(chosen)] / aim


def _tuned_at_once(chains: Chains) -> bool:
    """If the mode describes the posterior well, at most a second step is needed here and there."""
    sweeps = sweeps_each(chains, 20)
    for attempt in range(2):
        for work in chains.works:
            work.rejection[:] = 0
        draws, target = chains.explore(sweeps)[0], chains.target
        slow = slowness_of(draws, target.size, 1)[target.positions].max() > 0.4
        found = [(tuning, excess) for _, tuning, _, excess in _rejection(chains, sweeps)]
        if all(excess.max() < (1.3 if attempt or len(excess) == 1 else 0.8) for _, excess in found):
            return not slow
        if attempt or any(excess.max() > 6 for _, excess in found):
            break
        for tuning, excess in found:
            tuning.angle[excess > (1.3 if len(excess) == 1 else 0.6)] = PATHS[2] / 2
        _choose_steps(chains)
        chains.pack()
    return False


def _adapt(chains: Chains, batches: int, rule: int) -> Floats:
    """Adapt the angles, and the one-block metrics. Returns the later draws."""
    # Where sweeps are cheap, a noisy acceptance rate is the greater cost.
    sweeps, kept, pairs = sweeps_each(chains, 8 if chains.cost > DEAR else 30), [], []
    for batch in range(batches):
        chains.pack()
        draws, secants = chains.explore(sweeps, rule)
        kept.append(draws)
        pairs.append(secants)
        for m, tuning, chosen, excess in _rejection(chains, sweeps):
            # Rejections grow about as the square of the angle. A climb needs only to keep moving.
            excess = np.clip(excess / (1 if rule == EXACT else 4), 0.4, 10)
            angle = tuning.angle[chosen] * excess ** (-0.45 / (1 + batch / 4))
            tuning.angle[chosen] = np.clip(angle, 1e-4, tuning.limit[chosen])
            if len(tuning.steps) == 1 and batch == batches // 2 - 1 and rule == EXACT:
                _fit_secants(chains, tuning, np.concatenate(pairs, axis=1)[:, :, 2 * m : 2 * m + 2])
    chains.pack()
    return np.concatenate(kept[batches // 3 :], axis=1)


def _fit_secants(chains: Chains, tuning: Tuning, secants: Floats) -> None:
    """Regress the change in force on the step: the curvature that the chains really met."""
    width = len(tuning.metric)
    secants = secants[..., :width].reshape(-1, 2, width)
    step, force = secants[np.isfinite(secants).all(axis=(1, 2))].transpose(1, 0, 2)
    if not tuning.sds(chains.target) or not len(step):
        return
    precision = np.mean([state.vectors[PRECISION] for state in chains.states], axis=0)
    root, metric = tuning.root(precision)[0], tuning.metric[..., 0]
    missed, step = force - step @ metric, step @ root
    gram = step.T @ step
    # The ridge keeps the old metric wherever there are too few steps to tell.
    change = root @ np.linalg.solve(
        gram + np.eye(width) * np.trace(gram) / len(step), step.T @ missed
    )
    tuning.correct(precision, (metric + change)[..., None])


def _climb(chains: Chains) -> Floats:
    """Accept any clear gain until the log density stops drifting."""
    target, before = chains.target, math.inf
    for _ in range(12):
        draws = _adapt(chains, 2, CLIMB)
        logp = np.array([target.refresh(state) for state in chains.states])
        if abs(logp.mean() - before) < 10 + 2 * max(math.sqrt(target.size), logp.std()):
            break
        before = logp.mean()
        _refit(chains, draws[:, -4:])
    return draws


def _refit(chains: Chains, draws: Floats) -> None:
    target, draws = chains.target, draws.reshape(-1, draws.shape[-1])

    def some(cost: float) -> Floats:
        """As many draws as can be afforded, when each costs that many gradients."""
        count = np.clip(2e6 / cost / (len(target.layout.rows) + 1e4), 2, 32)
        return draws[np.linspace(len(draws) - 1, 0, int(count)).astype(int)]

    centre = next(chains.visit(draws.mean(axis=0)[None])).vectors
    # A narrow gap is very informative about itself, which would swamp the average in the values.
    typical = some(4 * target.design.thresholds.categories.max())
    cuts = target.positions[target.design.threshold_slice]
    typical[:, cuts] = centre[U, cuts]
    information = target.information(chains.visit(typical))
    for tuning in chains.tunings:
        tuning.fit(target, information, centre, some(2 + len(tuning.metric)))
        tuning.short = 20


def _add_sd_moves(chains: Chains) -> None:
    """Given several weakly informed effects, an SD hardly moves: let it carry them too."""
    design, moved = chains.target.design, chains.tunings[-1].blocks.own
    for name, sd in design.sd_positions.items():
        effects = np.arange(design.size)[design.slices[name]]
        if sd not in moved and len(effects) > 3:
            chains.tunings.append(Tuning.untuned(one_block(design, np.array([sd]), effects)))


def _choose_steps(chains: Chains) -> None:
    """A block that needs short steps takes several."""
    for tuning in chains.tunings:
        wanted = np.where(tuning.angle > 1.5, 1, np.ceil(PATHS[2] / tuning.angle - 0.2))
        set_steps(chains, tuning, wanted)
        tuning.limit = PATHS[np.minimum(tuning.steps, 3)] / tuning.steps
        tuning.angle = np.minimum(tuning.angle, tuning.limit)
    if np.ptp(chains.tunings[0].steps):
        chains.sort_records()
