"""The sweep's own arithmetic, against NumPy and SciPy."""

import numpy as np
import pytest
from numba import njit
from scipy import stats

from ogive.backends.gibbs.moves.whitening import WORK_ROWS, invert_factor, whiten
from ogive.backends.gibbs.simd.normals import draw_normals
from ogive.backends.gibbs.simd.pointers import at
from ogive.backends.gibbs.simd.vector import VECTOR, whole_vectors


@njit
def fill(rows, n, rng):
    for row in range(len(rows)):
        draw_normals(n, at(rows, row), rng)


@njit
def whitened(metric, diagonal, vector, transposed):
    inverse = np.zeros(metric.size)
    invert_factor(len(vector), at(metric, 0), at(diagonal, 0), at(inverse, 0))
    whiten(len(vector), at(inverse, 0), at(vector, 0), transposed)
    return vector


def test_momenta_are_independent_standard_normals():
    n, runs = 37, 40_000
    rows = np.zeros((runs, n + 2 * VECTOR))
    fill(rows, n, np.random.default_rng(0))
    z = rows[:, :n]
    assert stats.kstest(z.ravel(), "norm").pvalue > 1e-3 > stats.kstest(1.02 * z.ravel(), "norm")[1]
    for x in z, z**2:
        with_next = np.hstack([x[:-1], x[1:]])
        correlations = np.corrcoef(with_next.T)[np.triu_indices(2 * n, 1)]
        assert np.abs(correlations).max() * runs**0.5 < 5


@pytest.mark.parametrize("width", [1, 3, 8, 9, 41])
def test_whitening_solves_with_the_cholesky_factor(width):
    rng = np.random.default_rng(width)
    root, diagonal, vector = rng.normal(size=(width, width)), *rng.random((2, width))
    factor = np.linalg.cholesky(root @ root.T + np.diag(diagonal))
    metric = np.zeros((width + WORK_ROWS, whole_vectors(width)))
    metric[:width, :width] = np.tril(root @ root.T)
    for transposed, matrix in (False, factor), (True, factor.T):
        found = whitened(metric, diagonal, vector.copy(), transposed)
        assert found == pytest.approx(np.linalg.solve(matrix, vector))
