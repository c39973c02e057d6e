"""The `gibbs` backend: exact Metropolis-within-Gibbs on the cells, without latent scores.

docs/sampler.md has the mathematics, and what each folder holds.
"""

import time
from concurrent.futures import Executor, ThreadPoolExecutor
from functools import partial

import numpy as np

from ogive._runtime.compiling import timed_compilation
from ogive._runtime.machine import cores
from ogive._runtime.process_state import one_blas_thread
from ogive._runtime.progress import progress_bar
from ogive.arrays import Floats
from ogive.backends.base import Density, Draws, Settings
from ogive.backends.gibbs.adaptation.mixing import thin_by_trial_runs
from ogive.backends.gibbs.adaptation.windows import warm_up
from ogive.backends.gibbs.chains import Chains
from ogive.backends.gibbs.logdensity.target import Target
from ogive.backends.gibbs.modes.search import find_modes
from ogive.backends.gibbs.modes.weighing import weigh
from ogive.backends.gibbs.moves.sweep import sweep
from ogive.models.design import Design

_WARMUP_BATCH = 50  # Sweeps, whose draws are held at once.
_THREADED_SEARCH = 5000  # Cells.


def sample(design: Design, settings: Settings) -> Draws:
    started = time.perf_counter()
    with (
        one_blas_thread(),
        timed_compilation() as compile_seconds,
        ThreadPoolExecutor(cores()) as pool,
        progress_bar(settings.progress, "gibbs", settings.chains * settings.draws) as bar,
    ):
        bar.set_postfix_str("warming up" if sweep.signatures else "compiling or loading the sweep")
        chains = tuned_chains(design, settings, pool)
        thin_by_trial_runs(chains, settings.draws)
        bar.set_postfix_str("")
        values = chains.sample(settings.draws, bar.update)
    seconds = time.perf_counter() - started - compile_seconds()
    problem = chains.doubt(values)
    return Draws(values, seconds, compile_seconds(), problem=problem, thinning=chains.thinning)


def tuned_chains(design: Design, settings: Settings, pool: Executor) -> Chains:
    seeds = np.random.SeedSequence(settings.seed)
    chains = Chains(design, seeds.spawn(settings.chains), pool)
    factors = [kernel.blocks for kernel in chains.kernels if not kernel.is_single]
    spread = partial(chains.spread, threaded=len(design.cells) > _THREADED_SEARCH)
    modes, jumps = find_modes(chains.fisher, factors, spread)

    def new_chains() -> Chains:
        more = Chains(design, seeds.spawn(settings.chains), pool)
        more.add_jumps(jumps)
        return more

    if len(modes) > 1:
        chains = weigh(modes, new_chains)
    else:
        chains.add_jumps(jumps)
        warm_up(chains, modes[0])
    least = settings.warmup or 0
    for done in range(0, least, _WARMUP_BATCH):
        chains.explore(min(_WARMUP_BATCH, least - done))
    return chains


def density(design: Design) -> Density:
    target = Target(design)

    def evaluate(points: Floats) -> tuple[Floats, Floats, Floats]:
        state, logdensity = target.state(), np.empty(len(points))
        gradient, value = np.empty((2, len(points), design.size))
        for i, point in enumerate(points):
            state.position[target.positions] = point
            logdensity[i] = target.logdensity(state)
            gradient[i], value[i] = (
                state.gradient[target.positions],
                state.value[target.slots.values],
            )
        return logdensity, gradient, value

    return Density(lambda u: evaluate(u)[0], lambda u: evaluate(u)[1], lambda u: evaluate(u)[2])
