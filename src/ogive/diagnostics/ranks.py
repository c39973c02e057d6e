"""Ranks of many series at once, as normal scores.

Unsigned indices spare Numba's test for negative ones, which is much of the cost of these loops.
"""

from functools import lru_cache

import numpy as np
from scipy.special import ndtr, ndtri

from ogive._runtime.compiling import inner, kernel
from ogive.arrays import Floats, Ints


def normal_scores(rows: Floats) -> tuple[Floats, Floats, Floats]:
    """Each row sorted; its ranks as normal scores; and those of its distances from the median."""
    rows, size = np.ascontiguousarray(rows, float), rows.shape[1]
    ordered, scores, folded = np.empty((3, *rows.shape))
    orders = np.argsort(rows).view(np.uint64)
    scratch = np.empty(size), np.empty(size), np.empty(size, np.uint64), np.empty(size, np.uint64)
    _rank(rows, orders, _score_table(size), scratch, ordered, scores, folded)
    return ordered, scores, folded


def centre_and_spread(draws: Floats) -> tuple[Floats, Floats]:
    """Of each column: the median, and half the central 68% interval, which is a normal's SD."""
    at = np.round(ndtr([-1, 0, 1]) * (len(draws) - 1)).astype(int)
    low, median, high = np.sort(draws.T)[:, at].T
    with np.errstate(invalid="ignore"):
        return median, (high - low) / 2


@lru_cache(maxsize=4)
def _score_table(size: int) -> Floats:
    """Blom's scores of the ranks 1, 1.5, 2, ..., since ties share their mean rank."""
    return ndtri((np.arange(2, 2 * size + 1) / 2 - 0.375) / (size + 0.25))


@kernel
def _rank(
    rows: Floats,
    orders: Ints,
    table: Floats,
    scratch: tuple[Floats, Floats, Ints, Ints],
    ordered: Floats,
    scores: Floats,
    folded: Floats,
) -> None:
    distance, folded_values, folded_order, firsts = scratch
    size, bits = rows.shape[1], distance.view(np.int64)  # Quicker to compare than floats.
    for series in range(len(rows)):
        row, order, values = rows[series], orders[series], ordered[series]
        for at in range(size):
            values[at] = row[order[at]]
        _score(values, order, table, firsts, scores[series])
        median = (values[(size - 1) // 2] + values[size // 2]) / 2
        for at in range(size):
            distance[at] = abs(values[at] - median)
        # The distances on each side of the median are already in order: merge, do not sort.
        low, high = np.uint64(0), np.uint64(size - 1)
        for at in range(size):
            left = np.uint64(bits[low] > bits[high])
            right, place = np.uint64(1) - left, np.uint64(size - 1 - at)
            taken = left * low + right * high
            folded_values[place], folded_order[place] = distance[taken], order[taken]
            low, high = low + left, high - right
        _score(folded_values, folded_order, table, firsts, folded[series])


@inner
def _score(ordered: Floats, order: Ints, table: Floats, firsts: Ints, scores: Floats) -> None:
    """Without branches, because a Metropolis chain has ties at random."""
    first, last, previous = 0, len(ordered) - 1, np.nan
    for at in range(len(ordered)):
        first = max(first, at * (ordered[at] != previous))
        firsts[at], previous = first, ordered[at]
    for back in range(len(ordered)):
        place = np.uint64(len(ordered) - 1 - back)
        last = last if firsts[place] == first else len(ordered) - 1 - back
        first = firsts[place]
        scores[order[place]] = table[np.uint64(first + last)]
