"""Bases of natural cubic splines. Each function is kept as its *heights* at the knots."""

from functools import lru_cache
from typing import Any

import numpy as np

from ogive.arrays import Floats
from ogive.errors import ModelError

_DEGREE = 3
_FEWEST_VALUES = 4  # For a smooth. With fewer, a factor says all that there is to say.

Numbers = tuple[float, ...] | Floats


def evaluate(knots: Numbers, heights: Numbers, x: Floats) -> tuple[Floats, Floats]:
    """The values and the slopes. Beyond the outer knots the spline is a straight line."""
    spline, inside = _cardinal(tuple(knots)), np.clip(x, knots[0], knots[-1])
    spline = spline.construct_fast(spline.c @ np.asarray(heights), spline.x)
    slopes = spline(inside, 1)
    return spline(inside) + (slopes.T * (x - inside)).T, slopes


@lru_cache
def _cardinal(knots: tuple[float, ...]) -> Any:
    """For each knot, the spline that is 1 there and 0 at the others. A whole basis shares them."""
    from scipy.interpolate import CubicSpline

    return CubicSpline(knots, np.eye(len(knots)), bc_type="natural")


def natural_basis(name: str, x: Floats, counts: Floats, df: int) -> tuple[Floats, Floats]:
    """The knots and the heights [knot, function] of R's `ns(x, df)`."""
    from scipy.interpolate import BSpline

    knots = _quantiles(x, counts, np.linspace(0, 1, df + 1))
    if np.diff(knots).min() <= 0:
        raise ModelError(
            f"Column {name!r} has too few distinct values at its quantiles for {df} degrees of "
            f"freedom; give ns fewer, or use s({name}) or C({name})."
        )
    padded = np.pad(knots, _DEGREE, mode="edge")
    splines = BSpline(padded, np.eye(df + _DEGREE)[:, 1:], _DEGREE)  # Without the intercept.
    # Keep the combinations that do not bend at either end.
    rotation = np.linalg.qr(splines(knots[[0, -1]], 2).T, "complete")[0]
    return knots, splines(knots) @ rotation[:, 2:]


def penalised_basis(name: str, x: Floats, counts: Floats, size: int) -> tuple[Floats, Floats]:
    """The curved part of a cubic regression spline, in mixed-model form.

    The sum of its coefficients' squares is in proportion to the integral of f''^2. Over the answers
    its functions are orthogonal, to each other and to a line, and their mean squares add up to 1.
    """
    seen = np.unique(x[counts > 0])
    if len(seen) < _FEWEST_VALUES:
        raise ModelError(
            f"Column {name!r} has {len(seen)} distinct values, too few for a smooth; write it as "
            f"C({name}) or mo({name})."
        )
    knots = np.quantile(seen, np.linspace(0, 1, min(size, len(seen))))
    places = (knots - knots[0]) / np.ptp(knots)
    bends, gaps = _cardinal(tuple(places))(places, 2), np.diff(places)
    # f'' is a straight line between knots, so its squared integral is this quadratic form.
    form = (
        np.diag(gaps[:-1] + gaps[1:]) / 3 + (np.diag(gaps[1:-1], 1) + np.diag(gaps[1:-1], -1)) / 6
    )
    heights = np.linalg.pinv(np.linalg.cholesky(form).T @ bends[1:-1])

    root = np.sqrt(counts / counts.sum())[:, None]
    line = np.column_stack([np.ones(len(knots)), places])
    of_line, of_curves = (root * evaluate(knots, part, x)[0] for part in (line, heights))
    along = np.linalg.lstsq(of_line, of_curves)[0]
    _, lengths, rotation = np.linalg.svd(of_curves - of_line @ along, full_matrices=False)
    heights = (heights - line @ along) @ rotation.T / np.linalg.norm(lengths)
    return knots, heights * np.where(heights[0] < 0, -1, 1)  # An SVD leaves the signs open.


def _quantiles(x: Floats, counts: Floats, shares: Floats) -> Floats:
    """R's default, as if each value were repeated `counts` times."""
    order = np.argsort(x[counts > 0])
    x, ends = x[counts > 0][order], np.cumsum(counts[counts > 0][order])
    place, part = np.divmod(shares * (ends[-1] - 1), 1)
    low, high = (
        x.take(np.searchsorted(ends, at, "right"), mode="clip") for at in (place, place + 1)
    )
    return np.concatenate([x[:1], (low + part * (high - low))[1:-1], x[-1:]])
