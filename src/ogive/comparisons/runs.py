"""One sampler's part in a validation: running it, and whether running it longer can help."""

import os
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from ogive.arrays import Floats
from ogive.backends import load_backend
from ogive.backends.base import Backend, Draws, Settings
from ogive.comparisons.agreement import Sample
from ogive.comparisons.density_check import DensityCheck, check_density
from ogive.errors import BackendError, OgiveError
from ogive.models.design import Design
from ogive.models.reference import log_density
from ogive.models.spec import Model
from ogive.results.diagnostics import LEAST_DRAWS, too_divergent
from ogive.results.fit import Fit
from ogive.results.threads import in_threads

Sampler = str | Backend | Callable[[Design, Settings], Draws | Floats]

_AGREEMENT_ESS = 2500  # About what each of two correct runs needs.
_LONGEST_STEP = 16  # A low ESS is a rough guide, so look again before going further.


def run_backend(sampler: Sampler, design: Design, settings: Settings) -> Draws:
    """Draws from a named backend, an object like one, or a user's function."""
    backend: Any = load_backend(sampler) if isinstance(sampler, str) else sampler
    start = time.perf_counter()
    result = getattr(backend, "sample", backend)(design, settings)
    draws = result if isinstance(result, Draws) else Draws(result, time.perf_counter() - start)
    values = np.asarray(draws.values, float)
    if values.shape[2:] != (design.size,) or len(values) < 1 or values.shape[1] < 4:
        raise BackendError(
            f"It returned an array of shape {values.shape}; return the canonical parameters as "
            f"[chain, draw, {design.size}], with 4 or more draws."
        )
    return replace(draws, values=values)


@dataclass(eq=False)
class Run:
    name: str
    sampler: Sampler | None  # None: the draws were given.
    fit: Fit | None = None
    sample: Sample | None = None
    density: DensityCheck | None = None  # None: the check has not finished.
    failure: str | None = None
    halted: str | None = None  # Why it will not be lengthened, and the remedy.
    cost: float = 0.0  # Seconds that grow with the draws: sampling them and examining them.

    @property
    def converged(self) -> bool:
        return self.fit is not None and self.fit.convergence.converged

    @property
    def can_grow(self) -> bool:
        return not (self.sampler is None or self.failure or self.halted)

    def draw(self, model: Model, design: Design, settings: Settings) -> None:
        """Sample afresh. A failure is recorded, and leaves the earlier draws in place."""
        assert self.sampler is not None
        before, start = self.fit, time.perf_counter()
        try:
            draws = run_backend(self.sampler, design, settings)
            self.accept(Fit(model, design, draws, self.name, settings.seed))
            self.cost = time.perf_counter() - start - draws.compile_seconds
            if self.density is None:
                has_density = isinstance(self.sampler, str) or hasattr(self.sampler, "density")
                backend: Any = self.sampler
                self.density = (
                    check_density(design, backend) if has_density else DensityCheck("none")
                )
        except Exception as error:  # Whatever it was, the other backends must still finish.
            stage = "could not run" if self.fit is before else "could not have its density checked"
            self.failure = f"{stage}: {_cause(error)}"
        else:
            assert self.fit is not None
            self.halted = _hopeless(self.fit, before)

    def accept(self, fit: Fit) -> None:
        with np.errstate(all="ignore"):
            self.sample = Sample(fit.values, _thinned_log_density(fit.design, fit.draws.values))
        self.fit = fit

    def growth_to_converge(self) -> float:
        assert self.fit is not None
        ess = np.nan_to_num(_least_ess(self.fit), nan=_AGREEMENT_ESS)
        return max(2.0, _AGREEMENT_ESS / ess, LEAST_DRAWS / self.fit.diagnostics.draws)

    def affordable_draws(self, factor: float, seconds: float, held_bytes: int) -> int | None:
        """The draws a chain to take next. Without any, the run halts."""
        assert self.fit is not None
        values = self.fit.draws.values
        by_time = seconds / max(self.cost, 1e-9)
        by_memory = (_memory() / 2 - held_bytes) / (2 * values.nbytes)  # Kept in two units.
        most = min(by_time, by_memory)
        # One rare excursion can make the ESS far too gloomy, so a cheap second try is worth it.
        cheap = min(by_time / 10, by_memory)
        if (enough := most >= max(factor / 2, 1.5)) or cheap >= 4:
            step = min(factor, most if enough else cheap, _LONGEST_STEP)
            return int(np.ceil(values.shape[1] * step))
        needs = f"it needs at least {factor:,.0f} times the draws"
        self.halted = (
            f"{needs}, some {factor * self.cost:,.0f} s; raise the budget, or use another backend"
            if by_time <= by_memory
            else f"{needs}, more than memory holds; use another backend or a larger machine"
        )
        return None


def _hopeless(fit: Fit, before: Fit | None) -> str | None:
    chains, draws, _ = fit.draws.values.shape
    growth = 1.0 if before is None else draws / before.diagnostics.draws
    if before is not None and growth <= 1:
        return "it returned no more draws when asked for more; have it follow settings.draws"
    if fit.convergence.converged or draws < LEAST_DRAWS:
        return None
    if fit.diagnostics.stuck.any() or too_divergent(fit.draws.divergences, chains * draws):
        return "more draws do not cure stuck chains or divergences"
    if before is not None and growth >= 4 and _least_ess(fit) < 1.5 * _least_ess(before):
        return f"{growth:.0f} times the draws hardly raised its ESS; use another backend"
    return None


def _least_ess(fit: Fit) -> float:
    return float(np.minimum(fit.diagnostics.ess_bulk, fit.diagnostics.ess_tail).min())


def _thinned_log_density(design: Design, values: Floats) -> Floats:
    chains, draws, _ = values.shape
    # 4,000 draws settle a comparison, so take more only while they are cheap.
    enough = max(4000, 4 * chains, 20_000_000 // (len(design.cells) + design.size))
    kept = values[:, :: max(1, chains * draws // enough)]
    parts = (slice(chain, chain + 1) for chain in range(chains))

    def work(part: slice) -> Floats:
        with np.errstate(all="ignore"):
            return log_density(design, np.ascontiguousarray(kept[part]))

    found = np.vstack(list(in_threads(work, parts)))
    return np.where(np.isnan(found), -np.inf, found)


def _cause(error: Exception) -> str:
    text = str(error) if isinstance(error, OgiveError) else f"{type(error).__name__}: {error}"
    line = " ".join(text.split())[:500].rstrip(".:")
    return "".join(x if x.isprintable() else repr(x)[1:-1] for x in line)


def _memory() -> float:
    """The bytes that this process may use."""
    sizes = []
    with suppress(AttributeError, OSError, ValueError):
        sizes.append(os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES"))
    with suppress(OSError, ValueError):  # A container's limit, which may read "max".
        sizes.append(int(Path("/sys/fs/cgroup/memory.max").read_text()))
    return min(sizes, default=8e9)
