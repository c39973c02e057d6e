"""One pass of the likelihood over a move's segments, whose second half another core may take.

That half has sums of its own, and one piece of machine code whoever runs it. So the draws do not
depend on whether a helper came.
"""

from typing import NamedTuple

import numpy as np

from ogive.backends.gibbs.logdensity.conditional import Conditional
from ogive.backends.gibbs.logdensity.layout import SCATTERED, Layout
from ogive.backends.gibbs.logdensity.likelihood import evaluate_window
from ogive.backends.gibbs.logdensity.predictors import add_score, move_predictors, scatter_add
from ogive.backends.gibbs.logdensity.state import State, table_at
from ogive.backends.gibbs.logdensity.window import Window
from ogive.backends.gibbs.simd.compiler import inline, routine, spliced
from ogive.backends.gibbs.simd.pointers import Pointer, at, swap_if
from ogive.backends.gibbs.simd.vector import VECTOR, load, store

# The places on State.board: the stage of the second half, and then what that half is.
STAGE, MOVE, _MOVED, _WITH_LOGS = range(4)
IDLE, POSTED, _TAKEN, CLOSED = range(4)


class Pass(NamedTuple):
    first: int  # Segments.
    last: int
    moved: bool | np.bool_
    with_logs: bool | np.bool_
    score: Pointer  # What it adds to.
    gain: Pointer


@routine
def add_segments(layout: Layout, state: State, given: Conditional, task: Pass) -> None:
    """If the members have `moved`, this evaluates them. If not, it sums the current tables."""
    predictors = layout.predictors
    for s in range(task.first, task.last):
        segment = layout.segments[s]
        index = at(layout.first_edges, segment.start)
        n, stride, block = segment.length, segment.stride, at(given.record_block, segment.start)
        table = current = table_at(state.tables, state.current[s], predictors, stride)
        if task.moved:
            # Only a trajectory's end is kept. The rest can stay in the cache.
            trial = at(state.tables, state.trial[s]) if task.with_logs else state.passing
            table = table_at(trial, np.int64(0), predictors, stride)
            move_predictors(layout, state, s, given, trial)
            cuts, counts = at(state.value, max(segment.first, 0)), at(layout.counts, segment.counts)
            lowest, ends = segment.first - segment.set_first, (segment.below, segment.above)
            own = segment.first == SCATTERED, index
            extent = segment.category, lowest, segment.edges, *ends, *own
            window = Window(layout.family, layout.link, predictors, segment, cuts, *extent, counts)
            evaluate_window(window, table, state.scratch, task.with_logs)
        if task.with_logs:
            difference = state.scratch.probability
            for i in range(0, stride, VECTOR):
                store(difference, i, load(table.loglik, i) - load(current.loglik, i))
            scatter_add(n, difference, task.gain, given.block_pattern[s], block)
        add_score(layout, state, s, given, table.by_predictor, task.score)
        if given.moves_thresholds:
            for e in range(segment.edges):
                by_threshold = at(table.by_threshold, e * stride)
                scatter_add(n, by_threshold, at(task.score, e), segment.first, index)


@inline
def post_second_half(state: State, moved: bool, with_logs: bool) -> None:
    state.board[_MOVED], state.board[_WITH_LOGS] = moved, with_logs
    swap_if(state.board, IDLE, POSTED)


@spliced
def take_second_half(layout: Layout, state: State, given: Conditional) -> None:
    """For whoever has claimed it."""
    flags = state.board[_MOVED] > 0, state.board[_WITH_LOGS] > 0
    task = Pass(given.middle, given.last, *flags, state.second_score, state.second_gain)
    add_segments(layout, state, given, task)
    swap_if(state.board, _TAKEN, IDLE)


@inline
def claim(state: State) -> int:
    """Returns the stage that the second half was at. If POSTED, it is now the caller's."""
    return swap_if(state.board, POSTED, _TAKEN)


@spliced
def add_second_half(layout: Layout, state: State, given: Conditional, gain: Pointer) -> None:
    """Do it, unless a helper has begun to."""
    if claim(state) == POSTED:
        take_second_half(layout, state, given)
    while swap_if(state.board, IDLE, IDLE) != IDLE:
        pass
    _drain(state.size, state.second_score, state.score)
    _drain(given.blocks, state.second_gain, gain)


@routine
def _drain(n: int, sums: Pointer, out: Pointer) -> None:
    for i in range(n):
        out[i] += sums[i]
        sums[i] = 0.0
