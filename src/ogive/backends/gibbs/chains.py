"""The chains of one fit: they share their tuning, and each runs on a thread with its own stream."""

import math
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor
from typing import Any

import numpy as np

from ogive.arrays import Floats, Ints
from ogive.backends.gibbs.blocks import partition
from ogive.backends.gibbs.layout import EDGES, LENGTH
from ogive.backends.gibbs.moves import EXACT, STEPS, Work, new_work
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
_PYTHON_MOVE = 10_000  # What a move in Python costs, whatever the size of the data.
_THREADED_PYTHON = 5e4  # Threads with less than this to a sweep would wait on each other.
_SWEEPS_A_ROUND = 3  # At most, between the moves in Python.

Move = Callable[[Floats, np.random.Generator], bool]  # Says whether it changed the point u.


class Chains:
    def __init__(self, design: Design, seeds: list[np.random.SeedSequence], pool: Executor) -> None:
        blocks, self._padding = partition(design)
        self.tunings = [Tuning.untuned(own) for own in blocks]
        self.target = Target(design, self._padding, np.zeros(design.rows, int), blocks[0].row_block)
        self.streams = [np.random.Generator(np.random.SFC64(seed)) for seed in seeds]
        self.states: list[State] = []
        self.thin, self.slowness = 1, 0.0  # As effort.py sets and measures them.
        self.extra_moves: list[Move] = []
        self.region: Callable[[Floats], bool] | None = None  # Holds warm-up within one mode.
        self.in_turn = False  # The extra moves share their working memory.
        self.cost = self._extra_cost = 0
        self._pool = pool

    @property
    def rounds(self) -> int:
        """How often the extra moves are made for each draw."""
        return math.ceil(self.thin / _SWEEPS_A_ROUND)

    def add_moves(self, moves: Sequence[Move], cost: int = 0) -> None:
        """Follow the sweep with moves between modes, which cost so much besides their calls."""
        cost += len(moves) * _PYTHON_MOVE
        self.extra_moves += moves
        self._extra_cost += cost
        self.cost += cost

    def as_move(self) -> Move:
        """These chains' sweep, as a move for other chains to make."""

        def move(u: Floats, rng: np.random.Generator) -> bool:
            state.vectors[U] = u
            self.target.refresh(state)
            self._sweep(state, self.works[0], rng, EXACT, 1, U, every, u[None], none)
            return True

        state, none = self.target.state(np.zeros(self.target.size)), np.empty((0, 0))
        every = np.arange(self.target.size, dtype=np.uint32)
        return move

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
        self.cost += self._extra_cost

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
        in_python = bool(self.extra_moves or self.region)
        advance = self._sweep_and_jump if in_python else self._sweep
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
                advance(state, work, stream, rule, self.thin, vector, positions, draws, pairs)
                report(len(draws))

        # Only in the main thread can Ctrl-C interrupt the first call, which compiles.
        threaded = sweep.signatures and self.cost * self.thin * out.shape[1] > _THREADED
        if in_python and (self.in_turn or self.cost < _THREADED_PYTHON):
            threaded = False
        try:
            list((self._pool.map if threaded else map)(run, range(len(out))))
        finally:
            stopped = True

    def _sweep(self, state: State, work: Work, *rest: Any) -> None:
        sweep(self.target.layout, self.target.priors, state, self.scopes, self.moves, work, *rest)

    def _sweep_and_jump(
        self,
        state: State,
        work: Work,
        rng: np.random.Generator,
        rule: int,
        thin: int,
        vector: int,
        positions: Ints,
        draws: Floats,
        secants: Floats,
    ) -> None:
        """As the compiled sweep, with the extra moves before each round of sweeps."""
        sweeps = math.ceil(thin / self.rounds)
        for at in range(len(draws)):
            out, before = (draws[at : at + 1], secants[at : at + 1]), state.vectors[U].copy()
            for _ in range(self.rounds):
                if [move for move in self.extra_moves if move(state.vectors[U], rng)]:
                    self.target.refresh(state)
                self._sweep(state, work, rng, rule, sweeps, vector, positions, *out)
            if self.region and not self.region(state.vectors[U]):
                draws[at] = state.vectors[U] = before
                self.target.refresh(state)
