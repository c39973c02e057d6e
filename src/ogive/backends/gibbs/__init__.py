"""The `gibbs` backend: exact Metropolis-within-Gibbs on the cells, without latent scores.

native, loops, lanes, elementary                     how it is compiled
layout, links, stable, segment, predictors,
priors, posterior                                    the density
blocks, scopes, metric, moves, sds, sweep            the updates
target, plan, chains, warmup, effort                 their tuning
"""

import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from ogive.arrays import Floats
from ogive.backends.base import Density, Draws, Settings
from ogive.backends.gibbs.chains import Chains
from ogive.backends.gibbs.effort import go_on
from ogive.backends.gibbs.posterior import FORCE, VALUE, U
from ogive.backends.gibbs.sweep import sweep
from ogive.backends.gibbs.target import Target
from ogive.backends.gibbs.warmup import warm_up
from ogive.compiling import timed_compilation
from ogive.machine import cores
from ogive.models.design import Design
from ogive.process_state import one_blas_thread
from ogive.progress import progress_bar


def sample(design: Design, settings: Settings) -> Draws:
    started = time.perf_counter()
    with (
        one_blas_thread(),
        timed_compilation() as compile_seconds,
        ThreadPoolExecutor(min(cores(), settings.chains)) as pool,
        progress_bar(settings.progress, "gibbs", settings.chains * settings.draws) as bar,
    ):
        bar.set_postfix_str("warming up" if sweep.signatures else "compiling or loading the sweep")
        chains = Chains(design, settings, pool)
        easy = warm_up(chains, settings.warmup or 0)
        bar.set_postfix_str("")
        values = chains.sample(settings.draws, bar.update)
        if not easy:
            bar.set_postfix_str("checking, and going on if need be")
            go_on(chains, values)
    return Draws(values, time.perf_counter() - started - compile_seconds(), compile_seconds())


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
