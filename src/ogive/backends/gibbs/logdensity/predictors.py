"""The linear map X from coefficients to a segment's predictors, and its transpose."""

from ogive.backends.gibbs.logdensity.layout import ABSENT, CONSECUTIVE, SCATTERED, Layout
from ogive.backends.gibbs.logdensity.state import State
from ogive.backends.gibbs.simd.compiler import inline, routine
from ogive.backends.gibbs.simd.pointers import Pointer, at
from ogive.backends.gibbs.simd.products import add_rows, row_products
from ogive.backends.gibbs.simd.vector import VECTOR, broadcast, load, store, vector_sum


@inline
def move_predictors(layout: Layout, state: State, s: int, moved: Pointer, trial: Pointer) -> None:
    """In segment s, trial predictors = current predictors + X change, over the `moved` terms."""
    segment, shared, change = layout.segments[s], at(layout.shared, s), state.change
    n, stride, x = segment.length, segment.stride, at(layout.x, segment.start * layout.x_columns)
    current = at(state.tables, state.current[s])
    steps = at(state.by_column, 1)  # Column -1 is the intercept's.
    for p in range(layout.predictors):
        # Coefficients that all the records share go first, in one pass over their columns.
        for c in range(-1, layout.x_columns):
            steps[c] = 0.0
        low, high = layout.x_columns, 0
        for t in range(len(layout.terms)):
            term = layout.terms[t]
            if moved[t] and term.predictor == p and shared[t] >= 0:
                for k in range(term.columns):
                    steps[term.column + k] += change[shared[t] + k]
                if term.column >= 0:
                    low, high = min(low, term.column), max(high, term.column + term.columns)
        source, out, level = at(current, p * stride), at(trial, p * stride), steps[-1]
        for i in range(0, stride, VECTOR):
            store(out, i, load(source, i) + level)
        if low < high:
            add_rows(high - low, stride, stride, at(x, low * stride), at(steps, low), out)
    for t in range(len(layout.terms)):
        if not moved[t] or shared[t] >= 0 or shared[t] == ABSENT:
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
def add_score(
    layout: Layout, state: State, s: int, moved: Pointer, by_predictor: Pointer, score: Pointer
) -> None:
    """In segment s, score += X' by_predictor, over the `moved` terms."""
    segment, shared = layout.segments[s], at(layout.shared, s)
    n, stride, x = segment.length, segment.stride, at(layout.x, segment.start * layout.x_columns)
    sums = state.by_column
    for p in range(layout.predictors):
        low, high, values = layout.x_columns, 0, at(by_predictor, p * stride)
        for t in range(len(layout.terms)):
            term = layout.terms[t]
            if not moved[t] or term.predictor != p or shared[t] == ABSENT:
                continue
            index = at(at(layout.indices, term.index), segment.start)
            if term.column < 0:
                scatter_add(n, values, score, shared[t], index)
            elif shared[t] >= 0:
                low, high = min(low, term.column), max(high, term.column + term.columns)
            else:
                column = at(x, term.column * stride)
                for i in range(n):
                    score[index[i]] += values[i] * column[i]
        if low >= high:
            continue
        row_products(high - low, stride, stride, at(x, low * stride), values, at(sums, low))
        for t in range(len(layout.terms)):
            term = layout.terms[t]
            if moved[t] and term.predictor == p and shared[t] >= 0 and term.column >= 0:
                for k in range(term.columns):
                    score[shared[t] + k] += sums[term.column + k]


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
