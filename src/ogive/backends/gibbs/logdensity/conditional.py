"""What the full conditional of some blocks depends on: its members, and a range of segments.

The *members* are the blocks' parameters [width, block], a single block's fine coordinates, and then
any non-centred parameters that move with them. A move gathers them from the parameter vector, works
on them side by side, and scatters them back. Its blocks share no member and no record.
"""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from ogive.arrays import Floats, Ints
from ogive.backends.gibbs.logdensity.covariance import coupled_pairs
from ogive.backends.gibbs.logdensity.layout import Layout, patterns
from ogive.backends.gibbs.logdensity.priors import NORMAL, Priors
from ogive.backends.gibbs.simd.compiler import inline, routine
from ogive.backends.gibbs.simd.pointers import Pointer, at
from ogive.backends.gibbs.simd.vector import VECTOR, load, store


@dataclass(frozen=True, eq=False)
class Blocks:
    """Sets of parameters that are independent of each other, given the rest."""

    parameters: Ints  # [width, block]: positions in the sweep's vector.
    row_block: Ints
    noncentred: Ints
    noncentred_block: Ints
    # Those of bins.py, whose metric is diagonal.
    fine: Ints = field(default_factory=lambda: np.empty(0, int))

    @classmethod
    def single(cls, rows: int, parameters: Ints, noncentred: Ints) -> Blocks:
        return cls(parameters[:, None], np.zeros(rows, int), noncentred, np.zeros_like(noncentred))


class Conditional(NamedTuple):
    size: int  # Members.
    width: int
    blocks: int
    dimension: int  # The members that are not non-centred.
    first: int  # Segments: the soft ones, if any, and from `stiff` on the others.
    stiff: int
    middle: int  # Where the second half begins, if they are worth sharing out; or else `last`.
    last: int
    members: Ints  # Positions in the parameter vector.
    span_count: int
    spans: Ints  # Triples: a start and a stop among the members, and 1 if they are neighbours.
    transformed_count: int
    transformed: Ints  # Which members have a prior that is not simply normal.
    member_block: Ints
    record_block: Ints
    block_pattern: Ints  # Of those in each segment, as in Layout.shared.
    term_count: int
    terms: Ints  # Those with members. One stands for a row of slopes that lie side by side,
    columns: Ints  # so many.
    moves_thresholds: bool
    prior_mean: Floats
    pair_count: int
    pairs: Ints  # Triples: two members that are coupled, and the slot of their coupling.


def new_conditional(layout: Layout, priors: Priors, blocks: Blocks, segments: range) -> Conditional:
    width, count = blocks.parameters.shape
    members = np.concatenate([blocks.parameters.ravel(), blocks.fine, blocks.noncentred])
    dimension = len(members) - len(blocks.noncentred)
    starts = np.flatnonzero(np.diff(members, prepend=-2) != 1)
    long = np.diff(starts, append=len(members)) >= VECTOR
    kept = long | np.append(True, long[:-1])  # Short runs are merged, and copied one by one.
    spans = np.column_stack([starts[kept], np.append(starts[kept][1:], len(members)), long[kept]])
    transformed = np.flatnonzero(priors.kind[members] != NORMAL)
    member_block = np.concatenate([np.arange(dimension) % count, blocks.noncentred_block])
    record_block = blocks.row_block[layout.rows]
    moved = np.unique(priors.term[members])
    terms, columns = _merged(layout, moved[moved < len(layout.terms)])
    place, pairs = np.full(len(priors.kind), -1), coupled_pairs(priors.covariances)
    place[members] = np.arange(len(members))
    pairs[:, :2] = place[pairs[:, :2]]
    pairs = pairs[pairs[:, 0] >= 0]  # A group's effects are members together, or not at all.
    return Conditional(
        size=len(members),
        width=width,
        blocks=count,
        dimension=dimension,
        first=segments.start,
        stiff=segments.start,
        middle=segments.stop,
        last=segments.stop,
        members=members.astype(np.uint32),
        span_count=len(spans),
        spans=spans,
        transformed_count=len(transformed),
        transformed=transformed.astype(np.uint32),
        member_block=member_block.astype(np.uint32),
        record_block=record_block.astype(np.uint32),
        block_pattern=patterns(record_block, layout.segments),
        term_count=len(terms),
        terms=terms,
        columns=columns,
        moves_thresholds=len(layout.terms) in moved,
        prior_mean=priors.mean[members],
        pair_count=len(pairs),
        pairs=pairs.astype(np.uint32),
    )


def _merged(layout: Layout, moved: Ints) -> tuple[Ints, Ints]:
    """Conditional's `terms` and `columns`."""
    if not len(layout.segments):
        return moved[:0], moved[:0]
    own, position = layout.terms[moved], layout.shared[0, moved]
    is_slope, width = (own["index"] < 0) & (own["column"] >= 0), own["columns"][:-1]
    follows = (np.diff(own["column"]) == width) & (np.diff(position) == width)
    follows &= is_slope[1:] & is_slope[:-1] & (np.diff(own["predictor"]) == 0)
    starts = np.flatnonzero(np.append(len(moved) > 0, ~follows))
    return moved[starts], np.add.reduceat(own["columns"], starts)


@routine
def _copy(
    count: int, spans: Pointer, members: Pointer, whole: Pointer, part: Pointer, back: bool
) -> None:
    for s in range(count):
        start, stop, neighbours = spans[3 * s], spans[3 * s + 1], spans[3 * s + 2]
        if neighbours:
            there, here, last = at(whole, members[start]), at(part, start), stop - start - VECTOR
            source, out = (here, there) if back else (there, here)
            for i in range(0, last, VECTOR):
                store(out, i, load(source, i))
            store(out, last, load(source, last))
        elif back:
            for i in range(start, stop):
                whole[members[i]] = part[i]
        else:
            for i in range(start, stop):
                part[i] = whole[members[i]]


@inline
def gather(given: Conditional, whole: Pointer, part: Pointer) -> None:
    """part = whole[members]"""
    _copy(given.span_count, given.spans, given.members, whole, part, np.bool_(False))


@inline
def scatter(given: Conditional, part: Pointer, whole: Pointer) -> None:
    """whole[members] = part"""
    _copy(given.span_count, given.spans, given.members, whole, part, np.bool_(True))


@routine
def sum_by_block(given: Conditional, start: int, stop: int, values: Pointer, out: Pointer) -> None:
    """Add members' values to their blocks: the blocks' parameters, the non-centred, or both."""
    n, dimension = given.blocks, given.width * given.blocks
    if n == 1:
        total = 0.0
        for i in range(start, stop):
            total += values[i]
        out[0] += total
        return
    for first in range(start, dimension, n):
        part = at(values, first)
        for b in range(n):
            out[b] += part[b]
    for i in range(dimension, stop):
        out[given.member_block[i]] += values[i]
