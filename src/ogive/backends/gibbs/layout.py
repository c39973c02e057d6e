"""The data as the sweep reads it.

A *record* is a row with a window of its categories: all of them if most have answers, and
otherwise one. A *segment* is a run of records with the same window, short enough to stay in the
CPU's first cache. Records without answers fill it out to whole lanes: that length is its *stride*.

The sweep's parameter vector is the canonical one with the known thresholds put back in, and then
one *spare* slot that stays 0, for rows at a factor's baseline.
"""

from typing import NamedTuple

import numpy as np

from ogive.arrays import Floats, Ints
from ogive.backends.gibbs.lanes import LANES, aligned, whole_lanes
from ogive.backends.gibbs.links import CODES
from ogive.models.design import Design

# Columns of Layout.segments. The window has EDGES thresholds from position FIRST, and holds the
# category under the first if BELOW is set and the one over the last if ABOVE is.
START, LENGTH, STRIDE, COUNTS, FIRST, EDGES, BELOW, ABOVE, SET_FIRST, SET_EDGES = range(10)
PREDICTOR, INDEX, X = range(3)  # Columns of Layout.terms; INDEX and X are -1 where there is none.
SCATTERED, IN_STEP = -1, -2  # In Layout.shared. In step: each record's is the next position.
WIDTH = 1024  # The most records times (thresholds + 2) in a segment, for up to 126 thresholds.
_LONG_RUN = 48  # Sorting by a factor pays if it leaves runs of about this many records.


class Layout(NamedTuple):
    link: int
    predictors: int  # 1 if sigma is always 1; 2; or 4 with the stable link's shapes.
    segments: Ints
    counts: Floats  # For each segment [category, record]; or Gaussian [n, mean, squares].
    offsets: Floats  # [predictor, record]
    terms: Ints
    places: Ints  # [indexed term, record]: a position in the parameter vector.
    x: Floats  # For each segment [numeric column, record].
    x_columns: int
    shared: Ints  # [segment, term]: the position that all its records use, if there is one.
    rows: Ints  # Each record's row of the Design.
    totals: Floats  # Each record's number of answers.


def spare_slot(design: Design) -> int:
    return design.threshold_slice.start + len(design.thresholds.known)


def canonical_positions(design: Design) -> Ints:
    """Where the canonical parameters lie in the sweep's vector."""
    start = design.threshold_slice.start
    return np.concatenate([np.arange(start), start + np.flatnonzero(design.thresholds.estimated)])


def lay_out(design: Design, tier: Ints, level: Ints) -> Layout:
    """Arrange the cells. `tier` and `level` are by row: a tier's records end up together."""
    rows, category, counts = _records(design)
    sets = design.thresholds.row_set[rows]
    run = (tier[rows] * len(design.thresholds.categories) + sets) * (len(counts[1]) + 2)
    run += category + 1
    for term in sorted(design.terms, key=lambda term: term.size):
        if term.index is not None and len(rows) > _LONG_RUN * term.size:
            finer = run * (term.size + 1) + term.index[rows]
            values, finer = np.unique(finer, return_inverse=True)
            run = finer if len(values) * _LONG_RUN <= len(rows) else run
    order = np.lexsort((level[rows], run))
    segments, order, flat, totals = _segments(
        design, run, category, sets, level[rows], order, counts
    )
    rows = rows[order]

    scaled = any(term.parameter == "scale" for term in design.terms + design.constants)
    predictors = 4 if design.link == "stable" else 2 if scaled or design.link == "gaussian" else 1
    terms = np.full((len(design.terms), 3), -1)
    shared = np.empty((len(segments), len(design.terms)), np.int64)
    index: list[Ints] = []
    x: dict[tuple[str, bytes], int] = {}
    for t, term in enumerate(design.terms):
        terms[t, PREDICTOR] = design.parameters.index(term.parameter)
        shared[:, t] = start = design.slices[term.name].start
        if term.x is not None:
            # A slope and its group effects share a column, which spares the cache.
            key = term.parameter, term.x[rows].astype(float).tobytes()
            terms[t, X] = x.setdefault(key, len(x))
        if term.index is not None and len(rows):
            own = np.where(term.index < term.size, start + term.index, spare_slot(design))[rows]
            low, high = (f.reduceat(own, segments[:, START]) for f in (np.minimum, np.maximum))
            varied = np.where(consecutive(own, segments), IN_STEP, SCATTERED)
            terms[t, INDEX], shared[:, t] = len(index), np.where(low == high, low, varied)
            index.append(own)
    columns = np.frombuffer(b"".join(column for _, column in x)).reshape(len(x), len(rows))
    return Layout(
        CODES.index(design.link),
        predictors,
        segments,
        _joined(flat),
        np.array([design.offset(p, rows) for p in design.parameters[:predictors]]),
        terms,
        np.array(index, np.uint32).reshape(len(index), len(rows)),
        _joined([columns[:, start : start + stride] for start, _, stride in segments[:, :3]]),
        len(x),
        shared,
        rows.astype(np.int64),
        totals,
    )


def consecutive(values: Ints, segments: Ints) -> Ints:
    """For each segment, whether its records' values rise one at a time."""
    breaks = np.cumsum(np.diff(values, prepend=values[:1]) != 1)
    return breaks[segments[:, START]] == breaks[segments[:, START] + segments[:, LENGTH] - 1]


def _records(design: Design) -> tuple[Ints, Ints, tuple[Floats, Floats]]:
    """Each record's row and category (-1 for all), with the lone counts and [category, whole]."""
    cells = design.cells
    if design.link == "gaussian":
        rows = np.flatnonzero(design.row_counts)
        n = np.maximum(design.row_counts, 1)
        mean = np.bincount(cells.row, cells.count * cells.y, design.rows) / n
        squares = np.bincount(
            cells.row, cells.count * (cells.y - mean[cells.row]) ** 2, design.rows
        )
        return rows, np.full(len(rows), -1), (np.empty(0), np.array([n, mean, squares])[:, rows])
    categories = design.thresholds.categories
    filled = np.bincount(cells.row, minlength=design.rows)
    whole = filled > 0.6 * categories[design.thresholds.row_set]
    joined = whole[cells.row]
    table = np.zeros((categories.max(), whole.sum()))
    table[cells.y[joined], (np.cumsum(whole) - 1)[cells.row[joined]]] = cells.count[joined]
    rows = np.concatenate([np.flatnonzero(whole), cells.row[~joined]])
    category = np.concatenate([np.full(table.shape[1], -1), cells.y[~joined]])
    return rows, category, (cells.count[~joined], table)


def _segments(
    design: Design,
    run: Ints,
    category: Ints,
    sets: Ints,
    level: Ints,
    order: Ints,
    counts: tuple[Floats, Floats],
) -> tuple[Ints, Ints, list[Floats], Floats]:
    """The segments, the records in their final order, each segment's counts, and the totals."""
    lone, table = counts
    segments, records, blocks, totals = [], [order[:0]], [], [np.empty(0)]
    position = used = 0
    for whole in np.split(order, np.flatnonzero(np.diff(run[order], prepend=-1)))[1:]:
        k, own_set = int(category[whole[0]]), sets[whole[0]]
        size = int(design.thresholds.categories[own_set]) - 1
        first = design.threshold_slice.start + int(design.thresholds.offsets[own_set])
        window = (first + max(k - 1, 0), 2 - (k == 0) - (k == size), k == 0, k == size)
        window = window if k >= 0 else (first, size, True, True)
        step = max(1, WIDTH // (window[1] + 2) // LANES) * LANES
        for low in range(0, len(whole), step):
            own = whole[low : low + step]
            n, stride = len(own), whole_lanes(len(own))
            if level[own[0]] < level[own[-1]] < level[own[0]] + n - 1:
                # Neighbours that add to the same total would wait for each other: shuffle them.
                own = own[np.argsort(np.arange(n) % (stride // LANES), kind="stable")]
            own = own[np.minimum(np.arange(stride), n - 1)]
            block = (
                lone[own - table.shape[1]][None]
                if k >= 0
                else table[: size + 1 if size else 3, own]
            )
            block[:, n:] = 0
            segments.append((position, n, stride, used, *window, first, size))
            records.append(own)
            blocks.append(block)
            totals.append(block.sum(axis=0) if size else block[0])
            position, used = position + stride, used + block.size
    packed = np.array(segments, np.int64).reshape(-1, 10)
    return packed, np.concatenate(records), blocks, np.concatenate(totals)


def _joined(blocks: list[Floats]) -> Floats:
    out = aligned(sum(block.size for block in blocks))
    return np.concatenate([np.empty(0), *blocks], axis=None, out=out)
