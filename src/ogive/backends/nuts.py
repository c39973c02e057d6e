"""What the three NUTS backends hand to their stock samplers, and what they take back."""

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_EXCEPTION, CancelledError, ThreadPoolExecutor, wait
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import expit, logit

from ogive._runtime.machine import cores
from ogive._runtime.progress import progress_bar
from ogive.arrays import Floats
from ogive.backends.base import Draws, Settings
from ogive.backends.starts import starts
from ogive.models import heuristics
from ogive.models.design import Design
from ogive.programs.program import Program, Sample

MAX_DEPTH = 10  # As in all three libraries.
_DENSE_METRIC = 100  # Parameters. Warm-up is too short to estimate a larger covariance matrix.
_DRAWS_FOR_EACH = 10  # Parameter, in warm-up. With fewer, a dense metric is near singular.
_FEW_LEVELS, _MANY_LEVELS = 10, 100  # With fewer, a group SD leaves a trace of its funnel.
_LITTLE_INFORMATION = 25  # A log sigma known less well than this makes a funnel with its mu.
_WEAK_EFFECTS = 5  # Their information, times their prior variance.
_WAKE_SECONDS = 0.2

# One chain's canonical draws [draw, parameter], and its statistics [draw] by ArviZ's names.
Chain = tuple[Floats, dict[str, Floats]]


@dataclass(frozen=True)
class Tuning:
    warmup: int
    thinning: int
    target_accept: float
    max_depth: int
    dense: bool


def tuning(design: Design, settings: Settings) -> Tuning:
    accept = settings.target_accept or target_acceptance(design)
    needed = _DRAWS_FOR_EACH * design.size if design.size <= _DENSE_METRIC else 0
    # The starts and the first metric are near right, so a regular posterior needs half the usual.
    warmup = settings.warmup or max(1000 if accept > 0.9 else 500, needed)
    dense = 0 < needed <= warmup and warmup >= 150  # Stan's shortest with all three phases.
    return Tuning(warmup, _thinning(design), accept, settings.max_depth or MAX_DEPTH, dense)


def target_acceptance(design: Design) -> float:
    """Steps must be smaller where curvature varies: under an uncertain SD or sigma."""
    scales = (term for term in design.terms if term.parameter == "scale" and not term.pooled)
    if any(heuristics.information(design, term).min() < _LITTLE_INFORMATION for term in scales):
        return 0.99
    levels = min((term.size for term in design.terms if term.pooled), default=_MANY_LEVELS)
    return 0.95 if levels < _FEW_LEVELS else 0.85 if levels < _MANY_LEVELS else 0.8


def _thinning(design: Design) -> int:
    """A sigma mixes slowly against effects that have a known SD and few answers."""
    known = (term for term in design.terms if term.coding.grouped and not term.pooled)
    strengths = (np.median(heuristics.information(design, t)) * t.prior.scale**2 for t in known)
    weak = any(strength < _WEAK_EFFECTS for strength in strengths)
    return 3 if weak and any(term.parameter == "scale" for term in design.terms) else 1


def initial_values(program: Program, settings: Settings) -> list[dict[str, Floats]]:
    """For each chain. Ours are scattered by about a posterior SD; given ones are kept as given."""
    points, rng = settings.starts or starts(program.design), np.random.default_rng(settings.seed)
    chains = []
    for chain in range(settings.chains):
        values = {one.name: one.value(points[chain % len(points)]) for one in program.samples}
        if not settings.starts:
            values = {one.name: _scattered(one, values[one.name], rng) for one in program.samples}
        chains.append(values)
    return chains


def _scattered(sample: Sample, value: Floats, rng: np.random.Generator) -> Floats:
    step, (lower, upper) = sample.error * rng.uniform(-1, 1, np.shape(value)), sample.law.bounds
    if sample.support == "zero_sum":
        return value + step - step.mean()
    if sample.support == "correlation":
        factor = value + np.tril(step, -1)
        return factor / np.linalg.norm(factor, axis=1, keepdims=True)
    if sample.support == "simplex":
        shares = value * np.exp(step)
        return shares / shares.sum(axis=-1, keepdims=True)
    if np.isfinite(upper).all():
        return lower + (upper - lower) * expit(logit((value - lower) / (upper - lower)) + step)
    return lower + (value - lower) * np.exp(step) if np.isfinite(lower).all() else value + step


def first_metric(samples: Sequence[Sample]) -> Floats:
    """A variance for each unconstrained coordinate. With ones, warm-up begins in deep trees."""
    variances = []
    for sample in samples:
        error = np.broadcast_to(sample.error, [dimension.size for dimension in sample.shape])
        if sample.support == "correlation":
            error = error[np.tril_indices(len(error), -1)]
        elif sample.support != "real":
            error = error[..., 1:]
        variances.append(error.ravel() ** 2)
    return np.concatenate(variances)


def run_chains(
    label: str, settings: Settings, tuned: Tuning, chain: Callable[[int, Callable], Chain]
) -> list[Chain]:
    """`chain(number, report)` in a thread for each core.

    A chain calls `report` with its new transitions, which also ends it if the run has ended.
    """
    ended, total = threading.Event(), tuned.warmup + settings.draws * tuned.thinning
    with progress_bar(settings.progress, label, settings.chains * total) as bar:

        def report(transitions: int) -> None:
            if ended.is_set():
                raise CancelledError
            bar.update(transitions)

        def run(number: int) -> Chain:
            # A pool does not wait for a thread that Ctrl-C caught it starting.
            submitted.wait()
            report(0)
            return chain(number, report)

        pool, submitted = ThreadPoolExecutor(cores()), threading.Event()
        try:
            futures = [pool.submit(run, number) for number in range(settings.chains)]
            submitted.set()
            running = set(futures)
            while running:
                finished, running = wait(running, _WAKE_SECONDS, FIRST_EXCEPTION)
                for future in finished:
                    future.result()
            return [future.result() for future in futures]
        finally:
            ended.set()
            submitted.set()
            pool.shutdown(cancel_futures=True)


def joined(chains: Sequence[Chain], tuned: Tuning, seconds: float, compiling: float) -> Draws:
    stats = {name: np.stack([chain[1][name] for chain in chains]) for name in chains[0][1]}
    stats["diverging"] = stats["diverging"].astype(bool)
    values, divergences = np.stack([chain[0] for chain in chains]), int(stats["diverging"].sum())
    return Draws(values, seconds, compiling, divergences, thinning=tuned.thinning, stats=stats)


def defined(text: str, name: str) -> Any:
    """A function that a generated Python program defines."""
    names: dict[str, Any] = {"__name__": "model"}
    exec(compile(text, "model.py", "exec"), names)
    return names[name]
