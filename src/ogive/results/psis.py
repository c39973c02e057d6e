"""Pareto-smoothed importance sampling for leaving one answer out (Vehtari et al. 2024)."""

import math

import numpy as np

from ogive._runtime.compiling import inner, kernel
from ogive.arrays import Floats


def k_limit(draws: int) -> float:
    """The Pareto k above which this many draws give an unreliable estimate."""
    return min(1 - 1 / math.log10(max(draws, 2)), 0.7)


def psis(log_p: Floats) -> tuple[Floats, Floats]:
    """Each cell's leave-one-out log probability and Pareto k, from log_p [cell, draw].

    Weights that are all but constant need no smoothing and get k = 0. Any others whose tail
    cannot be fitted are used as they are, and get k = inf.
    """
    least = log_p.min(axis=1)
    with np.errstate(all="ignore"):
        log_tail, rest = _largest(least[:, None] - log_p)
        raw, total = np.exp(log_tail), np.exp(rest).sum(axis=1)
        smooth, k = _smoothed(raw)
        # Outside the tail, a weight times its probability is the same for every draw.
        changes = np.where(smooth == raw[:, 1:], 0.0, np.log(smooth) - log_tail[:, 1:])
        top = changes.max(axis=1, initial=0.0)
        gained = rest.shape[1] * np.exp(-top) + np.exp(changes - top[:, None]).sum(axis=1)
        gain = top + np.log(gained / (total + smooth.sum(axis=1)))
    return np.where(least == -np.inf, -np.inf, least + gain), k


def psis_of_weights(weights: Floats) -> tuple[Floats, Floats]:
    """`psis(-log(weights))` for weights far from overflow, which need no logarithms."""
    tail, rest = _largest(weights)
    most = tail[:, -1]
    smooth, k = _smoothed(raw := tail / most[:, None])
    gained = rest.shape[1] + (smooth / raw[:, 1:]).sum(axis=1)
    return np.log(gained / (rest.sum(axis=1) + most * smooth.sum(axis=1))), k


def smoothed_weights(weights: Floats) -> Floats:
    """Weights [cell, draw], with their tails smoothed, and scaled to add up to 1."""
    tail = _largest(weights)[0]
    smooth = _smoothed(tail / tail[:, -1:])[0] * tail[:, -1:]
    largest = np.argpartition(weights, -tail.shape[1])[:, -smooth.shape[1] :]
    order = np.argsort(np.take_along_axis(weights, largest, 1))
    weights = weights.copy()
    np.put_along_axis(weights, np.take_along_axis(largest, order, 1), smooth, 1)
    return weights / weights.sum(axis=1, keepdims=True)


def _largest(values: Floats) -> tuple[Floats, Floats]:
    """Each row's cutoff and the tail above it, sorted; and the values that are not in the tail."""
    draws = values.shape[1]
    cutoff = draws - 1 - (int(3 * math.sqrt(draws)) if draws > 225 else draws // 5)
    ordered = np.partition(values, cutoff)
    return np.sort(ordered[:, cutoff:]), ordered[:, : cutoff + 1]


def _smoothed(raw: Floats) -> tuple[Floats, Floats]:
    """The smoothed tail and k, from weights that rise from the cutoff to 1."""
    smooth, k = raw[:, 1:].copy(), np.full(len(raw), np.inf)
    if (size := smooth.shape[1]) >= 5:
        points = 30 + int(math.sqrt(size))
        steps = (1 - np.sqrt(points / (np.arange(points) + 0.5))) / 3
        depths = -np.log1p(-(np.arange(size) + 0.5) / size)
        _smooth(raw[:, 1:] - raw[:, :1], raw[:, 0], steps, depths, np.empty((3, points)), smooth, k)
    return smooth, k


@kernel
def _smooth(
    excesses: Floats,
    cutoffs: Floats,
    steps: Floats,
    depths: Floats,
    work: Floats,
    smooth: Floats,
    ks: Floats,
) -> None:
    """Replace each tail by the quantiles of its generalised Pareto fit (Zhang & Stephens 2009)."""
    size, points, grid, profile, products = len(depths), len(steps), work[0], work[1], work[2]
    for cell in range(len(excesses)):
        x, cutoff = excesses[cell], cutoffs[cell]
        quartile = x[int(size / 4 + 0.5) - 1]
        if not quartile > 1e-150:
            ks[cell] = 0.0 if cutoff > 0.5 else np.inf
            continue
        for at in range(points):
            grid[at] = 1 / x[-1] + steps[at] / quartile
        # Each 1 - b x lies within this many orders of magnitude of 1.
        orders = 4 + math.log10(x[-1] / quartile)
        _mean_logs(x, grid, orders, products, profile)
        best = -np.inf
        for at in range(points):
            k = profile[at]
            profile[at] = size * (math.log(-grid[at] / k) - k - 1) if k != 0 else -np.inf
            best = max(best, profile[at])
        total = b = 0.0
        for at in range(points):
            weight = math.exp(profile[at] - best)
            total, b = total + weight, b + weight * grid[at]
        grid[0] = b / total
        _mean_logs(x, grid[:1], orders, products, profile)
        sigma = -profile[0] / grid[0]
        k = (size * profile[0] + 5) / (size + 10)  # A weak prior at 0.5.
        if sigma > 0 and k != 0:
            ks[cell] = k
            for at in range(size):
                smooth[cell, at] = min(cutoff + sigma / k * math.expm1(k * depths[at]), 1.0)


@inner
def _mean_logs(x: Floats, grid: Floats, orders: float, products: Floats, means: Floats) -> None:
    """The mean of log(1 - b x) for each b, as products: logarithms would be most of the cost."""
    run = int(300 / orders)  # So many factors cannot overflow.
    for at in range(len(grid)):
        means[at], products[at] = 0.0, 1.0
    for start in range(0, len(x), run):
        for value in x[start : start + run]:
            for at in range(len(grid)):
                products[at] *= 1 - grid[at] * value
        for at in range(len(grid)):
            means[at], products[at] = means[at] + math.log(products[at]) / len(x), 1.0
