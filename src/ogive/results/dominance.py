"""Which of the modes that a run's chains sit in holds the mass, as far as the draws can tell."""

import numpy as np

from ogive.arrays import Floats
from ogive.models.design import Design
from ogive.results.modes import height, modes_problem, separate_modes, thinned

# In the log of a mode's weight. Laplace's approximation errs by a little for each parameter.
_DECISIVE, _ERROR_OF_EACH = 8.0, 0.2
_MOST_CORRELATED = 40  # Parameters, whose covariance a short run can give.


def dominant_starts(design: Design, values: Floats) -> tuple[Floats, ...]:
    """A draw of each chain in the dominant mode, if other chains sit in modes of no weight."""
    if modes_problem(design, values) is None:
        return ()
    shared = np.ones(design.size, bool)
    for name in design.sd_positions:
        shared[design.slices[name]] = False
    weights = np.array([_log_weight(design, thinned(chain), shared) for chain in values])
    best = values[np.argmax(weights)]
    elsewhere = np.array([separate_modes(design, best, chain) is not None for chain in values])
    margin = _DECISIVE + _ERROR_OF_EACH * shared.sum() ** 0.5
    if not elsewhere.any() or not weights[elsewhere].max() < weights.max() - margin:
        return ()
    return tuple(values[~elsewhere, -1])


def _log_weight(design: Design, draws: Floats, shared: Floats) -> float:
    """The typical log density, plus the log of the volume that the draws fill."""
    own = draws[:, shared]
    with np.errstate(all="ignore"):
        log_volume = np.log(own.std(axis=0)).sum()
        if 1 < own.shape[1] <= _MOST_CORRELATED:
            log_volume += np.linalg.slogdet(np.corrcoef(own.T))[1] / 2
        return float(np.nan_to_num(height(design, draws).mean() + log_volume, nan=-np.inf))
