"""The linear map X from coefficients to a segment's predictors, and its transpose."""

from ogive.backends.gibbs.logdensity.conditional import Conditional
from ogive.backends.gibbs.logdensity.layout import ABSENT, CONSECUTIVE, SCATTERED, Layout
from ogive.backends.gibbs.logdensity.state import State
from ogive.backends.gibbs.simd.compiler import inline, routine
from ogive.backends.gibbs.simd.pointers import Pointer, at
from ogive.backends.gibbs.simd.products import add_rows, row_products
from ogive.backends.gibbs.simd.vector import VECTOR, broadcast, load, store, vector_sum


@inline
def move_predictors(
    layout: Layout, state: State, s: int, given: Conditional, trial: Pointer
) -> None:
    """In segment s, trial predictors = current predictors + X change, over the members."""
    segment, shared, change = layout.segments[s], at(layout.shared, s), state.change
    n, stride, x = segment.length, segment.stride, at(layout.x, segment.start * layout.x_columns)
    current, steps = at(state.tables, state.current[s]), state.by_column
    for p in range(layout.predictors):
        # Coefficients that all the records share go first, in one pass over their columns.
        for c in range(0, layout.x_columns, VECTOR):
            store(steps, c, broadcast(0.0))
        low, high, level = layout.x_columns, 0, 0.0
        for r in range(given.term_count):
            term, position = layout.terms[given.terms[r]], shared[given.terms[r]]
            if term.predictor != p or position < 0:
                continue
            if term.column < 0:
                level += change[position]
            else:
                _add(given.columns[r], at(change, position), at(steps, term.column))
                low, high = min(low, term.column), max(high, term.column + given.columns[r])
        source, out = at(current, p * stride), at(trial, p * stride)
        for i in range(0, stride, VECTOR):
            store(out, i, load(source, i) + level)
        if low < high:
            add_rows(high - low, stride, stride, at(x, low * stride), at(steps, low), out)
    for r in range(given.term_count):
        term, pattern = layout.terms[given.terms[r]], shared[given.terms[r]]
        if pattern >= 0 or pattern == ABSENT:
            continue
        index = at(at(layout.indices, term.index), segment.start)
        out, column = at(trial, term.predictor * stride), at(x, term.column * stride)
        has_column = term.column >= 0
        if pattern == SCATTERED:
            for i in range(n):
                out[i] += change[index[i]] * (column[i] if has_column else 1.0)
        else:
            changes = at(change, index[0])
            for i in range(n):
                out[i] += changes[i] * (column[i] if has_column else 1.0)


@inline
def add_score(
    layout: Layout, state: State, s: int, given: Conditional, by_predictor: Pointer, score: Pointer
) -> None:
    """In segment s, score += X' by_predictor, over the members."""
    segment, shared = layout.segments[s], at(layout.shared, s)
    n, stride, x = segment.length, segment.stride, at(layout.x, segment.start * layout.x_columns)
    sums, products = state.by_column, state.scratch.probability
    for p in range(layout.predictors):
        low, high, values = layout.x_columns, 0, at(by_predictor, p * stride)
        for r in range(given.term_count):
            term, pattern = layout.terms[given.terms[r]], shared[given.terms[r]]
            if term.predictor != p or pattern == ABSENT:
                continue
            index = at(at(layout.indices, term.index), segment.start)
            if term.column < 0:
                scatter_add(n, values, score, pattern, index)
            elif pattern >= 0:
                low, high = min(low, term.column), max(high, term.column + given.columns[r])
            else:
                for i in range(0, stride, VECTOR):
                    store(products, i, load(values, i) * load(x, term.column * stride + i))
                scatter_add(n, products, score, pattern, index)
        if low >= high:
            continue
        row_products(high - low, stride, stride, at(x, low * stride), values, at(sums, low))
        for r in range(given.term_count):
            term, position = layout.terms[given.terms[r]], shared[given.terms[r]]
            if term.predictor == p and position >= 0 and term.column >= 0:
                _add(given.columns[r], at(sums, term.column), at(score, position))


@inline
def _add(n: int, values: Pointer, out: Pointer) -> None:
    whole = n - n % VECTOR
    for i in range(0, whole, VECTOR):
        store(out, i, load(out, i) + load(values, i))
    for i in range(whole, n):
        out[i] += values[i]


@routine
def scatter_add(n: int, values: Pointer, out: Pointer, pattern: int, index: Pointer) -> None:
    """out[index] += values, which are 0 for filler records. `pattern` is as in Layout.shared."""
    if pattern == SCATTERED:
        for i in range(0, n, 4):  # Indices first, since a load may wait for earlier stores.
            a, b, c, d = index[i], index[i + 1], index[i + 2], index[i + 3]
            out[a] += values[i]
            out[b] += values[i + 1]
            out[c] += values[i + 2]
            out[d] += values[i + 3]
    elif pattern == CONSECUTIVE:
        _add(n, values, at(out, index[0]))
    else:
        sums = broadcast(0.0)
        for i in range(0, n, VECTOR):
            sums += load(values, i)
        out[pattern] += vector_sum(sums)
