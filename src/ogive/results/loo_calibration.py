"""Whether the probabilities that a model gives to held-out answers come true as often."""

import numpy as np
import pandas as pd
import scipy  # It loads scipy.stats, which is slow, only on first use.

from ogive._runtime.threads import in_threads
from ogive.arrays import Floats, Ints, chunks
from ogive.errors import ModelError
from ogive.models.design import Design
from ogive.models.weights import refuse_weighted
from ogive.results.ladder import is_continuous
from ogive.results.latent import Posterior, by_parameter
from ogive.results.loo import category_probabilities
from ogive.results.moments import check_interval
from ogive.results.psis import smoothed_weights

_TAIL = [0.01, 0.02, 0.05]  # Rare categories would otherwise all share one band.
EDGES = np.round([0, *_TAIL, *np.arange(1, 10) / 10, *(1 - np.array(_TAIL[::-1])), 1], 2)
_SLIGHT = 0.1  # A change of a probability, relative to it or to its complement.
_LEAST = 1e-300


def loo_calibration(design: Design, values: Floats, interval: float) -> pd.DataFrame:
    """From canonical draws [draw, parameter]."""
    check_interval(interval)
    if not design.family.discrete:
        raise ModelError("The gaussian family has no categories to calibrate; use `check()`.")
    if is_continuous(design):
        raise ModelError("The categories are too many to calibrate one by one; use `check()`.")
    refuse_weighted(design, "LOO calibration", "use `check()`")
    cells, levels = design.cells, design.thresholds.levels
    p = _left_out(Posterior(design, by_parameter(values)))
    level = levels[design.thresholds.row_set[cells.row]]
    cell, category = np.nonzero(level >= 0)
    p, band = p[cell, category], _bands(p, cells.row, cells.count)[cell, category]
    count, chosen = cells.count[cell], cells.y[cell] == category
    sums = pd.DataFrame(
        {
            "n": count,
            "predicted": count * p,
            "observed": count * chosen,
            "spread": count * p * (1 - p),
        }
    )
    table = sums.groupby([level[cell, category], band]).sum()
    n, share = table["n"], table["predicted"] / table["n"]
    # Unequal probabilities give a count the variance of a binomial with fewer trials.
    trials = np.maximum(np.rint(n**2 * share * (1 - share) / table["spread"]).fillna(n), 1)
    lower, upper = (x / trials for x in scipy.stats.binom.interval(interval, trials, share))
    observed = table["observed"] / n
    result = pd.DataFrame(
        {"n": n, "predicted": share, "observed": observed, "lower": lower, "upper": upper}
    )
    result["outside"] = (observed < lower - 0.5 / n) | (observed > upper + 0.5 / n)
    categories, bands = (result.index.get_level_values(at) for at in (0, 1))
    names = [f"{EDGES[at]:g} to {EDGES[at + 1]:g}" for at in bands]
    labels = [design.levels.index()[categories], names]
    return result.set_axis(pd.MultiIndex.from_arrays(labels, names=["category", "band"]))


def _left_out(posterior: Posterior) -> Floats:
    """[cell, category]: the probabilities at the cell's row, without one of the cell's answers."""
    cells, size = posterior.design.cells, posterior.design.thresholds.categories.max()

    def work(part: slice) -> Floats:
        rows, at = np.unique(cells.row[part], return_inverse=True)
        p = category_probabilities(posterior, rows)[at]
        own = p[np.arange(len(p)), cells.y[part]]
        with np.errstate(all="ignore"):
            return np.einsum("ckd,cd->ck", p, smoothed_weights(1 / np.maximum(own, _LEAST)))

    parts = chunks(len(cells), size * len(posterior.values), 1_000_000)
    return np.clip(np.concatenate(list(in_threads(work, parts))), 0, 1)


def _bands(p: Floats, row: Ints, count: Floats) -> Ints:
    """A row of many answers stays in one band.

    Leaving an answer out lowers its own category's probability a little. If an edge fell within
    that little, the band would tell which category was chosen.
    """
    starts = np.flatnonzero(np.diff(row, prepend=-1))
    own = np.cumsum(np.diff(row, prepend=-1) > 0) - 1
    mean = np.add.reduceat(p * count[:, None], starts) / np.add.reduceat(count, starts)[:, None]
    width = np.maximum.reduceat(p, starts) - np.minimum.reduceat(p, starts)
    slight = width < _SLIGHT * np.minimum(mean, 1 - mean)
    return np.searchsorted(EDGES[1:-1], np.where(slight[own], mean[own], p))
