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
    ordered, tail = _least_first(log_p)
    least = ordered[:, 0]
    with np.errstate(all="ignore"):
        log_weights = least[:, None] - ordered
        rest = np.exp(log_weights[:, tail:])
        gain, k = _smoothed(log_weights[:, tail::-1], rest)
    return np.where(least == -np.inf, -np.inf, least + gain), k


def psis_of_probabilities(p: Floats) -> tuple[Floats, Floats]:
    """`psis(log(p))` for p far from underflow, with logarithms taken in the tail alone."""
    ordered, tail = _least_first(p)
    weights = ordered[:, :1] / ordered
    gain, k = _smoothed(np.log(weights[:, tail::-1]), weights[:, tail:])
    return np.log(ordered[:, 0]) + gain, k


def _least_first(values: Floats) -> tuple[Floats, int]:
    """Each row with its least values sorted at the front, and how many of them make the tail."""
    draws = values.shape[1]
    tail = int(3 * math.sqrt(draws)) if draws > 225 else draws // 5
    ordered = np.partition(values, tail)
    ordered[:, : tail + 1].sort()
    return ordered, tail


def _smoothed(log_tail: Floats, rest: Floats) -> tuple[Floats, Floats]:
    """The estimate less the least log probability, and k.

    `log_tail` has the largest log weights, rising from the cutoff to 0, and `rest` the other
    weights, the cutoff among them.
    """
    raw = np.ascontiguousarray(np.exp(log_tail))
    smooth, k = raw[:, 1:].copy(), np.full(len(raw), np.inf)
    if smooth.shape[1] >= 5:
        _smooth(raw, smooth, k)
    # Outside the tail, a weight times its probability is the same for every draw.
    changes = np.log(smooth) - log_tail[:, 1:]
    changes[smooth == raw[:, 1:]] = 0.0
    top = changes.max(axis=1, initial=0.0)
    gained = rest.shape[1] * np.exp(-top) + np.exp(changes - top[:, None]).sum(axis=1)
    return top + np.log(gained / (rest.sum(axis=1) + smooth.sum(axis=1))), k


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
