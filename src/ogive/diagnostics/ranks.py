"""Ranks of many series at once, as normal scores.

Unsigned indices spare Numba's test for negative ones, which is much of the cost of these loops.
"""

from functools import lru_cache

import numpy as np
from scipy.special import ndtr, ndtri

from ogive._runtime.compiling import inner, kernel
from ogive.arrays import Bools, Floats, Ints

_BITS = 11  # In each of the radix sort's two digits.
_DIGITS = 1 << _BITS


def normal_scores(rows: Floats) -> tuple[Floats, Floats, Floats]:
    """Each row sorted; its ranks as normal scores; and those of its distances from the median."""
    rows, size = np.ascontiguousarray(rows, float), rows.shape[1]
    ordered, scores, folded = np.empty((3, *rows.shape))
    orders, failed = np.empty(rows.shape, np.uint32), np.empty(len(rows), bool)
    work, starts = np.empty((2, size), np.uint32), np.empty((2, _DIGITS), np.uint32)
    _sort(rows, rows.min(axis=1), rows.max(axis=1), work, starts, orders, ordered, failed)
    if failed.any():
        orders[failed], ordered[failed] = np.argsort(rows[failed]), np.sort(rows[failed])
    with np.errstate(invalid="ignore"):
        median = (ordered[:, (size - 1) // 2] + ordered[:, size // 2]) / 2
        distances = np.abs(ordered - median[:, None]).view(np.int64)  # Quicker to compare as bits.
    _rank(ordered, distances, orders, _score_table(size), np.empty(size), work, scores, folded)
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
def _sort(
    rows: Floats,
    least: Floats,
    most: Floats,
    work: Ints,
    starts: Ints,
    orders: Ints,
    ordered: Floats,
    failed: Bools,
) -> None:
    """A radix sort of the rounded values, finished by insertion: a third of argsort's time.

    A row fails if it is not finite, or if an outlier makes the rounding too coarse.
    """
    size, keys, half_sorted, low, high = rows.shape[1], work[0], work[1], starts[0], starts[1]
    for series in range(len(rows)):
        row, order, x = rows[series], orders[series], ordered[series]
        origin, scale = least[series], (_DIGITS**2 - 1) / (most[series] - least[series])
        failed[series] = not 0 < scale < np.inf
        if failed[series]:
            continue
        for digit in range(_DIGITS):
            low[digit] = high[digit] = 0
        for at in range(size):
            keys[at] = key = np.uint32((row[at] - origin) * scale)
            low[np.uint32(key & (_DIGITS - 1))] += 1
            high[np.uint32(key >> _BITS)] += 1
        before_low = before_high = 0
        for digit in range(_DIGITS):
            low[digit], before_low = before_low, before_low + low[digit]
            high[digit], before_high = before_high, before_high + high[digit]
        for at in range(size):
            key = np.uint32(keys[at] & (_DIGITS - 1))
            half_sorted[low[key]] = at
            low[key] += 1
        for own in half_sorted:
            key = np.uint32(keys[own] >> _BITS)
            order[high[key]] = own
            high[key] += 1
        moves, top = 0, -np.inf
        for at in range(size):
            own = order[at]
            x[at] = value = row[own]
            if value >= top:
                top = value
            elif moves < 16 * size:
                place = at
                while place > 0 and x[place - 1] > value:
                    x[place], order[place], place = x[place - 1], order[place - 1], place - 1
                x[place], order[place], moves = value, own, moves + at - place
        failed[series] = moves >= 16 * size


@kernel
def _rank(
    ordered: Floats,
    distances: Ints,
    orders: Ints,
    table: Floats,
    rising: Floats,
    work: Ints,
    scores: Floats,
    folded: Floats,
) -> None:
    size, outward, bits = ordered.shape[1], work[0], rising.view(np.int64)
    for series in range(len(ordered)):
        order, distance = orders[series], distances[series]
        _score(ordered[series], order, table, work[1], scores[series])
        # The distances on each side of the median are already in order: merge, do not sort.
        low, high = np.uint64(0), np.uint64(size - 1)
        for at in range(size):
            left = np.uint64(distance[low] > distance[high])
            right, place = np.uint64(1) - left, np.uint64(size - 1 - at)
            taken = left * low + right * high
            bits[place], outward[place] = distance[taken], order[taken]
            low, high = low + left, high - right
        _score(rising, outward, table, work[1], folded[series])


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
