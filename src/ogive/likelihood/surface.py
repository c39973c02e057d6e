"""The log-likelihood with its derivatives, and the climb to a maximum."""

from itertools import combinations
from typing import Any

import numpy as np
from scipy import sparse

from ogive.arrays import Floats
from ogive.models import reference
from ogive.models.design import Design
from ogive.models.matrices import solver, term_matrix

_STEP = 2e-4  # Of finite differences: errors of truncation and of rounding are both near 1e-8.


def of_free(information: sparse.sparray, free: Floats, ridge: Floats) -> sparse.csr_array:
    return sparse.csr_array(information + sparse.diags_array(ridge))[free][:, free]


class Surface:
    """The log-likelihood. A cell depends on a few ingredients, each linear in the parameters."""

    def __init__(self, design: Design) -> None:
        self.design, cells, shapes = design, design.cells, design.family.link.shapes
        self.units = np.full(design.size, design.unit)
        self.lower, self.upper = np.full(design.size, -np.inf), np.full(design.size, np.inf)
        rest = sparse.csr_array((len(cells), design.size - design.threshold_slice.start))
        self.jacobians = []
        for parameter in design.parameters:
            blocks = [
                term_matrix(term.size, term.index, term.x, design.rows)[cells.row]
                if term.parameter == parameter
                else sparse.csr_array((len(cells), term.size))
                for term in design.terms
            ]
            self.jacobians.append(sparse.hstack([*blocks, rest], format="csr"))
        positions = np.append(design.threshold_positions, -1) % (design.size + 1)  # Known: size.
        for edge in design.family.edges(design.thresholds, cells.row, cells.y):
            self.jacobians.append(term_matrix(design.size, positions[edge], None, len(cells)))
        for term in design.terms:
            where = design.slices[term.name]
            self.units[where] = design.unit if term.parameter == "location" else 1.0
            self.lower[where], self.upper[where] = shapes.get(term.parameter, (-np.inf, np.inf))
        self.used = np.sum([abs(jacobian).sum(axis=0) for jacobian in self.jacobians], axis=0) > 0

    def derivatives(self, values: Floats, observed: bool) -> tuple[Floats, sparse.sparray]:
        """The gradient; and the observed information, or the safer outer product of scores."""
        design, cells = self.design, self.design.cells
        centre = reference.ingredients(design, values, cells.row, cells.y)
        width = design.family.resolution(centre)
        unitless = range(1, len(design.parameters))
        steps = [_STEP * (1.0 if i in unitless else width) for i in range(len(centre))]
        categories = design.thresholds.categories[design.thresholds.row_set[cells.row]]

        def moved(sign: int, *which: int) -> Floats:
            shifted = [x + sign * steps[i] if i in which else x for i, x in enumerate(centre)]
            return design.family.log_probability(shifted, cells.y, categories)

        def weighted(i: int, j: int, weight: Floats) -> sparse.sparray:
            return self.jacobians[i].T @ (self.jacobians[j] * (cells.count * weight)[:, None])

        active = [i for i, jacobian in enumerate(self.jacobians) if jacobian.nnz]
        up, down = {i: moved(1, i) for i in active}, {i: moved(-1, i) for i in active}
        scores: Any = sum(
            self.jacobians[i] * ((up[i] - down[i]) / (2 * steps[i]))[:, None] for i in active
        )
        gradient = cells.count @ scores
        if not observed:
            return gradient, scores.T @ (scores * cells.count[:, None])
        middle = 2 * moved(0)
        bend = {i: up[i] + down[i] - middle for i in active}
        information = -sum(weighted(i, i, bend[i] / steps[i] ** 2) for i in active)
        for i, j in combinations(active, 2):
            both = moved(1, i, j) + moved(-1, i, j) - middle - bend[i] - bend[j]
            half = weighted(i, j, both / (2 * steps[i] * steps[j]))
            information = information - half - half.T
        return gradient, information

    def maximum(self, start: Floats) -> tuple[Floats, Floats] | None:
        """By damped Newton steps, if they settle; with the parameters used and off their bounds."""
        values, observed = start, False
        loglik = reference.log_likelihood(self.design, values)
        for _ in range(500):
            with np.errstate(all="ignore"):
                gradient, information = self.derivatives(values, observed)
            pressing = np.where(gradient > 0, values >= self.upper, values <= self.lower)
            free = np.flatnonzero(self.used & ~pressing)
            # Damping by the gradient keeps steps to a few units, and fades out near the maximum.
            ridge = np.abs(gradient) / (3 * self.units + np.abs(values)) + 1e-12 / self.units**2
            ridge += 2 * np.maximum(-information.diagonal(), 0)  # Between two peaks, it bends up.
            step = np.zeros(len(values))
            step[free] = solver(of_free(information, free, ridge))(gradient[free])
            gain = float(step @ gradient)
            if observed and abs(gain) < 1e-9 + 1e-15 * abs(loglik):
                return values, free
            for halving in range(30):
                trial = np.clip(values + step / 2**halving, self.lower, self.upper)
                with np.errstate(all="ignore"):
                    height = reference.log_likelihood(self.design, trial)
                if height > loglik:
                    values, loglik = trial, height
                    break
            else:
                if observed and abs(gain) < 1e-4:  # Rounding hides any further gain.
                    return values, free
            observed = (halving < 3) if observed else (gain < len(free) or halving > 0)
        return None
