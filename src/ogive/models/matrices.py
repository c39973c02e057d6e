"""Terms as sparse matrices, and solving with their Gram matrices."""

from collections.abc import Callable

import numpy as np
from scipy import sparse

from ogive.arrays import Floats, Ints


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
    from scipy.sparse.linalg import splu

    # Sparse columns first leave little fill. SuperLU's own orderings take quadratic time on the
    # dense rows of slopes and thresholds.
    matrix = sparse.csr_array(symmetric)
    order = np.argsort(np.diff(matrix.indptr), kind="stable")
    factors, back = splu(matrix[order][:, order].tocsc(), "NATURAL", 0.0), np.argsort(order)
    return lambda right: factors.solve(right[order])[back]
