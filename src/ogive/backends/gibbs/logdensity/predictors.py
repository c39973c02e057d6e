"""The linear map X from coefficients to a segment's predictors, and its transpose."""

import math

from ogive.backends.gibbs.logdensity.layout import CONSECUTIVE, SCATTERED, Layout
from ogive.backends.gibbs.logdensity.state import State
from ogive.backends.gibbs.simd.compiler import inline, routine
from ogive.backends.gibbs.simd.pointers import Pointer, at
from ogive.backends.gibbs.simd.vector import VECTOR, broadcast, load, store, vector_sum

_COLUMNS = 6  # To read side by side. More would push each other out of the cache.


@inline
def move_predictors(layout: Layout, state: State, s: int, moved: Pointer) -> None:
    """In segment s, trial predictors = current predictors + X change, over the `moved` terms."""
    segment, shared, change = layout.segments[s], at(layout.shared, s), state.change
    n, stride, x = segment.length, segment.stride, at(layout.x, segment.start * layout.x_columns)
    current, trial = at(state.tables, state.current[s]), at(state.tables, state.trial[s])
    steps = at(state.by_column, 1)  # Column -1 is the intercept's.
    for p in range(layout.predictors):
        # Coefficients that all the records share go first, in one pass over their columns.
        for c in range(-1, layout.x_columns):
            steps[c] = 0.0
        low, high = layout.x_columns, 0
        for t in range(len(layout.terms)):
            term = layout.terms[t]
            if moved[t] and term.predictor == p and shared[t] >= 0:
                steps[term.column] += change[shared[t]]
                if term.column >= 0:
                    low, high = min(low, term.column), max(high, term.column + 1)
        source, out, level = at(current, p * stride), at(trial, p * stride), steps[-1]
        for first in range(low, max(high, low + 1), _COLUMNS):
            for i in range(0, stride, VECTOR):
                value = load(source, i) + level
                for c in range(first, min(first + _COLUMNS, high)):
                    value += steps[c] * load(x, c * stride + i)
                store(out, i, value)
            source, level = out, 0.0
    for t in range(len(layout.terms)):
        if not moved[t] or shared[t] >= 0:
            continue
        term = layout.terms[t]
        index = at(at(layout.indices, term.index), segment.start)
        out, column = at(trial, term.predictor * stride), at(x, term.column * stride)
        has_column = term.column >= 0
        if shared[t] == SCATTERED:
            for i in range(n):
                out[i] += change[index[i]] * (column[i] if has_column else 1.0)
        else:
            changes = at(change, index[0])
            for i in range(n):
                out[i] += changes[i] * (column[i] if has_column else 1.0)


@inline
def add_score(layout: Layout, state: State, s: int, moved: Pointer, by_predictor: Pointer) -> None:
    """In segment s, score += X' by_predictor, over the `moved` terms."""
    segment, shared, score = layout.segments[s], at(layout.shared, s), state.score
    n, stride, x = segment.length, segment.stride, at(layout.x, segment.start * layout.x_columns)
    sums = state.by_column  # Terms that share a column share its sum.
    for c in range(layout.x_columns):
        sums[c] = math.nan
    for t in range(len(layout.terms)):
        if not moved[t]:
            continue
        term = layout.terms[t]
        c, values = term.column, at(by_predictor, term.predictor * stride)
        index, column = at(at(layout.indices, term.index), segment.start), at(x, c * stride)
        if c < 0:
            scatter_add(n, values, score, shared[t], index)
        elif shared[t] >= 0:
            if math.isnan(sums[c]):
                sums[c] = dot(stride, values, column)
            score[shared[t]] += sums[c]
        else:
            for i in range(n):
                score[index[i]] += values[i] * column[i]


@inline
def dot(stride: int, a: Pointer, b: Pointer) -> float:
    """It reads whole vectors, so one of the two must go on with zeros."""
    even = odd = broadcast(0.0)
    for i in range(0, stride, VECTOR):  # Two sums take turns, so that neither waits.
        even, odd = odd, even + load(a, i) * load(b, i)
    return vector_sum(even + odd)


@routine
def scatter_add(n: int, values: Pointer, out: Pointer, shared: int, index: Pointer) -> None:
    """out[index] += values, where `shared` describes the index as in Layout.shared."""
    if shared == SCATTERED:
        for i in range(n):
            out[index[i]] += values[i]
    elif shared == CONSECUTIVE:
        first = at(out, index[0])
        for i in range(n):
            first[i] += values[i]
    else:
        sums = broadcast(0.0)
        for i in range(0, n, VECTOR):
            sums += load(values, i)
        out[shared] += vector_sum(sums)
