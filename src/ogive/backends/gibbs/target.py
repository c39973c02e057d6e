"""The posterior in unconstrained coordinates, as Python sees it: density and information."""

from collections.abc import Callable, Iterable
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from ogive.arrays import Floats, Ints
from ogive.backends.gibbs import layout as columns
from ogive.backends.gibbs.layout import canonical_positions, lay_out
from ogive.backends.gibbs.posterior import FORCE, PRECISION, RATE, VALUE, State, U, new_state
from ogive.backends.gibbs.priors import runs, tabulate
from ogive.backends.gibbs.scopes import scope_row, stack_scopes
from ogive.backends.gibbs.sweep import add_information, refresh
from ogive.models.design import Design
from ogive.models.matrices import solver

Matrix = Any  # A NumPy array for small models, and a SciPy sparse array for large ones.
_DENSE = 160  # Parameters.
# An empty category's log gap has no information where it is narrow, but meets a wall as it widens.
_GAP_CURVATURE = 0.3
_NARROWEST_GAP = 1e-9  # In latent units.


class Target:
    def __init__(self, design: Design, padding: int, tier: Ints, level: Ints) -> None:
        self.design = design
        self.layout = lay_out(design, tier, level)
        self.priors = tabulate(design, padding)
        self.size = len(self.priors.kind)
        self.positions = canonical_positions(design).astype(np.uint32)
        own, none = canonical_positions(design)[:, None], np.empty(0, int)
        every = 0, len(self.layout.segments)
        self._whole = stack_scopes(
            [scope_row(self.layout, self.priors, own, none, none, none, every)]
        )
        self._edges = int(design.thresholds.categories.max() - 1) * bool(len(self.priors.sets))
        few_columns = self.size <= _DENSE and self.size <= 64 + 4 * len(design.terms)
        self._dense = few_columns or self.size * (self.size + len(self.layout.rows)) < 1e5

    def state(self, u: Floats) -> State:
        return new_state(self.layout, self.priors, u)

    def refresh(self, state: State) -> float:
        return refresh(self.layout, self.priors, state, self._whole)

    def _matrix(self, values: Floats, row: Ints, column: Ints) -> Matrix:
        if self._dense:
            flat = np.bincount(row * self.size + column, values, self.size**2)
            return flat.reshape(self.size, self.size).astype(float, copy=False)
        return sparse.csr_array((values, (row, column)), (self.size, self.size))

    def diagonal(self, values: Floats) -> Matrix:
        if self._dense:
            return np.diag(values)
        every = np.arange(self.size + 1)
        return sparse.csr_array((values, every[:-1], every), (self.size, self.size))

    @cached_property
    def _touched(self) -> tuple[Ints, Floats]:
        """[term or threshold, record]: the position that a record uses; and each term's x."""
        layout, terms, segments = self.layout, self.design.terms, self.layout.segments
        edges = np.arange(self._edges)[:, None]
        where = np.empty((len(terms) + len(edges), len(layout.rows)), int)
        x = np.ones((len(terms), len(layout.rows)))
        for t, term in enumerate(terms):
            index = layout.terms[t, columns.INDEX]
            where[t] = layout.places[index] if index >= 0 else self.design.slices[term.name].start
            x[t] = 1 if term.x is None else term.x[layout.rows]
        first, size = segments[:, columns.SET_FIRST], segments[:, columns.SET_EDGES]
        own = first + np.minimum(edges, size - 1)
        where[len(terms) :] = np.repeat(own, segments[:, columns.STRIDE], axis=1)
        return where, x

    def _by_record(self, values: Floats, where: Ints) -> Matrix:
        """A matrix [record, parameter], from the same number of entries for each record."""
        entries, records = where.shape
        if self._dense:
            flat = (where * records + np.arange(records)).ravel()
            summed = np.bincount(flat, values.ravel(), self.size * records)
            return summed.astype(float, copy=False).reshape(self.size, records).T
        parts = values.T.ravel(), where.T.ravel(), np.arange(records + 1) * entries
        return sparse.csr_array(parts, (records, self.size))

    @cached_property
    def _jacobians(self) -> list[Matrix]:
        """For each predictor, its derivative [parameter, record]."""
        (where, x), predictor = self._touched, self.layout.terms[:, columns.PREDICTOR]
        owned = (np.flatnonzero(predictor == p) for p in range(self.layout.predictors))
        found = [self._by_record(x[own], where[own]).T for own in owned]
        return found if self._dense else [matrix.tocsr() for matrix in found]

    def information(self, states: Iterable[State]) -> Matrix:
        """Fisher information in u, averaged over refreshed states, without the normal priors."""
        layout, count = self.layout, self.layout.predictors
        edges, records = int(self.design.thresholds.categories.max()) - 1, len(layout.rows)
        among, across = np.zeros((count * count, records)), np.zeros((count * edges, records))
        bands, curvature = np.zeros((2, self.size)), np.zeros(self.size)
        ones, vectors, seen = np.ones(columns.WIDTH), np.zeros((7, self.size)), 0
        for state in map(self._without_ties, states):
            add_information(layout, self.priors, state, ones, among, across, bands, curvature)
            vectors, seen = vectors + state.vectors, seen + 1
        (where, x), predictor = self._touched, layout.terms[:, columns.PREDICTOR]
        every = np.arange(self.size)
        row, column = np.append(every[:-1], every[:-1]), np.append(every[:-1], every[1:])
        half = self._matrix((bands[:, :-1] * [[0.5], [1]]).ravel(), row, column)
        for p, jacobian in enumerate(self._jacobians):
            among[p * count + p] /= 2
            own = np.flatnonzero(predictor <= p)
            weights = np.vstack(
                [x[own] * among[p * count + predictor[own]], across[p * edges :][: self._edges]]
            )
            places = np.vstack([where[own], where[len(x) :]])
            half = half + jacobian @ self._by_record(weights, places)
        on_values, on_u, rates = self._threshold_priors(*vectors[[VALUE, RATE]] / seen)
        in_values = (half + half.T) / seen + on_values
        return rates.T @ in_values @ rates + self.diagonal(curvature / seen) + on_u

    def _without_ties(self, state: State) -> State:
        """A gap's information in the values is its inverse, and near a tie would drown the rest."""
        start, offsets = self.design.threshold_slice.start, self.design.thresholds.offsets
        cuts = state.vectors[VALUE, start : start + offsets[-1]]
        lacking = np.maximum(_NARROWEST_GAP * self.design.unit - np.diff(cuts), 0)
        lacking[offsets[1:-1] - 1] = 0  # From one set to the next.
        if not lacking.any():
            return state
        vectors = state.vectors.copy()
        vectors[VALUE, start + 1 : start + offsets[-1]] += np.cumsum(lacking)
        return state._replace(vectors=vectors)

    def curvature(self, points: Floats, directions: Floats) -> Floats:
        """The observed information times `directions`, averaged over points, by differences.

        The directions should be about one posterior SD long. The normal priors are left out.
        """
        state, total, step = self.state(points[0]), np.zeros(directions.shape), 1e-3
        for u in points:
            for k, direction in enumerate([0.0, *directions.T]):
                state.vectors[U] = u + step * direction
                self.refresh(state)
                if k == 0:
                    force = state.vectors[FORCE].copy()
                else:
                    total[:, k - 1] += (force - state.vectors[FORCE]) / step
            total -= state.vectors[PRECISION, :, None] * directions
        total[self.positions[-1] + 1 :] = 0  # The padding has no likelihood.
        return np.nan_to_num(total / len(points), posinf=0, neginf=0)

    def _threshold_priors(self, value: Floats, rate: Floats) -> tuple[Matrix, Matrix, Matrix]:
        """The thresholds' rough prior curvature in the values and in u; and d value / d u."""
        prior, on_values = self.design.thresholds.prior, np.zeros(self.size)
        shares = prior.family == "logistic_normal"
        rates, on_u = [], []
        for bounds in self.priors.sets:
            start, stop, anchor = bounds[:3].tolist()
            own = np.arange(start, stop)
            gaps = np.diff(value[own])
            # How the values follow the log gaps (and the anchor), and the log gaps follow u.
            if anchor < 0:
                share = (value[own] - value[start]) / gaps.sum()
                own = own[1:-1]
                block = (np.tri(len(own), len(gaps)) - share[1:-1, None]) * gaps
                log_gaps = _run_rates(bounds, gaps) if shares else np.eye(len(gaps), len(own))
                block = block @ log_gaps
            else:
                outward = np.where(own < anchor, own[:, None] <= own, own[:, None] >= own)
                block = outward * np.insert(gaps, anchor - start, 0) * np.sign(own - anchor)
                block[:, anchor - start] = 1
                log_gaps = np.eye(len(own))[own != anchor]
            rate[start:stop] = 0
            if shares:
                on_values[[start, stop - 1]] = prior.scale**-2
                log_gaps -= log_gaps.sum(axis=0) / max(len(gaps), 1)
                each = prior.shape**-2 + _GAP_CURVATURE
            else:
                on_values[own] = {"uniform": 0, "dirichlet": 0.5}.get(prior.family, prior.scale**-2)
                each = 1.0
            where = np.repeat(own, len(own)), np.tile(own, len(own))
            rates.append((block.ravel(), *where))
            on_u.append((each * (log_gaps.T @ log_gaps).ravel(), *where))
        return self.diagonal(on_values), self._summed(0 * rate, on_u), self._summed(rate, rates)

    def _summed(self, diagonal: Floats, entries: list[tuple[Floats, Ints, Ints]]) -> Matrix:
        every = np.arange(self.size)
        parts = zip((diagonal, every, every), *entries, strict=True)
        return self._matrix(*map(np.concatenate, parts))

    def solver(self, matrix: Matrix) -> Callable[[Floats], Floats]:
        """Multiplies columns by a positive definite matrix's inverse, perhaps approximately."""
        scale = matrix.diagonal()[:, None] ** -0.5
        scaled = matrix * scale * scale.T
        if self._dense:
            scaled += 1e-13 * np.eye(len(scale))
            return lambda right: scale * np.linalg.solve(scaled, right * scale)
        scaled = sparse.csr_array(scaled + 1e-13 * sparse.eye_array(len(scale)))
        large = {term.coding.factors for term in self.design.terms if term.size > _DENSE}
        if len(large) < 2:
            solve = solver(scaled)
            return lambda right: scale * solve(right * scale)
        from scipy.sparse.linalg import cg  # Factors of crossed terms would fill in.

        return lambda right: (
            scale
            * np.column_stack(
                [cg(scaled, column, rtol=1e-5, maxiter=500)[0] for column in (right * scale).T]
            )
        )


def _run_rates(bounds: Ints, gaps: Floats) -> Floats:
    """d log gap / d u, for a pinned set in runs. The log gaps' common level is left open."""
    rates = np.eye(len(gaps))
    for run in runs(bounds):
        rates[run, run] -= gaps[run] / gaps[run].sum()
        rates[run, run.stop - 1] = 1
    return rates[:, :-1]
