"""The chains of one fit: they share their tuning, and each runs on a thread with its own stream."""

import math
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import Executor
from functools import partial

import numpy as np

from ogive._runtime.machine import cores
from ogive._runtime.threads import with_helpers
from ogive.arrays import Floats, Ints, chunks
from ogive.backends.gibbs.logdensity.information import Fisher
from ogive.backends.gibbs.logdensity.segments import CLOSED, IDLE, STAGE
from ogive.backends.gibbs.logdensity.state import State, for_helper
from ogive.backends.gibbs.logdensity.target import Target
from ogive.backends.gibbs.moves.blocks import partition
from ogive.backends.gibbs.moves.covariance import CovarianceMove, Surrogate
from ogive.backends.gibbs.moves.hmc import EXACT, HELP
from ogive.backends.gibbs.moves.kernel import Kernel, for_one_chain
from ogive.backends.gibbs.moves.sweep import Trace, sweep
from ogive.backends.gibbs.moves.trajectory import Posterior, new_trajectory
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
        self.rejection = np.zeros(len(seeds))  # Each chain's rate lately, in the sweep's last move.
        self.jumps: list[Jump] = []
        self.region: Callable[[Floats], bool] | None = None  # Holds warm-up within one mode.
        self.in_turn = False  # The jumps share their working memory.
        self.doubt: Callable[[Floats], str] = lambda _: ""  # Why not to trust some draws.
        self.cost = self._jump_cost = 0  # Of a sweep.
        self._tiers = self.kernels[0].tiers()  # By which the records are sorted.
        self._pool, self._every = pool, np.arange(self.target.size, dtype=np.uint32)
        self._paths = [new_trajectory(self.target.size) for _ in self.streams]

    @property
    def rounds(self) -> int:
        """How often the jumps are made for each draw."""
        return math.ceil(self.thinning / _SWEEPS_A_ROUND)

    def spread[Part, Result](
        self, work: Callable[[Part], Result], parts: Iterable[Part], threaded: bool
    ) -> list[Result]:
        # Only in the main thread can Ctrl-C interrupt the first call, which compiles.
        if threaded and sweep.signatures:
            return with_helpers(self._pool, work, parts)
        return [work(part) for part in parts]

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
        tiers, level = first.tiers(), first.blocks.row_block
        if not np.array_equal(tiers, self._tiers):  # The records of one move must lie together.
            target = self.target = Target(target.design, target.padding, tiers, level)
            self.states = [target.state(state.position) for state in self.states]
            self._tiers = tiers
        parts = [(kernel, *part) for kernel in self.kernels for part in kernel.moves(target)]
        moves = stack([move for _, move, _ in parts])
        self._parts = [(kernel, chosen) for kernel, _, chosen in parts]
        self._posterior = Posterior(target.layout, target.priors)
        self._moves = [for_one_chain(moves, bool(self.surrogates)) for _ in self.streams]
        cdfs, given = _cumulative_cost(target), moves.given
        has_cores = cores() >= 2 * len(self.streams)
        self.has_helpers = has_cores and bool(np.any(given.middle < given.last))
        soft = cdfs[given.stiff] - cdfs[given.first]
        algebra = given.size + (given.size - given.dimension + given.width) * (
            given.width // VECTOR
        )
        gradient = cdfs[given.last] - cdfs[given.stiff] + algebra + _COMPILED_MOVE
        own, others = self.covariance_moves(target)
        self._covariances = [stack(own) if own else None for _ in self.streams]
        others += int(
            (gradient + soft) @ (np.sign(moves.pools.number) + np.sign(moves.stretch.groups))
        )
        self.cost = int((gradient + soft / moves.stride) @ moves.steps) + others + self._jump_cost
        self.one_step_cost = int(np.sum(gradient + soft)) + others

    def _apply_step_sizes(self) -> None:
        for m, (kernel, chosen) in enumerate(self._parts):
            drift, kick, _ = kernel.step_factors(chosen)
            shared = self._moves[0]
            shared.drift[m, : len(drift)], shared.kick[m, : len(kick)] = drift, kick
        for moves in self._moves:
            moves.rejection[:] = 0

    def covariance_moves(self, target: Target) -> tuple[list[CovarianceMove], int]:
        """And their cost."""
        one_pass = int(_cumulative_cost(target)[-1])
        carried = [surrogate.move(target, one_pass) for surrogate in self.surrogates]
        return [move for move, _ in carried], sum(cost for _, cost in carried)

    def explore(self, draws: int, rule: int = EXACT, same_moves: bool = False) -> Floats:
        """Warm-up draws of the position [chain, draw, position].

        `same_moves`: of the tuning, only step sizes have changed since the last run.
        """
        if same_moves:
            self._apply_step_sizes()
        else:
            self.apply_tuning()
            self.logdensities()
        out = self._run(draws, rule, "position", self._every, lambda _: None)
        rates = np.array([moves.rejection for moves in self._moves]) / draws / self.thinning
        self.rejection = rates[:, -1, : len(self._parts[-1][1])].mean(axis=1)
        for (kernel, chosen), row in zip(self._parts, rates.mean(axis=0), strict=True):
            kernel.rejection[chosen] = row[: len(chosen)]
        if not np.isfinite(out).all():
            raise BackendError(
                "The gibbs chains overflowed; rescale the data or tighten the priors."
            )
        # An SD is |u|, and the metrics are fitted where u is positive.
        folded = self.target.folded_priors["sd"]
        out[..., folded] = np.abs(out[..., folded])
        for state in self.states:
            state.position[folded], state.derivative[folded] = state.value[folded], 1
        return out

    def sample(self, draws: int, report: Callable[[int], object]) -> Floats:
        """Draws of the canonical parameters [chain, draw, parameter]."""
        self.apply_tuning()
        self.logdensities()
        return self._run(draws, EXACT, "value", self.target.slots.values.astype(np.uint32), report)

    def logdensities(self) -> Floats:
        """Also brings the states up to date."""
        return np.array(self.spread(self.target.logdensity, self.states, self.cost > _THREADED))

    def _run(
        self, draws: int, rule: int, kept: str, positions: Ints, report: Callable[[int], object]
    ) -> Floats:
        """`kept` names a field of State."""
        out = np.empty((len(self.states), draws, len(positions)))
        in_python = bool(self.jumps or self.region)
        advance = self._jump_and_sweep if in_python else self._sweep

        def run(batch: slice, chain: int) -> int:
            state, part = self.states[chain], out[chain, batch]
            trace = Trace(getattr(state, kept), positions, self.thinning, part)
            advance(chain, state, self.streams[chain], rule, trace)
            return len(part)

        threaded = self.cost * self.thinning * draws > _THREADED
        if in_python and (self.in_turn or self.cost < _THREADED_PYTHON):
            threaded = False
        for batch in chunks(draws, self.cost * self.thinning, _BATCH):
            report(sum(self.spread(partial(run, batch), range(len(out)), threaded)))
        return out

    def _sweep(
        self, chain: int, state: State, rng: np.random.Generator, rule: int, trace: Trace
    ) -> None:
        rest = self._moves[chain], self._covariances[chain], self._paths[chain], rng
        if not (self.has_helpers and sweep.signatures):
            sweep(self._posterior, state, *rest, rule, trace)
            return
        its_own = for_helper(self.target.layout, state)
        helper = self._pool.submit(lambda: sweep(self._posterior, its_own, *rest, HELP, trace))
        try:
            sweep(self._posterior, state, *rest, rule, trace)
        finally:
            state.board[STAGE] = CLOSED
            if not helper.cancel():
                helper.result()
            state.board[STAGE] = IDLE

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


def _cumulative_cost(target: Target) -> Ints:
    """Of a gradient over the segments before each, and over them all."""
    segments, each = target.layout.segments, _STABLE_CDF if target.design.link == "stable" else 1
    by_record = each * np.maximum(segments["edges"], 1) + target.layout.x_columns // VECTOR
    return np.append(0, np.cumsum(segments["length"] * by_record))
