"""The tuning of each set of blocks, and its packing into the arrays that the sweep reads."""

from dataclasses import dataclass

import numpy as np

from ogive.arrays import Floats, Ints
from ogive.backends.gibbs import layout as columns
from ogive.backends.gibbs.blocks import Blocks
from ogive.backends.gibbs.moves import Moves
from ogive.backends.gibbs.posterior import PRECISION, RATE, VALUE, U
from ogive.backends.gibbs.target import Matrix, Target, solve

# Past a quarter turn, successive draws are negatively correlated, which offsets rejections.
FULL_ANGLE = 1.9


@dataclass(eq=False)
class Tuning:
    """How one set of blocks moves. The last four fields are those of `Moves`."""

    blocks: Blocks
    angle: Floats  # Of one step, for each block.
    limit: Floats  # Of the angle.
    steps: Ints
    metric: Floats
    carry: Floats
    information: Floats
    base: Floats

    @classmethod
    def untuned(cls, blocks: Blocks) -> "Tuning":
        angle, none = np.full(blocks.own.shape[1], FULL_ANGLE), np.empty(0)
        return cls(blocks, angle, angle.copy(), np.ones(len(angle), int), none, none, none, none)

    def fit(self, target: Target, information: Matrix, centre: Floats) -> None:
        """Set the metric and the carry from the information and from the mean State vectors."""
        own, carried, block = self.blocks.own, self.blocks.carried, self.blocks.carried_block
        width, precision = len(own), centre[PRECISION]
        # Blocks share no record, so one direction can move the same parameter of them all.
        directions = np.zeros((target.size, width))
        directions[own, np.arange(width)[:, None]] = 1
        product = information @ directions
        self.metric = np.ascontiguousarray(product[own].transpose(0, 2, 1))
        self.information = information.diagonal()[carried]
        self.carry, self.base = np.empty((width, 0)), np.empty(0)
        if len(carried):
            inner = (information + target.diagonal(precision))[carried][:, carried]
            slopes = -solve(inner, product[carried])
            # The whole quadratic form, and not the Schur complement: it tolerates a rough solve.
            left = inner @ slopes + 2 * product[carried]
            if own.shape[1] == 1:
                change = (slopes.T @ left)[..., None]
            else:
                change = np.array(
                    [[np.bincount(block, a * b, own.shape[1]) for a in left.T] for b in slopes.T]
                )
            self.metric += (change + change.transpose(1, 0, 2)) / 2
            total = self.information + precision[carried]
            self.carry = slopes.T * total
            self.base = centre[U, carried] * total - np.sum(
                self.carry * centre[U][own][:, block], axis=0
            )
        for k, effects in self.sds(target):
            reliability = self.information[effects] / total[effects]
            of_log = np.sum(2 * reliability**2 + 0.2 * reliability * (1 - reliability)) + 1
            self.metric[k, k] += of_log * (centre[RATE, own[k, 0]] / centre[VALUE, own[k, 0]]) ** 2

    def sds(self, target: Target) -> list[tuple[int, Ints]]:
        """Each own parameter that is an SD, and where its effects are among the carried."""
        own, carried = self.blocks.own[:, 0], self.blocks.carried
        return [
            (int(np.argmax(own == sd)), np.flatnonzero((start <= carried) & (carried < stop)))
            for sd, start, stop in target.priors.pools.tolist()
            if stop and sd in own
        ]


def pack(target: Target, tunings: list[Tuning]) -> tuple[Moves, list[tuple[Tuning, Ints]]]:
    """The moves, and for each its tuning and which of the blocks it holds.

    The records are sorted by the first tuning's steps, so it alone can have a move for each number.
    """
    design, layout = target.design, target.layout
    term_of = np.full(target.size, len(design.terms) + 1)
    term_of[target.positions[design.threshold_slice]] = len(design.terms)
    for t, term in enumerate(design.terms):
        term_of[design.slices[term.name]] = t
    pooled = np.zeros(target.size, bool)
    for _, start, stop in target.priors.pools:
        pooled[start:stop] = True
    rows, parts = [], []
    for tuning in tunings:
        own, carried = tuning.blocks.own, tuning.blocks.carried
        record_block = tuning.blocks.row_block[layout.rows]
        segment_steps = tuning.steps[record_block[layout.segments[:, columns.START]]]
        sd = np.full(len(carried), -1)
        for k, effects in tuning.sds(target):
            sd[effects] = k
        for steps in np.unique(tuning.steps):
            chosen = np.flatnonzero(tuning.steps == steps)
            renumbered = np.cumsum(tuning.steps == steps) - 1
            members = np.concatenate([own[:, chosen].ravel(), carried])
            first, last = np.searchsorted(segment_steps, [steps, steps + 1])
            flags = pooled[own].any(), (sd >= 0).any()
            parts.append((tuning, chosen))
            rows.append(
                (
                    [len(own), len(chosen), len(members), first, last, steps, *flags],
                    members,
                    np.concatenate(
                        [np.tile(np.arange(len(chosen)), len(own)), tuning.blocks.carried_block]
                    ),
                    renumbered[record_block] if len(chosen) > 1 else [0],
                    np.bincount(term_of[members], minlength=len(design.terms) + 2) > 0,
                    tuning.metric[..., chosen].ravel(),
                    np.sin(tuning.angle[chosen]),
                    np.tan(tuning.angle[chosen] / 2),
                    tuning.carry.ravel(),
                    tuning.information,
                    tuning.base,
                    sd,
                )
            )
    kinds = [np.int64, *[np.uint32] * 4, *[float] * 6, np.int64]
    return Moves(*map(_padded, zip(*rows, strict=True), kinds)), parts


def _padded(rows: tuple[Floats, ...], kind: type) -> Floats:
    result: Floats = np.zeros((len(rows), max(map(len, rows))), kind)
    for out, values in zip(result, rows, strict=True):
        out[: len(values)] = values
    return result
