"""Predictive checks: the observed histograms against those that the model would produce."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from ogive.arrays import Floats, Ints, chunks
from ogive.models import reference
from ogive.models.design import Design
from ogive.models.links import log_interval
from ogive.models.lowering import lower
from ogive.models.simulator import draw_prior
from ogive.models.spec import Model
from ogive.models.table import label
from ogive.results.grid import chosen_factor
from ogive.results.moments import check_interval, moments
from ogive.results.prediction import quantities
from ogive.results.probabilities import by_parameter
from ogive.text import table_text
from ogive.threads import in_threads

_FEWEST_DRAWS, _MOST_DRAWS, _PROBABILITIES = 100, 1000, 20_000_000
_BINS = 10
_FEW = 4  # Up to this many answers in a row, drawing each is quicker than a multinomial.


@dataclass(frozen=True, eq=False, repr=False)
class Check:
    """Counts [level, category]: as observed, and the mean and interval of replicated data.

    `table` has a row for each level, worst first: `n`; `discrepancy`, the mean Freeman-Tukey
    distance of its counts from the model's; `p_value`, the share of replications that lie at
    least as far; and the category that is most amiss, with its observed and expected counts.
    """

    observed: pd.DataFrame
    expected: pd.DataFrame
    lower: pd.DataFrame
    upper: pd.DataFrame
    table: pd.DataFrame
    prior: bool
    replications: int

    @property
    def heading(self) -> str:
        return (
            f"{'Prior' if self.prior else 'Posterior'} predictive check, worst first: "
            f"{(self.table['p_value'] < 0.05).sum():,} of {len(self.table):,} have a p-value "
            f"below 0.05 in {self.replications:,} replications."
        )

    def __repr__(self) -> str:
        return f"{self.heading}\n{table_text(self.table, 20)}"


def prior_check(
    model: Model,
    data: Any,
    factor: str | None = None,
    *,
    interval: float = 0.95,
    seed: int | None = None,
) -> Check:
    """What the priors alone predict for this table, as `Fit.check` reports it, with no fit."""
    return predictive_check(lower(model, data), None, factor, interval, seed)


def predictive_check(
    design: Design, values: Floats | None, factor: str | None, interval: float, seed: int | None
) -> Check:
    """`values` are canonical draws [draw, parameter]; None takes them from the prior."""
    check_interval(interval)
    if factor is None and len(design.factors) != 1:
        index, level = pd.Index(["all"], name="level"), np.zeros(design.rows, int)
    else:
        factor = chosen_factor(design, factor)
        index, level = design.factors[factor].index(factor), design.columns[factor]
    categories, y, shares = _bins(design) if design.link == "gaussian" else _categories(design)
    shape = len(index), len(categories)
    place = level[design.cells.row] * shape[1] + y
    observed = np.bincount(place, design.cells.count, math.prod(shape)).reshape(shape)

    size = int(np.clip(_PROBABILITIES / design.rows / len(categories), _FEWEST_DRAWS, _MOST_DRAWS))
    rng = np.random.default_rng(seed)
    if values is None:
        draws = draw_prior(design, size, rng)
    else:
        draws = values[np.linspace(0, len(values) - 1, min(size, len(values))).astype(int)]
    totals, stream = design.row_counts.astype(np.int64), int(rng.integers(2**63))
    draws, order = by_parameter(draws), np.argsort(level, kind="stable")

    def work(part: slice) -> tuple[Ints, Floats, Floats]:
        rows = order[part]
        p = shares(draws, rows)
        p /= p.sum(axis=1, keepdims=True)
        counts = _replicate(p, totals[rows], np.random.default_rng([stream, part.start]))
        seen, starts = np.unique(level[rows], return_index=True)
        where = np.arange(len(rows)), np.append(starts, len(rows))

        def by_level(weight: Floats, x: Floats) -> Floats:  # Quicker than np.add.reduceat.
            total = sparse.csr_array((weight, *where)) @ x.reshape(len(x), -1)
            return total.reshape(-1, *x.shape[1:])

        return seen, by_level(design.row_counts[rows], p), by_level(np.ones(len(rows)), counts)

    means, replicated = np.zeros((2, *shape, len(draws)))
    for seen, mean, counts in in_threads(work, chunks(design.rows, means[0].size, 250_000)):
        means[seen] += mean
        replicated[seen] += counts
    expected, (distance, p_value) = means.mean(axis=2), np.empty((2, len(index)))
    for part in chunks(len(index), means[0].size):
        own = _distance(observed[part, :, None], means[part])
        distance[part] = own.mean(axis=1)
        p_value[part] = (_distance(replicated[part], means[part]) >= own).mean(axis=1)
    ends = moments(replicated.reshape(-1, len(draws)).T, interval)[:, 2:].T
    worst = np.arange(len(index)), np.abs(np.sqrt(observed) - np.sqrt(expected)).argmax(axis=1)
    table = pd.DataFrame(
        {
            "n": observed.sum(axis=1).astype(np.int64),
            "discrepancy": distance,
            "p_value": p_value,
            "category": categories[worst[1]],
            "observed": observed[worst].astype(np.int64),
            "expected": expected[worst],
        },
        index,
    ).sort_values(["p_value", "discrepancy"], ascending=[True, False])
    frames = [
        pd.DataFrame(counts.reshape(observed.shape), index, categories)
        for counts in (observed.astype(np.int64), expected, *ends)
    ]
    return Check(frames[0], frames[1], frames[2], frames[3], table, values is None, len(draws))


def _replicate(p: Floats, totals: Ints, rng: np.random.Generator) -> Floats:
    """Counts [row, category, draw] of each row's total, from probabilities of that shape."""
    many = totals > _FEW
    uniform = [
        (slice(None) if rows.all() else rows, rng.random((rows.sum(), p.shape[2])))
        for rows in (~many & (totals > answer) for answer in range(_FEW))
    ]
    counts, below = np.zeros(p.shape, np.int8), np.zeros_like(p[:, 0])
    for category in range(p.shape[1] - 1):
        below += p[:, category]
        for rows, u in uniform:
            counts[rows, category] += u < below[rows]
    counts[:, -1] = (totals * ~many)[:, None]
    result = np.diff(counts, axis=1, prepend=np.int8(0)).astype(float)
    result[many] = rng.multinomial(totals[many, None], p[many].swapaxes(1, 2)).swapaxes(1, 2)
    return result


def _distance(counts: Floats, means: Floats) -> Floats:
    """Like chi-squared, but steady where a category expects almost nothing."""
    return 4 * ((np.sqrt(counts) - np.sqrt(means)) ** 2).sum(axis=1)


# The categories, each cell's category, and the probabilities [row, category, draw].
_Histogram = tuple[pd.Index, Ints, Callable[[Floats, Ints], Floats]]


def _categories(design: Design) -> _Histogram:
    thresholds, cells = design.thresholds, design.cells
    return (
        design.levels.index("category"),
        thresholds.levels[thresholds.row_set[cells.row], cells.y],
        lambda values, rows: quantities(design, values, rows)[:, :-1],
    )


def _bins(design: Design) -> _Histogram:
    """A bin for each value of a short scale, or else bins of about equal counts."""
    seen, at = np.unique(design.cells.y, return_inverse=True)
    cuts, names = (seen[1:] + seen[:-1]) / 2, list(map(label, seen[: 2 * _BINS]))
    if len(seen) > 2 * _BINS:
        below = np.cumsum(np.bincount(at, design.cells.count))[:-1] / design.cells.count.sum()
        deciles = np.searchsorted(below, np.arange(1, _BINS) / _BINS)
        cuts = cuts[np.unique(np.minimum(deciles, len(cuts) - 1))]
        digits = next(n for n in range(3, 17) if len({f"{c:.{n}g}" for c in cuts}) == len(cuts))
        shown = [label(float(f"{cut:.{digits}g}")) for cut in cuts]
        names = [*(f"up to {cut}" for cut in shown), f"over {shown[-1]}"]
    edges = np.concatenate([[-np.inf], cuts, [np.inf]])

    def shares(values: Floats, rows: Ints) -> Floats:
        mu, log_sigma = (reference.predictor(design, values, p, rows) for p in design.parameters)
        z = (edges - mu[..., None]) * np.exp(-log_sigma)[..., None]
        return np.exp(log_interval("probit", z[..., :-1], z[..., 1:])).transpose(1, 2, 0)

    return pd.Index(names, name="category"), np.searchsorted(cuts, design.cells.y), shares
