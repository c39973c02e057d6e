"""Hand-written, count-based NUTS programs with ogive's default priors.

Each module has `prepare(kind, arrays, variant)`, which compiles and returns
`sample(draws, seed) -> (values [chain, draw, parameter], divergences)`. They start where an
expert would, near the data's own quantiles, and warm up for half the usual time.
"""

import numpy as np
from scipy.special import logit, ndtri

CHAINS, WARMUP = 4, 500


def start_thresholds(kind, arrays):
    counts = np.bincount(arrays["y"], arrays["n"])
    return (logit if kind == "regression" else ndtri)(np.cumsum(counts)[:-1] / counts.sum())


def start_groups(counts):
    """Each histogram's mu and log sigma, from its shares below the two pinned thresholds."""
    below = np.cumsum(counts + 0.5, axis=1)
    z = ndtri(below[:, [0, 3]] / below[:, -1:])
    sigma = 3 / (z[:, 1] - z[:, 0])
    return 1.5 - sigma * z[:, 0], np.log(sigma)


def joined(arrays):
    return np.concatenate([np.reshape(a, (*a.shape[:2], -1)) for a in arrays], axis=-1)
