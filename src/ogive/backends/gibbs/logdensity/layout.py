"""The data as the sweep reads it.

A *record* is a row with a window of its categories: all of them if most have answers, and
otherwise one. A *segment* is a run of records with the same window, short enough to stay in the
CPU's first cache. Records without answers fill it out to whole vectors.
"""

from typing import NamedTuple

import numpy as np

from ogive.arrays import Bools, Floats, Ints
from ogive.backends.gibbs.logdensity.bins import MANY_CATEGORIES
from ogive.backends.gibbs.logdensity.links import CODES
from ogive.backends.gibbs.logdensity.slots import Slots
from ogive.backends.gibbs.simd.compiler import inline
from ogive.backends.gibbs.simd.pointers import Record, aligned
from ogive.backends.gibbs.simd.vector import VECTOR, whole_vectors
from ogive.models.design import Design, Term

_FAMILIES = {"cumulative": 0, "gaussian": 0, "sequential": 1, "adjacent": 2}
CUMULATIVE, SEQUENTIAL, ADJACENT = range(3)
_SEGMENT = np.dtype(
    [
        ("start", int),  # Its first record.
        ("length", int),  # Without the filler records,
        ("stride", int),  # and with them.
        ("counts", int),  # Where its own begin in Layout.counts.
        ("category", int),  # Its records' only one, or -1.
        ("first", int),  # The position of the window's first threshold, or SCATTERED,
        ("edges", int),  # and its number of thresholds.
        ("below", int),  # 1 if the window holds the category under its first threshold,
        ("above", int),  # and the one over its last.
        ("set_first", int),  # As `first` and `edges`, for the whole set of thresholds.
        ("set_edges", int),
    ]
)
# A term's predictor, its row of Layout.indices and its first column of Layout.x, or -1 where it has
# none; and the coefficients that all the records use, each with a column, which as a rule is one.
_TERM = np.dtype([("predictor", int), ("index", int), ("column", int), ("columns", int)])
SCATTERED, CONSECUTIVE = -1, -2  # In Layout.shared, where the records use different positions,
ABSENT = -3  # or have an x of 0.
_FEW_LEVELS = 8  # A column for each of so many costs less than to look each record's up.
_SEGMENT_FLOATS = 1024  # Records times (thresholds + 2), for which the scratch fits the cache.
# In the cost of one record's column: of looking its coefficient up, and of one more segment.
_LOOKUP_COST, _SEGMENT_COST = 5, 400
_RARE_CATEGORY = 64  # Of many categories, those with fewer records share their segments.
_MOSTLY_FILLED = 0.6  # With this share of its categories answered, a row is one record.


class Layout(NamedTuple):
    family: int
    link: int
    predictors: int  # 1 if sigma is always 1. Or 2, and the link's shapes or the shifts of cs().
    most_edges: int  # Of any window, those of the expected information included.
    segments: Record
    counts: Floats  # For each segment [category, record]; or Gaussian [n, mean, squares].
    offsets: Floats  # [predictor, record]
    terms: Record
    indices: Ints  # [indexed term, record]: a position in the parameter vector.
    x: Floats  # For each segment [numeric column, record].
    x_columns: int
    shared: Ints  # [segment, term]: the position that all its records use, if there is one.
    rows: Ints  # Each record's row of the Design.
    first_edges: Ints  # The position of each record's first threshold, if it has just two.
    totals: Floats  # Each record's number of answers.


class _Records(NamedTuple):
    """First those with all their categories, then those with one."""

    rows: Ints
    category: Ints  # -1 for all.
    table: Floats  # The counts [category, record] of the first kind,
    single: Floats  # and those of the second.
    rare: Bools | bool = False


@inline
def edges_of(family: int, category: int, size: int) -> tuple[int, int]:
    """The first of a set's thresholds that a category depends on, and how many. -1 is for all."""
    if category < 0 or family == ADJACENT:
        return 0, size
    if family == SEQUENTIAL:
        return 0, min(category + 1, size)
    return max(category - 1, 0), 2 - int(category == 0) - int(category == size)


def lay_out(design: Design, slots: Slots, tier: Ints, level: Ints) -> Layout:
    """Arrange the cells. `tier` and `level` are by row: a tier's records end up together."""
    records = _records(design)
    run = _runs(design, records, tier[records.rows])
    segments, order, counts, totals = _segments(design, slots, records, run, level[records.rows])
    rows = records.rows[order]
    first_edges = design.thresholds.offsets[design.thresholds.row_set[rows]] + slots.thresholds

    scaled = any(term.parameter == "scale" for term in design.terms + design.constants)
    names = design.parameters + design.steps
    predictors = len(names) if names[2:] or scaled or design.link == "gaussian" else 1
    widest = segments["edges" if design.family.ordered else "set_edges"].max(initial=2)
    terms, shared, indices, x = _terms(design, slots, segments, rows)
    spans = segments[["start", "stride"]].tolist()
    return Layout(
        family=_FAMILIES[design.family.name],
        link=CODES.index(design.link),
        predictors=predictors,
        most_edges=int(widest),
        segments=segments,
        counts=_joined(counts),
        offsets=np.array([design.offset(p, rows) for p in names[:predictors]]),
        terms=terms,
        indices=indices,
        x=_joined([x[:, start : start + stride] for start, stride in spans]),
        x_columns=len(x),
        shared=shared,
        rows=rows.astype(np.int64),
        first_edges=(first_edges + np.maximum(records.category[order] - 1, 0)).astype(np.uint32),
        totals=totals,
    )


def positions_used(design: Design, slots: Slots, term: Term, rows: Ints) -> Ints:
    """The position of each row's coefficient."""
    start = slots.values[design.slices[term.name].start]
    if term.index is None:
        return np.full(len(rows), start)
    return np.where(term.index < term.size, start + term.index, slots.spare)[rows]


def _terms(
    design: Design, slots: Slots, segments: Record, rows: Ints
) -> tuple[Record, Ints, Ints, Floats]:
    """Layout's `terms`, `shared` and `indices`, and x as [column, record]."""
    names, starts = design.parameters + design.steps, segments["start"]
    terms = np.empty(len(design.terms), _TERM)
    shared = np.empty((len(segments), len(terms)), np.int64)
    indices, columns, known = list[Ints](), list[Floats](), dict[tuple[str, bytes], int]()
    for t, term in enumerate(design.terms):
        shared[:, t] = start = slots.values[design.slices[term.name].start]
        x, row = None if term.x is None else term.x[None, rows].astype(float), -1
        if term.index is not None and len(rows):
            index = positions_used(design, slots, term, rows)
            used = patterns(index, segments)
            if term.size <= _FEW_LEVELS and SCATTERED in used:
                x = (index == start + np.arange(term.size)[:, None]) * (1.0 if x is None else x)
            else:
                is_present = x is None or np.logical_or.reduceat(x[0] != 0, starts)
                shared[:, t], row = np.where(is_present, used, ABSENT), len(indices)
                indices.append(index)
        terms[t] = names.index(term.parameter), row, -1, 1
        if x is not None:
            # A slope and its group effects share a column, which spares the cache.
            column = known.setdefault((term.parameter, x.tobytes()), len(columns))
            terms[["column", "columns"]][t] = column, len(x)
            if column == len(columns):
                columns.extend(x)
    table = np.array(indices, np.uint32).reshape(len(indices), len(rows))
    return terms, shared, table, np.reshape(columns, (len(columns), len(rows)))


def patterns(index: Ints, segments: Record) -> Ints:
    """For each segment, the one value that its records have, or CONSECUTIVE or SCATTERED."""
    starts, breaks = segments["start"], np.cumsum(np.diff(index, prepend=index[:1]) != 1)
    is_rising = breaks[starts] == breaks[starts + segments["length"] - 1]
    low, high = np.minimum.reduceat(index, starts), np.maximum.reduceat(index, starts)
    return np.where(low == high, low, np.where(is_rising, CONSECUTIVE, SCATTERED)).astype(np.int64)


def _records(design: Design) -> _Records:
    cells = design.cells
    if design.link == "gaussian":
        rows, n = np.flatnonzero(design.row_counts), np.maximum(design.row_counts, 1)
        mean = np.bincount(cells.row, cells.count * cells.y, design.rows) / n
        residuals = cells.y - mean[cells.row]
        squares = np.bincount(cells.row, cells.count * residuals**2, design.rows)
        table = np.array([n, mean, squares])[:, rows]
        return _Records(rows, np.full(len(rows), -1), table, np.empty(0))
    categories = design.thresholds.categories
    filled = np.bincount(cells.row, minlength=design.rows)
    whole = filled > _MOSTLY_FILLED * categories[design.thresholds.row_set]
    if not design.family.ordered:  # Even one answer needs most of its row's thresholds.
        whole = filled > 1
    joined = whole[cells.row]
    table = np.zeros((categories.max(), whole.sum()))
    table[cells.y[joined], (np.cumsum(whole) - 1)[cells.row[joined]]] = cells.count[joined]
    rows = np.concatenate([np.flatnonzero(whole), cells.row[~joined]])
    category = np.concatenate([np.full(table.shape[1], -1), cells.y[~joined]])
    records = _Records(rows, category, table, cells.count[~joined])
    if categories.max() < MANY_CATEGORIES or not design.has_latent_score:
        return records
    sets = design.thresholds.row_set[rows]
    window = design.thresholds.offsets[sets] + 2 * sets + category + 1
    inner = (category > 0) & (category < categories[sets] - 1)
    return records._replace(rare=inner & (np.bincount(window)[window] < _RARE_CATEGORY))


def _runs(design: Design, records: _Records, tier: Ints) -> Ints:
    """A key for each record: by tier, then window, then the levels of small factors."""
    rows, thresholds = records.rows, design.thresholds
    run = tier * len(thresholds.categories) + thresholds.row_set[rows]
    run = run * (len(records.table) + 2) + np.where(records.rare, -2, records.category) + 2
    count = len(np.unique(run))
    # The smallest come last, as they can have columns instead.
    for term in sorted(design.terms, key=lambda term: (term.size <= _FEW_LEVELS, term.size)):
        if term.index is None:
            continue
        alike = sum(other.coding.factors == term.coding.factors for other in design.terms)
        saving = len(rows) * alike * min(term.size, _LOOKUP_COST)
        if saving > _SEGMENT_COST * (term.size - count):
            keys, finer = np.unique(run * (term.size + 1) + term.index[rows], return_inverse=True)
            if saving > _SEGMENT_COST * (len(keys) - count):
                run, count = finer, len(keys)
    return run


def _segments(
    design: Design, slots: Slots, records: _Records, run: Ints, level: Ints
) -> tuple[Record, Ints, list[Floats], Floats]:
    """The segments, the records in their final order, each segment's counts, and the totals."""
    order, thresholds = np.lexsort((level, run)), design.thresholds
    segments, placed, blocks, totals = [], [order[:0]], [], [np.empty(0)]
    start = used = 0
    for alike in np.split(order, np.flatnonzero(np.diff(run[order], prepend=-1)))[1:]:
        k, row_set = int(records.category[alike[0]]), thresholds.row_set[records.rows[alike[0]]]
        size = int(thresholds.categories[row_set]) - 1
        first = slots.thresholds + int(thresholds.offsets[row_set])
        lowest, edges = edges_of.py_func(_FAMILIES[design.family.name], k, size)
        is_shared = np.all(records.category[alike] == k)
        window = k, first + lowest if is_shared else SCATTERED, edges, k <= 0, k in (-1, size)
        longest = max(1, _SEGMENT_FLOATS // (edges + 2) // VECTOR) * VECTOR
        for low in range(0, len(alike), longest):
            chosen = alike[low : low + longest]
            n, stride = len(chosen), whole_vectors(len(chosen))
            if level[chosen[0]] < level[chosen[-1]] < level[chosen[0]] + n - 1:
                # Neighbours that add to the same total would wait for each other: shuffle them.
                chosen = chosen[np.argsort(np.arange(n) % (stride // VECTOR), kind="stable")]
            chosen = chosen[np.minimum(np.arange(stride), n - 1)]
            if k < 0:
                block = records.table[: size + 1 if size else None, chosen]
            else:
                block = records.single[chosen - records.table.shape[1]][None]
            block[:, n:] = 0
            segments.append((start, n, stride, used, *window, first, size))
            placed.append(chosen)
            blocks.append(block)
            totals.append(block.sum(axis=0) if size else block[0])
            start, used = start + stride, used + block.size
    return np.array(segments, _SEGMENT), np.concatenate(placed), blocks, np.concatenate(totals)


def _joined(blocks: list[Floats]) -> Floats:
    out = aligned(sum(block.size for block in blocks))
    return np.concatenate([np.empty(0), *blocks], axis=None, out=out)
