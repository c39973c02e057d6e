"""Hold the density that a backend really samples against the reference.

logp(u) - log|det J(u)| - reference(to_canonical(u)) must be the same at every u. The Jacobian J
is worked out here by differences, so a backend that forgot its own cannot hide it.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from ogive.arrays import Floats, Ints
from ogive.backends import load_backend
from ogive.backends.base import Backend, Density
from ogive.errors import BackendError
from ogive.models.design import Cells, Design, Term, Thresholds
from ogive.models.reference import log_density

WIDTHS = (0.1, 0.5, 1.0, 2.0)
TOLERANCE = 1e-3  # In the log density, so about 0.1% of any posterior probability.
GRADIENT_TOLERANCE = 0.02  # Relative. Stan's normal CDF has an approximate gradient.
_STEP = 1e-4
_MOST_ANSWERS = 200  # In a row. Many more would bury a Jacobian in rounding error.


@dataclass(frozen=True)
class DensityCheck:
    """`status` is "passed", "failed", "wrong gradient", or "none" if there is no density."""

    status: str
    error: float = np.nan  # The largest departure from a constant that rounding cannot explain.
    gradient_error: float = np.nan  # The largest relative error of a directional derivative.


def check_density(design: Design, backend: str | Backend) -> DensityCheck:
    """Check a backend, by name or as an object, on a small design of the same structure."""
    small = small_design(design)
    density = (load_backend(backend) if isinstance(backend, str) else backend).density(small)
    if density is None:
        return DensityCheck("none")
    points = random_points(small.size)
    error = density_error(small, density, points)
    slope = gradient_error(density, points[: len(points) // 2])
    status = "passed" if slope <= GRADIENT_TOLERANCE else "wrong gradient"
    return DensityCheck(status if error <= TOLERANCE else "failed", error, slope)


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
            "at most points; rescale the response or the priors."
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


def small_design(design: Design) -> Design:
    """The same terms, priors, link and threshold rule on a few rows, with made-up answers."""
    rows = _few_rows(design)
    small = replace(
        design,
        terms=tuple(_term_at(term, rows) for term in design.terms),
        constants=tuple(_term_at(term, rows) for term in design.constants),
        thresholds=_thresholds_at(design.thresholds, rows),
        columns={name: values[rows] for name, values in design.columns.items()},
    )
    rng, totals = np.random.default_rng(0), _answers_per_row(design, rows)
    if design.link == "gaussian":
        row = np.repeat(np.arange(len(rows)), 3)
        scores = np.sort(rng.normal(design.cells.y.mean(), design.unit, (len(rows), 3)))
        return small.with_cells(Cells(row, scores.ravel(), np.ceil(totals[row] / 3)))
    sizes = small.thresholds.categories[small.thresholds.row_set]
    row, y = np.nonzero(np.arange(sizes.max()) < sizes[:, None])
    counts = [rng.multinomial(n, np.full(k, 1 / k)) for n, k in zip(totals, sizes, strict=True)]
    return small.with_cells(Cells(row, y, np.concatenate(counts).astype(float)))


def _few_rows(design: Design) -> Ints:
    """Rows that bring every term into play, with shared levels and baseline rows if it has any."""
    chosen = np.zeros(design.rows, bool)
    chosen[np.linspace(0, design.rows - 1, 5).astype(int)] = True

    def include(wanted: np.ndarray, least: int = 1) -> None:
        lacking = max(least - np.count_nonzero(wanted & chosen), 0)
        chosen[np.flatnonzero(wanted & ~chosen)[:lacking]] = True

    for term in design.terms + design.constants:
        active = np.ones(design.rows, bool) if term.x is None else term.x != 0
        if term.index is not None:
            active &= term.index < term.size
            include(term.index == term.size)
            include(term.index == term.index[0], 2)
        include(active)
    include(design.thresholds.row_set != design.thresholds.row_set[0])
    return np.flatnonzero(chosen)


def _answers_per_row(design: Design, rows: Ints) -> Ints:
    """About as many for each level as it really has: backends choose coordinates by that."""
    totals = np.full(len(rows), min(design.row_counts.sum() / len(rows), _MOST_ANSWERS))
    for term in design.terms:
        if term.index is not None:
            level = term.index[rows]
            share = np.bincount(term.index, design.row_counts)[level] / np.bincount(level)[level]
            totals = np.minimum(totals, share)
    return np.maximum(totals, 3).astype(int)


def _term_at(term: Term, rows: Ints) -> Term:
    x = None if term.x is None else np.clip(term.x[rows], -3, 3)
    if term.index is None:
        return replace(term, x=x, coding=replace(term.coding, shifts=()))
    levels, index = np.unique(term.index[rows], return_inverse=True)
    kept = levels[levels < term.size]
    combinations = np.vstack([term.coding.combinations[at] for at in (kept, np.s_[term.size :])])
    coding = replace(term.coding, combinations=combinations, shifts=())
    return replace(term, size=len(kept), index=index, x=x, coding=coding)


def _thresholds_at(thresholds: Thresholds, rows: Ints) -> Thresholds:
    sets, row_set = np.unique(thresholds.row_set[rows], return_inverse=True)
    known = [thresholds.known[thresholds.offsets[s] : thresholds.offsets[s + 1]] for s in sets]
    return replace(
        thresholds,
        offsets=np.cumsum([0, *map(len, known)]),
        known=np.concatenate(known),
        row_set=row_set,
        levels=thresholds.levels[sets],
    )
