"""Pareto-smoothed importance sampling for leaving one answer out (Vehtari et al. 2024)."""

import math

import numpy as np
from numba import njit

from ogive.arrays import Floats

_kernel = njit(cache=True, nogil=True, error_model="numpy")


def k_limit(draws: int) -> float:
    """The Pareto k above which this many draws give an unreliable estimate."""
    return min(1 - 1 / math.log10(max(draws, 2)), 0.7)


def psis(log_p: Floats) -> tuple[Floats, Floats]:
    """Each cell's leave-one-out log probability and Pareto k, from log_p [cell, draw].

    Weights that are all but constant need no smoothing and get k = 0. Any others whose tail
    cannot be fitted are used as they are, and get k = inf.
    """
    cells, draws = log_p.shape
    tail = int(3 * math.sqrt(draws)) if draws > 225 else draws // 5
    ordered = np.partition(log_p, tail)
    ordered[:, : tail + 1].sort()
    least = ordered[:, :1]
    with np.errstate(all="ignore"):
        weights = np.exp(least - ordered)
        raw = np.ascontiguousarray(weights[:, tail::-1])  # Rising, from the cutoff to 1.
        smooth, k = raw[:, 1:].copy(), np.full(cells, np.inf)
        if tail >= 5:
            _smooth(raw, smooth, k)
        # Outside the tail, a weight times its probability is the same for every draw.
        changes = np.log(smooth) - (least - ordered[:, :tail][:, ::-1])
        changes[smooth == raw[:, 1:]] = 0.0
        top = changes.max(axis=1, initial=0.0)
        gained = (draws - tail) * np.exp(-top) + np.exp(changes - top[:, None]).sum(axis=1)
        total = weights[:, tail:].sum(axis=1) + smooth.sum(axis=1)
        elpd = least[:, 0] + top + np.log(gained / total)
    return np.where(least[:, 0] == -np.inf, -np.inf, elpd), k


@_kernel
def _smooth(raw: Floats, smooth: Floats, ks: Floats) -> None:
    """Replace each tail by the quantiles of its generalised Pareto fit (Zhang & Stephens 2009)."""
    size = smooth.shape[1]
    points = 30 + int(math.sqrt(size))
    x, grid, profile = np.empty(size), np.empty(points), np.empty(points)
    for cell in range(len(raw)):
        cutoff = raw[cell, 0]
        for at in range(size):
            x[at] = raw[cell, at + 1] - cutoff
        quartile = x[int(size / 4 + 0.5) - 1]
        if not quartile > 1e-150:
            ks[cell] = 0.0 if cutoff > 0.5 else np.inf
            continue
        best = -np.inf
        for at in range(points):
            grid[at] = 1 / x[-1] + (1 - math.sqrt(points / (at + 0.5))) / (3 * quartile)
            k = _mean_log(x, grid[at])
            profile[at] = size * (math.log(-grid[at] / k) - k - 1) if k != 0 else -np.inf
            best = max(best, profile[at])
        total = b = 0.0
        for at in range(points):
            weight = math.exp(profile[at] - best)
            total, b = total + weight, b + weight * grid[at]
        k = _mean_log(x, b / total)
        sigma = -k * total / b
        k = (size * k + 5) / (size + 10)  # A weak prior at 0.5.
        if sigma > 0 and k != 0:
            ks[cell] = k
            for at in range(size):
                excess = sigma * math.expm1(-k * math.log1p(-(at + 0.5) / size)) / k
                smooth[cell, at] = min(cutoff + excess, 1.0)


@_kernel
def _mean_log(x: Floats, b: float) -> float:
    """The mean of log(1 - b x), as a product: the logarithms would be most of the cost."""
    total, product = 0.0, 1.0
    for value in x:
        product *= 1 - b * value
        if not 1e-100 < product < 1e100:
            total, product = total + math.log(product), 1.0
    return (total + math.log(product)) / len(x)
