"""The chains of one fit: they share their tuning, and each runs on a thread with its own stream."""

import math
from collections.abc import Callable, Sequence
from concurrent.futures import Executor
from functools import partial

import numpy as np

from ogive.arrays import Floats, Ints, chunks
from ogive.backends.gibbs.logdensity.information import Fisher
from ogive.backends.gibbs.logdensity.state import State
from ogive.backends.gibbs.logdensity.target import Target
from ogive.backends.gibbs.moves.blocks import partition
from ogive.backends.gibbs.moves.covariance import Surrogate
from ogive.backends.gibbs.moves.hmc import EXACT, Posterior, new_trajectory
from ogive.backends.gibbs.moves.kernel import Kernel, for_one_chain
from ogive.backends.gibbs.moves.sweep import Trace, sweep
from ogive.backends.gibbs.simd.pointers import stack
from ogive.backends.gibbs.simd.vector import VECTOR
from ogive.errors import BackendError
from ogive.models.design import Design

# Cost is counted in CDFs, and never in seconds, so that a seed gives the same draws anywhere.
_STABLE_CDF, _COMPILED_MOVE, _PYTHON_MOVE = 25, 50, 10_000  # A move's is its overhead.
_BATCH = 20_000_000  # For one call of compiled code, which Ctrl-C cannot interrupt.
_THREADED = 3e4  # With less than this, handing it to a thread takes longer than doing it.
_THREADED_PYTHON = 5e4  # Threads with less than this to a sweep would wait on each other.
_SWEEPS_A_ROUND = 3  # At most, between the jumps.

Jump = Callable[[Floats, np.random.Generator], bool]  # Says whether it changed the position.


class Chains:
    def __init__(self, design: Design, seeds: list[np.random.SeedSequence], pool: Executor) -> None:
        blocks, padding = partition(design)
        self.target = Target(design, padding, level=blocks[0].row_block)
        self.kernels = [Kernel(some, self.target) for some in blocks]
        self.surrogates = [Surrogate(one) for one in self.target.priors.covariances]
        self.fisher = Fisher(self.target)
        self.streams = [np.random.Generator(np.random.SFC64(seed)) for seed in seeds]
        self.states: list[State] = []
        self.thinning = 1  # Sweeps for each draw.
        self.shortfall = 0.0  # The factor by which warm-up last found the thinning too small.
        self.jumps: list[Jump] = []
        self.region: Callable[[Floats], bool] | None = None  # Holds warm-up within one mode.
        self.in_turn = False  # The jumps share their working memory.
        self.doubt: Callable[[Floats], str] = lambda _: ""  # Why not to trust some draws.
        self.cost = self._jump_cost = 0  # Of a sweep.
        self._tiers = self.kernels[0].steps - 1  # By which the records are sorted.
        self._pool, self._every = pool, np.arange(self.target.size, dtype=np.uint32)

    @property
    def rounds(self) -> int:
        """How often the jumps are made for each draw."""
        return math.ceil(self.thinning / _SWEEPS_A_ROUND)

    def add_jumps(self, jumps: Sequence[Jump], cost: int = 0) -> None:
        """Precede the sweep with moves between modes, which cost so much besides their calls."""
        self.jumps += jumps
        self._jump_cost += cost + len(jumps) * _PYTHON_MOVE

    def as_jump(self) -> Jump:
        """These chains' sweep, as a move for other chains to make."""
        state = self.target.state()

        def jump(position: Floats, rng: np.random.Generator) -> bool:
            self.target.logdensity(state, position)
            self._sweep(0, state, rng, EXACT, Trace(state.position, self._every, 1, position[None]))
            return True

        return jump

    def apply_tuning(self) -> None:
        """Make the kernels' moves and count their cost. Every run begins with this."""
        target, first = self.target, self.kernels[0]
        tiers, level = first.steps - first.steps.min(), first.blocks.row_block
        if not np.array_equal(tiers, self._tiers):  # The records of one move must lie together.
            target = self.target = Target(target.design, target.padding, tiers[level], level)
            self.states = [target.state(state.position) for state in self.states]
            self._tiers = tiers
        parts = [(kernel, *part) for kernel in self.kernels for part in kernel.moves(target)]
        moves = stack([move for _, move, _ in parts])
        self._parts = [(kernel, chosen) for kernel, _, chosen in parts]
        self._posterior = Posterior(target.layout, target.priors)
        self._paths = [new_trajectory(target.size) for _ in self.streams]
        self._moves = [for_one_chain(moves, bool(self.surrogates)) for _ in self.streams]
        segments, given = target.layout.segments, moves.given
        cdfs = np.append(0, np.cumsum(segments["length"] * np.maximum(segments["edges"], 1)))
        cdfs *= _STABLE_CDF if target.design.link == "stable" else 1
        algebra = given.size * (1 + given.width // VECTOR)
        gradient = cdfs[given.last] - cdfs[given.first] + algebra + _COMPILED_MOVE
        carried = [surrogate.move(target, int(cdfs[-1])) for surrogate in self.surrogates]
        own, covariances = [move for move, _ in carried], sum(cost for _, cost in carried)
        self._covariances = [stack(own) if own else None for _ in self.streams]
        self.cost = int(gradient @ moves.steps) + covariances + self._jump_cost
        self.one_step_cost = int(gradient.sum()) + covariances

    def explore(self, draws: int, rule: int = EXACT) -> Floats:
        """Warm-up draws of the position [chain, draw, position]."""
        out = self._run(draws, rule, "position", self._every, lambda _: None)
        rates = np.mean([moves.rejection for moves in self._moves], axis=0) / draws / self.thinning
        for (kernel, chosen), row in zip(self._parts, rates, strict=True):
            kernel.rejection[chosen] = row[: len(chosen)]
        if not np.isfinite(out).all():
            raise BackendError(
                "The gibbs chains overflowed; rescale the data or tighten the priors."
            )
        # An SD is |u|, and the metrics are fitted where u is positive.
        folded = self.target.folded_priors["sd"]
        for u in out, *(state.position for state in self.states):
            u[..., folded] = np.abs(u[..., folded])
        return out

    def sample(self, draws: int, report: Callable[[int], object]) -> Floats:
        """Draws of the canonical parameters [chain, draw, parameter]."""
        return self._run(draws, EXACT, "value", self.target.slots.values.astype(np.uint32), report)

    def _run(
        self, draws: int, rule: int, kept: str, positions: Ints, report: Callable[[int], object]
    ) -> Floats:
        """`kept` names a field of State."""
        self.apply_tuning()
        out = np.empty((len(self.states), draws, len(positions)))
        in_python = bool(self.jumps or self.region)
        advance = self._jump_and_sweep if in_python else self._sweep

        def run(batch: slice, chain: int) -> int:
            state, part = self.states[chain], out[chain, batch]
            if batch.start == 0:
                self.target.logdensity(state)
            trace = Trace(getattr(state, kept), positions, self.thinning, part)
            advance(chain, state, self.streams[chain], rule, trace)
            return len(part)

        # Only in the main thread can Ctrl-C interrupt the first call, which compiles.
        threaded = sweep.signatures and self.cost * self.thinning * draws > _THREADED
        if in_python and (self.in_turn or self.cost < _THREADED_PYTHON):
            threaded = False
        for batch in chunks(draws, self.cost * self.thinning, _BATCH):
            report(sum((self._pool.map if threaded else map)(partial(run, batch), range(len(out)))))
        return out

    def _sweep(
        self, chain: int, state: State, rng: np.random.Generator, rule: int, trace: Trace
    ) -> None:
        moves = self._moves[chain], self._covariances[chain]
        sweep(self._posterior, state, *moves, self._paths[chain], rng, rule, trace)

    def _jump_and_sweep(
        self, chain: int, state: State, rng: np.random.Generator, rule: int, trace: Trace
    ) -> None:
        """As `_sweep`, with the jumps before each round of sweeps."""
        for draw in trace.draws:
            before = state.position.copy()
            for done in range(self.rounds):
                moved = [jump(state.position, rng) for jump in self.jumps]
                if any(moved):
                    self.target.logdensity(state)
                sweeps = (trace.thinning + done) // self.rounds  # These add up to the thinning.
                part = Trace(trace.source, trace.positions, sweeps, draw[None])
                self._sweep(chain, state, rng, rule, part)
            if self.region and not self.region(state.position):
                draw[:] = before
                self.target.logdensity(state, before)
