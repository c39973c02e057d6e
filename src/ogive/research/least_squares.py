"""Least-squares fits of the binned stable law to many histograms at once.

A *law* is the four numbers (S0 location, log gamma, alpha, beta). `shares` is [film, category],
and `edges` are the boundaries between categories.
"""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import product

import numpy as np

from ogive.arrays import Floats, chunks
from ogive.backends.gibbs.logdensity.stable import NODES, evaluate_stable
from ogive.backends.gibbs.simd.compiler import entry
from ogive.backends.gibbs.simd.pointers import at
from ogive.models.links.stable import HIGHEST, LOWEST, s1_shift

# From free parameters [film, free] to laws [film, 4].
Family = Callable[[Floats], Floats]
_STEPS = 300
_NARROWEST = 0.01  # Of gamma, in categories: a unanimous histogram would take it to zero.


@dataclass(frozen=True)
class Baseline:
    """One parameter, the S1 location: beta is a line in it, and gamma a parabola."""

    alpha: float
    beta: tuple[float, ...]  # Coefficients, highest power first.
    gamma: tuple[float, ...]

    def laws(self, mu: Floats, narrowest: float = _NARROWEST) -> Floats:
        beta = np.clip(np.polyval(self.beta, mu), -1, 1)
        gamma = np.maximum(np.polyval(self.gamma, mu), narrowest)
        location = mu + s1_shift(gamma, self.alpha, beta)
        return np.column_stack([location, np.log(gamma), np.full(len(mu), self.alpha), beta])

    @classmethod
    def through(cls, laws: Floats) -> Baseline:
        """The line and the parabola through the fits that lie within Tukey's outer fences."""
        # A few vote-bombed films lie so far out that they would flatten both curves.
        low, high = np.quantile(laws[:, :2], [0.25, 0.75], axis=0)
        usual = (np.abs(laws[:, :2] - (low + high) / 2) <= 3.5 * (high - low) + 1e-9).all(axis=1)
        location, log_gamma, alphas, beta = laws[usual].T
        # The S1 location diverges at alpha = 1, so all films take it at one alpha clear of that.
        alpha, gamma = max(float(alphas.mean()), 1.1), np.exp(log_gamma)
        mu = location - s1_shift(gamma, alpha, beta)
        powers = np.vander(mu, 3)
        line, parabola = np.linalg.lstsq(powers[:, 1:], beta)[0], np.linalg.lstsq(powers, gamma)[0]
        return cls(alpha, tuple(line.tolist()), tuple(parabola.tolist()))

    def __str__(self) -> str:
        (a, b), (c, d, e) = self.beta, self.gamma
        text = f"beta = {a:.4g} mu + {b:.4g}, gamma = {c:.4g} mu^2 + {d:.4g} mu + {e:.4g}"
        return f"alpha = {self.alpha:.4g}, {text.replace('+ -', '- ')}"


PAPER = Baseline(4 / 3, (0.1178, -0.9049), (0.05342, -0.8388, 4.401))


@entry
def _evaluate(z: Floats, shapes: Floats, out: Floats, work: Floats) -> None:
    edges, films = z.shape
    alpha, beta = at(shapes, 0), at(shapes, 1)
    results = at(out, 0), at(out, 1), at(out, 2), at(out, 3)
    evaluate_stable(films, films, edges, at(z, 0), alpha, beta, results, at(work, 0))


def bins(laws: Floats, edges: Floats) -> tuple[Floats, Floats]:
    """Probabilities [film, category], and their derivatives [film, category, 4]."""
    columns = np.array(laws.T, float, order="C")
    inverse = np.exp(-columns[1])
    z = (edges[:, None] - columns[0]) * inverse
    out = np.empty((4, z.size))
    _evaluate(z, columns[2:], out, np.empty((1, NODES)))
    signed, density, by_alpha, by_beta = out.reshape(4, *z.shape)
    slopes = np.stack([-density * inverse, -density * z, by_alpha, by_beta]).T
    shares = np.diff((signed + (z > 0)).T, axis=1, prepend=0, append=1)
    return np.maximum(shares, 0), np.diff(slopes, axis=1, prepend=0, append=0)


def bounds(edges: Floats) -> tuple[Floats, Floats]:
    """The least and the greatest law."""
    step = edges[1] - edges[0]
    width = step * (len(edges) + 1)
    lower = [edges[0] - width, np.log(_NARROWEST * step), LOWEST, -1]
    return np.array(lower), np.array([edges[-1] + width, np.log(2 * width), HIGHEST, 1])


def fit_stable(shares: Floats, edges: Floats) -> Floats:
    """The best law for each film."""
    grid = _grid(edges, [0.9, 1.3, 1.7], [-0.8, 0, 0.8])
    laws = _descend(shares, edges, lambda free: free, grid, *bounds(edges))
    laws[laws[:, 2] == HIGHEST, 3] = 0.0  # A normal has no skewness to estimate.
    return laws


def fit_normal(shares: Floats, edges: Floats) -> Floats:
    """The best law with alpha = 2, whose SD is gamma times the root of 2."""

    def family(free: Floats) -> Floats:
        return np.column_stack([free, np.tile([HIGHEST, 0.0], (len(free), 1))])

    lower, upper = bounds(edges)
    grid = _grid(edges, [HIGHEST], [0])[:, :2]
    return family(_descend(shares, edges, family, grid, lower[:2], upper[:2]))


def fit_baseline(shares: Floats, edges: Floats, baseline: Baseline) -> Floats:
    """The best law on the stretch of the baseline where ratings rise with its parameter."""
    lower, upper = bounds(edges)

    def family(free: Floats) -> Floats:
        return baseline.laws(free[:, 0], np.exp(lower[1]))

    grid = np.linspace(lower[0], upper[0], 600)[:, None]
    rating = bins(family(grid), edges)[0] @ np.arange(len(edges) + 1)
    stretches = np.split(np.arange(len(grid)), np.flatnonzero(np.diff(rating) <= 0) + 1)
    grid = grid[max(stretches, key=lambda stretch: np.ptp(rating[stretch]))]
    return family(_descend(shares, edges, family, grid, grid[0], grid[-1]))


def _grid(edges: Floats, alphas: list[float], betas: list[float]) -> Floats:
    step = edges[1] - edges[0]
    locations = np.linspace(edges[0] - 2.5 * step, edges[-1] + 2.5 * step, 27)
    gammas = np.geomspace(0.2 * step, 1.5 * np.ptp(edges), 9)
    return np.array(list(product(locations, np.log(gammas), alphas, betas)))


def _descend(
    shares: Floats, edges: Floats, family: Family, grid: Floats, lower: Floats, upper: Floats
) -> Floats:
    """Levenberg-Marquardt within bounds, for all films together, from the best of a grid."""
    identity = np.eye(grid.shape[1])

    def state(free: Floats, films: Floats) -> list[Floats]:
        laws = family(free)
        fitted, slopes = bins(laws, edges)
        chain = np.stack([family(free + 1e-7 * unit) - laws for unit in identity], axis=-1) / 1e-7
        residual, jacobian = fitted - shares[films], slopes @ chain
        gradient = np.einsum("fk,fkp->fp", residual, jacobian)
        return [free, (residual**2).sum(axis=1), gradient, jacobian.mT @ jacobian]

    known = bins(family(grid), edges)[0]
    nearest = [
        np.argmax(shares[part] @ known.T - (known**2).sum(axis=1) / 2, axis=1)
        for part in chunks(len(shares), len(grid), 100_000)
    ]
    films, damping = np.arange(len(shares)), np.full(len(shares), 0.01)
    best = state(grid[np.concatenate(nearest)], films)
    for _ in range(_STEPS):
        free, sse, gradient, curvature = (array[films] for array in best)
        moves = ~((free <= lower) & (gradient > 0) | (free >= upper) & (gradient < 0))
        # The floor keeps the step finite where a parameter has no effect, as beta at alpha = 2.
        ridge = damping[films, None, None] * identity * (curvature + 1e-7)
        system = curvature * (moves[:, None] & moves[..., None]) + ridge
        step = np.linalg.solve(system, (gradient * moves)[..., None])[..., 0]
        trial = state(np.clip(free - step, lower, upper), films)
        gain = sse - trial[1]
        for array, new in zip(best, trial, strict=True):
            array[films[gain > 0]] = new[gain > 0]
        damping[films] = np.maximum(damping[films] * np.where(gain > 0, 0.3, 6.0), 1e-9)
        films = films[(np.abs(gain) > 1e-8 * sse + 1e-16) & (damping[films] < 1e8)]
        if not len(films):
            break
    return best[0]
