"""What a move touches: its *members*, which are parameters, and a range of segments.

A move copies its members out of the parameter vector, works on them side by side, and copies
them back. Its blocks share no member and no record.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ogive.arrays import Floats, Ints
from ogive.backends.gibbs.lanes import LANES, read, whole_lanes, write
from ogive.backends.gibbs.layout import Layout, consecutive
from ogive.backends.gibbs.native import Pointer, at, inline, routine, row
from ogive.backends.gibbs.priors import NORMAL, Priors


class Scopes(NamedTuple):
    """One padded row for each move; see `Scope`."""

    sizes: Ints
    members: Ints
    spans: Ints
    special: Ints
    member_block: Ints
    record_block: Ints
    in_step: Ints
    terms: Ints
    mean: Floats


class Scope(NamedTuple):
    size: int
    width: int  # The members are [width, block] own parameters, then the carried ones.
    blocks: int
    first: int  # Segments.
    last: int
    span_count: int
    special_count: int
    members: Pointer  # Positions in the parameter vector.
    spans: Pointer  # Triples: a start and a stop among the members, and 1 if they are neighbours.
    special: Pointer  # Which members have a prior that is not simply normal.
    member_block: Pointer
    record_block: Pointer
    in_step: Pointer  # For each segment, whether its records belong to consecutive blocks.
    terms: Pointer  # Whether each term, and last the thresholds, has a member.
    mean: Pointer  # Of each member's normal prior.


def scope_row(
    layout: Layout,
    priors: Priors,
    own: Ints,
    carried: Ints,
    carried_block: Ints,
    record_block: Ints,
    segments: Sequence[int],
) -> tuple[Sequence[float] | Floats, ...]:
    """One row of each field of `Scopes`."""
    members, (width, blocks) = np.concatenate([own.ravel(), carried]), own.shape
    starts = np.flatnonzero(np.diff(members, prepend=-2) != 1)
    long = np.diff(starts, append=len(members)) >= LANES
    kept = long | np.append(True, long[:-1])  # Short runs are merged, and copied one by one.
    spans = np.column_stack([starts[kept], np.append(starts[kept][1:], len(members)), long[kept]])
    special = np.flatnonzero(priors.kind[members] != NORMAL)
    return (
        [len(members), width, blocks, *segments, len(spans), len(special)],
        members,
        spans.ravel(),
        special,
        np.concatenate([np.tile(np.arange(blocks), width), carried_block]),
        record_block if blocks > 1 else [0],
        consecutive(record_block, layout.segments) if blocks > 1 else [0],
        np.bincount(priors.term[members], minlength=len(layout.terms) + 2) > 0,
        priors.mean[members],
    )


def stack_scopes(rows: Sequence[tuple[Sequence[float] | Floats, ...]]) -> Scopes:
    kinds = [np.int64, np.uint32, np.int64, *[np.uint32] * 5, float]
    return Scopes(*map(padded, zip(*rows, strict=True), kinds))


def padded(rows: Sequence[Sequence[float] | Floats], kind: type) -> Floats:
    """Rows of one length, with room to read whole lanes from anywhere in them."""
    result: Floats = np.zeros((len(rows), whole_lanes(max(map(len, rows))) + LANES), kind)
    for out, values in zip(result, rows, strict=True):
        out[: len(values)] = values
    return result


@inline
def scope_of(scopes: Scopes, m: int) -> Scope:
    sizes = row(scopes.sizes, m, 0)
    return Scope(
        sizes[0],
        sizes[1],
        sizes[2],
        sizes[3],
        sizes[4],
        sizes[5],
        sizes[6],
        row(scopes.members, m, 0),
        row(scopes.spans, m, 0),
        row(scopes.special, m, 0),
        row(scopes.member_block, m, 0),
        row(scopes.record_block, m, 0),
        row(scopes.in_step, m, 0),
        row(scopes.terms, m, 0),
        row(scopes.mean, m, 0),
    )


@routine
def _copy(
    count: int, spans: Pointer, members: Pointer, vector: Pointer, own: Pointer, back: bool
) -> None:
    for s in range(count):
        start, stop = spans[3 * s], spans[3 * s + 1]
        if spans[3 * s + 2]:
            there, here = at(vector, members[start]), at(own, start)
            source, out = (here, there) if back else (there, here)
            for i in range(0, stop - start - LANES, LANES):
                write(out, i, read(source, i))
            write(out, stop - start - LANES, read(source, stop - start - LANES))
        elif back:
            for i in range(start, stop):
                vector[members[i]] = own[i]
        else:
            for i in range(start, stop):
                own[i] = vector[members[i]]


@inline
def load(scope: Scope, vector: Pointer, own: Pointer) -> None:
    _copy(scope.span_count, scope.spans, scope.members, vector, own, np.bool_(False))


@inline
def store(scope: Scope, own: Pointer, vector: Pointer) -> None:
    _copy(scope.span_count, scope.spans, scope.members, vector, own, np.bool_(True))
