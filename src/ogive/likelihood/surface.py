"""The log-likelihood with its derivatives, and the climb to a maximum."""

from collections.abc import Iterator
from itertools import combinations
from typing import Any

import numpy as np
from scipy import sparse

from ogive.arrays import Floats
from ogive.models import reference
from ogive.models.design import Design
from ogive.models.matrices import solver, term_matrix
from ogive.models.terms import MonotonicTerm

_STEP = 2e-4  # Of finite differences: errors of truncation and of rounding are both near 1e-8.


def of_free(information: sparse.sparray, free: Floats, ridge: Floats) -> sparse.csr_array:
    return sparse.csr_array(information + sparse.diags_array(ridge))[free][:, free]


class Surface:
    """The log-likelihood. A cell depends on a few ingredients, each linear in the parameters.

    Its coordinates are the canonical parameters, except that a monotonic term has its steps, whose
    sign is bounded: up, unless the term is `falling`. `basis` gives the parameters from those.
    """

    def __init__(self, design: Design, falling: frozenset[str] = frozenset()) -> None:
        self.design, self.falling, shapes = design, falling, design.family.link.shapes
        self.units = np.full(design.size, design.unit)
        self.lower, self.upper = np.full(design.size, -np.inf), np.full(design.size, np.inf)
        blocks, is_step = [], np.zeros(design.size, bool)
        for term in design.terms:
            where, bounds = design.slices[term.name], shapes.get(term.parameter, (-np.inf, np.inf))
            blocks.append(sparse.eye_array(term.size))
            if isinstance(term, MonotonicTerm):
                bounds = (-np.inf, 0.0) if term.name in falling else (0.0, np.inf)
                blocks[-1], is_step[where] = sparse.csr_array(np.tri(term.size)), True
            self.units[where] = design.unit if term.moves_mu else 1.0
            self.lower[where], self.upper[where] = bounds
        rest = sparse.eye_array(design.size - sum(term.size for term in design.terms))
        self.basis = sparse.csr_array(sparse.block_diag([*blocks, rest]))
        self.jacobians = [self._of_predictor(name) for name in design.parameters]
        self.jacobians += self._of_edges()
        self.used = np.sum([abs(jacobian).sum(axis=0) for jacobian in self.jacobians], axis=0) > 0
        self.steps = np.flatnonzero(is_step & self.used)

    def _of_predictor(self, name: str) -> sparse.csr_array:
        design, cells = self.design, self.design.cells
        blocks = [
            term_matrix(term.size, term.index, term.x, design.rows)[cells.row]
            if term.parameter == name
            else sparse.csr_array((len(cells), term.size))
            for term in design.terms
        ]
        rest = sparse.csr_array((len(cells), design.size - design.threshold_slice.start))
        return sparse.hstack([*blocks, rest], format="csr") @ self.basis

    def _of_edges(self) -> Iterator[sparse.csr_array]:
        design, cells, thresholds = self.design, self.design.cells, self.design.thresholds
        count, shifts = len(thresholds.known), list(map(self._of_predictor, design.steps))
        before = sparse.csr_array((count, design.threshold_slice.start))
        ties = sparse.hstack([before, thresholds.ties], format="csr")
        for edge in design.family.edges(thresholds, cells.row, cells.y):
            jacobian = term_matrix(count, edge % (count + 1), None, len(cells)) @ ties
            for step, shift in enumerate(shifts):
                jacobian -= shift * ((edge >= 0) & (thresholds.steps[edge] == step))[:, None]
            yield sparse.csr_array(jacobian)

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
        point = np.clip(solver(self.basis)(start), self.lower, self.upper)
        values, observed = self.basis @ point, False
        loglik = reference.log_likelihood(self.design, values)
        for _ in range(500):
            with np.errstate(all="ignore"):
                gradient, information = self.derivatives(values, observed)
            pressing = np.where(gradient > 0, point >= self.upper, point <= self.lower)
            free = np.flatnonzero(self.used & ~pressing)
            # Damping by the gradient keeps steps to a few units, and fades out near the maximum.
            ridge = np.abs(gradient) / (3 * self.units + np.abs(point)) + 1e-12 / self.units**2
            ridge += 2 * np.maximum(-information.diagonal(), 0)  # Between two peaks, it bends up.
            step = np.zeros(len(values))
            step[free] = solver(of_free(information, free, ridge))(gradient[free])
            gain = float(step @ gradient)
            if observed and abs(gain) < 1e-9 + 1e-15 * abs(loglik):
                return values, free
            for halving in range(30):
                trial = np.clip(point + step / 2**halving, self.lower, self.upper)
                with np.errstate(all="ignore"):
                    height = reference.log_likelihood(self.design, self.basis @ trial)
                if height > loglik:
                    point, values, loglik = trial, self.basis @ trial, height
                    break
            else:
                if observed and abs(gain) < 1e-4:  # Rounding hides any further gain.
                    return values, free
            observed = (halving < 3) if observed else (gain < len(free) or halving > 0)
        return None
