"""The tuning of the Hamiltonian moves: as warm-up sets it, and as the sweep reads it."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from ogive.arrays import Bools, Floats, Ints
from ogive.backends.gibbs.logdensity.conditional import Blocks, Conditional, new_conditional
from ogive.backends.gibbs.logdensity.target import Target
from ogive.backends.gibbs.moves.noncentred import Noncentring
from ogive.backends.gibbs.moves.stretch import NO_STRETCH, Stretch, stretch_of
from ogive.backends.gibbs.moves.whitening import WORK_ROWS
from ogive.backends.gibbs.simd.pointers import aligned
from ogive.backends.gibbs.simd.vector import VECTOR

# The integration time of one leapfrog step. Past a quarter turn, successive draws are negatively
# correlated, which offsets rejections. Much further, and means would gain at the cost of intervals.
FULL_STEP = 2.0
# The share of trajectories with shortened steps, which free a block from a place that is stiffer
# than its metric: where the posterior is near normal, and where it is not.
SHORT_IF_NORMAL, SHORT_OTHERWISE = 0.04, 0.2
NARROW = 10  # So few parameters need over two steps only in a funnel or the like,
_SHORT_IN_FUNNEL = 0.3, 2.0  # whose neck needs far shorter ones: their share, and their power.
_SHARED_PASS = 10_000  # In CDFs. With fewer, to hand half to another core gains too little.
_RANGE = 0.6  # Of a lengthened trajectory's steps, so that no direction keeps coming full circle.


class Pools(NamedTuple):
    """The surrogate of pools.py."""

    number: int
    size: int  # Their effects.
    priors: Ints  # Each one's row of Priors.table,
    starts: Ints  # and where its effects begin.
    basis: Floats  # [effect, width]: from the block to the coordinates a,
    directions: Floats  # and the block's change with each of those.
    information: Floats  # J
    natural: Floats  # h
    proposed: Floats  # Each chain has its own of this: the SDs' u.


NO_POOLS = Pools(0, 0, *np.empty((2, 0), int), *np.empty((5, 0)))


class Move(NamedTuple):
    """The blocks of a kernel that take the same number of steps."""

    given: Conditional
    noncentring: Noncentring
    pools: Pools
    stretch: Stretch
    steps: int
    steps_range: int  # A trajectory takes up to so many strides more or fewer.
    stride: int  # The steps to each gradient of the soft segments.
    short_rate: float
    short_power: float  # The shortening is a uniform draw to this power.
    pooled: int  # Whether the metric depends on an SD.
    metric: Floats  # [width, width, block] or as in whitening.py, without the normal priors.
    drift: Floats  # sin(step size) for each parameter,
    kick: Floats  # and tan(step size / 2);
    unit: Floats  # both times this, which for a fine coordinate is its SD by the metric.
    cholesky: Floats  # Each chain has its own of this, the whole metric's factor,
    rejection: Floats  # and of this: a running sum of each block's chance of rejection.


def for_one_chain(moves: Move, correlated: bool) -> Move:
    """With a copy of what the sweep writes to."""
    form = moves.noncentring
    if correlated:
        form = form._replace(regression=form.regression.copy())
    cholesky, rejection = aligned(*moves.cholesky.shape), moves.rejection.copy()
    pools = moves.pools._replace(proposed=moves.pools.proposed.copy())
    return moves._replace(noncentring=form, pools=pools, cholesky=cholesky, rejection=rejection)


def _middle(target: Target, segments: range) -> int:
    """Where to halve a pass over some segments, or their end if that would not pay."""
    own = target.layout.segments[segments.start : segments.stop]
    cdfs = np.cumsum(own["length"] * np.maximum(own["edges"], 1))
    if not len(cdfs) or cdfs[-1] < max(_SHARED_PASS, target.size):
        return segments.stop
    return segments.start + int(np.searchsorted(cdfs, cdfs[-1] / 2)) + 1


class Kernel:
    """How one set of blocks moves. `fit_metric` must see it before its first move."""

    metric: Floats
    fine_metric: Floats
    noncentring: Noncentring

    def __init__(self, blocks: Blocks, target: Target) -> None:
        self.blocks, count = blocks, blocks.parameters.shape[1]
        self.is_single = count == 1
        self.step_size, self.steps = np.full(count, FULL_STEP), np.ones(count, int)
        self.lengthening = 1.0  # Of the integration time, over the usual one.
        self.short_rate = SHORT_IF_NORMAL
        self.moves_pools, self.pools = False, NO_POOLS
        self.stiff: Bools | None = None  # The rows that need short steps, if they are few.
        self.stride = 1
        self._conditionals = WeakKeyDictionary[Target, dict[tuple[range, bytes], Conditional]]()
        self.rejection = np.zeros(count)  # Each block's rate in the latest run.
        # Each of its parameters that is an SD, and where its effects are among the non-centred.
        self.sds: list[tuple[int, Ints]] = []
        self.pooled = False
        parameters, effects = blocks.parameters, blocks.noncentred
        is_whole = self.is_single and not len(effects)
        self.stretch = stretch_of(target, parameters[:, 0]) if is_whole else NO_STRETCH
        for sd, start, stop in target.sd_priors[["sd", "start", "stop"]].tolist():
            self.pooled |= bool(((start <= parameters) & (parameters < stop)).any())
            for k in np.flatnonzero(parameters[:, 0] == sd).tolist():
                self.sds.append((k, np.flatnonzero((start <= effects) & (effects < stop))))

    @property
    def is_funnel(self) -> bool:
        return self.is_single and len(self.metric) <= NARROW and self.steps[0] > 2

    def tiers(self) -> Ints:
        """For each row. The records of a tier must lie together, and the tiers in order."""
        if self.stiff is not None:
            return self.stiff.astype(int)
        return (self.steps - self.steps.min())[self.blocks.row_block]

    def moves(self, target: Target) -> Iterator[tuple[Move, Ints]]:
        """A move for each number of steps, and which of the blocks it holds.

        A move takes a range of segments, so only the kernel that the records are sorted by can
        have more than one.
        """
        rows = target.layout.rows[target.layout.segments["start"]]
        segment_steps = self.steps[self.blocks.row_block[rows]]
        for steps in sorted(set(self.steps.tolist())):
            chosen = np.flatnonzero(self.steps == steps)
            segments = range(*np.searchsorted(segment_steps, [steps, steps + 1]))
            given = self._conditional(target, chosen, segments)
            if self.stiff is not None:
                given = given._replace(stiff=int(np.sum(~self.stiff[rows])))
            else:
                given = given._replace(middle=_middle(target, segments))
            metric, (drift, kick, unit) = self.metric[..., chosen], self.step_factors(chosen)
            if len(chosen) == 1:
                padding = (0, WORK_ROWS), (0, -len(metric) % VECTOR)
                metric = np.pad(np.tril(metric[..., 0]), padding)
            short_rate, short_power = max(SHORT_IF_NORMAL, self.short_rate / min(steps, 2)), 0.5
            if self.is_funnel:
                short_rate, short_power = _SHORT_IN_FUNNEL
            move = Move(
                given=given,
                noncentring=self.noncentring,
                pools=self.pools,
                stretch=self.stretch,
                steps=-(-steps // self.stride) * self.stride,  # Or it could not be reversed.
                steps_range=int(_RANGE * steps / self.stride) * (self.lengthening > 1),
                stride=self.stride,
                short_rate=short_rate,
                short_power=short_power,
                pooled=self.pooled,
                metric=metric,
                drift=drift,
                kick=kick,
                unit=unit,
                cholesky=np.zeros(metric.size),
                rejection=np.zeros(len(chosen)),
            )
            yield move, chosen

    def step_factors(self, chosen: Ints) -> tuple[Floats, Floats, Floats]:
        """A move's drift, kick and unit."""
        each = np.append(np.ones(len(self.metric) * len(chosen)), self.fine_metric**-0.5)
        step_size = self.step_size[chosen][np.arange(len(each)) % len(chosen)]
        return each * np.sin(step_size), each * np.tan(step_size / 2), each

    def probe(self, target: Target, differences: Floats) -> Move:
        """The move of probe.py."""
        (width, count), none = self.blocks.parameters.shape, np.empty(0)
        given = self._conditional(target, np.arange(count), range(len(target.layout.segments)))
        steps = width + (given.dimension > width * count)
        out = np.zeros((steps + 1) * given.dimension)
        rest = steps, 0, 1, 0.0, 0.0, False, none, differences, none, none, out, none
        return Move(given, self.noncentring, NO_POOLS, NO_STRETCH, *rest)

    def _conditional(self, target: Target, chosen: Ints, segments: range) -> Conditional:
        known, blocks = self._conditionals.setdefault(target, {}), self.blocks
        if (key := (segments, chosen.tobytes())) not in known:
            renumbered = np.searchsorted(chosen, np.arange(len(self.steps)))[blocks.row_block]
            some = replace(blocks, parameters=blocks.parameters[:, chosen], row_block=renumbered)
            known[key] = new_conditional(target.layout, target.priors, some, segments)
        return known[key]
