"""The `gibbs` backend: exact Metropolis-within-Gibbs on the cells, without latent scores.

native, loops, lanes, elementary                     how it is compiled
layout, links, stable, segment, predictors,
priors, posterior                                    the density
blocks, scopes, metric, moves, sds, sweep            the updates
target, plan, chains, warmup, effort                 their tuning
search, modes, jumps, weighing                       several modes
"""

import time
from collections.abc import Callable
from concurrent.futures import Executor, ThreadPoolExecutor

import numpy as np

from ogive._runtime.compiling import timed_compilation
from ogive._runtime.machine import cores
from ogive._runtime.process_state import one_blas_thread
from ogive._runtime.progress import progress_bar
from ogive.arrays import Floats
from ogive.backends.base import Density, Draws, Settings
from ogive.backends.gibbs.chains import Chains
from ogive.backends.gibbs.effort import rehearse
from ogive.backends.gibbs.modes import find_modes
from ogive.backends.gibbs.posterior import FORCE, VALUE, U
from ogive.backends.gibbs.sweep import sweep
from ogive.backends.gibbs.target import Target
from ogive.backends.gibbs.warmup import warm_up
from ogive.backends.gibbs.weighing import no_doubt, weigh
from ogive.models.design import Design

_WARMUP_BATCH = 50  # Sweeps, whose draws are held at once.
_THREADED_SEARCH = 5000  # Cells.


def sample(design: Design, settings: Settings) -> Draws:
    started = time.perf_counter()
    with (
        one_blas_thread(),
        timed_compilation() as compile_seconds,
        ThreadPoolExecutor(min(cores(), settings.chains)) as pool,
        progress_bar(settings.progress, "gibbs", settings.chains * settings.draws) as bar,
    ):
        bar.set_postfix_str("warming up" if sweep.signatures else "compiling or loading the sweep")
        chains, doubt = tuned_chains(design, settings, pool)
        rehearse(chains, settings.draws)
        bar.set_postfix_str("")
        values = chains.sample(settings.draws, bar.update)
    seconds = time.perf_counter() - started - compile_seconds()
    return Draws(values, seconds, compile_seconds(), problem=doubt(values))


def tuned_chains(
    design: Design, settings: Settings, pool: Executor
) -> tuple[Chains, Callable[[Floats], str]]:
    """Chains after warm-up, and a check of their draws' modes."""
    seeds = np.random.SeedSequence(settings.seed)
    chains = Chains(design, seeds.spawn(settings.chains), pool)
    factors = [tuning.blocks for tuning in chains.tunings if len(tuning.steps) > 1]
    # Only in the main thread can Ctrl-C interrupt the first call, which compiles.
    threaded = sweep.signatures and len(design.cells) > _THREADED_SEARCH
    modes, jumps = find_modes(chains.target, factors, pool.map if threaded else map)

    def new_chains() -> Chains:
        more = Chains(design, seeds.spawn(settings.chains), pool)
        more.add_moves(jumps)
        return more

    if len(modes) > 1:
        chains, doubt = weigh(modes, new_chains)
    else:
        chains.add_moves(jumps)
        warm_up(chains, modes[0])
        doubt = no_doubt
    least = settings.warmup or 0
    for done in range(0, least, _WARMUP_BATCH):
        chains.explore(min(_WARMUP_BATCH, least - done))
    return chains, doubt


def density(design: Design) -> Density:
    none = np.zeros(design.rows, int)
    target = Target(design, 0, none, none)

    def at(points: Floats) -> tuple[Floats, Floats]:
        state = target.state(np.zeros(target.size))
        logp, vectors = (
            np.empty(len(points)),
            np.empty((len(points), len(state.vectors), design.size)),
        )
        for i, state.vectors[U, target.positions] in enumerate(points):
            logp[i], vectors[i] = target.refresh(state), state.vectors[:, target.positions]
        return logp, vectors

    return Density(lambda u: at(u)[0], lambda u: at(u)[1][:, FORCE], lambda u: at(u)[1][:, VALUE])
