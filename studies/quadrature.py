"""Posteriors by quadrature, written from the models alone, with the default priors as numbers."""

from dataclasses import dataclass

import numpy as np
from scipy import signal, special, stats


@dataclass(frozen=True)
class Marginal:
    points: np.ndarray
    mass: np.ndarray
    widths: np.ndarray

    @property
    def mean(self):
        return self.mass @ self.points

    @property
    def sd(self):
        return np.sqrt(self.mass @ (self.points - self.mean) ** 2)

    @property
    def minor_mass(self):
        """What lies beyond the valleys on either side of the heaviest mode."""
        valleys = signal.find_peaks(-np.log(self.mass / self.widths + 1e-300), prominence=0.3)[0]
        return 1 - max(part.sum() for part in np.split(self.mass, valleys))


def axis(centre, step, low, high, size):
    """The edges of cells that are about `step` apart near the centre, and wider further out."""
    ends = np.arcsinh((np.array([low, high]) - centre) / step)
    return centre + step * np.sinh(np.linspace(*ends, size + 1))


def middles(edges):
    return (edges[1:] + edges[:-1]) / 2


def marginal(edges, mass):
    return Marginal(middles(edges), mass / mass.sum(), np.diff(edges))


def normal_cells(edges, mean, sd):
    """The mass of each cell, taken in the nearer tail."""
    low, high = (edges[:-1] - mean) / sd, (edges[1:] - mean) / sd
    side = np.where(low > 0, -1, 1)
    return np.abs(special.ndtr(side * high) - special.ndtr(side * low))


def population(cells, means, sds, mean_prior, sd_scale):
    """For each (mean, SD) of a population: the mass that it gives each cell, and its prior."""
    mean, sd = (x.ravel() for x in np.meshgrid(middles(means), middles(sds), indexing="ij"))
    prior = np.outer(np.diff(mean_prior.cdf(means)), np.diff(stats.t.cdf(sds / sd_scale, 3)))
    return normal_cells(cells, mean[:, None], sd[:, None]), prior.ravel()


def pooled_groups(counts):
    """`counts ~ 1 + (1 | g)` with the scale `1 + (1 | g)` and fixed thresholds, under the probit.

    Given the two populations the groups are independent, so each is a product of matrices.
    Returns marginals by name, with each group's whole mu as "mu[g]".
    """
    size = counts.shape[1]
    unit, averages = 0.3 * size, counts @ np.arange(1, size + 1) / counts.sum(axis=1)
    typical = np.median(averages)
    squares = (counts * (np.arange(1, size + 1) - averages[:, None]) ** 2).sum() / counts.sum()
    log_typical = np.log(squares) / 2
    mus = axis(typical, 0.3, -5 * size, 6 * size, 420)
    logs = axis(log_typical, 0.25, -5, 9, 150)
    cuts = np.array([-np.inf, *np.arange(1.5, size), np.inf])
    shares = normal_cells(cuts, middles(mus)[:, None, None], np.exp(middles(logs))[:, None])
    log_shares = np.log(shares + 1e-300)
    distinct, which, repeats = np.unique(counts, return_inverse=True, return_counts=True, axis=0)
    likelihoods = [special.softmax(log_shares @ own) for own in distinct]

    # For each of the four: where its grid is finest, how fine, and its ends.
    grids = {
        "Intercept": (typical, 0.2, typical - 4, typical + 4),
        "sd(1|g)": (0, 0.15, 0, 3 * size),
        "scale.Intercept": (log_typical, 0.1, -2, 3),
        "sd(scale.1|g)": (0, 0.12, 0, 5),
    }
    for cells in 24, 36:  # The first pass finds where the mass lies.
        edges = [axis(*grid, cells) for grid in grids.values()]
        by_mu, mu_prior = population(mus, *edges[:2], stats.norm((size + 1) / 2, size), 2.5 * unit)
        by_log, log_prior = population(logs, *edges[2:], stats.norm(np.log(unit), 1), 2.5)
        total = np.log(np.outer(mu_prior, log_prior))
        for likelihood, times in zip(likelihoods, repeats, strict=True):
            total += times * np.log(by_mu @ likelihood @ by_log.T + 1e-300)
        joint, found = special.softmax(total), {}
        for at, name in enumerate(grids):
            mass = np.einsum(joint.reshape([cells] * 4), range(4), [at])
            found[name], held = marginal(edges[at], mass), np.flatnonzero(mass > 1e-9)
            ends = np.clip([held[0] - 1, held[-1] + 2], 0, cells)
            grids[name] = (*grids[name][:2], *edges[at][ends])

    rows, columns = joint.sum(axis=1) > 1e-12, joint.sum(axis=0) > 1e-12
    by_mu, by_log, joint = by_mu[rows], by_log[columns], joint[rows][:, columns]
    groups = []
    for likelihood in likelihoods:
        others = joint / (by_mu @ likelihood @ by_log.T + 1e-300)
        groups.append(marginal(mus, (by_mu.T @ others @ by_log * likelihood).sum(axis=1)))
    return found | {f"mu[{g}]": groups[at] for g, at in enumerate(which)}


def cauchit_regression(x, y):
    """`y ~ x` for y of 0 and 1, under the cauchit. Returns marginals by name."""
    slopes, cuts = axis(0, 0.3 / np.abs(x).max(), -20, 20, 900), axis(0, 0.5, -20, 20, 200)
    slope, cut = middles(slopes)[:, None], middles(cuts)
    # The priors are on the slope for one SD, and on the threshold at the mean of x.
    total = -((slope * x.std() / 2.5) ** 2) / 2 - ((cut - slope * x.mean()) / 5) ** 2 / 2
    total += np.log(np.outer(np.diff(slopes), np.diff(cuts)))
    rows, repeats = np.unique(np.column_stack([x, y]), return_counts=True, axis=0)
    for (value, answer), times in zip(rows, repeats, strict=True):
        total += times * np.log(np.arctan2(1, (2 * answer - 1) * (cut - slope * value)))
    joint = special.softmax(total)
    return {
        "x": marginal(slopes, joint.sum(axis=1)),
        "thresholds[0|1]": marginal(cuts, joint.sum(axis=0)),
    }
