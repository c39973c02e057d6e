"""The data as the sweep reads it.

A *record* is a row with a window of its categories: all of them if most have answers, and
otherwise one. A *segment* is a run of records with the same window, short enough to stay in the
CPU's first cache. Within it every loop is over records, and so is vectorised.

The sweep's parameter vector is the canonical one with the known thresholds put back in, and then
one *spare* slot that stays 0, for rows at a factor's baseline.
"""

from typing import NamedTuple

import numpy as np

from ogive.arrays import Floats, Ints
from ogive.backends.gibbs.links import CODES
from ogive.models.design import Design

# Columns of Layout.segments. The window has EDGES thresholds from position FIRST, and holds the
# category under the first if BELOW is set and the one over the last if ABOVE is.
START, STOP, COUNTS, FIRST, EDGES, BELOW, ABOVE, SET_FIRST, SET_EDGES = range(9)
PREDICTOR, INDEX, X = range(3)  # Columns of Layout.terms; INDEX and X are -1 where there is none.
SCATTERED, IN_STEP = -1, -2  # In Layout.shared. In step: each record's is the next position.
WIDTH = 768  # The most records times (thresholds + 2) in a segment.
_LONG_RUN = 48  # Sorting by a factor pays if it leaves runs of about this many records.


class Layout(NamedTuple):
    link: int
    predictors: int  # 1 if sigma is always 1; 2; or 4 with the stable link's shapes.
    segments: Ints
    counts: Floats  # For each segment [category, record]; or Gaussian [n, mean, squares].
    offsets: Floats  # [predictor, record]
    terms: Ints
    places: Ints  # [indexed term, record]: a position in the parameter vector.
    x: Floats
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
    rows, category, sets = rows[order], category[order], sets[order]
    segments, flat, totals = _segments(design, run[order], category, sets, order, counts)

    scaled = any(term.parameter == "scale" for term in design.terms + design.constants)
    predictors = 4 if design.link == "stable" else 2 if scaled or design.link == "gaussian" else 1
    terms = np.full((len(design.terms), 3), -1)
    shared = np.empty((len(segments), len(design.terms)), np.int64)
    index: list[Ints] = []
    x: list[Floats] = []
    for t, term in enumerate(design.terms):
        terms[t, PREDICTOR] = design.parameters.index(term.parameter)
        shared[:, t] = start = design.slices[term.name].start
        if term.x is not None:
            terms[t, X] = len(x)
            x.append(term.x[rows])
        if term.index is not None and len(rows):
            own = np.where(term.index < term.size, start + term.index, spare_slot(design))[rows]
            low, high = (f.reduceat(own, segments[:, START]) for f in (np.minimum, np.maximum))
            varied = np.where(consecutive(own, segments), IN_STEP, SCATTERED)
            terms[t, INDEX], shared[:, t] = len(index), np.where(low == high, low, varied)
            index.append(own)
    return Layout(
        CODES.index(design.link),
        predictors,
        segments,
        flat,
        np.array([design.offset(p, rows) for p in design.parameters[:predictors]]),
        terms,
        np.array(index, np.uint32).reshape(len(index), len(rows)),
        np.array(x, float).reshape(len(x), len(rows)),
        shared,
        rows.astype(np.int64),
        totals,
    )


def consecutive(values: Ints, segments: Ints) -> Ints:
    """For each segment, whether its records' values rise one at a time."""
    breaks = np.cumsum(np.diff(values, prepend=values[:1]) != 1)
    return breaks[segments[:, START]] == breaks[segments[:, STOP] - 1]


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
    order: Ints,
    counts: tuple[Floats, Floats],
) -> tuple[Ints, Floats, Floats]:
    lone, table = counts
    starts = np.flatnonzero(np.diff(run, prepend=-1)).tolist()
    segments, flat, totals, used = [], [np.empty(0)], np.empty(len(run)), 0
    for start, stop in zip(starts, [*starts[1:], len(run)], strict=False):
        k, size = int(category[start]), int(design.thresholds.categories[sets[start]]) - 1
        first = design.threshold_slice.start + int(design.thresholds.offsets[sets[start]])
        window = (first + max(k - 1, 0), 2 - (k == 0) - (k == size), k == 0, k == size)
        window = window if k >= 0 else (first, size, True, True)
        step = WIDTH // (window[1] + 2)
        step -= step % 8 if step > 8 else 0  # Whole vectors leave no scalar remainder.
        for low in range(start, stop, step):
            own = order[low : min(low + step, stop)]
            block = lone[own - table.shape[1]][None] if k >= 0 else table[:, own]
            block = block[: size + 1] if size else block
            totals[low : low + len(own)] = block.sum(axis=0) if size else block[0]
            segments.append((low, low + len(own), used, *window, first, size))
            flat.append(block.ravel())
            used += block.size
    return np.array(segments, np.int64).reshape(-1, 9), np.concatenate(flat), totals
