"""Terms as sparse matrices, and solving with their Gram matrices."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse

from ogive.arrays import Floats, Ints, chunks


def term_matrix(size: int, index: Ints | None, x: Floats | None, rows: int) -> sparse.csr_array:
    """A term as a sparse [row, coefficient] matrix."""
    values = np.ones(rows) if x is None else x
    if index is None:
        return sparse.csr_array((values, np.zeros(rows, int), np.arange(rows + 1)), (rows, size))
    used = index < size
    starts = np.concatenate([[0], np.cumsum(used)])
    return sparse.csr_array((values[used], index[used], starts), (rows, size))


def solver(symmetric: sparse.sparray) -> Callable[[Floats], Floats]:
    """A function that multiplies by the matrix's inverse."""
    factors, order = _factorised(symmetric)
    back = np.argsort(order)
    return lambda right: factors.solve(right[order])[back]


def _factorised(symmetric: sparse.sparray) -> tuple[Any, Ints]:
    from scipy.sparse.linalg import splu

    # Sparse columns first leave little fill. SuperLU's own orderings take quadratic time on the
    # dense rows of slopes and thresholds.
    matrix = sparse.csr_array(symmetric)
    order = np.argsort(np.diff(matrix.indptr), kind="stable")
    return splu(matrix[order][:, order].tocsc(), "NATURAL", 0.0), order


def inverse_diagonal(symmetric: sparse.sparray) -> Floats:
    """The diagonal of the inverse, in linear time where groups share only a few parameters."""
    from scipy.sparse.csgraph import connected_components

    matrix = sparse.csr_array(symmetric)
    shared = np.diff(matrix.indptr) > 10 * math.sqrt(matrix.shape[0])
    shared[np.argmin(np.diff(matrix.indptr))] = False
    own, border = matrix[~shared][:, ~shared], matrix[~shared][:, shared].toarray()
    # Without the shared parameters the groups are independent, so one solve serves them all.
    solve, group = solver(own), connected_components(own, directed=False)[1]
    order = np.argsort(group, kind="stable")
    place = np.arange(len(group)) - np.searchsorted(group[order], group[order])
    within = np.empty(len(group))
    for part in chunks(place.max() + 1, len(group), 2_000_000):
        chosen = (part.start <= place) & (place < part.stop)
        at = order[chosen], place[chosen] - part.start
        columns = np.zeros((len(group), part.stop - part.start))
        columns[at] = 1.0
        within[at[0]] = solve(columns)[at]
    slopes, diagonal = solve(border), np.empty(len(shared))
    between = np.linalg.inv(matrix[shared][:, shared].toarray() - border.T @ slopes)
    diagonal[shared] = between.diagonal()
    diagonal[~shared] = within + np.sum(slopes @ between * slopes, axis=1)
    return diagonal


def normal_draws(precision: sparse.sparray, count: int, rng: np.random.Generator) -> Floats:
    """[draw, coordinate] of the normal law with mean zero and that precision."""
    factors, order = _factorised(precision)
    # Without pivoting, the factors are L and D L', and L sqrt(D) z has the covariance L D L'.
    z = rng.standard_normal((len(order), count)) * np.sqrt(np.abs(factors.U.diagonal()))[:, None]
    return factors.solve(factors.L @ z)[np.argsort(order)].T
