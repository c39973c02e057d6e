"""Longer trajectories for a block that diffuses, where twice the steps are worth four moves."""

import math

import numpy as np

from ogive.arrays import Floats
from ogive.backends.gibbs.adaptation import steps
from ogive.backends.gibbs.chains import Chains
from ogive.backends.gibbs.moves.kernel import Kernel

_ANGLE = 1.7  # To turn the slowest parameters by.
_GROWTH = 1.4, 3  # At a time: less is not worth a trial.
_SLOWEST = 0.04  # The share of the parameters to judge by. One alone would be mostly noise.
_OVER_BUDGET = 6  # They may pass the bound on a draw's cost so far: thinning would cost more.


def lengthen(chains: Chains, kernel: Kernel, draws: Floats) -> Floats:
    """Take more steps for as long as it pays. Takes and returns draws at the tuning in force."""
    own = kernel.blocks.parameters[:, 0]
    variance = draws[..., own].var(axis=(0, 1))
    while kernel.steps[0] > 1:
        before, cost = (kernel.steps, kernel.step_size, kernel.lengthening), chains.cost
        angle = math.acos(_autocorrelation(draws[..., own], variance))
        affordable = _OVER_BUDGET * steps.headroom(chains)
        growth = min(_ANGLE / angle, _GROWTH[1], affordable, steps.LONGEST / kernel.steps[0])
        if growth < _GROWTH[0]:
            break
        kernel.steps = np.round(kernel.steps * growth).astype(int)
        kernel.lengthening *= growth
        later = steps.adapt_step_sizes(chains, steps.BATCHES + 1)
        # A slow run has not seen the whole spread, so both are held against the same one.
        variance = np.concatenate([draws, later], axis=1)[..., own].var(axis=(0, 1))
        old, new = (_autocorrelation(each[..., own], variance) for each in (draws, later))
        if (1 - new) / (1 + new) / chains.cost < (1 - old) / (1 + old) / cost:
            kernel.steps, kernel.step_size, kernel.lengthening = before
            chains.apply_tuning()
            break
        draws = later
    return draws


def _autocorrelation(draws: Floats, variance: Floats) -> float:
    """At lag 1, of the slowest parameters."""
    jumps = np.sort(np.mean(np.diff(draws, axis=1) ** 2, axis=(0, 1)) / (variance + 1e-300))
    return float(np.clip(1 - jumps[: math.ceil(_SLOWEST * len(jumps))].mean() / 2, 0, 1 - 1e-9))
