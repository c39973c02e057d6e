"""The chains of one fit: they share their tuning, and each runs on a thread with its own stream."""

from collections.abc import Callable, Iterator
from concurrent.futures import Executor

import numpy as np

from ogive.arrays import Floats
from ogive.backends.base import Settings
from ogive.backends.gibbs.blocks import partition
from ogive.backends.gibbs.layout import EDGES, LENGTH
from ogive.backends.gibbs.moves import EXACT, STEPS, new_work
from ogive.backends.gibbs.plan import Tuning, pack
from ogive.backends.gibbs.posterior import VALUE, State, U
from ogive.backends.gibbs.priors import FOLDED
from ogive.backends.gibbs.sweep import sweep
from ogive.backends.gibbs.target import Target
from ogive.errors import BackendError
from ogive.models.design import Design

# Work is counted in CDFs, and never in seconds, so that a seed gives the same draws anywhere.
_BATCH = 2e7  # For one call of compiled code, which Ctrl-C cannot interrupt.
_THREADED = 3e4  # With less than this, handing it to a thread takes longer than doing it.


class Chains:
    def __init__(self, design: Design, settings: Settings, pool: Executor) -> None:
        blocks, self._padding = partition(design)
        self.tunings = [Tuning.untuned(own) for own in blocks]
        self.target = Target(design, self._padding, np.zeros(design.rows, int), blocks[0].row_block)
        seeds = np.random.SeedSequence(settings.seed).spawn(settings.chains)
        self.streams = [np.random.Generator(np.random.SFC64(seed)) for seed in seeds]
        self.states: list[State] = []
        self.thin = 1
        self._pool = pool

    def sort_records(self) -> None:
        """Put the records of blocks with the same number of steps together."""
        first = self.tunings[0]
        level = first.blocks.row_block
        self.target = Target(self.target.design, self._padding, first.steps[level], level)
        self.states = [self.target.state(state.vectors[U]) for state in self.states]

    def pack(self) -> None:
        """Make the tunings take effect."""
        self.scopes, self.moves, self.parts = pack(self.target, self.tunings)
        self.works = [new_work(self.scopes, self.moves) for _ in self.streams]
        segments = self.target.layout.segments
        cdfs = segments[:, LENGTH] * np.maximum(segments[:, EDGES], 1)
        total = np.append(0, np.cumsum(cdfs)) * (25 if self.target.design.link == "stable" else 1)
        size, width, _, first, last, _, _ = self.scopes.sizes.T[:7]
        each = total[last] - total[first] + size * (1 + width // 8) + 50
        self.cost, self.least_cost = int(each @ self.moves.table[:, STEPS]), int(each.sum())

    def explore(self, draws: int, rule: int = EXACT) -> tuple[Floats, Floats]:
        """Warm-up draws of u [chain, draw, position], and the one-block moves' secants."""
        every = np.arange(self.target.size, dtype=np.uint32)
        out = np.empty((len(self.states), draws, len(every)))
        secants = np.empty((len(self.states), draws, *self.works[0].secant.shape))
        self._run(rule, U, every, out, secants.reshape(*out.shape[:2], -1), lambda _: None)
        if not np.isfinite(out).all():
            raise BackendError(
                "The gibbs chains overflowed; rescale the data or tighten the priors."
            )
        # An SD is |u|, and the metrics are fitted where u is positive.
        priors = self.target.priors
        folded = priors.pools[priors.table[:, FOLDED] > 0, 0]
        for u in out, *(state.vectors[U] for state in self.states):
            u[..., folded] = np.abs(u[..., folded])
        return out, secants

    def sample(self, draws: int, report: Callable[[int], object]) -> Floats:
        """Draws of the canonical parameters [chain, draw, parameter]."""
        out = np.empty((len(self.states), draws, self.target.design.size))
        self._run(EXACT, VALUE, self.target.positions, out, np.empty((len(out), 0, 0)), report)
        return out

    def visit(self, positions: Floats) -> Iterator[State]:
        """A refreshed state at each u in turn."""
        state = self.target.state(positions[0])
        for state.vectors[U] in positions:
            self.target.refresh(state)
            yield state

    def _run(
        self,
        rule: int,
        vector: int,
        positions: Floats,
        out: Floats,
        secants: Floats,
        report: Callable[[int], object],
    ) -> None:
        target, stopped = self.target, False
        batch = max(1, int(_BATCH / (self.cost * self.thin)))

        def run(chain: int) -> None:
            state, work, stream = self.states[chain], self.works[chain], self.streams[chain]
            target.refresh(state)
            for start in range(0, out.shape[1], batch):
                if stopped:
                    return
                draws, pairs = (
                    out[chain, start : start + batch],
                    secants[chain, start : start + batch],
                )
                sweep(
                    target.layout,
                    target.priors,
                    state,
                    self.scopes,
                    self.moves,
                    work,
                    stream,
                    rule,
                    self.thin,
                    vector,
                    positions,
                    draws,
                    pairs,
                )
                report(len(draws))

        # Only in the main thread can Ctrl-C interrupt the first call, which compiles.
        threaded = sweep.signatures and self.cost * self.thin * out.shape[1] > _THREADED
        try:
            list((self._pool.map if threaded else map)(run, range(len(out))))
        finally:
            stopped = True
