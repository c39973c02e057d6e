"""`fit`: from a model and a table to a labelled posterior."""

import secrets
import time
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any, cast

import numpy as np
import pandas as pd

from ogive import limits
from ogive._runtime.interrupts import heeding_interrupts
from ogive._runtime.machine import memory
from ogive.backends import NUTS_BACKENDS, check_backend, load_backend
from ogive.backends.base import Backend, Draws, Settings
from ogive.backends.options import with_options
from ogive.errors import BackendError, ModelError, check_whole, listing
from ogive.models.design import Design
from ogive.models.lowering import lower
from ogive.models.spec import Model
from ogive.models.table import as_table
from ogive.models.ties import check_ties
from ogive.own_samplers import bound
from ogive.results.fit import Fit
from ogive.results.modes import dominant_starts

Sampler = str | Backend | Callable[..., Any]


def fit(
    model: Model,
    data: Any,
    backend: Sampler = "gibbs",
    *,
    chains: int = 4,
    draws: int = 1000,
    warmup: int | None = None,
    seed: int | None = None,
    options: Mapping[str, Any] | None = None,
    progress: bool = False,
) -> Fit:
    """Sample the posterior.

    Args:
        model: What to fit.
        data: A DataFrame.
        backend: "gibbs", "pymc", "numpyro", "stan" or "albert-chib". Or your own function:
            `f(table, seed)`, which returns draws under the names that a fit reports, or
            `f(design, settings)`, which returns canonical draws [chain, draw, parameter].
        chains: The number of independent chains.
        draws: The draws kept in each chain.
        warmup: The iterations discarded first. By default the backend chooses.
        seed: Decides the draws. Without one, a seed is drawn and recorded in the result.
        options: For NUTS: "target_accept", "max_depth", and "starts", a dict of values by
            parameter or a list of one for each chain.
        progress: Show progress on stderr.
    """
    check_sampler(backend)
    settings = checked_settings(chains, draws, warmup, seed, progress)
    table = as_table(data) if isinstance(model, Model) else data  # `lower` refuses other models.
    return fit_design(model, lower(model, table), backend, settings, table, options)


def fit_design(
    model: Model,
    design: Design,
    backend: Sampler,
    settings: Settings,
    table: pd.DataFrame | None = None,
    options: Mapping[str, Any] | None = None,
) -> Fit:
    """Sample a model that is already lowered."""
    settings, name = with_options(settings, options, design), sampler_name(backend)
    if options and backend not in NUTS_BACKENDS:
        raise ModelError(
            f"{listing(options)} is for NUTS, and {name!r} tunes itself; leave it out, or use "
            "the pymc, numpyro or stan backend."
        )
    check_room(design, settings)
    check_ties(design)
    with heeding_interrupts():
        draws = run_backend(bound(backend, model, table, design), design, settings)
    # A shallow copy shares the values, and does not see columns that are later replaced.
    kept = None if table is None else table.copy(deep=False)
    return Fit(model, design, draws, name, settings.seed, table=kept)


def check_sampler(sampler: Any) -> None:
    if not (callable(sampler) or hasattr(sampler, "sample")):
        check_backend(sampler)


def sampler_name(sampler: Sampler) -> str:
    if isinstance(sampler, str):
        return sampler
    return getattr(sampler, "__name__", type(sampler).__name__)


def run_backend(sampler: Sampler, design: Design, settings: Settings) -> Draws:
    """Draws from a named backend, an object like one, or a user's function."""
    if isinstance(sampler, str):
        return sample(sampler, design, settings)
    start, backend = time.perf_counter(), cast(Any, sampler)
    result = getattr(backend, "sample", backend)(design, settings)
    draws = result if isinstance(result, Draws) else Draws(result, time.perf_counter() - start)
    if isinstance(draws.values, Mapping):
        raise BackendError(
            "It returned named draws, so it seems to want the table; call its arguments "
            "(table, seed)."
        )
    values = np.asarray(draws.values, float)
    if values.shape[2:] != (design.size,) or len(values) < 1 or values.shape[1] < 4:
        raise BackendError(
            f"It returned an array of shape {values.shape}; return the canonical parameters as "
            f"[chain, draw, {design.size}], with 4 or more draws."
        )
    return replace(draws, values=values)


def sample(backend: str, design: Design, settings: Settings) -> Draws:
    """A named backend's draws. NUTS cannot leave a mode of no weight, so it then starts again."""
    draws = load_backend(backend).sample(design, settings)
    if backend not in NUTS_BACKENDS or settings.starts:
        return draws
    if not (starts := dominant_starts(design, draws.values)):
        return draws
    again = load_backend(backend).sample(design, replace(settings, starts=starts))
    return replace(
        again,
        seconds=draws.seconds + again.seconds,
        compile_seconds=draws.compile_seconds + again.compile_seconds,
    )


def check_room(design: Design, settings: Settings) -> None:
    """Refuse at once a run whose draws would not fit in memory."""
    needed = 8 * settings.chains * settings.draws * design.size
    most = min(limits.DRAW_BYTES, memory() / 2)  # They are kept in two units.
    if needed > most:
        raise ModelError(
            f"{settings.chains} chains of {settings.draws:,} draws of {design.size:,} parameters "
            f"need {needed / 1e9:,.1f} GB, and the limit here is {most / 1e9:.1f} GB; "
            "ask for fewer draws."
        )


def checked_settings(
    chains: int, draws: int, warmup: int | None, seed: int | None, progress: bool
) -> Settings:
    seed = secrets.randbelow(2**31) if seed is None else seed
    for name, value, least in ("chains", chains, 1), ("draws", draws, 4), ("seed", seed, 0):
        check_whole(name, value, least)
    if chains > limits.CHAINS:
        raise ModelError(f"The limit is {limits.CHAINS:,} chains; take fewer and longer ones.")
    if warmup is not None:
        check_whole("warmup", warmup, 1)
    return Settings(int(chains), int(draws), int(seed) % 2**31, warmup, progress)
