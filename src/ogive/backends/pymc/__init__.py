"""The PyMC backend: a PyMC model compiled by Numba and sampled by nutpie, a thread a chain."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from importlib import import_module
from pickle import UnpicklingError
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from ogive._runtime.machine import cores
from ogive._runtime.process_state import dropping_new_filters, ignoring_warnings, one_blas_thread
from ogive._runtime.progress import progress_bar
from ogive.arrays import Floats
from ogive.backends import hints
from ogive.backends.base import Density, Draws, Settings
from ogive.backends.starts import raw_starts
from ogive.errors import BackendError
from ogive.models.design import Design

with dropping_new_filters(), ignoring_warnings():  # ArviZ 0.x announces its next version on import.
    import nutpie
    import pymc as pm
    import pytensor

    from ogive.backends.pymc.model import build_model, sampled_model
    from ogive.backends.pymc.stable import stable_cdf

    # PyTensor would import these as it compiles, and they add filters too.
    for late in "pytensor.link.numba.dispatch", "pytensor.link.c.exceptions":
        with suppress(ImportError):
            import_module(late)

__all__ = ["build_model", "density", "sample", "stable_cdf"]

_LOW_RANK = 200  # Past this many parameters, a low-rank mass matrix costs more than it saves.
_compiled: WeakKeyDictionary[Design, Any] = WeakKeyDictionary()
# PyTensor saves and restores its own flags and the warning filters, which threads cannot share.
_compiling = threading.Lock()


def sample(design: Design, settings: Settings) -> Draws:
    began = time.perf_counter()
    with _contained():
        compiled, to_raw = _compile(design)
        compile_seconds = time.perf_counter() - began
        warmup, stride = settings.warmup or hints.warmup(design), hints.thinning(design)
        runs = [(compiled, settings.chains)]
        if (starts := raw_starts(design, settings, to_raw)) is not None:
            # nutpie does not say which chain it wants a start for, so each is a run of its own.
            runs = [(replace(compiled, initial_point_func=lambda _, u=u: u), 1) for u in starts]
        samplers: list[Any] = []
        try:
            for model, chains in runs:
                # Blocking, nutpie would answer Ctrl-C by returning the draws so far as if all.
                sampler = nutpie.sample(
                    model,
                    draws=settings.draws * stride,
                    tune=warmup,
                    chains=chains,
                    cores=min(chains, cores()),
                    seed=settings.seed + 2**31 * len(samplers),
                    target_accept=hints.target_acceptance(design),
                    # Its successor, `adaptation`, is in no nutpie that installs on Python 3.11.
                    low_rank_modified_mass_matrix=design.size <= _LOW_RANK,
                    save_warmup=settings.progress,
                    progress_bar=False,  # In a notebook it would go to the cell's output.
                    blocking=False,
                )
                samplers.append(sampler)
            total = settings.chains * (warmup + settings.draws * stride)
            with progress_bar(settings.progress, "pymc", total) as bar:
                traces = [_watch(one, bar) if settings.progress else one.wait() for one in samplers]
        except BaseException:
            for sampler in samplers:
                with suppress(ValueError):  # It has finished.
                    sampler.cancel()
            raise
    values = np.concatenate([trace.posterior["canonical"].values[:, ::stride] for trace in traces])
    divergences = sum(int(t.sample_stats["diverging"].values[:, ::stride].sum()) for t in traces)
    seconds = time.perf_counter() - began - compile_seconds
    return Draws(values, seconds, compile_seconds, divergences)


def density(design: Design) -> Density:
    with _contained():
        compiled = _compile(design)[0]

    def each(function: Any, which: int, points: Floats) -> Floats:
        with _contained():
            return np.array([np.copy(function(np.array(u, float))[which]) for u in points])

    return Density(
        lambda points: each(compiled.logp_func, 0, points),
        lambda points: each(compiled.logp_func, 1, points),
        lambda points: each(compiled.expand_func, 0, points)[:, design.size :],
    )


def _watch(sampler: Any, bar: Any) -> Any:
    """The finished trace. nutpie 0.16.8 has no progress hook, so count the draws in copies."""
    pause, before = 0.1, bar.n
    while True:
        with suppress(TimeoutError):
            trace = sampler.wait(timeout=pause)
            bar.update(bar.total - bar.n)
            return trace
        began, trace = time.perf_counter(), sampler.inspect()
        parts = (trace[group] for group in trace if group.endswith("sample_stats"))
        bar.update(sum(int(part["logp"].count()) for part in parts) + before - bar.n)
        pause = max(1.0, 30 * (time.perf_counter() - began))  # A large copy must stay rare.


@contextmanager
def _contained() -> Iterator[None]:
    """No warnings about the libraries' insides, one BLAS thread a chain, and our own error."""
    with ignoring_warnings(), one_blas_thread():
        try:
            yield
        except (UnpicklingError, EOFError) as error:  # Numba never replaces a file it cannot read.
            folder = pytensor.config.base_compiledir / "numba"
            raise BackendError(
                f"PyMC's compile cache is damaged ({error}); delete {folder} and run again."
            ) from error
        except Exception as error:
            cause = f"{type(error).__name__}: {' '.join(str(error).split())[:300]}"
            raise BackendError(f"PyMC failed ({cause}); try another backend.") from error


def _compile(design: Design) -> tuple[Any, Callable[[Floats], Floats]]:
    """The compiled model, and the map from canonical parameters to its coordinates."""
    if design not in _compiled:
        # Numba compiles all that is sampled, so the C++ compiler would only add delay.
        with _compiling, pytensor.config.change_flags(cxx="", floatX="float64"):
            model, parameters = sampled_model(design)
            pm.Deterministic("canonical", parameters.canonical, model=model)
            compiled = nutpie.compile_pymc_model(model, var_names=["canonical"])
            _compiled[design] = compiled, parameters.to_raw
    return _compiled[design]
