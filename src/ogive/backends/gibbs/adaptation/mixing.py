"""Where tuned moves still mix slowly: longer trajectories for the slow blocks, then thinning."""

import math

import numpy as np

from ogive._runtime.threads import in_threads
from ogive.arrays import Floats, chunks
from ogive.backends.gibbs.adaptation import steps
from ogive.backends.gibbs.adaptation.length import lengthen
from ogive.backends.gibbs.chains import Chains
from ogive.backends.gibbs.moves.kernel import NARROW
from ogive.diagnostics import diagnose, limits

# Lags, and the autocorrelations there that leave an ESS of about a third of the draws.
_AUTOCORRELATIONS = (1, 0.5), (5, 0.15)
_TOLERANCE = 0.1  # A shortfall this far over 1 is not worth acting on,
_MOST_SHORTFALL = 6  # one over this cannot be measured well in so few draws,
_GUESS = 20  # and one over this not at all.
_MANY_BLOCKS = 200  # Among so many, some block is always on a rare excursion.
_SAFE_STEPS = 4  # Steps short enough to get through a block's stiff tail.
_MOST_DOUBLINGS = 2  # Of a level's steps.
_MOST_THINNING = 50
# Trial runs.
_DOUBTFUL_SHORTFALL = 0.75
_MANY_STEPS = 3
_ENOUGH_DRAWS = 2000  # Whoever asks for fewer wants a quick look.
_CHEAP_RUN = 2e8  # A cost of about a second.
_TRIAL_COST = 2e7  # A cheap trial goes on for this long, to meet rarer excursions,
_TRIAL_LENGTHS = 0.25, 6  # within these multiples of the run's own length,
_CLEAR_PASS = 1.5  # unless the shortest gives so many times the ESS that is wanted.
_ESS_MARGIN = 2.0  # Over the least that counts as converged.
_HOPELESS_ESS = 20  # Thinning cannot mend this.
_MOST_GROWTH = 8  # Of the thinning, once a run is not cheap.


def adapt_to_mixing(chains: Chains, draws: Floats) -> None:
    """`draws` are from `settle_step_sizes`."""
    shortfall = _shortfall(chains, draws)
    kernel = chains.kernels[-1]
    slowest = shortfall[kernel.blocks.parameters].max()
    # In a funnel, long trajectories would hide that the neck is seldom reached.
    may_lengthen = kernel.is_single and len(kernel.metric) > NARROW
    # One more step is a large part of a short trajectory, and can turn it half circle.
    allowed = _DOUBTFUL_SHORTFALL if kernel.steps[0] > _MANY_STEPS else 1 + _TOLERANCE
    if may_lengthen and slowest > allowed and slowest == shortfall.max():
        shortfall = _shortfall(chains, lengthen(chains, kernel, draws))
    shortfall = _lengthen_slow_levels(chains, _shorten_all_steps(chains, shortfall))
    most = max(1, min(_MOST_THINNING, int(steps.headroom(chains))))
    while True:
        wanted = math.ceil(chains.thinning * min(shortfall.max(), _MOST_SHORTFALL) - _TOLERANCE)
        if min(wanted, most) <= chains.thinning:
            break
        chains.thinning = min(wanted, most)
        shortfall = _measure(chains, shortfall)
    chains.shortfall = float(shortfall.max())


def thin_by_trial_runs(chains: Chains, draws: int) -> None:
    """Where mixing is in doubt, thin until a trial run would converge with room to spare.

    A short warm-up cannot foresee a rare, slow excursion. The trials are thrown away: to go on
    with the kept run until it passed would favour runs that met none, and so thin out the tails.
    """
    total, most = draws * len(chains.states), _MOST_GROWTH * chains.thinning
    cost = chains.cost * chains.thinning * total
    # At its bound on a draw's cost, warm-up may have left even a measurable shortfall.
    is_short = 1 + _TOLERANCE < chains.shortfall < _MOST_SHORTFALL
    last = chains.kernels[-1]
    is_curved = last.is_funnel or (last.is_single and last.steps[0] > _MANY_STEPS)
    is_doubtful = (chains.shortfall > _DOUBTFUL_SHORTFALL or is_curved) and cost < _CHEAP_RUN
    if total < _ENOUGH_DRAWS or not (chains.thinning > 1 or is_short or is_doubtful):
        return
    wanted = _ESS_MARGIN * limits(chains.target.design.size)[1]
    while cost < _CHEAP_RUN or chains.thinning < most:
        length = np.clip(_TRIAL_COST / cost, *_TRIAL_LENGTHS)
        first = length if is_curved or chains.thinning > 1 else _TRIAL_LENGTHS[0]
        ess = _trial(chains, draws, first)
        if ess < _CLEAR_PASS * wanted and length > first:
            ess = _trial(chains, draws, length)
        if ess > wanted or not (ess > _HOPELESS_ESS or cost < _CHEAP_RUN):
            return
        # A low ESS tends to be estimated too low, so one trial asks for at most half the growth.
        growth = 2 if cost < _CHEAP_RUN else min(math.ceil(wanted / ess), _MOST_GROWTH // 2)
        if cost >= _CHEAP_RUN and ess * growth > wanted / _ESS_MARGIN:
            chains.thinning = min(chains.thinning * growth, most)
            return  # Another trial would cost more than it tells.
        chains.thinning, cost = 2 * chains.thinning, 2 * cost


def _trial(chains: Chains, draws: int, length: float) -> float:
    """The least ESS that so many draws would have, by a run of `length` times as many."""
    found = diagnose(chains.sample(math.ceil(length * draws), lambda _: None))
    return float(np.minimum(found.ess_bulk, found.ess_tail).min() / length)


def thinning_shortfall(draws: Floats, among: int, lags: int = 2) -> Floats:
    """For each parameter, the further thinning that would bring its autocorrelations low enough.

    The largest `among` many estimates is partly noise, which is taken off.
    """
    variance = draws.var(axis=(0, 1)) + 1e-300
    noise, needs = math.sqrt(math.log(among) / (draws.shape[0] * draws.shape[1])), []
    for lag, allowed in _AUTOCORRELATIONS[:lags]:
        rho = 1 - np.mean((draws[:, lag:] - draws[:, :-lag]) ** 2, axis=(0, 1)) / (2 * variance)
        rho = np.clip(rho - noise * (1 - rho * rho) * min(lag, 2), 1e-9, 1 - 1e-9)
        needs.append(math.log(allowed) / np.log(rho))
    return np.max(needs, axis=0)


def _measure(chains: Chains, before: Floats) -> Floats:
    chains.apply_tuning()  # For its cost.
    draws = chains.explore(steps.MEASURED_BATCHES * steps.batch_length(chains))
    return _shortfall(chains, draws, before)


def _shortfall(chains: Chains, draws: Floats, before: Floats | None = None) -> Floats:
    """That of each estimated position, in its mean or in its spread."""
    size = chains.target.size

    def of(part: slice) -> Floats:
        x = np.ascontiguousarray(draws[..., part])
        spread = np.abs(x - x.mean(axis=(0, 1)))
        return np.maximum(thinning_shortfall(x, size), thinning_shortfall(spread, size))

    shortfall = np.concatenate(list(in_threads(of, chunks(size, draws[..., 0].size))))
    levels = chains.kernels[0].blocks.parameters
    if before is not None and levels.shape[1] >= _MANY_BLOCKS:  # One that is really slow stays so.
        shortfall[levels] = np.minimum(shortfall[levels], before[levels])
    return shortfall * np.isin(np.arange(size), chains.target.positions)


def _shorten_all_steps(chains: Chains, shortfall: Floats) -> Floats:
    """Where a few of many blocks are stuck in a stiff tail, any of them could be next.

    Short steps for all get through such places, at a fraction of the cost of thinning.
    """
    kernel = chains.kernels[0]
    before, slowest = kernel.steps, shortfall[kernel.blocks.parameters].max()
    if len(before) < _MANY_BLOCKS or slowest <= 1 + _TOLERANCE:
        return shortfall
    safe = _SAFE_STEPS if steps.has_stiff_tails(chains) else 2
    # The few that already need short steps have curved posteriors. They get longer trajectories
    # too, as far as half the safe steps for every block would pay for.
    curved = before >= _SAFE_STEPS
    spare = _SAFE_STEPS // 2 * len(before) // max(before[curved].sum(), 1)
    more = np.clip(spare, 1, steps.MOST_STEPS // _SAFE_STEPS)
    steps.set_steps(chains, kernel, np.where(curved, before * more, np.maximum(before, safe)))
    of_curved = kernel.step_size / np.sqrt(np.maximum(kernel.steps / before, 1))
    of_others = np.minimum(kernel.step_size, steps.longest_step(kernel.steps))
    kernel.step_size = np.where(curved, of_curved, of_others)
    return _measure(chains, shortfall)


def _lengthen_slow_levels(chains: Chains, shortfall: Floats) -> Floats:
    """Double the steps of those levels that hold everything else back."""
    kernel = chains.kernels[0]
    for _ in range(_MOST_DOUBLINGS):
        others = np.delete(shortfall, kernel.blocks.parameters.ravel()).max(initial=1)
        slow = shortfall[kernel.blocks.parameters].max(axis=0) > others
        is_most = len(slow) >= _MANY_BLOCKS and np.median(slow) > 0  # Then thinning does as well.
        if kernel.is_single or is_most or not slow.any():
            break
        kernel.step_size[slow] = np.minimum(kernel.step_size[slow], steps.longest_step(2))
        steps.set_steps(chains, kernel, np.where(slow, 2 * kernel.steps, kernel.steps))
        shortfall = _measure(chains, shortfall)
    return shortfall
