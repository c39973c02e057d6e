"""The PyMC backend: a generated model, compiled by PyTensor and sampled by nutpie."""

import math
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from importlib import import_module
from pickle import UnpicklingError
from typing import Any

import numpy as np

from ogive import programs
from ogive._runtime.process_state import dropping_new_filters, ignoring_warnings, one_blas_thread
from ogive.arrays import Floats
from ogive.backends import nuts
from ogive.backends.base import Density, Draws, Settings
from ogive.errors import BackendError
from ogive.models.design import Design
from ogive.programs.program import Program

with dropping_new_filters(), ignoring_warnings():
    import nutpie
    import pymc as pm
    import pytensor

    # PyTensor would import these as it compiles, and they add filters too.
    for late in "pytensor.link.numba.dispatch", "pytensor.link.c.exceptions":
        with suppress(ImportError):
            import_module(late)

_LOW_RANK = 200  # Past this many parameters, a low-rank mass matrix costs more than it saves.
_KEPT_COMPILED = 16
_WAKE_SECONDS = 0.2
_STATS = {
    "diverging": "diverging",
    "energy": "energy",
    "n_steps": "n_steps",
    "acceptance_rate": "mean_tree_accept",
    "step_size": "step_size",
    "lp": "logp",
    "tree_depth": "depth",
    "reached_max_treedepth": "maxdepth_reached",
}
_compiled: dict[tuple, tuple[Any, Callable[..., list[Floats]]]] = {}
# PyTensor saves and restores its own flags and the warning filters, which threads cannot share.
_compiling = threading.Lock()


def prepare(design: Design, _: Settings) -> None:
    with _contained():
        _compile(programs.program(design, "pymc"))


def sample(design: Design, settings: Settings) -> Draws:
    began = time.perf_counter()
    program, tuned = programs.program(design, "pymc"), nuts.tuning(design, settings)
    starts = nuts.initial_values(program, settings)

    def chain(number: int, report: Callable[[int], None]) -> nuts.Chain:
        # nutpie does not say which chain it wants a start for, so each is a run of its own.
        sampler = nutpie.sample(
            replace(compiled, initial_point_func=lambda _: points[number]),
            draws=settings.draws * tuned.thinning,
            tune=tuned.warmup,
            chains=1,
            cores=1,
            seed=settings.seed + 2**31 * number,
            target_accept=tuned.target_accept,
            maxdepth=tuned.max_depth,
            adaptation="low_rank" if design.size <= _LOW_RANK else "diag",
            save_warmup=settings.progress,
            progress_bar=False,  # In a notebook it would go to the cell's output.
            blocking=False,  # Or it would answer Ctrl-C by returning the draws so far as if all.
        )
        with ignoring_warnings():
            total = tuned.warmup + settings.draws * tuned.thinning
            trace = _finished(sampler, report, total, settings.progress)
        kept = 0, slice(None, None, tuned.thinning)
        draws = {one.name: trace.posterior[one.name].values[kept] for one in program.canonical}
        stats = {name: trace.sample_stats[theirs].values[kept] for name, theirs in _STATS.items()}
        return program.to_canonical(draws), stats

    with _contained():
        before = time.perf_counter()
        compiled, unconstrain = _compile(program)
        compiling = time.perf_counter() - before
        points = [np.concatenate(unconstrain(**start), axis=None) for start in starts]
        chains = nuts.run_chains("pymc", settings, tuned, chain)
    return nuts.joined(chains, tuned, time.perf_counter() - began - compiling, compiling)


def density(design: Design) -> Density:
    """The model's own graph, interpreted: on a few rows that is far quicker than compiling it."""
    program = programs.program(design, "pymc")
    names = [variable.name for variable in program.canonical]
    with _contained(), _compiling, _flags():
        model = build_model(program)
        # Any other rewrite would join this into one sum, and NumPy takes at most 32 operands.
        logp: Any = sum(term.sum() for term in model.logp(sum=False))
        mode = pytensor.compile.Mode("py", "merge")
        variables = model.replace_rvs_by_values([model[name] for name in names])
        functions = [
            pytensor.function(model.value_vars, outputs, mode, on_unused_input="ignore")
            for outputs in (logp, pytensor.grad(logp, model.value_vars), variables)
        ]
    shapes = [sample.free_shape for sample in program.samples]
    ends = np.cumsum([math.prod(shape) for shape in shapes])[:-1]

    def over(points: Floats, function: Any) -> list[Any]:
        with _contained():
            return [
                function(*map(np.reshape, np.split(u, ends), shapes, strict=True)) for u in points
            ]

    def to_canonical(points: Floats) -> Floats:
        by_variable = zip(*over(points, functions[2]), strict=True)
        return program.to_canonical(dict(zip(names, map(np.array, by_variable), strict=True)))

    return Density(
        lambda points: np.array(over(points, functions[0])),
        lambda points: np.array([np.concatenate(x, axis=None) for x in over(points, functions[1])]),
        to_canonical,
    )


def _finished(sampler: Any, report: Callable[[int], None], total: int, counting: bool) -> Any:
    """The trace. nutpie 0.16.8 has no progress hook, so count the draws in copies of it."""
    done, due = 0, time.perf_counter() + 1
    try:
        while True:
            with suppress(TimeoutError):
                trace = sampler.wait(timeout=_WAKE_SECONDS)
                report(total - done)
                return trace
            before = done
            if counting and (now := time.perf_counter()) > due:
                trace = sampler.inspect()
                parts = (trace[group] for group in trace if group.endswith("sample_stats"))
                done = sum(int(part["logp"].count()) for part in parts)
                due = now + max(1.0, 30 * (time.perf_counter() - now))  # A large copy stays rare.
            report(done - before)
    finally:
        with suppress(ValueError):  # It has finished.
            sampler.cancel()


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


def _flags() -> Any:
    """Numba compiles all that is sampled, so the C++ compiler would only add delay."""
    return pytensor.config.change_flags(cxx="", floatX="float64")


def build_model(program: Program) -> pm.Model:
    return nuts.defined(program.text, "build")(program.data, program.coords)


def _compile(program: Program) -> tuple[Any, Callable[..., list[Floats]]]:
    """nutpie's model, and the map to its coordinates. Other answers only replace its data."""
    sizes = (one.size for one in program.dimensions.values() if one.size_name != "n_obs")
    key = program.text, *sizes
    with _compiling:
        if key not in _compiled:
            with _flags():
                model = build_model(program)
                names = [variable.name for variable in program.canonical]
                compiled = nutpie.compile_pymc_model(model, var_names=names)
                _compiled[key] = compiled, _unconstraining(model)
            if len(_compiled) > _KEPT_COMPILED:
                del _compiled[next(iter(_compiled))]
        compiled, unconstrain = _compiled[key]
    data = program.data | {f"{name}_data": program.data.get(name) for name in ("y", "counts")}
    shared = {name: data[name] for name in compiled.shared_data if name in data}
    return compiled.with_data(**shared), unconstrain


def _unconstraining(model: pm.Model) -> Callable[..., list[Floats]]:
    values = [variable.type(variable.name) for variable in model.free_RVs]
    free = []
    for variable, value in zip(model.free_RVs, values, strict=True):
        transform = model.rvs_to_transforms[variable]
        free.append(transform.forward(value, *variable.owner.inputs) if transform else value)
    return pytensor.function(values, free, mode="FAST_COMPILE")
