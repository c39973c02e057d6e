"""`agree`: the verdict on finished draws of any model."""

import time
import warnings
from collections.abc import Callable, Collection, Mapping, Sequence
from itertools import combinations
from os import PathLike
from typing import Any

import numpy as np

from ogive.backends.base import Draws
from ogive.comparisons.samplers.matching import Matched, aligned, matched
from ogive.comparisons.samplers.pairs import pairs_of
from ogive.comparisons.samplers.quantities import Sample
from ogive.comparisons.samplers.runs import Run
from ogive.comparisons.samplers.verdict import Validation
from ogive.diagnostics import LEAST_DRAWS, allowing_ties, diagnose, judge
from ogive.diagnostics.trajectories import cautions, energy_has_mixed
from ogive.errors import DataError, ModelError, listing
from ogive.files.draws import check_chains, read_draws
from ogive.files.draws.named import NamedDraws
from ogive.files.draws.naming import Derived, Rename, renamed, with_derived

_NO_TEST = "are the same draws, so they test nothing."


def agree(
    draws: Mapping[str, Any] | Sequence[Any],
    *,
    derived: Derived = None,
    rename: Rename = None,
    variables: Collection[str] | None = None,
) -> Validation:
    """Say whether sets of draws are of one posterior: "agree", "disagree" or "inconclusive".

    Args:
        draws: Two or more independent runs by name. Each is a dict of arrays [chain, draw, ...],
            a DataFrame, an ArviZ object, a Fit, a CmdStanMCMC, NumPyro's MCMC, or the path of
            netCDF, CSV, CmdStan or CODA files.
        derived: More quantities to compare, by name. Each is a function of a run's arrays, or
            arithmetic such as "c[2] - c[1]". A run that lacks the ingredients keeps its own.
        rename: New names by old ones, for every run or under the name of one.
        variables: The whole variables to compare. By default, all that every run has.
    """
    start = time.perf_counter()
    given = read_runs(_named_sources(draws), _read)
    given = with_derived(aligned(renamed(aligned(given), rename)), derived)
    if variables is not None:
        variables = [*([variables] if isinstance(variables, str) else variables), *(derived or ())]
    found = matched(given, variables)
    runs = [_run(name, named, found) for name, named in given.items()]
    seconds = time.perf_counter() - start
    return Validation(tuple(runs), tuple(pairs_of(runs)), None, seconds, tuple(_remarks(runs)))


def assert_agree(draws: Any, **keywords: Any) -> Validation:
    """Raise an AssertionError that gives the reasons, unless the verdict is "agree".

    It takes the arguments of `agree`, or the result of `agree` or `validate`.
    """
    __tracebackhide__ = True  # pytest then shows the caller's line.
    result = draws if isinstance(draws, Validation) else agree(draws, **keywords)
    if result.verdict != "agree":
        raise AssertionError(str(result))
    for reason in result.reasons:
        if reason.endswith(_NO_TEST):  # A test that passes shows no reasons.
            warnings.warn(reason, stacklevel=2)
    return result


def read_runs(sources: Mapping[str, Any], read: Callable[[Any], Any]) -> dict[str, Any]:
    """`read` of each source. An error names the run."""
    runs = {}
    for name, source in sources.items():
        try:
            runs[str(name)] = read(source)
        except DataError as error:
            raise DataError(f"Cannot use the draws {name!r}: {error}") from error
    return runs


def _named_sources(draws: Any) -> Mapping[str, Any]:
    if isinstance(draws, list | tuple):
        paths = all(isinstance(x, str | PathLike) for x in draws)
        by_path = paths and len(set(map(str, draws))) == len(draws)
        draws = {str(x) if by_path else f"run {at}": x for at, x in enumerate(draws, 1)}
    is_tree = type(draws).__module__.startswith(("xarray", "arviz"))
    if is_tree or not isinstance(draws, Mapping) or len(set(map(str, draws))) < 2:
        raise ModelError("Give two or more runs by name, as in {'mine': draws, 'stan': fit}.")
    return draws


def _read(source: Any) -> NamedDraws:
    is_array = hasattr(source, "ndim") and not hasattr(source, "columns")
    draws = read_draws({"x": source} if is_array else source)
    check_chains(next(iter(draws.variables.values())).values.shape, LEAST_DRAWS)
    return draws


def _run(name: str, given: NamedDraws, found: Matched) -> Run:
    values = found.values[name]
    run = Run(
        name,
        draws=Draws(values, np.nan, np.nan, given.divergences, stats=given.stats),
        sample=Sample(values, None, found.layout),
        names=found.names,
        unused=found.unused[name],
    )
    run.values, run.diagnostics = values, diagnose(values)
    if (values != values[0, 0]).any():  # If nothing at all moves, it is stuck.
        run.diagnostics = allowing_ties(run.diagnostics, values)
    total = values[..., 0].size
    run.problems = judge(run.diagnostics, found.names, given.divergences, total, False).problems
    if not energy_has_mixed(given.stats):
        run.problems += tuple(cautions(given.stats))
    return run


def _remarks(runs: list[Run]) -> list[str]:
    """What passes the tests, and yet may not be what the user meant."""
    fixed = np.all([(run.values == runs[0].values[0, 0]).all(axis=(0, 1)) for run in runs], axis=0)
    constants = listing((runs[0].names[at] for at in np.flatnonzero(fixed)), 5)
    remarks = [f"Constant, and the same in every run: {constants}."] if constants else []
    for a, b in combinations(runs, 2):
        if np.array_equal(a.values, b.values):
            remarks.append(f"{a.name!r} and {b.name!r} {_NO_TEST}")
    return remarks
