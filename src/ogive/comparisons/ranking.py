"""`compare`: rank fits of the same answers by how well they predict one left out."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from ogive.arrays import Floats, Ints
from ogive.errors import DataError, ModelError, listing
from ogive.models.coding import distinct
from ogive.models.design import Design
from ogive.results.fit import Fit
from ogive.results.loo import total_and_se


def compare(fits: Mapping[str, Fit]) -> pd.DataFrame:
    """Rank fits by leave-one-answer-out elpd, best first.

    Args:
        fits: Fits of the same table, by name.

    Returns:
        For each name: `elpd`, its standard error `se` and Monte Carlo error `mcse`; `p_loo`;
        `elpd_diff`, the elpd less the best one's, and its paired `se_diff`; the stacking `weight`;
        the largest Pareto k, `max_k`; the number of cells over its limit, `high_k`; `converged`.
    """
    if not (isinstance(fits, Mapping) and fits and all(isinstance(f, Fit) for f in fits.values())):
        raise ModelError("Give `compare` fits by name, as in {'equal': fit_a, 'unequal': fit_b}.")
    (first, one), *others = fits.items()
    for name, other in others:
        _check_comparable(listing([first]), one.design, listing([name]), other.design)
    loos = [fit.unchecked_loo for fit in fits.values()]
    for name, loo in zip(fits, loos, strict=True):
        if not np.isfinite(loo.elpd):
            raise ModelError(f"The draws of {name!r} give some answer no probability; refit it.")

    # Models collapse the table differently. Answers that share a cell in all of them stay as one.
    cells = [fit.design.source.cell for fit in fits.values()]
    shared, at = distinct(cells)
    count = np.bincount(shared, one.design.source.count)
    pointwise = np.array([loo.pointwise[cell[at]] for loo, cell in zip(loos, cells, strict=True)])
    best = pointwise[np.argmax([loo.elpd for loo in loos])]
    gaps = np.array([total_and_se(own - best, count) for own in pointwise])
    table = pd.DataFrame(
        {
            **{key: [getattr(loo, key) for loo in loos] for key in ("elpd", "se", "mcse", "p_loo")},
            "elpd_diff": gaps[:, 0],
            "se_diff": gaps[:, 1],
            "weight": stacking_weights(pointwise, count),
            "max_k": [loo.pareto_k.max() for loo in loos],
            "high_k": [loo.high_k for loo in loos],
            "converged": [fit.convergence.converged for fit in fits.values()],
        },
        index=pd.Index(list(fits), name="model"),
    )
    return table.sort_values("elpd", ascending=False, kind="stable")


def stacking_weights(pointwise: Floats, count: Floats) -> Floats:
    """The mixture of models [model, cell] that predicts best (Yao et al. 2018)."""
    from scipy.optimize import minimize

    models, share = len(pointwise), count / count.sum()
    density = np.exp(pointwise - pointwise.max(axis=0))

    def loss(weights: Floats) -> tuple[float, Floats]:
        mixture = weights @ density + 1e-300
        # Adding the sum makes it 1 at the minimum, so that bounds are the only constraint.
        return weights.sum() - share @ np.log(mixture), 1 - density @ (share / mixture)

    found = minimize(
        loss,
        np.full(models, 1 / models),
        jac=True,
        method="L-BFGS-B",
        bounds=[(1e-12, 1)] * models,
        options={"ftol": 0, "gtol": 1e-10},  # For one answer, models can differ by very little.
    )
    return np.round(found.x / found.x.sum(), 9)


def _check_comparable(name_a: str, a: Design, name_b: str, b: Design) -> None:
    both = f"{name_a} and {name_b}"
    if (a.link == "gaussian") != (b.link == "gaussian"):
        raise ModelError(
            f"Of {both}, one gives a Gaussian density and the other a probability, which LOO "
            "cannot compare; fit the metric model with thresholds='fixed' instead."
        )
    same_rows = np.array_equal(a.source.position, b.source.position)
    if not same_rows and a.source.dropped != b.source.dropped:
        raise DataError(
            f"{both} dropped different rows ({_dropped(a)}, against {_dropped(b)}); "
            "remove the incomplete rows from the table, and fit both again."
        )
    if a.levels.labels != b.levels.labels:
        raise DataError(
            f"{both} have different categories ({listing(a.levels.labels)}, against "
            f"{listing(b.levels.labels)}); fit both to one table with the same `levels`."
        )
    same_counts = same_rows and np.array_equal(a.source.count, b.source.count)
    if not (same_counts and np.array_equal(_answers(a), _answers(b))):
        raise DataError(
            f"{both} were fitted to different data; fit both to one table, in the same order "
            "and with the same response and weights."
        )
    if a.link != "gaussian" and not np.array_equal(_scale_sizes(a), _scale_sizes(b)):
        raise DataError(
            f"{both} give some items different categories; declare the same `levels` in both."
        )


def _dropped(design: Design) -> str:
    losses = (f"{rows:,} with no {name!r}" for name, rows in design.source.dropped.items())
    return " and ".join(losses) or "none"


def _sets(design: Design) -> Ints:
    return design.thresholds.row_set[design.cells.row[design.source.cell]]


def _answers(design: Design) -> Floats | Ints:
    """Each entry's answer as the table has it, whatever its item's range or direction."""
    y = design.cells.y[design.source.cell]
    return y if design.link == "gaussian" else design.thresholds.levels[_sets(design), y]


def _scale_sizes(design: Design) -> Ints:
    return design.thresholds.categories[_sets(design)]
