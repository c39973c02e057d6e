"""Hold the density that a backend really samples against the reference.

logp(u) - log|det J(u)| - reference(to_canonical(u)) must be the same at every u. The Jacobian J
is worked out here by differences, so a backend that forgot its own cannot hide it.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ogive.arrays import Floats
from ogive.backends import load_backend
from ogive.backends.base import Backend, Density
from ogive.comparisons.samplers.small_design import small_design
from ogive.errors import BackendError
from ogive.models.design import Design
from ogive.models.reference import log_density, log_probability

WIDTHS = (0.1, 0.5, 1.0, 2.0)
TOLERANCE = 1e-3  # In the log density, so about 0.1% of any posterior probability.
GRADIENT_TOLERANCE = 0.02  # Relative. Stan's normal CDF has an approximate gradient.
_STEP = 1e-4
# Of an answer, at the points where a user's density is checked; and its gradient, since differences
# magnify the rounding.
_LEAST_PROBABILITY, _LEAST_FOR_GRADIENT = 1e-10, 1e-6
_MOST_STRETCH = 2.0  # Of a user's coordinates against the canonical ones, either way.


@dataclass(frozen=True)
class DensityCheck:
    """`status` is "passed", "failed", "wrong gradient", "not checked", or "none" (no density)."""

    status: str
    error: float = np.nan  # The largest departure from a constant that rounding cannot explain.
    gradient_error: float = np.nan  # The largest relative error of a directional derivative.


NOT_CHECKED = DensityCheck("not checked")


def check_density(design: Design, backend: str | Backend) -> DensityCheck:
    """Check a backend, by name or as an object, on a small design of the same structure."""
    small = small_design(design)
    density = (load_backend(backend) if isinstance(backend, str) else backend).density(small)
    if density is None:
        return DensityCheck("none")
    points = random_points(small.size)
    inner = points[: len(points) // 2]
    if not isinstance(backend, str):  # A user's program need only be right where it will sample.
        density = _rescaled(small, density)
        points = _clear_of_the_tails(small, density, points, _LEAST_PROBABILITY)
        inner = _clear_of_the_tails(small, density, inner, _LEAST_FOR_GRADIENT)
    error = density_error(small, density, points)
    slope = gradient_error(density, inner)
    status = "passed" if slope <= GRADIENT_TOLERANCE else "wrong gradient"
    return DensityCheck(status if error <= TOLERANCE else "failed", error, slope)


def _rescaled(design: Design, density: Density) -> Density:
    """The same density after a linear map, which makes a step of 1 a moderate one.

    A user's coordinates may be in the data's units. With a predictor such as the year, a slope of
    1 then puts every answer thousands of SDs into a tail, where a right program may overflow.
    """
    steps = _STEP * np.eye(design.size)
    with np.errstate(all="ignore"):
        jacobian = (density.to_canonical(steps) - density.to_canonical(-steps)) / (2 * _STEP)
    if not np.isfinite(jacobian).all():
        return density
    directions, stretch, _ = np.linalg.svd(jacobian)
    if not stretch.all():
        return density
    least, most = min(design.unit, 1) / _MOST_STRETCH, max(design.unit, 1) * _MOST_STRETCH
    basis = directions * (np.clip(stretch, least, most) / stretch)
    return Density(
        lambda v: density.logp(v @ basis.T),
        lambda v: density.gradient(v @ basis.T) @ basis,
        lambda v: density.to_canonical(v @ basis.T),
    )


def _clear_of_the_tails(design: Design, density: Density, points: Floats, least: float) -> Floats:
    """Points at which a plain difference of two CDFs keeps its digits, if enough can be found."""
    if not design.family.discrete:
        return points
    candidates, cells = np.vstack([points, points / 2, points / 4]), design.cells
    with np.errstate(all="ignore"):
        log_p = log_probability(design, density.to_canonical(candidates), cells.row, cells.y)
    clear = candidates[log_p.min(axis=1) > np.log(least)][: len(points)]
    return clear if 2 * len(clear) >= len(points) else points


def random_points(size: int, seed: int = 0) -> Floats:
    """Normal points of each width, narrowest first; fewer where each Jacobian is large."""
    widths = np.repeat(WIDTHS, 4 if size <= 100 else 2)
    return widths[:, None] * np.random.default_rng(seed).standard_normal((len(widths), size))


def log_jacobian(to_canonical: Callable[[Floats], Floats], points: Floats) -> tuple[Floats, Floats]:
    """log|det J| at each point, and a bound on its error, from one call."""
    count, size = points.shape
    steps = _STEP * np.array([1, -1, 2, -2])[:, None, None, None] * np.eye(size)
    moved = to_canonical((points[:, None] + steps).reshape(-1, size)).reshape(4, count, size, size)
    with np.errstate(all="ignore"):
        fine = np.linalg.slogdet((moved[0] - moved[1]) / (2 * _STEP))[1]
        coarse = np.linalg.slogdet((moved[2] - moved[3]) / (4 * _STEP))[1]
        return fine, 4 * np.abs(fine - coarse)


def density_error(design: Design, density: Density, points: Floats) -> float:
    """How far the backend's log density is from the reference plus a constant."""
    jacobian, doubt = log_jacobian(density.to_canonical, points)
    with np.errstate(all="ignore"):
        own = density.logp(points) - jacobian
        expected = log_density(design, density.to_canonical(points))
    # Where thresholds all but touch, or both densities overflow, doubles can show nothing.
    usable = (doubt < 0.01) & ((expected > -1e15) | (own > -1e14))
    if 2 * usable.sum() < len(points):
        raise BackendError(
            "The density cannot be checked, as it is out of range or its transform is singular "
            "at most points; rescale the response, the predictors or the priors."
        )
    own, expected = own[usable], expected[usable]
    if not (np.isfinite(own).all() and np.isfinite(expected).all()):
        return np.inf
    residual, doubt = own - expected, doubt[usable] + 1e-8 * np.abs(expected)
    return max(float((residual - doubt).max() - (residual + doubt).min()), 0.0)


def gradient_error(density: Density, points: Floats) -> float:
    """The gradient against differences of logp, along a few random directions at each point."""
    count, size = points.shape
    directions = np.random.default_rng(1).standard_normal((4, count, size))
    moved = points + _STEP / 10 * np.array([directions, -directions])
    above, below = density.logp(moved.reshape(-1, size)).reshape(2, -1, count)
    with np.errstate(all="ignore"):
        parts, expected = density.gradient(points) * directions, (above - below) / (_STEP / 5)
        scale = 1 + np.linalg.norm(parts, axis=-1) + 1e-6 * np.abs(above)
        errors = np.abs(parts.sum(axis=-1) - expected) / scale
    return float(np.nan_to_num(errors[np.isfinite(expected)], nan=np.inf).max(initial=0.0))
