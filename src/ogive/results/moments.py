"""Posterior means, SDs and intervals of many quantities at once."""

import numpy as np
import pandas as pd

from ogive.arrays import Floats, chunks
from ogive.errors import ModelError
from ogive.results.threads import in_threads

COLUMNS = ["mean", "sd", "lower", "upper"]


def check_interval(interval: float) -> None:
    if not (isinstance(interval, float) and 0 < interval < 1):
        raise ModelError(f"Give `interval` as a share between 0 and 1, not {interval!r}.")


def moments(draws: Floats, interval: float) -> Floats:
    """[quantity, COLUMNS] from draws [draw, quantity]. The interval has equal tails."""
    check_interval(interval)
    at = (len(draws) - 1) * np.array([1 - interval, 1 + interval]) / 2
    below, above = np.floor(at).astype(int), np.ceil(at).astype(int)

    def work(part: slice) -> Floats:
        ordered = np.array(draws[:, part].T, float, order="C")
        ordered.sort()  # Quicker than np.quantile's selection.
        ends = ordered[:, below] + (at - below) * (ordered[:, above] - ordered[:, below])
        return np.column_stack([ordered.mean(axis=1), ordered.std(axis=1, ddof=1), ends])

    parts = chunks(draws.shape[1], len(draws), 128_000)
    return np.vstack([np.empty((0, 4)), *in_threads(work, parts)])


def moments_table(draws: Floats, index: pd.Index, interval: float) -> pd.DataFrame:
    return pd.DataFrame(moments(draws, interval), index, COLUMNS)
