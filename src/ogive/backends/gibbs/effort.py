"""How much work a draw gets: the steps of each block, and the sweeps between kept draws."""

import math

import numpy as np

from ogive._runtime.threads import in_threads
from ogive.arrays import Floats, chunks
from ogive.backends.gibbs.chains import Chains
from ogive.backends.gibbs.plan import FULL_ANGLE, Tuning
from ogive.diagnostics import diagnose, limits

PATHS = np.array([0, FULL_ANGLE, 2.1, 2.3])  # The whole angle of 1, 2 and more steps.
DEAR = 1e4  # The cost of a sweep past which warm-up is sparing with them.
_CROWD = 200  # Blocks.
_MOST_STEPS = 64
_MOST_THIN = 50
_LITTLE_WORK = 2e8  # In CDFs: about a second.
_SOMEWHAT_SLOW = 0.75
_REHEARSAL_WORK = 2e7  # A cheap rehearsal goes on for this long, to meet rarer excursions,
_REHEARSAL_LENGTHS = 0.5, 6  # within these multiples of the run's own length.
_ESS_MARGIN = 2.0  # Over the least that counts as converged.
_MOST_GROWTH = 8  # Of the thinning, once a run takes more than a little work.
_ENOUGH_DRAWS = 2000  # Whoever asks for fewer wants a quick look.
_HOPELESS_ESS = 20


def choose_effort(chains: Chains) -> None:
    """Shorten steps, lengthen the paths of slow blocks, then thin, until draws mix well enough."""
    slowness = _measure(chains)
    if _refine(chains, slowness):
        slowness = _measure(chains, slowness)
    for _ in range(2):
        if not _lengthen_lagging(chains, slowness):
            break
        slowness = _measure(chains, slowness)
    for tuning in chains.tunings:
        if len(tuning.steps) == 1:
            slowness = _lengthen_alone(chains, tuning, slowness)
    most = max(1, min(_MOST_THIN, int(_room(chains))))
    for _ in range(4):
        thin = min(most, math.ceil(chains.thin * min(slowness.max(), 6) - 0.1))
        if thin <= chains.thin:
            break
        chains.thin = thin
        slowness = _measure(chains, slowness)
    chains.slowness = float(slowness.max())


def rehearse(chains: Chains, draws: int) -> None:
    """Where mixing is in doubt, thin until a trial run would converge with room to spare.

    A short warm-up cannot foresee a rare, slow excursion. The trials are thrown away: to go on
    with the kept run until it passed would favour runs that met none, and so thin out the tails.
    """
    total, first = draws * len(chains.states), chains.thin

    def is_cheap() -> bool:
        return chains.cost * chains.thin * total < _LITTLE_WORK

    doubtful = chains.thin > 1 or (chains.slowness > _SOMEWHAT_SLOW and is_cheap())
    if not doubtful or total < _ENOUGH_DRAWS:
        return
    wanted = _ESS_MARGIN * limits(chains.target.design.size)[1]
    while is_cheap() or chains.thin < _MOST_GROWTH * first:
        length = np.clip(_REHEARSAL_WORK / (chains.cost * chains.thin * total), *_REHEARSAL_LENGTHS)
        found = diagnose(chains.sample(math.ceil(length * draws), lambda _: None))
        ess = np.minimum(found.ess_bulk, found.ess_tail).min() / length
        if ess > wanted or not (ess > _HOPELESS_ESS or is_cheap()):
            return
        chains.thin *= 2
        if ess > wanted / 2 and not is_cheap():  # Another trial would cost more than it tells.
            return


def _measure(chains: Chains, before: Floats | None = None) -> Floats:
    """The slowness of each estimated position, in its mean or in its spread."""
    draws = chains.explore(sweeps_each(chains, 50 if chains.cost * chains.thin > DEAR else 200))[0]
    size = draws.shape[2]

    def of(part: slice) -> Floats:
        x = np.ascontiguousarray(draws[..., part])
        return np.maximum(slowness_of(x, size), slowness_of(np.abs(x - x.mean(axis=(0, 1))), size))

    slowness = np.concatenate(list(in_threads(of, chunks(size, draws[..., 0].size, 100_000))))
    own = chains.tunings[0].blocks.own
    if before is not None and own.shape[1] >= _CROWD:
        # In a crowd some block is always on a rare excursion. One that is really slow stays so.
        slowness[own] = np.minimum(slowness[own], before[own])
    return slowness * np.isin(np.arange(len(slowness)), chains.target.positions)


def _refine(chains: Chains, slowness: Floats) -> bool:
    """Where a few of a crowd of blocks are stuck in a stiff tail, any of them could be next.

    Short steps for all get through such places, at a fraction of the cost of thinning.
    """
    first = chains.tunings[0]
    if len(first.steps) < _CROWD or slowness[first.blocks.own].max() <= 1.1:
        return False
    # The few that already need short steps have curved posteriors, and get longer paths too.
    before, curved = first.steps, first.steps > 2
    more = np.clip(2 * len(curved) // max(before[curved].sum(), 1), 1, 16)
    set_steps(chains, first, np.where(curved, before * more, 4))
    longer = first.angle / np.sqrt(np.maximum(first.steps / before, 1))
    first.angle = np.where(curved, longer, np.minimum(first.angle, PATHS[3] / first.steps))
    chains.sort_records()
    chains.pack()
    return True


def _lengthen_lagging(chains: Chains, slowness: Floats) -> bool:
    """Double the steps of those few of the many small blocks that hold the others back."""
    first = chains.tunings[0]
    others = np.delete(slowness, first.blocks.own.ravel()).max(initial=1)
    lagging = slowness[first.blocks.own].max(axis=0) > others
    if len(lagging) == 1 or not 0 < lagging.mean() < 0.5 + (len(lagging) < 50):
        return False
    first.limit[lagging] = np.minimum(first.limit[lagging], 1.0)
    first.angle = np.minimum(first.angle, first.limit)
    set_steps(chains, first, first.steps * (1 + lagging))
    chains.sort_records()
    chains.pack()
    return True


def _lengthen_alone(chains: Chains, tuning: Tuning, slowness: Floats) -> Floats:
    """Where a block only diffuses, a path twice as long is worth four moves. Try, while it pays."""
    while (
        slowness[tuning.blocks.own].max() == slowness.max() > 2
        and 2 < tuning.steps[0] <= 2 * _MOST_STEPS
        and _room(chains) > 2
    ):
        before = slowness.max() * chains.cost
        tuning.steps = tuning.steps * 2
        chains.pack()
        after = _measure(chains, slowness)
        if after.max() * chains.cost > before and slowness.max() < 20:  # Past 20 it is a guess.
            tuning.steps = tuning.steps // 2
            chains.pack()
            break
        slowness = after
    return slowness


def set_steps(chains: Chains, tuning: Tuning, wanted: Floats) -> None:
    if tuning is chains.tunings[0] and len(wanted) > 1:
        wanted = 2 ** np.ceil(np.log2(wanted))  # Each number of steps is a move, so have few.
        for steps in np.unique(wanted)[:-1]:
            # A move has a cost of its own, so a few records do better to join the next one.
            rows, more = (
                np.sum(wanted[tuning.blocks.row_block] == steps),
                wanted[wanted > steps].min(),
            )
            if rows * (more - steps) < 40 * steps:
                wanted[wanted == steps] = more
    else:
        wanted = np.full(len(wanted), np.ceil(np.quantile(wanted, 0.98)))
    wanted, affordable = np.minimum(wanted, _MOST_STEPS), _room(chains) * tuning.steps.mean()
    if wanted.mean() > affordable:
        wanted = np.minimum(wanted, max(2, int(affordable)))
    tuning.steps = wanted.astype(int)


def _room(chains: Chains) -> float:
    """How many times dearer a draw may become. Past that, a hard fit ends and says it failed."""
    return max(5e5, 16 * chains.least_cost) / chains.cost


def sweeps_each(chains: Chains, each_of_four: int) -> int:
    """Fewer chains run for longer, to learn as much."""
    return math.ceil(each_of_four * max(1, 4 / len(chains.streams)))


def slowness_of(draws: Floats, among: int, lags: int = 2) -> Floats:
    """For each parameter, the thinning that would leave an ESS of about a third of the draws."""
    variance = draws.var(axis=(0, 1)) + 1e-300
    # The largest of many estimates is partly noise.
    noise = math.sqrt(math.log(among) / (draws.shape[0] * draws.shape[1]))
    needs = []
    for lag, allowed in [(1, 0.5), (5, 0.15)][:lags]:
        rho = 1 - np.mean((draws[:, lag:] - draws[:, :-lag]) ** 2, axis=(0, 1)) / (2 * variance)
        rho = np.clip(rho - noise * (1 - rho * rho) * (1 if lag == 1 else 2), 1e-9, 1 - 1e-9)
        needs.append(math.log(allowed) / np.log(rho))
    return np.max(needs, axis=0)
