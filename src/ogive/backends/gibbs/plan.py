"""The tuning of each set of blocks, and its packing into the arrays that the sweep reads."""

from dataclasses import dataclass

import numpy as np

from ogive.arrays import Floats, Ints
from ogive.backends.gibbs import layout as columns
from ogive.backends.gibbs.blocks import Blocks
from ogive.backends.gibbs.moves import Moves
from ogive.backends.gibbs.posterior import PRECISION, RATE, VALUE, U
from ogive.backends.gibbs.scopes import Scopes, padded, scope_row, stack_scopes
from ogive.backends.gibbs.target import Matrix, Target

# Past a quarter turn, successive draws are negatively correlated, which offsets rejections.
# Much further, and means would go on gaining at the cost of SDs and intervals.
FULL_ANGLE = 2.0


@dataclass(eq=False)
class Tuning:
    """How one set of blocks moves. The last four fields are those of `Moves`."""

    blocks: Blocks
    angle: Floats  # Of one step, for each block.
    limit: Floats  # Of the angle.
    steps: Ints
    short: int  # The percentage of moves that take a short step.
    metric: Floats
    carry: Floats
    information: Floats
    base: Floats

    @classmethod
    def untuned(cls, blocks: Blocks) -> "Tuning":
        angle, none = np.full(blocks.own.shape[1], FULL_ANGLE), np.empty(0)
        return cls(blocks, angle, angle.copy(), np.ones(len(angle), int), 4, none, none, none, none)

    def fit(self, target: Target, information: Matrix, centre: Floats, points: Floats) -> None:
        """Set the metric and the carry, from the mean State vectors and some typical points u.

        The expected `information` is safely positive, but blind to the answers themselves. The
        curvature observed at the points corrects it, within bounds.
        """
        own, carried, block = self.blocks.own, self.blocks.carried, self.blocks.carried_block
        width, precision, diagonal = len(own), centre[PRECISION], information.diagonal()
        sds = self.sds(target)
        # Blocks share no record, so one direction can move the same parameter of them all.
        lengths = (diagonal[own] + precision[own] + 1e-300) ** -0.5
        lengths[[k for k, _ in sds]] = 0
        directions = np.zeros((target.size, width))
        directions[own, np.arange(width)[:, None]] = lengths
        lengths[lengths == 0] = np.inf
        self.information, self.carry = diagonal[carried], np.empty((width, 0))
        total = self.information + precision[carried]
        if len(carried):
            solve = target.solver((information + target.diagonal(precision))[carried][:, carried])
            directions[carried] = -solve((information @ directions)[carried])
            if target.layout.predictors > 1:  # How a sigma moves each mu depends on its answers.
                missed = target.curvature(points, directions) + precision[:, None] * directions
                directions[carried] -= solve(missed[carried])
            self.carry = directions[carried].T / lengths[:, block] * total
        moved = np.sum(self.carry * centre[U][own][:, block], axis=0)
        self.base = centre[U, carried] * total - moved

        def along(product: Floats) -> Floats:
            """The quadratic form of each block's directions, with the carried ones' priors."""
            form = product[own].transpose(0, 2, 1) / lengths
            left = directions[carried].T / lengths[:, block]
            right = (product + precision[:, None] * directions)[carried].T / lengths[:, block]
            if own.shape[1] == 1:
                return form + (left @ right.T)[..., None]
            return form + [[np.bincount(block, a * b, own.shape[1]) for b in right] for a in left]

        self.metric = along(information @ directions)
        observed = along(target.curvature(points, directions))
        for k, effects in sds:
            reliability = self.information[effects] / total[effects]
            of_log = np.sum(2 * reliability**2 + 0.2 * reliability * (1 - reliability)) + 1
            j, observed[k] = own[k, 0], 0
            guess = diagonal[j] + of_log * (centre[RATE, j] / centre[VALUE, j]) ** 2
            self.metric[k, k] = observed[k, k] = guess
        self.correct(precision, observed)

    def root(self, precision: Floats) -> Floats:
        """A square root [block, width, width] of each whole metric."""
        whole = (
            self.metric.transpose(2, 0, 1)
            + np.eye(len(self.metric)) * precision[self.blocks.own].T[:, None]
        )
        size = np.sqrt(np.abs(np.einsum("bkk->bk", whole)))[..., None]
        values, vectors = np.linalg.eigh(whole / size / size.mT)
        return size * vectors * np.sqrt(np.maximum(values, 1e-14))[:, None]

    def correct(self, precision: Floats, observed: Floats) -> None:
        """Move the metric to an observed one, but by no more than a bounded factor."""
        root = self.root(precision)
        inverse = np.linalg.inv(root)
        change = inverse @ (observed - self.metric).transpose(2, 0, 1) @ inverse.mT
        values, vectors = np.linalg.eigh((change + change.mT) / 2)
        root = root @ vectors
        change = (root * np.clip(values, -0.8, 10)[:, None]) @ root.mT
        self.metric = self.metric + change.transpose(1, 2, 0)

    def sds(self, target: Target) -> list[tuple[int, Ints]]:
        """Each own parameter that is an SD, and where its effects are among the carried."""
        own, carried = self.blocks.own[:, 0], self.blocks.carried
        return [
            (int(np.argmax(own == sd)), np.flatnonzero((start <= carried) & (carried < stop)))
            for sd, start, stop in target.priors.pools.tolist()
            if stop and sd in own
        ]


def pack(target: Target, tunings: list[Tuning]) -> tuple[Scopes, Moves, list[tuple[Tuning, Ints]]]:
    """The moves, and for each its tuning and which of the blocks it holds.

    The records are sorted by the first tuning's steps, so it alone can have a move for each number.
    """
    layout, pooled = target.layout, np.zeros(target.size, bool)
    for _, start, stop in target.priors.pools:
        pooled[start:stop] = True
    scopes, moves, parts = [], [], []
    for tuning in tunings:
        blocks = tuning.blocks
        record_block = blocks.row_block[layout.rows]
        segment_steps = tuning.steps[record_block[layout.segments[:, columns.START]]]
        sd = np.full(len(blocks.carried), -1)
        for k, effects in tuning.sds(target):
            sd[effects] = k
        for steps in sorted(set(tuning.steps.tolist())):
            chosen = np.flatnonzero(tuning.steps == steps)
            renumbered = (np.cumsum(tuning.steps == steps) - 1)[record_block]
            segments = np.searchsorted(segment_steps, [steps, steps + 1]).tolist()
            members = blocks.own[:, chosen], blocks.carried, blocks.carried_block
            scopes.append(scope_row(layout, target.priors, *members, renumbered, segments))
            angle = np.tile(tuning.angle[chosen], len(blocks.own))
            flags = (pooled[blocks.own].any(), (sd >= 0).any())
            motion = tuning.metric[..., chosen].ravel(), np.sin(angle), np.tan(angle / 2)
            carry = tuning.carry.ravel(), tuning.information, tuning.base
            # A group that needs this many steps has a funnel, which only short ones get into.
            funnel = steps >= 32 and len(tuning.steps) > 1
            short = 35 if funnel else max(4, tuning.short // min(steps, 2))
            moves.append(([steps, *flags, short], sd, *motion, *carry))
            parts.append((tuning, chosen))
    packed = Moves(*map(padded, zip(*moves, strict=True), [np.int64] * 2 + [float] * 6))
    return stack_scopes(scopes), packed, parts
