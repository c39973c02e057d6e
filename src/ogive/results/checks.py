"""Predictive checks: the observed answers against those that the model would produce."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from ogive.arrays import Floats, Ints, chunks
from ogive.models import reference
from ogive.models.design import Design
from ogive.models.lowering import lower
from ogive.models.reference import draw_prior
from ogive.models.spec import Model
from ogive.results import misfit
from ogive.results.bands import Units, sort_answers
from ogive.results.moments import check_interval, moments
from ogive.results.replicates import Counts, Histogram, histogram_of, replicate
from ogive.text import table_text

_FEWEST_DRAWS, _MOST_DRAWS, _PROBABILITIES = 100, 1000, 20_000_000
_SHOWN_ROWS = 20


@dataclass(frozen=True, eq=False, repr=False)
class Check:
    """Counts [level, category]: as observed, and the mean and interval of replicated data.

    `table` has a row for each level, worst first: `n`; `discrepancy`, the mean Freeman-Tukey
    distance of its counts from the model's; `p_value`, the share of replications that lie at
    least as far; and the category that is most amiss, with its observed and expected counts.

    `outcome` is the verdict in words. It rests on `tests`, a row for each way in which the answers
    were sorted, and `bands` has the average of each of their bands. The priors get no verdict.
    """

    observed: pd.DataFrame
    expected: pd.DataFrame
    lower: pd.DataFrame
    upper: pd.DataFrame
    table: pd.DataFrame
    prior: bool
    replications: int
    bands: pd.DataFrame
    tests: pd.DataFrame
    outcome: str

    @property
    def misses(self) -> bool:
        """Whether the data departs from the fit by more than chance, over all the tests."""
        return bool(self.tests["misses"].any())

    @property
    def heading(self) -> str:
        """A caption for `table`."""
        return (
            f"{'Prior' if self.prior else 'Posterior'} predictive check, worst first: "
            f"{(self.table['p_value'] < 0.05).sum():,} of {len(self.table):,} have a p-value "
            f"below 0.05 in {self.replications:,} replications."
        )

    def __repr__(self) -> str:
        parts = [self.outcome]
        wrong = self.tests.index[self.tests["p_average"] < misfit.ALARM]
        if len(wrong):
            parts.append(table_text(self.bands.loc[wrong[:1]], _SHOWN_ROWS))
        if len(self.tests) > 1:
            parts.append(table_text(self.tests, _SHOWN_ROWS))
        # One histogram of all the answers would look well beside any misfit.
        if len(self.tests) <= 1 or len(self.table) > 1:
            parts.append(f"{self.heading}\n{table_text(self.table, _SHOWN_ROWS)}")
        return "\n\n".join(filter(None, parts))


def prior_check(
    model: Model,
    data: Any,
    factor: str | None = None,
    *,
    interval: float = 0.95,
    seed: int | None = None,
) -> Check:
    """What the priors alone predict for this table, as `Fit.check` reports it, with no fit."""
    return predictive_check(lower(model, data), None, factor, interval, seed, model, data)


def predictive_check(
    design: Design,
    values: Floats | None,
    factor: str | None,
    interval: float,
    seed: int | None,
    model: Model | None = None,
    data: Any = None,
) -> Check:
    """`values` are canonical draws [draw, parameter]; None takes them from the prior.

    `model` and `data` are needed only for a column that the design lacks.
    """
    check_interval(interval)
    units, ways = sort_answers(design, values, factor, model, data)
    histogram, rng = histogram_of(design), np.random.default_rng(seed)
    affordable = _PROBABILITIES / len(units.row) / len(histogram.categories)
    size = int(np.clip(affordable, _FEWEST_DRAWS, _MOST_DRAWS))
    if values is None:
        draws = draw_prior(design, size, rng)
    else:
        draws = values[np.linspace(0, len(values) - 1, min(size, len(values))).astype(int)]
    counted, means = replicate(design, histogram, draws, units, ways, rng)

    bands = _averages(design, draws, histogram, units, counted, interval)
    tests = misfit.tests_table(histogram, counted)
    if values is None:
        tests, outcome = tests.iloc[:0], ""
    else:
        outcome = misfit.outcome(design, histogram, counted, tests, bands)

    first = counted[0]
    replicated = np.abs(np.rint(means + first.noise))
    ends = moments(replicated.reshape(-1, len(draws)).T, interval)[:, 2:].T
    observed, expected, low, high = (
        pd.DataFrame(x.reshape(first.observed.shape), first.bands.index, histogram.categories)
        for x in (_whole(first.observed), first.expected, *ends)
    )
    table = _levels_table(first, histogram.categories, means, replicated)
    return Check(
        observed, expected, low, high, table, values is None, len(draws), bands, tests, outcome
    )


def _whole(counts: Floats) -> Ints:
    """Sampling weights leave fractions."""
    return np.rint(counts).astype(np.int64)


def _levels_table(
    counts: Counts, categories: pd.Index, means: Floats, replicated: Floats
) -> pd.DataFrame:
    observed, expected = counts.observed, counts.expected
    distance, p_value = np.empty((2, len(observed)))
    for part in chunks(len(observed), means[0].size):
        of_data = _distance(observed[part, :, None], means[part])
        distance[part] = of_data.mean(axis=1)
        p_value[part] = (_distance(replicated[part], means[part]) >= of_data).mean(axis=1)
    worst = np.arange(len(observed)), np.abs(np.sqrt(observed) - np.sqrt(expected)).argmax(axis=1)
    columns = {
        "n": _whole(observed.sum(axis=1)),
        "discrepancy": distance,
        "p_value": p_value,
        "category": categories[worst[1]],
        "observed": _whole(observed[worst]),
        "expected": expected[worst],
    }
    table = pd.DataFrame(columns, counts.bands.index)
    return table.sort_values(["p_value", "discrepancy"], ascending=[True, False])


def _distance(counts: Floats, means: Floats) -> Floats:
    """Like chi-squared, but steady where a category expects almost nothing."""
    return 4 * ((np.sqrt(counts) - np.sqrt(means)) ** 2).sum(axis=1)


def _averages(
    design: Design,
    draws: Floats,
    histogram: Histogram,
    units: Units,
    counted: Sequence[Counts],
    interval: float,
) -> pd.DataFrame:
    """Each band's average; the model's, with the noise of new answers; and the gap in its SDs."""
    exact = []
    if not design.family.discrete:  # The bins' scores would only approximate these sums.
        mu = reference.predictor(design, draws.mean(axis=0), "location", units.row)
        answers = units.count * design.cells.y[units.cell]
        exact = [np.bincount(units.unit, answers, len(mu)), mu * units.totals]
    tables = {}
    for counts in counted:
        n, level = counts.observed.sum(axis=1), counts.bands.level
        sums = [counts.observed @ histogram.scores, counts.expected @ histogram.scores]
        noise = moments(np.einsum("bkd,k->db", counts.noise, histogram.scores), interval)
        with np.errstate(invalid="ignore", divide="ignore"):
            z = (sums[0] - sums[1]) / noise[:, 1]
            average, expected = np.array([np.bincount(level, x, len(n)) for x in exact] or sums) / n
            low, high = expected + noise[:, 2:].T / n
        columns = {"n": _whole(n), "average": average, "expected": expected}
        columns |= {"lower": low, "upper": high, "z": z}
        index = counts.bands.index.astype(str)
        tables[counts.bands.name] = pd.DataFrame(columns, index)
    return pd.concat(tables, names=["by", "band"])
