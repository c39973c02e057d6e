"""The normal surrogate for the move of the global block's pools."""

import numpy as np
from scipy.linalg import block_diag

from ogive.arrays import Floats
from ogive.backends.gibbs.adaptation.probing import Probed
from ogive.backends.gibbs.logdensity.target import Target
from ogive.backends.gibbs.moves.kernel import NO_POOLS, Kernel, Pools

_FEW_EFFECTS = 3  # Given no more than so many, their SD moves well enough;
_RELIABLE = 0.85  # and so it does if the data give each effect this share of its precision.


def fit_pools(kernel: Kernel, target: Target, found: Probed, positions: Floats) -> None:
    """Match the mean slope and curvature of all but the pools' own priors."""
    parameters, table = kernel.blocks.parameters[:, 0], target.priors.table
    is_own = (table["stop"] > 0) & (table["correlated"] == 0) & np.isin(table["start"], parameters)
    rows = np.flatnonzero(is_own)
    if not len(rows):
        return
    sizes = table["stop"][rows] - table["start"][rows]
    starts = np.cumsum(sizes) - sizes
    effects = np.concatenate([np.arange(table["start"][row], table["stop"][row]) for row in rows])
    pooled = np.searchsorted(parameters, effects)
    held = [*pooled, *(k for k, _ in kernel.sds)]
    others = np.delete(np.arange(len(parameters)), held)

    metric = kernel.metric[..., 0]
    directions = np.eye(len(parameters))[pooled]
    of_others = metric[others][:, others] + np.diag(found.precision[parameters[others]])
    directions[:, others] = -np.linalg.solve(of_others, metric[others][:, pooled]).T
    information = directions @ metric[:, pooled]
    gradient = np.nan_to_num(found.gradients[0, : len(parameters)], posinf=0, neginf=0)
    natural = directions @ gradient + found.pull[effects]
    natural += information @ positions[:, effects].mean(axis=0)

    spans = [slice(start, start + size) for start, size in zip(starts, sizes, strict=True)]
    values, vectors = zip(*(np.linalg.eigh(information[s, s]) for s in spans), strict=True)
    rotation, diagonal = block_diag(*vectors).T, np.maximum(np.concatenate(values), 0)
    information = rotation @ information @ rotation.T
    np.fill_diagonal(information, diagonal)
    reliability = diagonal / (diagonal + found.precision[effects])
    # The least known of a pool is its mean, which the SD's other move integrates out.
    if not any(
        s.stop - s.start > _FEW_EFFECTS and reliability[s][1:].mean() < _RELIABLE for s in spans
    ):
        kernel.pools = NO_POOLS
        return
    kernel.pools = Pools(
        number=len(rows),
        size=len(effects),
        priors=rows,
        starts=starts,
        basis=rotation @ np.eye(len(parameters))[pooled],
        directions=rotation @ directions,
        information=information,
        natural=rotation @ natural,
        proposed=np.zeros(len(rows)),
    )
