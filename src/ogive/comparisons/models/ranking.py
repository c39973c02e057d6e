"""`compare`: rank fits of the same answers by how well they predict those left out."""

import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from ogive.arrays import Floats, Ints
from ogive.comparisons.models.foreign import foreign_score
from ogive.comparisons.models.refits import loo_score
from ogive.comparisons.models.scores import Score
from ogive.errors import ConvergenceWarning, DataError, ModelError, check_whole, listing
from ogive.models.design import Design
from ogive.results.fit import Fit


def compare(fits: Mapping[str, Any], *, refits: int | None = None) -> pd.DataFrame:
    """Rank fits by leave-one-answer-out elpd, or results of `kfold` by theirs; best first.

    Cells with a high Pareto k are refitted exactly, as by `Fit.loo`. Any that are left over raise
    a ConvergenceWarning.

    Args:
        fits: Fits of the same table by name, or results of `kfold` on the same folds. Beside
            a Fit, another package's pointwise log-likelihood: an array [chain, draw, answer] in the
            table's order, or draws in any form that `agree` takes, with 'log_lik' among them.
        refits: The most refits for each fit. By default 20, or fewer if at the fit's own speed
            they would take over a minute.

    Returns:
        For each name: `elpd`, its standard error `se` and Monte Carlo error `mcse`; `p_loo`;
        `elpd_diff`, the elpd less the best one's, and its paired `se_diff`; the stacking `weight`;
        the largest Pareto k, `max_k`; the cells `refitted`, and those left over, `high_k`;
        and `converged`.
    """
    given = fits.items() if isinstance(fits, Mapping) else ()
    ours = {name: fit for name, fit in given if isinstance(fit, Fit | Score)}
    if not ours:
        raise ModelError("Give `compare` fits by name, as in {'equal': fit_a, 'unequal': fit_b}.")
    if refits is not None:
        check_whole("refits", refits, 0)
    check_comparable({name: fit.design for name, fit in ours.items()})
    scores = {
        name: fit if isinstance(fit, Score) else loo_score(fit, fit.refitted_loo(refits))
        for name, fit in ours.items()
    }
    first = next(iter(scores.values()))
    scores |= {name: foreign_score(name, fit, first) for name, fit in given if name not in ours}
    table = rank(scores)
    for name, score in scores.items():
        if score.doubt:
            warnings.warn(f"{name!r}: {score.doubt}", ConvergenceWarning, stacklevel=2)
    return table


def rank(scores: Mapping[str, Score]) -> pd.DataFrame:
    """`compare`'s table, for scores of the same answers."""
    first, split = next((name, score.split) for name, score in scores.items())
    for name, score in scores.items():
        check_finite(name, score)
        if not score.split.matches(split):
            raise ModelError(
                f"{first!r} and {name!r} held out different answers; cross-validate both in the "
                "same way, with the same `folds`, `by` and `seed`."
            )
    pointwise = np.array([score.pointwise for score in scores.values()])
    best = max(scores.values(), key=lambda score: score.elpd).pointwise
    gaps = np.array([split.total_and_se(elpds - best) for elpds in pointwise])

    def columns(*keys: str) -> dict[str, list]:
        return {key: [getattr(score, key) for score in scores.values()] for key in keys}

    table = pd.DataFrame(
        {
            **columns("elpd", "se", "mcse", "p_loo"),
            "elpd_diff": gaps[:, 0],
            "se_diff": gaps[:, 1],
            "weight": stacking_weights(pointwise, split.count),
            **columns("max_k", "refitted", "high_k", "converged"),
        },
        index=pd.Index(list(scores), name="model"),
    )
    return table.sort_values("elpd", ascending=False, kind="stable")


def check_finite(name: str, score: Score) -> None:
    if not np.isfinite(score.elpd):
        raise ModelError(f"The draws of {name!r} give some answer no probability; refit it.")


def check_comparable(designs: Mapping[str, Design]) -> None:
    """Refuse models that do not describe the same answers."""
    (first, one), *others = designs.items()
    for name, other in others:
        _check_pair(listing([first]), one, listing([name]), other)


def stacking_weights(pointwise: Floats, count: Floats) -> Floats:
    """The mixture of models [model, cell] that predicts best (Yao et al. 2018)."""
    from scipy.optimize import minimize

    models, share = len(pointwise), count / count.sum()
    density = np.exp(pointwise - pointwise.max(axis=0))

    def loss(weights: Floats) -> tuple[float, Floats]:
        mixture = weights @ density + 1e-300
        # Adding the sum makes it 1 at the minimum, so that bounds are the only constraint.
        return weights.sum() - share @ np.log(mixture), 1 - density @ (share / mixture)

    optimum = minimize(
        loss,
        np.full(models, 1 / models),
        jac=True,
        method="L-BFGS-B",
        bounds=[(1e-12, 1)] * models,
        options={"ftol": 0, "gtol": 1e-10},  # For one answer, models can differ by very little.
    )
    return np.round(optimum.x / optimum.x.sum(), 9)


def _check_pair(name_a: str, a: Design, name_b: str, b: Design) -> None:
    both = f"{name_a} and {name_b}"
    if a.family.discrete != b.family.discrete:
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
    for name, (values, order) in a.source.digests.items():
        if (other := b.source.digests.get(name)) and other[0] == values and other[1] != order:
            raise DataError(
                f"{both} were fitted to tables with {name!r} in different orders, so their answers "
                "cannot be paired; fit both to one table, in the same order."
            )
    if not np.array_equal(_scale_sizes(a), _scale_sizes(b)):
        raise DataError(
            f"{both} give some items different categories; declare the same `levels` in both."
        )


def _dropped(design: Design) -> str:
    losses = (f"{rows:,} with no {name!r}" for name, rows in design.source.dropped.items())
    return " and ".join(losses) or "none"


def _answers(design: Design) -> Floats | Ints:
    """Each entry's answer as the table has it, whatever its item's range or direction."""
    return design.recoded(design.thresholds.levels)[design.source.cell]


def _scale_sizes(design: Design) -> Ints:
    sets = design.thresholds.row_set[design.cells.row]
    return design.thresholds.categories[sets][design.source.cell]
