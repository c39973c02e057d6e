"""The tuning of the Hamiltonian moves: as warm-up sets it, and as the sweep reads it."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ogive.arrays import Floats, Ints
from ogive.backends.gibbs.logdensity.conditional import Blocks, Conditional, new_conditional
from ogive.backends.gibbs.logdensity.target import Target
from ogive.backends.gibbs.moves.noncentred import Noncentring

# The integration time of one leapfrog step. Past a quarter turn, successive draws are negatively
# correlated, which offsets rejections. Much further, and means would gain at the cost of intervals.
FULL_STEP = 2.0
# The share of trajectories with shortened steps, which free a block from a place that is stiffer
# than its metric: where the posterior is near normal, and where it is not.
SHORT_IF_NORMAL, SHORT_OTHERWISE = 0.04, 0.2


class Move(NamedTuple):
    """The blocks of a kernel that take the same number of steps."""

    given: Conditional
    noncentring: Noncentring
    steps: int
    short_rate: float
    pooled: int  # Whether the metric depends on an SD.
    metric: Floats  # [width, width, block], without the normal priors' precision.
    drift: Floats  # sin(step size) for each parameter,
    kick: Floats  # and tan(step size / 2).
    cholesky: Floats  # Each chain has its own of this, the whole metric's factor,
    rejection: Floats  # and of this: a running sum of each block's chance of rejection.


def for_one_chain(moves: Move, correlated: bool) -> Move:
    """With a copy of what the sweep writes to."""
    form = moves.noncentring
    if correlated:
        form = form._replace(regression=form.regression.copy())
    cholesky, rejection = moves.cholesky.copy(), moves.rejection.copy()
    return moves._replace(noncentring=form, cholesky=cholesky, rejection=rejection)


class Kernel:
    """How one set of blocks moves. `fit_metric` must see it before its first move."""

    metric: Floats
    noncentring: Noncentring

    def __init__(self, blocks: Blocks, target: Target) -> None:
        self.blocks, count = blocks, blocks.parameters.shape[1]
        self.is_single = count == 1
        self.step_size, self.steps = np.full(count, FULL_STEP), np.ones(count, int)
        self.short_rate = SHORT_IF_NORMAL
        self.rejection = np.zeros(count)  # Each block's rate in the latest run.
        # Each of its parameters that is an SD, and where its effects are among the non-centred.
        self.sds: list[tuple[int, Ints]] = []
        self.pooled = False
        parameters, effects = blocks.parameters, blocks.noncentred
        for sd, start, stop in target.sd_priors[["sd", "start", "stop"]].tolist():
            self.pooled |= bool(((start <= parameters) & (parameters < stop)).any())
            for k in np.flatnonzero(parameters[:, 0] == sd).tolist():
                self.sds.append((k, np.flatnonzero((start <= effects) & (effects < stop))))

    def moves(self, target: Target) -> Iterator[tuple[Move, Ints]]:
        """A move for each number of steps, and which of the blocks it holds.

        A move takes a range of segments, so only the kernel that the records are sorted by can
        have more than one.
        """
        layout, blocks = target.layout, self.blocks
        segment_steps = self.steps[blocks.row_block[layout.rows[layout.segments["start"]]]]
        for steps in sorted(set(self.steps.tolist())):
            chosen = np.flatnonzero(self.steps == steps)
            renumbered = (np.cumsum(self.steps == steps) - 1)[blocks.row_block]
            some = replace(blocks, parameters=blocks.parameters[:, chosen], row_block=renumbered)
            segments = range(*np.searchsorted(segment_steps, [steps, steps + 1]))
            step_size = np.tile(self.step_size[chosen], len(blocks.parameters))
            metric = self.metric[..., chosen]
            move = Move(
                given=new_conditional(layout, target.priors, some, segments),
                noncentring=self.noncentring,
                steps=steps,
                short_rate=max(SHORT_IF_NORMAL, self.short_rate / min(steps, 2)),
                pooled=self.pooled,
                metric=metric,
                drift=np.sin(step_size),
                kick=np.tan(step_size / 2),
                cholesky=np.zeros(metric.size),
                rejection=np.zeros(len(chosen)),
            )
            yield move, chosen
