"""`likelihood_ratio`: tests between nested maximum-likelihood fits."""

from collections.abc import Mapping
from itertools import pairwise

import numpy as np
import pandas as pd
from scipy import sparse, special

from ogive.arrays import Floats, Ints
from ogive.comparisons.models.ranking import check_comparable
from ogive.errors import ModelError
from ogive.likelihood import Mle
from ogive.likelihood.surface import Surface
from ogive.models import reference
from ogive.models.coding import distinct
from ogive.models.design import Design

_TOLERANCE = 1e-6  # Of a residual, against what it is left from.
_ITERATIONS = 10_000
_ROUNDING = 1e-4  # In the log-likelihood.


def likelihood_ratio(fits: Mapping[str, Mle]) -> pd.DataFrame:
    """Test each fit against the next smaller one, which must be a special case of it.

    Args:
        fits: Two or more results of `mle` on the same table, by name.

    Returns:
        By name, fewest parameters first: `parameters`, `loglik` and `aic`; then the chi-squared
        `statistic`, which is twice the gain in `loglik`, with its `df` and `p_value`.
    """
    given = list(fits.items()) if isinstance(fits, Mapping) else []
    if len(given) < 2 or not all(isinstance(fit, Mle) for _, fit in given):
        raise ModelError("Give two or more results of `mle` by name, as in {'a': one, 'b': other}.")
    check_comparable({name: fit.whole for name, fit in given})
    given.sort(key=lambda pair: pair[1].parameters)
    for (name, small), (other, large) in pairwise(given):
        gains = large.parameters > small.parameters and large.loglik > small.loglik - _ROUNDING
        if not (gains and _is_nested(small.whole, large.whole)):
            raise ModelError(
                f"{name!r} is not a special case of {other!r}, term by term and with fewer "
                f"parameters; compare their AICs, {small.aic:,.1f} and {large.aic:,.1f}."
            )
    columns = "parameters", "loglik", "aic"
    index = pd.Index([name for name, _ in given], name="model")
    table = pd.DataFrame({key: [getattr(fit, key) for _, fit in given] for key in columns}, index)
    statistic, df = 2 * table["loglik"].diff().clip(lower=0), table["parameters"].diff()
    return table.assign(statistic=statistic, df=df, p_value=special.chdtrc(df, statistic))


def _is_nested(small: Design, large: Design) -> bool:
    """Whether the larger can give every answer the ingredients that the smaller does by chance."""
    if small.family != large.family:
        return False
    first = distinct([small.source.cell, large.source.cell])[1]
    point = np.random.default_rng(0).standard_normal(small.size)
    wanted = _ingredients(small, point, small.source.cell[first])
    known = _ingredients(large, np.zeros(large.size), large.source.cell[first])
    rates = [jacobian[large.source.cell[first]] for jacobian in Surface(large).jacobians]
    count = len(large.parameters)
    # Free thresholds can take up any common factor in sigma.
    if large.thresholds.rule == "free":
        rates[1] = sparse.hstack([rates[1], np.ones((len(first), 1))])
    parts = [(rates[at], wanted[at] - known[at]) for at in range(1, count)]
    if len(rates) == count:
        parts.append((rates[0], wanted[0] - known[0]))
    else:  # Only each threshold less mu counts, and under a free sigma only up to a factor.
        gaps = [np.concatenate([cut - x[0] for cut in x[count:]]) for x in (wanted, known)]
        matrix, kept = sparse.vstack([x - rates[0] for x in rates[count:]]), np.isfinite(gaps[0])
        if large.thresholds.rule != "free":
            matrix = sparse.hstack([matrix, np.where(kept, gaps[1], 0)[:, None]])
        parts.append((sparse.csr_array(matrix)[kept], gaps[0][kept] - gaps[1][kept]))
    return all(_spans(*part) for part in parts)


def _ingredients(design: Design, values: Floats, cells: Ints) -> list[Floats]:
    return reference.ingredients(design, values, design.cells.row[cells], design.cells.y[cells])


def _spans(matrix: sparse.sparray, vector: Floats) -> bool:
    from scipy.sparse.linalg import lsqr

    scaled = matrix / np.sqrt(matrix.power(2).sum(axis=0) + 1e-300)
    residual = lsqr(scaled, vector, atol=1e-12, btol=1e-12, conlim=0, iter_lim=_ITERATIONS)[3]
    return bool(residual <= _TOLERANCE * np.linalg.norm(vector))
