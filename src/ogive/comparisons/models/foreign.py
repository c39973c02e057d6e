"""Another package's fit, scored from its pointwise log-likelihood on the same answers."""

import math
import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from ogive._runtime.threads import in_threads
from ogive.arrays import Floats, Ints, chunks
from ogive.comparisons.models.scores import LEAVE_ONE_OUT, Score, Split
from ogive.diagnostics import allowing_ties, diagnose, judge
from ogive.errors import DataError, listing
from ogive.files.draws import in_memory, is_indexed, read_draws, without_row_names
from ogive.models.weights import refuse_weighted
from ogive.results.loo import monte_carlo_error, total_and_se
from ogive.results.psis import k_limit, psis

_NAMES = "log_lik", "log_likelihood", "loglik"
_MOST_DIAGNOSED = 200  # Answers.
_ALIKE = 0.3  # In SDs of the pointwise scores.
_CLEARLY_RELATED = 3  # Standard errors of a correlation.


def foreign_score(name: str, source: Any, ours: Score) -> Score:
    """`ours` is the leave-one-out score of a fit of the same table."""
    refuse_weighted(ours.design, "A comparison with another package's log-likelihood")
    count = ours.design.source.count
    try:
        source = in_memory(source)
        log_p, divergences = _log_likelihood(source)
        entry = _entries(log_p, ours)
        _check_observed(source, ours, entry)
    except DataError as error:
        raise DataError(f"Cannot compare {name!r}: {error}") from error
    shape, flat = log_p.shape[:2], log_p.reshape(-1, len(entry))
    weight = (count / np.bincount(entry))[entry]  # The answers that each column stands for.
    own, pareto_k, fitted = np.empty((3, len(entry)))

    def work(part: slice) -> Floats:
        x = np.ascontiguousarray(flat[:, part].T)
        own[part], pareto_k[part] = psis(x)
        top, weights = x.max(axis=1), np.exp(x.min(axis=1, keepdims=True) - x)
        fitted[part] = top + np.log(np.exp(x - top[:, None]).mean(axis=1))
        return weight[part] / weights.mean(axis=1) @ weights

    influence = sum(in_threads(work, chunks(len(entry), len(flat), 250_000)), np.zeros(len(flat)))
    pointwise = np.bincount(entry, own * weight) / count
    _warn_if_misordered(name, pointwise, ours.pointwise)
    some = log_p[..., :: math.ceil(len(entry) / _MOST_DIAGNOSED)]
    mixing = allowing_ties(diagnose(some), some)
    return Score(
        ours.design,
        Split(LEAVE_ONE_OUT, np.arange(len(count)), count),
        pointwise,
        monte_carlo_error(influence.reshape(shape)),
        judge(mixing, ["log_lik"] * some.shape[2], divergences, len(flat)).converged,
        p_loo=total_and_se(fitted - own, weight)[0],
        max_k=float(pareto_k.max()),
        high_k=len(np.unique(entry[pareto_k > k_limit(len(flat))])),
    )


def _log_likelihood(source: Any) -> tuple[Floats, int]:
    """[chain, draw, column], and the divergences."""
    if hasattr(source, "dims") and hasattr(source, "ndim"):  # xarray's DataArray
        source = {_NAMES[0]: source}
    elif hasattr(source, "ndim") and not hasattr(source, "columns"):
        array = np.asarray(source)
        source = {_NAMES[0]: array[None] if array.ndim == 2 else array}
    elif isinstance(source, pd.DataFrame) and not is_indexed(source):  # As brms's log_lik() is.
        source = {_NAMES[0]: without_row_names(source).to_numpy()[None]}
    elif isinstance(source, dict) and np.ndim(source.get(_NAMES[0], 0)) == 2:
        source = {_NAMES[0]: np.asarray(source[_NAMES[0]])[None]}
    draws = read_draws(source, group="log_likelihood")
    has_group = isinstance(source, Mapping) and isinstance(source.get("log_likelihood"), Mapping)
    names = [name for name in _NAMES if name in draws.variables] or list(draws.variables)
    is_posterior = isinstance(source, Mapping) and "posterior" in source and not has_group
    if len(names) > 1 or (is_posterior and names[0] not in _NAMES):
        raise DataError(
            f"it has {listing(names, 6)}; give a fit with one pointwise log-likelihood, in the "
            "group 'log_likelihood' or the variable 'log_lik', or an array [chain, draw, answer]."
        )
    values = draws.variables[names[0]].numbers(names[0])
    if not np.isfinite(values).all():
        raise DataError("its log-likelihood is not finite everywhere; leave out empty answers.")
    return values.reshape(*values.shape[:2], -1), draws.divergences


def _entries(log_p: Floats, ours: Score) -> Ints:
    """Each column's entry of the table."""
    design, columns = ours.design, log_p.shape[2]
    count = design.source.count
    if design.family.discrete and log_p.max() > 1e-9:
        raise DataError(
            "its log-likelihood is above 0, so it is a density, which LOO cannot compare with a "
            "probability; fit the metric model with thresholds='fixed' instead."
        )
    if columns == count.sum():
        return np.repeat(np.arange(len(count)), count.astype(np.int64))
    if columns != len(count):
        entries = f", in {len(count):,} non-empty entries" * bool(count.max() > 1)
        raise DataError(
            f"it has {columns:,} values for each draw, and the table {count.sum():,.0f} answers"
            f"{entries}; give one for each, in the table's order and without its dropped rows."
        )
    mean = log_p.mean(axis=(0, 1))
    if np.abs(mean / count - ours.pointwise).sum() < np.abs(mean - ours.pointwise).sum():
        raise DataError(
            "its values seem to be multiplied by the counts, as brms's weights do; divide them, to "
            "give the log-likelihood of one answer of each entry."
        )
    return np.arange(columns)


def _check_observed(source: Any, ours: Score, entry: Ints) -> None:
    """However the answers are coded there, equal ones must be equal here."""
    if not (isinstance(source, Mapping) and {"observed_data", "log_likelihood"} <= set(source)):
        return
    design, observed = ours.design, source["observed_data"]
    for name in (name for name in source["log_likelihood"] if name in observed):
        theirs = np.ravel(observed[name])
        if len(theirs) == len(entry) and design.family.discrete and not design.thresholds.by:
            answers = design.cells.y[design.source.cell[entry]].tolist()
            if len(set(zip(theirs.tolist(), answers, strict=True))) > len(set(answers)):
                raise DataError(
                    "its observed data are not this table's answers, in this order; fit both to "
                    "one table."
                )


def _warn_if_misordered(name: str, theirs: Floats, ours: Floats) -> None:
    """Two models that score alike as a whole, as a rule also find the same answers surprising."""
    if not (theirs.std() > 0 and ours.std() > 0):
        return
    alike = np.std(np.sort(theirs) - np.sort(ours)) < _ALIKE * ours.std()
    related = np.corrcoef(theirs, ours)[0, 1] > min(_CLEARLY_RELATED / math.sqrt(len(ours)), 0.5)
    if alike and not related:
        warnings.warn(
            f"The scores of {name!r} are unrelated to ours, answer by answer. If its answers are "
            "in another order than the table's, `se_diff` and `weight` are wrong.",
            stacklevel=4,
        )
