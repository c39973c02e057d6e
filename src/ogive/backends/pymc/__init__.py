"""The PyMC backend: a PyMC model compiled by Numba and sampled by nutpie, a thread a chain."""

import time
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
from threadpoolctl import threadpool_limits

from ogive.arrays import Floats
from ogive.backends import hints
from ogive.backends.base import Density, Draws, Settings, cores
from ogive.errors import BackendError
from ogive.models.design import Design

with warnings.catch_warnings(action="ignore"):  # ArviZ 0.x announces its next version on import.
    import nutpie
    import pymc as pm
    import pytensor

    from ogive.backends.pymc.model import build_model, sampled_model
    from ogive.backends.pymc.stable import stable_cdf

__all__ = ["build_model", "density", "sample", "stable_cdf"]

_LOW_RANK = 200  # Past this many parameters, a low-rank mass matrix costs more than it saves.
_compiled: WeakKeyDictionary[Design, Any] = WeakKeyDictionary()


def sample(design: Design, settings: Settings) -> Draws:
    began = time.perf_counter()
    with _contained():
        compiled = _compile(design)
        compile_seconds, target = time.perf_counter() - began, _target(design)
        stride = _stride(design)
        # Blocking, nutpie would answer Ctrl-C by returning the draws so far as if they were all.
        sampler = nutpie.sample(
            compiled,
            draws=settings.draws * stride,
            tune=settings.warmup or (1000 if target > 0.9 else 500),
            chains=settings.chains,
            cores=min(settings.chains, cores()),
            seed=settings.seed,
            target_accept=target,
            low_rank_modified_mass_matrix=design.size <= _LOW_RANK,
            save_warmup=False,
            progress_bar=settings.progress,
            blocking=False,
        )
        try:
            trace = sampler.wait()
        except KeyboardInterrupt:
            sampler.cancel()
            raise
    values = np.ascontiguousarray(trace.posterior["canonical"].values[:, ::stride])
    divergences = int(trace.sample_stats["diverging"].values[:, ::stride].sum())
    seconds = time.perf_counter() - began - compile_seconds
    return Draws(values, seconds, compile_seconds, divergences)


def density(design: Design) -> Density:
    with _contained():
        compiled = _compile(design)

    def each(function: Any, which: int, points: Floats) -> Floats:
        with _contained():
            return np.array([np.copy(function(np.array(u, float))[which]) for u in points])

    return Density(
        lambda points: each(compiled.logp_func, 0, points),
        lambda points: each(compiled.logp_func, 1, points),
        lambda points: each(compiled.expand_func, 0, points)[:, design.size :],
    )


@contextmanager
def _contained() -> Iterator[None]:
    """No warnings about the libraries' insides, one BLAS thread a chain, and our own error."""
    with warnings.catch_warnings(action="ignore"), threadpool_limits(1, "blas"):
        try:
            yield
        except Exception as error:
            cause = f"{type(error).__name__}: {' '.join(str(error).split())[:300]}"
            raise BackendError(f"PyMC failed ({cause}); try another backend.") from error


def _compile(design: Design) -> Any:
    if design not in _compiled:
        # Numba compiles all that is sampled, so the C++ compiler would only add delay.
        with pytensor.config.change_flags(cxx="", floatX="float64"):
            model, canonical = sampled_model(design)
            pm.Deterministic("canonical", canonical, model=model)
            _compiled[design] = nutpie.compile_pymc_model(model, var_names=["canonical"])
    return _compiled[design]


def _stride(design: Design) -> int:
    """Transitions for each draw kept: sigma mixes slowly against effects with few answers each."""
    known = (term for term in design.terms if term.coding.grouped and not term.pooled)
    weak = any(np.median(hints.information(design, t)) * t.prior.scale**2 < 5 for t in known)
    return 3 if weak and any(term.parameter == "scale" for term in design.terms) else 1


def _target(design: Design) -> float:
    """Smaller steps where curvature varies: under an SD, or under a sigma with few answers."""
    scales = (term for term in design.terms if term.parameter == "scale" and not term.pooled)
    least = min((hints.information(design, term).min() for term in scales), default=np.inf)
    if least < 8:
        return 0.99
    if least < 30 or any(term.pooled and term.size < 10 for term in design.terms):
        return 0.95
    return 0.85 if design.sd_positions else 0.8
