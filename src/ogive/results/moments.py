"""Posterior means, SDs and intervals of many quantities at once."""

import math

import numpy as np

from ogive._runtime.threads import in_threads
from ogive.arrays import Floats, chunks
from ogive.errors import ModelError

COLUMNS = ["mean", "sd", "lower", "upper"]


def check_interval(interval: float) -> None:
    if not (isinstance(interval, float) and 0 < interval < 1):
        raise ModelError(f"Give `interval` as a share between 0 and 1, not {interval!r}.")


def moments(draws: Floats, interval: float) -> Floats:
    """[quantity, COLUMNS] from draws [draw, quantity]. The interval has equal tails."""
    check_interval(interval)
    count, size = draws.shape
    at = (count - 1) * np.array([1 - interval, 1 + interval]) / 2

    def work(part: slice) -> Floats:
        own = np.array(draws[:, part].T, float, order="C")
        mean, ends, done = own.mean(axis=1), [], 0
        for place in at:  # NumPy is several times quicker at one rank than at a list of them.
            below, above = math.floor(place), math.ceil(place)
            own[:, done:].partition(below - done)
            low, high = own[:, below], own[:, above:].min(axis=1)
            ends.append(low + (place - below) * (high - low))
            done = below
        own -= mean[:, None]
        sd = np.sqrt(np.einsum("qd,qd->q", own, own) / (count - 1))
        return np.column_stack([mean, sd, *ends])

    parts = chunks(size, count, 128_000)
    return np.vstack([np.empty((0, 4)), *in_threads(work, parts)])
