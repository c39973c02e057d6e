"""Chains with a known law, for the statistics that take plain arrays."""

import numpy as np
from scipy.signal import lfilter


def chains(seed, count=4, draws=1000, size=5, memory=0.0):
    """Stationary standard normal AR(1) chains: [chain, draw, parameter]."""
    noise = np.random.default_rng(seed).standard_normal((count, draws, size))
    noise[:, 1:] *= np.sqrt(1 - memory**2)
    return lfilter([1], [1, -memory], noise, axis=1)
