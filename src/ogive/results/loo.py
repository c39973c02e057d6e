"""Leave-one-out cross-validation by single answer, computed once for each cell."""

import math
from dataclasses import dataclass

import numpy as np
import pandas as pd

from ogive._runtime.threads import in_threads
from ogive.arrays import Floats, Ints, chunks
from ogive.diagnostics.chains import effective_size, split
from ogive.models.design import Design
from ogive.models.families.tabulated import between
from ogive.models.reference import log_probability
from ogive.results.entries import Entries
from ogive.results.latent import Posterior, by_parameter, entry
from ogive.results.psis import k_limit, psis, psis_of_weights
from ogive.text import notebook_html

_NEAR_UNDERFLOW = 1e-200
_LEAST = 1e-15  # A link's table is trusted down to this probability.


@dataclass(frozen=True, eq=False, repr=False)
class Loo:
    elpd: float  # The expected log probability of as many new answers.
    se: float  # Its error from having these answers and not others.
    p_loo: float  # The effective number of parameters.
    mcse: float  # The error of `elpd` from having these draws and not others.
    by_cell: Floats  # The elpd of one answer of each cell.
    pareto_k: Floats  # For each cell, before any refit.
    k_limit: float
    influence: Floats  # [chain, draw]: `mcse` is the error of its mean, and of any refits.
    refitted: int = 0  # The cells over the limit whose estimate an exact refit has replaced.
    entries: Entries | None = None  # `Fit.loo` adds them.

    @property
    def table(self) -> pd.DataFrame:
        """By the table's rows: their `answers`, the `elpd` of one of those, and its `pareto_k`.

        A wide table has a row for each of its rows and columns that holds an answer.
        """
        assert self.entries is not None
        source = self.entries.design.source
        answers = source.count if self.entries.design.weighted else source.count.astype(np.int64)
        columns = {"elpd": self.by_cell[source.cell], "pareto_k": self.pareto_k[source.cell]}
        return pd.DataFrame({"answers": answers} | columns, self.entries.index)

    @property
    def pointwise(self) -> pd.Series:
        """The elpd of one answer, by the table's rows as in `table`."""
        return self.table["elpd"]

    @property
    def high_k(self) -> int:
        """The number of cells whose estimate is unreliable."""
        return int(np.count_nonzero(self.pareto_k > self.k_limit)) - self.refitted

    @property
    def trust(self) -> str:
        cells, over = f"{len(self.pareto_k):,} cells", self.high_k + self.refitted
        if not over:
            return f"Pareto k is at most {self.k_limit:.2f} in all {cells}."
        found = f"Pareto k is above {self.k_limit:.2f} in {over:,} of {cells}"
        if not self.high_k:
            return f"{found}, which were refitted exactly."
        return f"{found}; with no converged refit for {self.high_k:,}, elpd may be too high."

    def __repr__(self) -> str:
        return (
            f"elpd {self.elpd:,.1f} (SE {self.se:,.1f}, Monte Carlo error {self.mcse:.2f}), "
            f"p_loo {self.p_loo:,.1f}\n{self.trust}"
        )

    def _repr_html_(self) -> str:
        return notebook_html(repr(self).splitlines())


def total_and_se(pointwise: Floats, count: Floats) -> tuple[float, float]:
    """The sum over all answers, and its standard error, from one value for each cell."""
    answers, total = float(count.sum()), float((count * pointwise).sum())
    if answers <= 1 or not math.isfinite(total):
        return total, math.nan
    with np.errstate(over="ignore"):
        squares = float((count * (pointwise - total / answers) ** 2).sum())
    return total, math.sqrt(answers / (answers - 1) * squares)


def monte_carlo_error(draws: Floats) -> float:
    """The standard error of the mean of draws [chain, draw]."""
    if draws.shape[1] < 4 or not np.isfinite(draws).all():
        return math.nan
    if not (variance := draws.var()):
        return 0.0
    return math.sqrt(variance / effective_size(split(draws[..., None]))[0])


def probability(posterior: Posterior, rows: Ints, y: Ints) -> Floats:
    """[cell, draw]: the probability of category `y` at each of `rows`, or its Gaussian density."""
    design, values = posterior.design, posterior.values
    if (table := design.family.cdf_table()) is None or design.steps:
        return np.exp(log_probability(design, values, rows, y).T, order="C")
    new = np.diff(rows, prepend=-1) != 0
    terms = sorted(design.terms + design.constants, key=lambda term: term.parameter != "location")
    locations = sum(term.parameter == "location" for term in terms)
    positions, x = np.empty((len(terms), new.sum()), int), np.empty((len(terms), new.sum()))
    for at, term in enumerate(terms):
        positions[at], x[at] = entry(design, term, rows[new])
    used, slots = np.unique(positions, return_inverse=True)
    slots, coefficients = slots.reshape(x.shape), posterior.coefficients(used)
    edges = np.array(design.family.edges(design.thresholds, rows, y), np.int64)
    p, work = np.empty((len(rows), len(values))), np.empty((4, len(values)))
    between(table, new, slots, x, locations, coefficients, posterior.cuts, edges, work, p)
    if (far := ~(p.min(axis=1) > _LEAST)).any():
        p[far] = np.exp(log_probability(design, values, rows[far], y[far])).T
    return p


def log_probability_of(posterior: Posterior, rows: Ints, y: Ints) -> Floats:
    """The log of `probability`, even where that underflows."""
    with np.errstate(all="ignore"):
        if (p := probability(posterior, rows, y)).min() > _NEAR_UNDERFLOW:
            return np.log(p)
        return log_probability(posterior.design, posterior.values, rows, y).T


def category_probabilities(posterior: Posterior, rows: Ints) -> Floats:
    """[row, category, draw], and 0 past the end of a row's scale."""
    thresholds = posterior.design.thresholds
    sizes = thresholds.categories[thresholds.row_set[rows]]
    at, y = np.nonzero(np.arange(thresholds.categories.max()) < sizes[:, None])
    p = np.zeros((len(rows), thresholds.categories.max(), len(posterior.values)))
    with np.errstate(all="ignore"):
        p[at, y] = probability(posterior, rows[at], y)
    return p


def loo(design: Design, values: Floats) -> Loo:
    """PSIS-LOO from canonical draws [chain, draw, parameter], equal to that on expanded rows."""
    cells, flat = design.cells, by_parameter(values.reshape(-1, design.size))
    posterior = Posterior(design, flat)
    pointwise, pareto_k, fitted = np.empty((3, len(cells)))

    def work(part: slice) -> Floats:
        rows, y = cells.row[part], cells.y[part]
        with np.errstate(all="ignore"):
            if (p := probability(posterior, rows, y)).min() > _NEAR_UNDERFLOW:
                fitted[part], weights = np.log(p.mean(axis=1)), 1 / p
                pointwise[part], pareto_k[part] = psis_of_weights(weights)
            else:
                log_p = np.ascontiguousarray(log_probability(design, flat, rows, y).T)
                pointwise[part], pareto_k[part] = psis(log_p)
                top = log_p.max(axis=1, keepdims=True)
                fitted[part] = top[:, 0] + np.log(np.exp(log_p - top).mean(axis=1))
                weights = np.exp(log_p.min(axis=1, keepdims=True) - log_p)
            return np.einsum("c,cd->d", cells.count[part] / weights.mean(axis=1), weights)

    # The cells share their draws, so their errors are far from independent. To first order, the
    # error of elpd is that of the mean over draws of all answers' relative weights added up.
    total = sum(in_threads(work, chunks(len(cells), len(flat), 250_000)), np.zeros(len(flat)))
    influence = total.reshape(values.shape[:2])
    mcse = monte_carlo_error(influence)
    elpd, se = total_and_se(pointwise, cells.count)
    p_loo = total_and_se(fitted, cells.count)[0] - elpd
    return Loo(elpd, se, p_loo, mcse, pointwise, pareto_k, k_limit(len(flat)), influence)
