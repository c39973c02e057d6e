"""The expected (Fisher) information of a `Target`.

Where gaps lie in bins, it is that of answers known only by their bin, and 1 for a fine coordinate.
"""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from ogive.arrays import Floats, Ints
from ogive.backends.gibbs.logdensity.bins import fine_slots
from ogive.backends.gibbs.logdensity.layout import Layout, edges_of, positions_used
from ogive.backends.gibbs.logdensity.likelihood import evaluate_window
from ogive.backends.gibbs.logdensity.links import GAUSSIAN
from ogive.backends.gibbs.logdensity.monotonic import effect_jacobian, monotonic_spans
from ogive.backends.gibbs.logdensity.priors import Priors, constrain
from ogive.backends.gibbs.logdensity.state import State, table_at
from ogive.backends.gibbs.logdensity.target import Target
from ogive.backends.gibbs.logdensity.thresholds import runs
from ogive.backends.gibbs.logdensity.window import Window
from ogive.backends.gibbs.simd.compiler import entry
from ogive.backends.gibbs.simd.elementary import exp
from ogive.backends.gibbs.simd.pointers import Record, at, pointers
from ogive.backends.gibbs.simd.vector import VECTOR, broadcast, load, store, vector_sum, where
from ogive.models.matrices import solver

Matrix = Any  # A NumPy array for small models, and a SciPy sparse array for large ones.
_DENSE = 160  # Parameters.
# An empty category's log gap has no information where it is narrow, but meets a wall as it widens.
_GAP_CURVATURE = 0.3
_FLAT_PRIORS = {"uniform": 0, "dirichlet": 0.5}  # Rough precisions, for those without a scale.
_RIDGE = 1e-13  # Keeps a scaled matrix solvable, whatever its rounding.
_NARROWEST_GAP = 1e-9  # In latent units.


class _Sums(NamedTuple):
    """The information in the predictors and thresholds, summed over states."""

    among: Floats  # [p * predictors + q, record]: between predictors q <= p.
    across: Floats  # [p * edges + e, record]: between a predictor and threshold e of the set.
    bands: Floats  # [distance, position]: between a threshold and one so far after it.
    curvature: Floats  # Of the priors in Priors.table, in u.


@entry
def _accumulate(layout: Layout, priors: Priors, state: State, ones: Floats, sums: _Sums) -> None:
    """The sum over categories of probability times score times score."""
    layout, priors, state = pointers(layout), pointers(priors), pointers(state)
    count = layout.predictors
    edges_each = len(sums.across) // count
    for j in range(len(sums.curvature)):
        if priors.kind[j] >= 0:
            prior = priors.table[priors.kind[j]]
            sums.curvature[j] += constrain(prior, state.position[j]).curvature
    for s in range(len(layout.segments)):
        segment = layout.segments[s]
        start, n, size = segment.start, segment.stride, segment.set_edges
        totals, table = at(layout.totals, start), table_at(state.tables, state.trial[s], count, n)
        for i in range(0, count * n, VECTOR):
            store(table.predictors, i, load(state.tables, state.current[s] + i))
        if layout.link == GAUSSIAN:
            for i in range(segment.length):
                sums.among[0, start + i] += totals[i] * exp(-2 * table.predictors[n + i])
                sums.among[3, start + i] += 2 * totals[i]
            continue
        weight, scores = table.loglik, table.by_predictor  # The thresholds' scores follow.
        for k in range(size + 1):
            low, edges = edges_of(layout.family, k, size)
            first, extent = segment.set_first + low, (k, low, edges, int(k == 0), int(k == size))
            cuts, rest = at(state.value, first), (np.bool_(False), layout.first_edges, at(ones, 0))
            window = Window(layout.family, layout.link, count, segment, cuts, *extent, *rest)
            evaluate_window(window, table, state.scratch, np.bool_(True))
            for i in range(0, n, VECTOR):
                store(weight, i, load(totals, i) * exp(load(weight, i)))
            for a in range(count + edges):
                stop = count + edges if a < count else min(count + edges, a + len(sums.bands))
                for b in range(a, stop):
                    if b < count:
                        out = at(sums.among, b * count + a)
                    else:
                        out = at(sums.across, a * edges_each + low + b - count)
                    total = broadcast(0.0)
                    for i in range(0, n, VECTOR):
                        part = load(weight, i) * load(scores, a * n + i) * load(scores, b * n + i)
                        part = where(load(weight, i) > 0, part, 0.0)  # Its scores may overflow.
                        total += part
                        if a < count:
                            store(out, start + i, load(out, start + i) + part)
                    if a >= count:
                        sums.bands[b - a, first + a - count] += vector_sum(total)


class Fisher:
    """Gives the information in u, averaged over up-to-date states, without the normal priors."""

    def __init__(self, target: Target) -> None:
        design, layout, size = target.design, target.layout, target.size
        self.target, self.size = target, size
        few_columns = size <= max(min(_DENSE, 64 + 4 * len(design.terms)), 2 * len(design.terms))
        self._dense = few_columns or size * (size + len(layout.rows)) < 1e5
        self.edges = int(design.thresholds.categories.max()) - 1
        self._sets, bins = target.priors.sets.copy(), target.priors.bins.table
        self._slots, self._gaps = np.arange(size), np.ones(size)  # The gaps that each stands for.
        self._fine = fine_slots(target.priors.bins)
        if len(bins):  # Their ends are moved together, to the first of the set's slots.
            layout, self.edges = layout._replace(segments=layout.segments.copy()), len(bins)
            own = slice(bins["start"][0], bins["start"][0] + len(bins))
            self._slots[own], self._gaps[own] = bins["outer"], bins["stop"] - bins["start"]
            self._sets["anchor"] = own.start + np.searchsorted(bins["outer"], self._sets["anchor"])
            self._sets["stop"], layout.segments["set_edges"] = own.stop, len(bins)
        self._layout = layout
        # By family, the bands of the thresholds' information that are not zero.
        self._bands = (2, 1, self.edges)[layout.family]
        ties = target.priors.ties
        self._ties = (
            self._matrix(ties["weight"], ties["target"], ties["source"]) if len(ties) else None
        )

        # [term, record]: the position that a record uses, and its x. Then [edge, record] likewise.
        self._used = np.empty((len(design.terms), len(layout.rows)), int)
        self._x = np.ones(self._used.shape)
        for t, term in enumerate(design.terms):
            self._used[t] = positions_used(design, target.slots, term, layout.rows)
            if term.x is not None:
                self._x[t] = term.x[layout.rows]
        edges = np.arange(self.edges if len(target.priors.sets) else 0)[:, None]
        cuts = layout.segments["set_first"] + np.minimum(edges, layout.segments["set_edges"] - 1)
        self._cuts = np.repeat(cuts, layout.segments["stride"], axis=1)
        self.jacobians = []  # Of each predictor: [parameter, record].
        for p in range(layout.predictors):
            terms = layout.terms["predictor"] == p
            jacobian = self._by_record(self._x[terms], self._used[terms]).T
            self.jacobians.append(jacobian if self._dense else jacobian.tocsr())

    def __call__(self, states: Iterable[State]) -> Matrix:
        layout, count = self._layout, self._layout.predictors
        among, across = (np.zeros((count * k, len(layout.rows))) for k in (count, self.edges))
        sums = _Sums(among, across, np.zeros((self._bands, self.size)), np.zeros(self.size))
        ones, seen = np.ones(layout.segments["stride"].max(initial=0)), []
        for state in map(self._with_open_gaps, states):
            _accumulate(layout, self.target.priors, state, ones, sums)
            seen.append([state.position.copy(), state.value.copy(), state.derivative.copy()])

        u, value, derivative = np.mean(seen, axis=0)
        in_values, in_u, rates = self._transforms(u, value, derivative, sums.curvature / len(seen))
        # One triangle, with half of the diagonal.
        sums.bands[0] = (sums.bands[0] + in_values * len(seen)) / 2
        (distance, lower), predictor = np.nonzero(sums.bands), layout.terms["predictor"]
        half = self._matrix(sums.bands[distance, lower], lower, lower + distance)
        for p, jacobian in enumerate(self.jacobians):
            among[p * count + p] /= 2
            terms = predictor <= p
            with_terms = self._x[terms] * among[p * count + predictor[terms]]
            weights = np.vstack([with_terms, across[p * self.edges :][: len(self._cuts)]])
            used = np.vstack([self._used[terms], self._cuts])
            half = half + jacobian @ self._by_record(weights, used)
        half = rates.T @ (half @ rates)
        return (half + half.T) / len(seen) + in_u

    def _matrix(self, values: Floats, row: Ints, column: Ints) -> Matrix:
        if self._dense:
            flat = np.bincount(row * self.size + column, values, self.size**2)
            return flat.reshape(self.size, self.size).astype(float, copy=False)
        return sparse.csr_array((values, (row, column)), (self.size, self.size))

    def diagonal(self, values: Floats) -> Matrix:
        every = np.arange(self.size)
        if self._dense:
            return np.diag(values)
        return sparse.csr_array((values, every, np.append(every, self.size)))

    def prior(self, state: State) -> Matrix:
        """The precision of the normal priors."""
        diagonal, couplings = self.diagonal(state.precision), self.target.couplings(state)
        return diagonal if couplings is None else diagonal + couplings

    def _by_record(self, values: Floats, used: Ints) -> Matrix:
        """A matrix [record, parameter], from the same number of entries for each record."""
        entries, records = used.shape
        if self._dense:
            flat = (used * records + np.arange(records)).ravel()
            summed = np.bincount(flat, values.ravel(), self.size * records)
            return summed.astype(float, copy=False).reshape(self.size, records).T
        parts = values.T.ravel(), used.T.ravel(), np.arange(records + 1) * entries
        return sparse.csr_array(parts, (records, self.size))

    def _with_open_gaps(self, state: State) -> State:
        """A gap's information in the values is its inverse, and near a tie would drown the rest."""
        design, slots = self.target.design, self.target.slots.sets
        offsets, gaps = design.ordered_sets.sets.offsets, np.diff(state.value[slots])
        lacking = np.maximum(_NARROWEST_GAP * design.unit - gaps, 0)
        lacking[offsets[1:-1] - 1] = 0  # From one set to the next.
        value = state.value.copy()
        value[slots[1:]] += np.cumsum(lacking)
        if self._ties is not None:
            value += self._ties @ (value - state.value)
        return state._replace(value=value[self._slots])

    def _transforms(
        self, u: Floats, value: Floats, derivative: Floats, curvature: Floats
    ) -> tuple[Floats, Matrix, Matrix]:
        """The priors' rough curvature in the values and in u; and d value / d u."""
        design, (in_values, each_u) = self.target.design, np.zeros((2, self.size))
        prior = design.thresholds.prior
        shares, every = prior.family == "logistic_normal", np.arange(self.size)
        jacobian, in_u = (
            [(derivative, every, every)],
            [(each_u, every, every), (curvature, every, every)],
        )
        each_u[design.covariance_positions] = each_u[self._fine] = 1.0
        derivative[self.target.slots.sets] = 0
        derivative[self.target.priors.ties["target"]] = 0
        for span in monotonic_spans(design):
            block = effect_jacobian(u[span], value[span][-1], derivative[span][-1])
            jacobian.append((block.ravel(), *_entries(every[span])))
            derivative[span], each_u[span][:-1] = 0, 1
        for bounds in self._sets:
            start, stop = bounds["start"], bounds["stop"]
            free, of_values, of_log_gaps = _threshold_jacobians(bounds, value)
            gaps = self._gaps[start:stop]
            gaps = np.delete(gaps, max(bounds["anchor"] - start, 0))[:, None]
            if shares:
                in_values[[start, stop - 1]] = prior.scale**-2
                of_log_gaps -= np.sum(gaps * of_log_gaps, axis=0) / max(gaps.sum(), 1)
                each = gaps * prior.shape**-2 + _GAP_CURVATURE
            else:
                in_values[free] = _FLAT_PRIORS.get(prior.family, prior.scale**-2)
                if prior.family == "first_normal":
                    in_values[free[1:]] = 0
                each = gaps
            rows, columns = _entries(free)
            jacobian.append((of_values.ravel(), rows, self._slots[columns]))
            block = of_log_gaps.T @ (each * of_log_gaps)
            in_u.append((block.ravel(), self._slots[rows], self._slots[columns]))
        rates = self._summed(jacobian)
        if self._ties is not None:
            rates = rates + self._ties @ rates
        return in_values, self._summed(in_u), rates

    def _summed(self, entries: list[tuple[Floats, Ints, Ints]]) -> Matrix:
        return self._matrix(*map(np.concatenate, zip(*entries, strict=True)))

    def solver(self, matrix: Matrix) -> Callable[[Floats], Floats]:
        """Multiplies columns by a positive definite matrix's inverse, perhaps approximately."""
        scale = matrix.diagonal()[:, None] ** -0.5
        if self._dense:
            scaled = matrix * scale * scale.T + _RIDGE * np.eye(len(scale))
            return lambda right: scale * np.linalg.solve(scaled, right * scale)
        scaled = sparse.csr_array(matrix, copy=True)
        rows = np.repeat(np.arange(len(scale)), np.diff(scaled.indptr))
        scaled.data *= scale[rows, 0] * scale[scaled.indices, 0]
        scaled.data[rows == scaled.indices] += _RIDGE
        large = {term.coding.factors for term in self.target.design.terms if term.size > _DENSE}
        if len(large) < 2:
            solve = solver(scaled)
            return lambda right: scale * solve(right * scale)
        from scipy.sparse.linalg import cg  # Factors of crossed terms would fill in.

        def iterate(right: Floats) -> Floats:
            columns = [cg(scaled, b, rtol=1e-5, maxiter=500)[0] for b in (right * scale).T]
            return scale * np.column_stack(columns)

        return iterate


def _entries(positions: Ints) -> tuple[Ints, Ints]:
    """The rows and the columns of a square block."""
    return np.repeat(positions, len(positions)), np.tile(positions, len(positions))


def _threshold_jacobians(bounds: Record, value: Floats) -> tuple[Ints, Floats, Floats]:
    """A set's estimated positions; and the derivatives in their u of its values and log gaps."""
    start, stop, anchor, *_ = bounds.tolist()
    every, gaps = np.arange(start, stop), np.diff(value[start:stop])
    if anchor >= 0:
        outward = np.where(every < anchor, every[:, None] <= every, every[:, None] >= every)
        of_values = outward * np.insert(gaps, anchor - start, 0) * np.sign(every - anchor)
        of_values[:, anchor - start] = 1
        return every, of_values, np.eye(len(every))[every != anchor]
    of_log_gaps = np.eye(len(gaps))  # Their common level is left open.
    for run in runs(bounds):
        of_log_gaps[run, run] -= gaps[run] / gaps[run].sum()
        of_log_gaps[run, run.stop - 1] = 1
    share = (value[every[1:-1]] - value[start]) / gaps.sum()
    by_log_gap = (np.tri(len(share), len(gaps)) - share[:, None]) * gaps
    return every[1:-1], by_log_gap @ of_log_gaps[:, :-1], of_log_gaps[:, :-1]
