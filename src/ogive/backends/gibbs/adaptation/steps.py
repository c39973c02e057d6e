"""Each block's step size and number of leapfrog steps, and what they may cost."""

import math

import numpy as np

from ogive.arrays import Floats, Ints
from ogive.backends.gibbs.chains import Chains
from ogive.backends.gibbs.moves.blocks import MANY_LEVELS
from ogive.backends.gibbs.moves.hmc import EXACT
from ogive.backends.gibbs.moves.kernel import FULL_STEP, Kernel

# The longest integration time of 1, 2 and more steps. From 3 the steps are jittered shorter.
_INTEGRATION_TIMES = np.array([FULL_STEP, 2.1, 2.3])
_LEAST_LONE_STEP = 1.5  # About a quarter turn. One shorter step would leave draws correlated.
_LEAST_LONE_GLOBAL_STEP = 1.9  # For that block, a second step is a small part of a fit's cost.
_LONE_REJECTION = 0.06  # Levels whose single steps fail more often than this stick in their tails.
MOST_STEPS, _LEAST_STEP = 64, 1e-4
LONGEST = 300  # The steps of a trajectory that is lengthened.
_SPARED_STEP = 0.2  # Steps that fall short of the integration time by so much of one are enough.
_SERVED = 0.98  # Of the blocks that must share a move, which a few outliers should not slow.
BATCHES = 4  # In a window: enough for a step size to grow or shrink several-fold.
MEASURED_BATCHES = 6  # Enough to measure autocorrelations.
# Rejections grow about as the square of the step size. The gain falls with each batch.
_GAIN, _EXCESS_RANGE = 0.45, (0.4, 10)
# The rejection rate to aim for, times the root of a block's width: those of a narrow block come
# from its tails, where it sticks. The most is lower where a rejection wastes several steps.
_REJECTION, _MOST_REJECTION, _MOST_COSTLY_REJECTION = 0.06, 0.3, 0.15
_BOUNDED_REJECTION = 0.1  # For levels that have no stiff tail to stick in.
_CAUTION, _ROOM_RANGE = 1.6, (0.3, 1)  # A factor and bounds on an excess that suggests fewer steps.
_CLIMB_REJECTION = 4  # Times the usual aim: a climb needs only to keep moving.
# A draw may cost this much, or this many times one step of every block. Past both, a hard fit ends
# and says that it has not converged.
_DRAW_BUDGET, _MOST_GROWTH = 5e5, 16
_ROWS_A_MOVE = 40  # A move's overhead is about that of one step on so many rows.
_CHEAP_DRAWS = 1e4, 1e3  # Under each cost, a noisy estimate loses more than twice the batch does.
_CHAINS, _BATCH = 4, 8  # Lengths are in draws of each of so many chains.


def sweeps_each(chains: Chains, length: int) -> int:
    """Fewer chains run for longer, to learn as much."""
    return math.ceil(length * max(1, _CHAINS / len(chains.streams)))


def batch_length(chains: Chains) -> int:
    """The draws between two updates of the step sizes."""
    doublings = sum(chains.cost * chains.thinning <= cost for cost in _CHEAP_DRAWS)
    return sweeps_each(chains, _BATCH * 2**doublings)


def headroom(chains: Chains) -> float:
    """How many times costlier a draw may become."""
    return max(_DRAW_BUDGET, _MOST_GROWTH * chains.one_step_cost) / chains.cost


def has_stiff_tails(chains: Chains) -> bool:
    """Whether a large factor's levels can. With sigma known, a pooled group has none."""
    terms = chains.target.design.terms
    return not all(t.parameter == "location" and (t.pooled or t.size < MANY_LEVELS) for t in terms)


def excess_rejection(chains: Chains, kernel: Kernel) -> Floats:
    """Each block's rejection rate in the latest run, over the rate to aim for."""
    root = math.sqrt(len(kernel.metric))
    each = _REJECTION if kernel.is_single or has_stiff_tails(chains) else _BOUNDED_REJECTION
    aims = min(_REJECTION * root, _MOST_COSTLY_REJECTION), min(each * root, _MOST_REJECTION)
    return kernel.rejection / np.where((kernel.steps > 1) | bool(kernel.sds), *aims)


def adapt_step_sizes(chains: Chains, batches: int, rule: int = EXACT) -> Floats:
    """Returns the draws, less those of a whole window's first batch."""
    sweeps, draws = batch_length(chains), []
    leniency = 1 if rule == EXACT else _CLIMB_REJECTION
    for batch in range(batches):
        draws.append(chains.explore(sweeps, rule, same_moves=batch > 0))
        for kernel in chains.kernels:
            _update_step_size(kernel, excess_rejection(chains, kernel) / leniency, batch)
    return np.concatenate(draws[batches // BATCHES :], axis=1)


def settle_step_sizes(chains: Chains) -> Floats:
    return adapt_step_sizes(chains, MEASURED_BATCHES + 1)


def _update_step_size(kernel: Kernel, excess: Floats, batch: int) -> None:
    factor = np.clip(excess, *_EXCESS_RANGE) ** (-_GAIN / (1 + batch / BATCHES))
    longest = np.minimum(kernel.lengthening * longest_step(kernel.steps), FULL_STEP)
    kernel.step_size = np.clip(kernel.step_size * factor, _LEAST_STEP, longest)


def longest_step(steps: Ints | int) -> Floats:
    return _INTEGRATION_TIMES[np.minimum(steps, len(_INTEGRATION_TIMES)) - 1] / steps


def choose_steps(chains: Chains) -> None:
    """A block that needs short steps takes enough of them to fill the integration time."""
    for kernel in chains.kernels:
        if kernel.is_single and kernel.steps[0] > 2 and not kernel.is_funnel:
            # The integration time may have held its step size back.
            room = np.clip(_CAUTION * excess_rejection(chains, kernel), *_ROOM_RANGE) ** -0.5
            kernel.step_size = np.minimum(kernel.step_size * room, longest_step(2))
        set_steps(chains, kernel, _wanted_steps(kernel, _SPARED_STEP))
        kernel.step_size = np.minimum(kernel.step_size, longest_step(kernel.steps))


def have_enough_steps(chains: Chains) -> bool:
    """With room to spare."""
    enough = (_wanted_steps(k, _SPARED_STEP / 4) <= k.steps for k in chains.kernels)
    return all(each.mean() >= _SERVED for each in enough)


def _wanted_steps(kernel: Kernel, spared: float) -> Floats:
    several = np.ceil(_INTEGRATION_TIMES[1] / kernel.step_size - spared)
    is_lone = kernel.step_size > (_LEAST_LONE_GLOBAL_STEP if kernel.is_single else _LEAST_LONE_STEP)
    if not kernel.is_single and kernel.rejection.mean() > _LONE_REJECTION:
        is_lone[:] = False
    return np.where(is_lone, 1, np.maximum(several, 2))


def set_steps(chains: Chains, kernel: Kernel, wanted: Floats) -> None:
    """Give the blocks about the steps that they want, in few moves and within the budget."""
    if kernel is chains.kernels[0] and not kernel.is_single:
        wanted = 2 ** np.ceil(np.log2(wanted))
        for steps in np.unique(wanted)[:-1]:
            rows = np.sum(wanted[kernel.blocks.row_block] == steps)
            more = wanted[wanted > steps].min()
            if rows * (more - steps) < _ROWS_A_MOVE * steps:
                wanted[wanted == steps] = more
    else:
        wanted = np.full(len(wanted), np.ceil(np.quantile(wanted, _SERVED)))
    wanted = np.minimum(wanted, MOST_STEPS)
    affordable = headroom(chains) * kernel.steps.mean()
    if wanted.mean() > affordable:
        wanted = np.minimum(wanted, max(2, int(affordable)))
    kernel.steps = wanted.astype(int)
