"""`ModelRun`, one sampler's part in a validation: running it, and whether longer can help."""

import math
import time
from dataclasses import dataclass, replace
from typing import Any, ClassVar, cast

import numpy as np

from ogive._runtime.isolation import Worker, cause
from ogive._runtime.machine import memory
from ogive._runtime.resuming import Store
from ogive._runtime.threads import in_threads
from ogive.arrays import Floats, Ints
from ogive.backends import NUTS_BACKENDS, load_backend
from ogive.backends.base import Draws, Settings
from ogive.backends.nuts import target_acceptance
from ogive.comparisons.samplers import centred
from ogive.comparisons.samplers.density_check import DensityCheck, check_density
from ogive.comparisons.samplers.quantities import Sample
from ogive.comparisons.samplers.runs import Run, least_ess
from ogive.comparisons.sampling import storable, stored_draws
from ogive.diagnostics import LEAST_DRAWS, Diagnostics, too_divergent
from ogive.fitting import Sampler, run_backend
from ogive.models.design import Design
from ogive.models.reference import log_density
from ogive.models.spec import Model
from ogive.own_samplers import TableSampler
from ogive.results.fit import Fit
from ogive.results.modes import Modes, modes_problem, separate_modes

_AGREEMENT_ESS = 2500  # About what each of two correct runs needs.
_WORTH_KEEPING = 1.0  # Seconds of sampling. A quicker run is as soon repeated as read.
_HIGHER_ACCEPTANCE = (0.95, 0.99, 0.999)
_SLOWING = 2  # Roughly what each of those costs over the one before.
_LONGEST_STEP = 16  # A low ESS is a rough guide, so look again before going further.


@dataclass(frozen=True, eq=False)
class Job:
    """What is asked of a sampler. A worker keeps one, and with it all that was compiled."""

    sampler: Sampler
    design: Design

    def draw(self, settings: Settings) -> Draws:
        return run_backend(self.sampler, self.design, settings)

    def compile(self, settings: Settings) -> float:
        """The seconds of importing and compiling, which later draws are then spared."""
        start = time.perf_counter()
        if self.sampler in NUTS_BACKENDS:
            cast(Any, load_backend(str(self.sampler))).prepare(self.design, settings)
            return time.perf_counter() - start
        if isinstance(self.sampler, str):
            sampling = self.draw(replace(settings, draws=4, warmup=1, progress=False)).seconds
            return time.perf_counter() - start - sampling
        # A user's sampler does not say what it compiled, and may compile for each length of run.
        self.draw(settings)
        first = time.perf_counter() - start
        return max(first - self.draw(settings).seconds, 0.0)

    def check(self) -> DensityCheck:
        backend: Any = self.sampler
        if isinstance(backend, str) or hasattr(backend, "density"):
            return check_density(self.design, backend)
        return DensityCheck("none")


@dataclass(eq=False)
class ModelRun(Run):
    has_model: ClassVar[bool] = True

    sampler: Sampler | None  # None: the draws were given.
    model: Model
    design: Design
    split_chains: bool = False  # Its chains sit in different modes.
    cost: float = 0.0  # Seconds that grow with the draws: sampling them and examining them.
    worker: Worker | None = None  # Holds its Job. None: it runs in this process.
    limit: float = math.inf  # The seconds after which a silent worker is taken to have hung.
    store: Store | None = None  # Keeps its draws, in case the validation is killed.
    compile_seconds: float = 0.0  # Spent ahead of the draws.
    peak_bytes: float = math.nan  # Of its worker, during the last draws.

    @property
    def is_given(self) -> bool:
        return self.sampler is None

    def quantity_names(self) -> list[str]:
        return centred.quantity_names(self.design)

    def in_user_units(self, quantities: Ints, values: Floats) -> Floats:
        return centred.in_user_units(self.design, quantities, values)

    def modes_against(self, other: Run) -> Modes | None:
        assert isinstance(other, ModelRun) and self.draws and other.draws
        if self.split_chains or other.split_chains:
            return None
        return separate_modes(self.design, self.draws.values, other.draws.values)

    def compile(self, settings: Settings) -> None:
        """Import and compile ahead of the draws. A failure is recorded."""
        try:
            self.compile_seconds = self._ask("compile", settings)
        except Exception as error:
            self.failure = f"could not run: {cause(error)}"

    def check(self) -> None:
        """Hold its density against the reference. A failure is recorded."""
        try:
            self.density = self._ask("check")
        except Exception as error:
            self.failure = f"could not have its density checked: {cause(error)}"

    def _ask(self, method: str, *arguments: Any) -> Any:
        if self.worker:
            return self.worker.call(method, *arguments, limit=self.limit)
        assert self.sampler is not None
        return getattr(Job(self.sampler, self.design), method)(*arguments)

    def draw(self, settings: Settings, retuned: bool = False) -> None:
        """Sample afresh. A failure is recorded, and leaves the earlier draws in place."""
        before = self.diagnostics if self.fit and not retuned else None
        settings = replace(settings, target_accept=self.raised_to or settings.target_accept)
        start = time.perf_counter()
        try:
            draws = self._kept_or_new(settings)
            compiling = draws.compile_seconds
            self.compile_seconds += compiling
            self.accept(replace(draws, compile_seconds=self.compile_seconds), settings.seed)
            self.cost = max(time.perf_counter() - start - compiling, draws.seconds)
            self.peak_bytes = self.worker.peak_bytes if self.worker else math.nan
        except Exception as error:  # Whatever it was, the other backends must still finish.
            self.failure = self.failure or f"could not run: {cause(error)}"
        else:
            self.halted = _hopeless(self, before)

    def take_smaller_steps(self, settings: Settings, seconds: float) -> bool:
        """Raise the target acceptance, if NUTS diverged and there is time to run again."""
        if self.fit is None or self.failure or self.sampler not in NUTS_BACKENDS:
            return False
        draws = self.fit.draws
        current = self.raised_to or settings.target_accept or target_acceptance(self.design)
        higher = [accept for accept in _HIGHER_ACCEPTANCE if accept > current]
        if not (higher and too_divergent(draws.divergences, draws.values[..., 0].size)):
            return False
        if _SLOWING * self.cost > seconds:
            self.halted = f"it needs a target acceptance of {higher[0]}; raise the budget"
            return False
        self.raised_to = higher[0]
        return True

    def _kept_or_new(self, settings: Settings) -> Draws:
        if self.store is None:
            return self._ask("draw", settings)
        path = self.store.path(self.sampler, self.design, replace(settings, progress=False))
        if kept := self.store.read(path):
            return replace(stored_draws(kept), compile_seconds=0.0)
        draws = self._ask("draw", settings)
        if draws.seconds > _WORTH_KEEPING:
            self.store.write(path, storable(draws))
        return draws

    def accept(self, draws: Draws, seed: int) -> None:
        design, values = self.design, draws.values
        fit = Fit(self.model, design, draws, self.name, seed)
        with np.errstate(all="ignore"):
            sample = Sample(values, _thinned_log_density(design, values), centred.layout(design))
        self.fit, self.sample, self.diagnostics = fit, sample, fit.strict_diagnostics
        self.draws, self.names, self.values = draws, fit.names, fit.values
        self.problems = fit.convergence.problems
        self.split_chains = bool(self.problems and modes_problem(design, values))

    def growth_to_converge(self) -> float:
        ess = np.nan_to_num(self.least_ess, nan=_AGREEMENT_ESS)
        return max(2.0, _AGREEMENT_ESS / ess, LEAST_DRAWS / self.diagnostics.draws)

    def affordable_draws(self, factor: float, seconds: float, held_bytes: int) -> int | None:
        """The draws a chain to take next. Without any, the run halts."""
        assert self.fit is not None
        values = self.fit.draws.values
        by_time = seconds / max(self.cost, 1e-9)
        by_memory = (memory() / 2 - held_bytes) / (2 * values.nbytes)  # Kept in two units.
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


def _hopeless(run: ModelRun, before: Diagnostics | None) -> str | None:
    assert run.fit is not None
    chains, draws, _ = run.fit.draws.values.shape
    growth = 1.0 if before is None else draws / before.draws
    if isinstance(run.sampler, TableSampler) and not run.sampler.takes_draws:
        return "it has no argument `draws`; add one, or have it return more"
    if before is not None and growth <= 1:
        return "it returned no more draws when asked for more; have it follow settings.draws"
    if run.converged or draws < LEAST_DRAWS:
        return None
    if run.split_chains:
        return "more draws do not bring chains from different modes together"
    if run.diagnostics.stuck.any() or too_divergent(run.fit.draws.divergences, chains * draws):
        return "more draws do not cure stuck chains or divergences"
    if before is not None and growth >= 4 and run.least_ess < 1.5 * least_ess(before):
        return f"{growth:.0f} times the draws hardly raised its ESS; use another backend"
    return None


def _thinned_log_density(design: Design, values: Floats) -> Floats:
    chains, draws, _ = values.shape
    # 4,000 draws settle a comparison, so take more only while they are cheap.
    enough = max(4000, 4 * chains, 20_000_000 // (len(design.cells) + design.size))
    kept = values[:, :: max(1, chains * draws // enough)]

    def work(chain: Floats) -> Floats:
        with np.errstate(all="ignore"):
            return log_density(design, np.ascontiguousarray(chain))

    found = np.vstack(list(in_threads(work, np.split(kept, chains))))
    return np.where(np.isnan(found), -np.inf, found)
