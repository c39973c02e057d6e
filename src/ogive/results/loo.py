"""Leave-one-out cross-validation by single answer, computed once for each cell."""

import math
from dataclasses import dataclass

import numpy as np
from numba import njit

from ogive.arrays import Floats, Ints, chunks
from ogive.models.design import Design
from ogive.models.reference import edges, log_probability, predictor, thresholds
from ogive.results.chains import effective_size, split
from ogive.results.psis import k_limit, psis, psis_of_probabilities
from ogive.results.threads import in_threads
from ogive.text import notebook_html

_ROOT_HALF = math.sqrt(0.5)


@dataclass(frozen=True, eq=False, repr=False)
class Loo:
    elpd: float  # The expected log probability of as many new answers.
    se: float  # Its error from having these answers and not others.
    p_loo: float  # The effective number of parameters.
    mcse: float  # The error of `elpd` from having these draws and not others.
    pointwise: Floats  # For one answer of each cell.
    pareto_k: Floats  # For each cell.
    k_limit: float
    influence: Floats  # [chain, draw]: `mcse` is the error of its mean.

    @property
    def high_k(self) -> int:
        """The number of cells whose estimate is unreliable."""
        return int(np.count_nonzero(self.pareto_k > self.k_limit))

    def __repr__(self) -> str:
        cells = f"{len(self.pareto_k):,} cells"
        trust = (
            f"Pareto k is above {self.k_limit:.2f} in {self.high_k:,} of {cells}, "
            "so elpd may be too high."
            if self.high_k
            else f"Pareto k is at most {self.k_limit:.2f} in all {cells}."
        )
        return (
            f"elpd {self.elpd:,.1f} (SE {self.se:,.1f}, Monte Carlo error {self.mcse:.2f}), "
            f"p_loo {self.p_loo:,.1f}\n{trust}"
        )

    def _repr_html_(self) -> str:
        return notebook_html(repr(self).splitlines())


def total_and_se(pointwise: Floats, count: Floats) -> tuple[float, float]:
    """The sum over all answers, and its standard error, from one value for each cell."""
    answers, total = float(count.sum()), float((count * pointwise).sum())
    if answers <= 1 or not math.isfinite(total):
        return total, math.nan
    squares = float((count * (pointwise - total / answers) ** 2).sum())
    return total, math.sqrt(answers / (answers - 1) * squares)


def monte_carlo_error(draws: Floats) -> float:
    """The standard error of the mean of draws [chain, draw]."""
    if draws.shape[1] < 4 or not np.isfinite(draws).all():
        return math.nan
    if not (variance := draws.var()):
        return 0.0
    return math.sqrt(variance / effective_size(split(draws[..., None]))[0])


def loo(design: Design, values: Floats) -> Loo:
    """PSIS-LOO from canonical draws [chain, draw, parameter], equal to that on expanded rows."""
    cells, flat = design.cells, values.reshape(-1, design.size)
    pointwise, pareto_k, fitted = np.empty((3, len(cells)))

    cuts = np.ascontiguousarray(thresholds(design, flat).T)

    def work(part: slice) -> Floats:
        rows, y = cells.row[part], cells.y[part]
        with np.errstate(all="ignore"):
            if (p := _plain_probability(design, flat, cuts, rows, y)) is not None:
                pointwise[part], pareto_k[part] = psis_of_probabilities(p)
                fitted[part], weights = np.log(p.mean(axis=1)), 1 / p
            else:
                log_p = np.ascontiguousarray(log_probability(design, flat, rows, y).T)
                pointwise[part], pareto_k[part] = psis(log_p)
                top = log_p.max(axis=1, keepdims=True)
                fitted[part] = top[:, 0] + np.log(np.exp(log_p - top).mean(axis=1))
                weights = np.exp(log_p.min(axis=1, keepdims=True) - log_p)
            return np.einsum("c,cd->d", cells.count[part] / weights.mean(axis=1), weights)

    # The cells share their draws, so their errors are far from independent. To first order, the
    # error of elpd is that of the mean over draws of all answers' relative weights added up.
    influence = sum(
        in_threads(work, chunks(len(cells), len(flat), 250_000)), np.zeros(len(flat))
    ).reshape(values.shape[:2])
    mcse = monte_carlo_error(influence)
    elpd, se = total_and_se(pointwise, cells.count)
    p_loo = total_and_se(fitted, cells.count)[0] - elpd
    return Loo(elpd, se, p_loo, mcse, pointwise, pareto_k, k_limit(len(flat)), influence)


def _plain_probability(
    design: Design, values: Floats, cuts: Floats, rows: Ints, y: Ints
) -> Floats | None:
    """The reference's probabilities [cell, draw], without the logarithms that are most of its cost.

    None for a rarer link, or if any probability is small enough to need them.
    """
    if design.link not in ("probit", "logit"):
        return None
    mu, log_sigma = (predictor(design, values, name, rows).T for name in design.parameters)
    p = np.empty(mu.shape)
    _between(design.link == "logit", mu, log_sigma, cuts, *edges(design, rows, y), p)
    return p if p.min() > 1e-200 else None


@njit(cache=True, nogil=True, error_model="numpy")
def _between(
    logit: bool, mu: Floats, log_sigma: Floats, cuts: Floats, low: Ints, high: Ints, p: Floats
) -> None:
    for cell in range(len(p)):
        for draw in range(p.shape[1]):
            centre, log_scale = mu[cell, draw], log_sigma[cell, draw]
            inverse = math.exp(-log_scale) if log_scale else 1.0
            lower = (cuts[low[cell], draw] - centre) * inverse if low[cell] >= 0 else -np.inf
            upper = (cuts[high[cell], draw] - centre) * inverse if high[cell] >= 0 else np.inf
            if lower + upper > 0:  # Both links are symmetric, and the left tail loses no digits.
                lower, upper = -upper, -lower
            if logit:
                p[cell, draw] = 1 / (1 + math.exp(-upper)) - 1 / (1 + math.exp(-lower))
            else:
                twice = math.erfc(-upper * _ROOT_HALF) - math.erfc(-lower * _ROOT_HALF)
                p[cell, draw] = twice / 2
