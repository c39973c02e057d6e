"""Predictive checks: the observed histograms against those that the model would produce."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from ogive.arrays import Floats, Ints, chunks
from ogive.models import reference
from ogive.models.design import Design
from ogive.models.links import log_interval
from ogive.models.lowering import lower
from ogive.models.simulator import draw_prior
from ogive.models.spec import Model
from ogive.models.table import label
from ogive.results.groups import chosen_factor
from ogive.results.moments import check_interval, moments
from ogive.results.prediction import quantities
from ogive.results.threads import in_threads
from ogive.text import table_text

_FEWEST_DRAWS, _MOST_DRAWS, _PROBABILITIES = 100, 1000, 20_000_000
_BINS = 10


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
    observed = np.zeros((len(index), len(categories)))
    np.add.at(observed, (level[design.cells.row], y), design.cells.count)

    size = int(np.clip(_PROBABILITIES / design.rows / len(categories), _FEWEST_DRAWS, _MOST_DRAWS))
    rng = np.random.default_rng(seed)
    if values is None:
        draws = draw_prior(design, size, rng)
    else:
        draws = values[np.linspace(0, len(values) - 1, min(size, len(values))).astype(int)]
    totals, stream = design.row_counts.astype(np.int64), int(rng.integers(2**63))
    replicated = np.zeros((len(draws), *observed.shape))

    def work(part: slice) -> tuple[Floats, Floats, Floats]:
        own, counts = np.random.default_rng([stream, part.start]), replicated[part]
        means = np.zeros_like(counts)
        for rows in chunks(design.rows, len(counts) * len(categories)):
            p = shares(draws[part], np.arange(rows.start, rows.stop))
            p /= p.sum(axis=-1, keepdims=True)
            where: Any = slice(None), level[rows]
            np.add.at(means, where, p * totals[rows, None])
            np.add.at(counts, where, own.multinomial(totals[rows], p))
        return means.sum(axis=0), _distance(observed, means), _distance(counts, means)

    expected, distance, farther = np.zeros_like(observed), np.zeros(len(index)), 0
    for means, seen, other in in_threads(work, chunks(len(draws), design.rows * len(categories))):
        expected += means / len(draws)
        distance += seen.sum(axis=0) / len(draws)
        farther += (other >= seen).sum(axis=0)
    ends = moments(replicated.reshape(len(draws), -1), interval)[:, 2:].T
    worst = np.arange(len(index)), np.abs(np.sqrt(observed) - np.sqrt(expected)).argmax(axis=1)
    table = pd.DataFrame(
        {
            "n": observed.sum(axis=1).astype(np.int64),
            "discrepancy": distance,
            "p_value": farther / len(draws),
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


def _distance(counts: Floats, means: Floats) -> Floats:
    """Like chi-squared, but steady where a category expects almost nothing."""
    return 4 * ((np.sqrt(counts) - np.sqrt(means)) ** 2).sum(axis=-1)


# The categories, each cell's category, and the probabilities [draw, row, category].
_Histogram = tuple[pd.Index, Ints, Callable[[Floats, Ints], Floats]]


def _categories(design: Design) -> _Histogram:
    thresholds, cells = design.thresholds, design.cells
    return (
        design.levels.index("category"),
        thresholds.levels[thresholds.row_set[cells.row], cells.y],
        lambda values, rows: quantities(design, values, rows)[..., :-1],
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
        return np.exp(log_interval("probit", z[..., :-1], z[..., 1:]))

    return pd.Index(names, name="category"), np.searchsorted(cuts, design.cells.y), shares
