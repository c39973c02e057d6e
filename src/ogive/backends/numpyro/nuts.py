"""Run NumPyro's NUTS: short compiled blocks of one chain, called from threads.

Warm-up pools the chains to fit the metric that best matches both their draws and their gradients.
That is exact for a Gaussian from very few draws, where the draws' covariance alone is noisy.
"""

import threading
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from numpyro.infer import hmc_util

from ogive._runtime.machine import cores
from ogive._runtime.process_state import one_blas_thread
from ogive._runtime.progress import progress_bar
from ogive.arrays import Floats
from ogive.backends import hints
from ogive.backends.base import Draws, Settings
from ogive.backends.numpyro.model import Bound, bind, log_density, to_canonical, to_raw
from ogive.backends.starts import raw_starts
from ogive.errors import BackendError
from ogive.models.design import Design

_DENSE = 160  # The most coordinates in the metric's dense block.
_FEW_EFFECTS = 40
_BLOCK_SECONDS = 0.25  # Between looks at Ctrl-C. Where blocks end has no effect on the draws.
_start_averaging, _average = hmc_util.dual_averaging()


class Metric(NamedTuple):
    """A square root of the inverse mass matrix.

    It is dense for the leading coordinates. Each of the others leans on those, and on no other.
    """

    dense: Floats
    lean: Floats  # [leading, other]
    diagonal: Floats

    def colour(self, w: Array) -> Array:
        head = self.dense @ w[: len(self.dense)]
        return jnp.concatenate([head, head @ self.lean + self.diagonal * w[len(head) :]])

    def whiten(self, u: Floats) -> Floats:
        head, rest = np.split(u, [len(self.dense)])
        return np.append(
            np.linalg.solve(self.dense, head), (rest - head @ self.lean) / self.diagonal
        )

    def raw_gradients(self, gradients: Floats) -> Floats:
        head, rest = np.hsplit(gradients, [len(self.dense)])
        rest = rest / self.diagonal
        return np.hstack([np.linalg.solve(self.dense.T, head.T).T - rest @ self.lean.T, rest])


class Chain(NamedTuple):
    key: Array
    w: Array | Floats  # The position, whitened by the metric.
    energy: Array | Floats  # NaN until the potential has been evaluated here.
    gradient: Array | Floats
    averaging: tuple  # The state of the step size's dual averaging.


class Phase(NamedTuple):
    metric: Metric
    target: float
    depth: int
    tuning: bool
    stride: int = 1


def _kinetic(_: Array, momentum: Array) -> Array:
    return jnp.sum(momentum**2) / 2


@jax.jit
def _advance(chain: Chain, steps: int, phase: Phase, bound: Bound) -> tuple[Chain, tuple]:
    """Up to a block of transitions: positions (canonical after tuning), gradients, divergences."""
    size = len(chain.w)
    _, leapfrog = hmc_util.velocity_verlet(
        lambda w: -log_density(phase.metric.colour(w), bound), _kinetic
    )

    def transition(i: Array, carry: tuple[Chain, tuple]) -> tuple[Chain, tuple]:
        chain, trace = carry
        key, for_momentum, for_tree, for_step = jax.random.split(chain.key, 4)
        # One leapfrog of length zero from infinite energy evaluates a new position, and saves
        # compiling the model a second time.
        fresh = jnp.isnan(chain.energy)
        step = jnp.exp(jnp.where(phase.tuning, chain.averaging[0], chain.averaging[1]))
        # Under a good metric, a fixed step can make whole orbits, and the U-turn check misses them.
        step *= jax.random.uniform(for_step, minval=0.8, maxval=1.15)
        momentum = jax.random.normal(for_momentum, (size,))
        energy = jnp.where(fresh, jnp.inf, chain.energy)
        tree = hmc_util.build_tree(
            leapfrog,
            _kinetic,
            hmc_util.IntegratorState(chain.w, momentum, energy, chain.gradient),
            jnp.ones(size),
            jnp.where(fresh, 0.0, step),
            for_tree,
            max_tree_depth=(jnp.where(fresh, 1, phase.depth), 10),
        )
        tuned = _average(phase.target - tree.sum_accept_probs / tree.num_proposals, chain.averaging)
        averaging = jax.tree.map(partial(jnp.where, phase.tuning & ~fresh), tuned, chain.averaging)
        chain = Chain(key, tree.z_proposal, tree.z_proposal_pe, tree.z_proposal_grad, averaging)
        u = phase.metric.colour(tree.z_proposal)
        found = jnp.where(phase.tuning, u, to_canonical(u, bound)), chain.gradient, tree.diverging
        return chain, tuple(
            all_.at[i // phase.stride].set(one) for all_, one in zip(trace, found, strict=True)
        )

    length = _block(size)
    trace = jnp.zeros((length, size)), jnp.zeros((length, size)), jnp.zeros(length, bool)
    return jax.lax.fori_loop(0, steps * phase.stride, transition, (chain, trace))


def _block(size: int) -> int:
    return int(np.clip(200_000 // size, 1, 250))


def _leading(bound: Bound) -> int:
    """The size of the metric's dense block: whole sites, smallest first."""
    sizes = {site: int(np.prod(shape)) for site, shape in bound.coordinates.shapes().items()}
    size, m = sum(sizes.values()), 0
    # Many effects in the block would leave too few draws to see how the rest lean on it.
    many = {group.site for group in bound.coordinates.effects if sizes[group.site] > _FEW_EFFECTS}
    for site, own in sizes.items():
        if m + own > np.clip(200_000 // size, 20, _DENSE) or (site in many and size > _DENSE):
            break
        m += own
    return m


def _restart(key: Array, w: Floats, log_step: float) -> Chain:
    zero, centre = np.zeros(()), np.array(log_step)
    averaging = centre, centre, zero, np.zeros((), int), centre
    return Chain(key, w, np.array(np.nan), np.zeros_like(w), averaging)


def _fit_metric(u: Floats, gradients: Floats, old: Metric, leans: bool) -> Metric:
    """The geometric mean of the draws' covariance and the inverse of the gradients'."""
    u, gradients, m = u - u.mean(axis=0), gradients - gradients.mean(axis=0), len(old.dense)
    variation = u.std(axis=0) * gradients.std(axis=0)
    if not np.all((variation > 0) & np.isfinite(variation)):
        return old
    lean = np.zeros_like(old.lean)
    if leans and lean.size and len(u) > 5 * m + 100:
        lean = _lean(u, gradients, m)
        u[:, m:] -= u[:, :m] @ lean
        gradients[:, :m] += gradients[:, m:] @ lean.T
    scale = np.sqrt(u.std(axis=0) / gradients.std(axis=0))

    def covariance(a: Floats) -> Floats:
        product = a.T @ a / len(a)
        return product + np.diag(np.diag(product)) * (1e-6 + 0.01 * (m / len(a)) ** 2)

    root = np.linalg.cholesky(covariance(gradients[:, :m] * scale[:m]))
    values, vectors = np.linalg.eigh(root.T @ covariance(u[:, :m] / scale[:m]) @ root)
    dense = np.linalg.solve(root.T, vectors * np.maximum(values, 1e-12) ** 0.25)
    return Metric(scale[:m, None] * dense, lean, scale[m:])


def _lean(u: Floats, gradients: Floats, m: int) -> Floats:
    """How the other coordinates follow the leading m, as far as unseen draws bear it out.

    The noise in thousands of slopes adds up, and can stiffen the leading coordinates more than the
    slopes free them. So one half of the draws scales the slopes of the other half.
    """
    halves = list(zip(np.array_split(u, 2), np.array_split(gradients, 2), strict=True))
    slopes = [_slopes(own, pulls, m) for own, pulls in halves]
    added = np.vstack([g[:, m:] @ s.T for (_, g), s in zip(halves, slopes[::-1], strict=True)])
    weight = gradients[:, :m].var(axis=0) ** -1
    share = -np.sum(weight * gradients[:, :m] * added) / max(np.sum(weight * added**2), 1e-300)
    share = np.clip(share, 0, 1)
    return 2 * share / (1 + share) * _slopes(u, gradients, m)  # All the draws have half the noise.


def _slopes(u: Floats, gradients: Floats, m: int) -> Floats:
    """Regress the others on the leading m, with each one's own gradient as a control variate."""
    head, rest = np.hsplit(u - u.mean(axis=0), [m])
    inverse, own = np.linalg.pinv(head), gradients[:, m:] - gradients[:, m:].mean(axis=0)
    moves, pulls = inverse @ rest, inverse @ own
    own -= head @ pulls
    return moves - pulls * np.sum(rest * own, axis=0) / np.maximum(np.sum(own**2, axis=0), 1e-300)


def _windows(warmup: int) -> list[int]:
    """Doubling windows that each end in a new metric, then one for the step size alone."""
    left, size, windows = warmup - max(warmup // 4, min(warmup, 20)), 10, []
    while left >= 10:
        windows.append(size if left >= 3 * size else left)
        left, size = left - windows[-1], size * (1 + len(windows) % 2)
    return [*windows, warmup - sum(windows)]


class _Runner:
    """Takes all chains through one phase at a time."""

    def __init__(self, bound: Bound, pool: ThreadPoolExecutor, bar: Any) -> None:
        self.bound, self.pool, self.bar, self.stop = bound, pool, bar, threading.Event()

    def __call__(self, chains: list[Chain], phase: Phase, length: int) -> tuple:
        """The new chains, their positions [chain, draw, size], gradients and divergences."""
        positions = np.empty((len(chains), length, len(chains[0].w)))
        gradients = np.empty_like(positions[:, : length * phase.tuning])
        diverged = np.zeros((len(chains), length), bool)

        def walk(number: int) -> Chain:
            chain, done, steps = chains[number], 0, 4
            with jax.enable_x64(True):  # The setting belongs to the thread.
                while done < length and not self.stop.is_set():
                    steps, began = min(steps, length - done), time.perf_counter()
                    chain, trace = _advance(chain, steps, phase, self.bound)
                    for out, block in zip((positions, gradients, diverged), trace, strict=True):
                        part = out[number, done : done + steps]
                        part[:] = np.asarray(block)[: len(part)]
                    done += steps
                    self.bar.update(steps)
                    fits = steps * _BLOCK_SECONDS / (time.perf_counter() - began)
                    steps = int(np.clip(fits, 1, min(8 * steps, len(trace[0]))))
            return chain

        return list(self.pool.map(walk, range(len(chains)))), positions, gradients, diverged


def run(design: Design, settings: Settings) -> Draws:
    began, target = time.perf_counter(), hints.target_acceptance(design)
    warmup = settings.warmup or hints.warmup(design)
    total = settings.chains * (warmup + settings.draws)
    with (
        jax.enable_x64(True),
        one_blas_thread(),
        progress_bar(settings.progress, "numpyro", total) as bar,
        ThreadPoolExecutor(min(settings.chains, cores())) as pool,
    ):
        bound = bind(design)
        given = raw_starts(design, settings, partial(to_raw, bound))
        bound = jax.device_put(bound)
        m = _leading(bound)
        metric = Metric(np.eye(m), np.zeros((m, design.size - m)), np.ones(design.size - m))
        phase = Phase(metric, target, 6, True)
        rng = np.random.default_rng(settings.seed)
        usual = rng.uniform(-2, 2, (settings.chains, design.size))
        chains = [
            _restart(rng.integers(2**32, size=2, dtype=np.uint32), u, -1.0)  # type: ignore[arg-type]
            for u in (usual if given is None else given)
        ]
        compiling = time.perf_counter()
        jax.block_until_ready(_advance(chains[0], 0, phase, bound))
        compile_seconds = time.perf_counter() - compiling
        # Effects with few answers each depend on sigma in a way that no straight line follows.
        runner, leans = _Runner(bound, pool, bar), hints.thinning(design) == 1
        try:
            chains, phase = _warm_up(runner, chains, phase, warmup, leans)
            _, values, _, diverged = runner(
                chains, phase._replace(stride=hints.thinning(design)), settings.draws
            )
        finally:
            runner.stop.set()
    seconds = time.perf_counter() - began - compile_seconds
    return Draws(values, seconds, compile_seconds, int(diverged.sum()))


def _warm_up(
    runner: _Runner, chains: list[Chain], phase: Phase, warmup: int, leans: bool
) -> tuple[list[Chain], Phase]:
    *windows, last = _windows(warmup)
    for number, length in enumerate(windows):
        chains, u, gradients, _ = runner(chains, phase, length)
        pooled = [each[:, 1:].reshape(-1, each.shape[-1]) for each in (u, gradients)]
        metric = _fit_metric(pooled[0], phase.metric.raw_gradients(pooled[1]), phase.metric, leans)
        # Until the metric is roughly right, long trajectories cost much and teach little.
        phase = phase._replace(metric=metric, depth=6 if number < 3 else 10)
        chains = [
            _restart(chain.key, metric.whiten(end), max(float(chain.averaging[1]), -3.0))
            for chain, end in zip(chains, u[:, -1], strict=True)
        ]
    chains = runner(chains, phase, last)[0]
    if not all(np.isfinite(chain.energy) for chain in chains):
        raise BackendError(
            "NumPyro found no start with a finite density; check that the priors suit the data."
        )
    return chains, phase._replace(depth=10, tuning=False)
