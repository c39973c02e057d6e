"""Between the coefficients and a segment's predictors: their change one way, their slopes back."""

import math

from ogive.backends.gibbs import layout as columns
from ogive.backends.gibbs.lanes import LANES, lanes, read, total, write
from ogive.backends.gibbs.layout import IN_STEP, SCATTERED, Layout
from ogive.backends.gibbs.native import Pointer, at, inline, routine, row


@inline
def spread(
    layout: Layout,
    s: int,
    moved: Pointer,
    change: Pointer,
    current: Pointer,
    trial: Pointer,
    steps: Pointer,
) -> None:
    """Set the trial table's predictors to the current ones plus the moved terms' change."""
    segment, shared = row(layout.segments, s, 0), row(layout.shared, s, 0)
    n, stride = segment[columns.LENGTH], segment[columns.STRIDE]
    x = at(layout.x, segment[columns.START] * layout.x_columns)
    for p in range(layout.predictors):
        # Coefficients that all the records share go first, in one pass over their columns.
        for c in range(-1, layout.x_columns):
            steps[c] = 0.0
        low, high = layout.x_columns, 0
        for t in range(len(layout.terms)):
            term = row(layout.terms, t, 0)
            if moved[t] and term[columns.PREDICTOR] == p and shared[t] >= 0:
                c = term[columns.X]
                steps[c] += change[shared[t]]
                low, high = (min(low, c), max(high, c + 1)) if c >= 0 else (low, high)
        for i in range(0, stride, LANES):
            value = read(current, p * stride + i) + steps[-1]
            for c in range(low, high):
                value += steps[c] * read(x, c * stride + i)
            write(trial, p * stride + i, value)
    for t in range(len(layout.terms)):
        term = row(layout.terms, t, 0)
        if not moved[t] or shared[t] >= 0:
            continue
        index = row(layout.places, term[columns.INDEX], segment[columns.START])
        out, column = at(trial, term[columns.PREDICTOR] * stride), at(x, term[columns.X] * stride)
        if shared[t] == SCATTERED:
            for i in range(n):
                out[i] += change[index[i]] * (column[i] if term[columns.X] >= 0 else 1.0)
        else:
            own = at(change, index[0])
            for i in range(n):
                out[i] += own[i] * (column[i] if term[columns.X] >= 0 else 1.0)


@inline
def gather(
    layout: Layout, s: int, moved: Pointer, by_predictor: Pointer, slope: Pointer, sums: Pointer
) -> None:
    """Add to `slope` the segment's derivative in each coefficient of the moved terms."""
    segment, shared = row(layout.segments, s, 0), row(layout.shared, s, 0)
    n, stride = segment[columns.LENGTH], segment[columns.STRIDE]
    x = at(layout.x, segment[columns.START] * layout.x_columns)
    for c in range(layout.x_columns):
        sums[c] = math.nan
    for t in range(len(layout.terms)):
        term = row(layout.terms, t, 0)
        if not moved[t]:
            continue
        c, values = term[columns.X], at(by_predictor, term[columns.PREDICTOR] * stride)
        index, column = (
            row(layout.places, term[columns.INDEX], segment[columns.START]),
            at(x, c * stride),
        )
        if c < 0:
            collect(n, values, slope, shared[t], index)
        elif shared[t] >= 0:
            sums[c] = _dot(stride, values, column) if math.isnan(sums[c]) else sums[c]
            slope[shared[t]] += sums[c]
        else:
            for i in range(n):
                slope[index[i]] += values[i] * column[i]


@inline
def _dot(stride: int, a: Pointer, b: Pointer) -> float:
    even = odd = lanes(0.0)
    for i in range(0, stride, LANES):  # Two sums take turns, so that neither waits.
        even, odd = odd, even + read(a, i) * read(b, i)
    return total(even + odd)


@routine
def collect(n: int, values: Pointer, vector: Pointer, shared: int, index: Pointer) -> None:
    """vector[index] += values, where `shared` describes the index as in Layout.shared."""
    if shared == SCATTERED:
        for i in range(n):
            vector[index[i]] += values[i]
    elif shared == IN_STEP:
        own = at(vector, index[0])
        for i in range(n):
            own[i] += values[i]
    else:
        sums = lanes(0.0)
        for i in range(0, n, LANES):
            sums += read(values, i)
        vector[shared] += total(sums)
