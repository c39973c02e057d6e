"""The tuning of the Hamiltonian moves: as warm-up sets it, and as the sweep reads it."""

from dataclasses import dataclass, replace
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
# than its metric: where the posterior is near normal, where it is not, and in a group's funnel.
SHORT_IF_NORMAL, SHORT_OTHERWISE, _SHORT_IN_FUNNEL = 0.04, 0.2, 0.35
_FUNNEL_STEPS = 32  # A group that needs this many has a funnel.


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


@dataclass(eq=False)
class Kernel:
    """How one set of blocks moves."""

    blocks: Blocks
    step_size: Floats  # For each block, as are the next two.
    max_step_size: Floats
    steps: Ints
    short_rate: float
    metric: Floats  # As in Move.
    regression: Floats  # These three are as in Noncentring.
    information: Floats
    intercept: Floats

    @classmethod
    def untuned(cls, blocks: Blocks) -> "Kernel":
        size, none = np.full(blocks.parameters.shape[1], FULL_STEP), np.empty(0)
        steps = np.ones(len(size), int)
        return cls(blocks, size, size.copy(), steps, SHORT_IF_NORMAL, none, none, none, none)

    @property
    def is_single(self) -> bool:
        return len(self.steps) == 1

    def sds(self, target: Target) -> list[tuple[int, Ints]]:
        """Each of its parameters that is an SD, and where its effects are among the non-centred."""
        parameters, effects = self.blocks.parameters[:, 0].tolist(), self.blocks.noncentred
        return [
            (parameters.index(sd), np.flatnonzero((start <= effects) & (effects < stop)))
            for sd, start, stop in target.sd_priors[["sd", "start", "stop"]].tolist()
            if sd in parameters
        ]

    def moves(self, target: Target) -> list[tuple[Move, Ints]]:
        """A move for each number of steps, and which of the blocks it holds.

        A move takes a range of segments, so only the kernel that the records are sorted by can
        have more than one.
        """
        layout, blocks, result = target.layout, self.blocks, []
        segment_steps = self.steps[blocks.row_block[layout.rows[layout.segments["start"]]]]
        sd = np.full(len(blocks.noncentred), -1)
        for k, effects in self.sds(target):
            sd[effects] = k
        noncentring = Noncentring(
            bool((sd >= 0).any()), sd, self.regression.ravel(), self.information, self.intercept
        )
        pooled = np.zeros(target.size, bool)
        for prior in target.sd_priors:
            pooled[prior["start"] : prior["stop"]] = True
        for steps in sorted(set(self.steps.tolist())):
            chosen = np.flatnonzero(self.steps == steps)
            renumbered = (np.cumsum(self.steps == steps) - 1)[blocks.row_block]
            some = replace(blocks, parameters=blocks.parameters[:, chosen], row_block=renumbered)
            segments = range(*np.searchsorted(segment_steps, [steps, steps + 1]))
            step_size = np.tile(self.step_size[chosen], len(blocks.parameters))
            metric = self.metric[..., chosen].ravel()
            short_rate = max(SHORT_IF_NORMAL, self.short_rate / min(steps, 2))
            if steps >= _FUNNEL_STEPS and not self.is_single:
                short_rate = _SHORT_IN_FUNNEL
            move = Move(
                given=new_conditional(layout, target.priors, some, segments),
                noncentring=noncentring,
                steps=steps,
                short_rate=short_rate,
                pooled=bool(pooled[blocks.parameters].any()),
                metric=metric,
                drift=np.sin(step_size),
                kick=np.tan(step_size / 2),
                cholesky=np.zeros(len(metric)),
                rejection=np.zeros(len(chosen)),
            )
            result.append((move, chosen))
        return result
