"""A single block's metric M = L L' as the matrix inv(L), whose products have no step that waits.

It is lower triangular, with rows padded to whole vectors, and two more rows to work in.
"""

import math

from ogive.backends.gibbs.simd.compiler import routine
from ogive.backends.gibbs.simd.pointers import Pointer, at
from ogive.backends.gibbs.simd.products import add_rows, row_products
from ogive.backends.gibbs.simd.vector import VECTOR, broadcast, load, store, whole_vectors

WORK_ROWS = 2


@routine
def invert_factor(width: int, metric: Pointer, diagonal: Pointer, inverse: Pointer) -> None:
    """Of metric + diagonal, a row at a time. `metric` is laid out as `inverse`, and may be it."""
    stride = whole_vectors(width)
    of_factor, combined = at(inverse, width * stride), at(inverse, (width + 1) * stride)
    for k in range(width):
        _multiply(k, stride, inverse, at(metric, k * stride), of_factor)
        pivot = metric[k * stride + k] + diagonal[k]
        for j in range(k):
            pivot -= of_factor[j] * of_factor[j]
        _multiply_transposed(k, stride, inverse, of_factor, combined)
        # Any positive pivot keeps a move exact, should rounding make this one negative.
        row, scale = at(inverse, k * stride), 1 / math.sqrt(abs(pivot))
        for i in range(0, k + 1, VECTOR):
            store(row, i, load(combined, i) * -scale)
        row[k] = scale


@routine
def whiten(width: int, inverse: Pointer, vector: Pointer, transposed: bool) -> None:
    """In place, vector = inv(L) vector, or inv(L') vector."""
    stride = whole_vectors(width)
    padded, out = at(inverse, width * stride), at(inverse, (width + 1) * stride)
    if transposed:
        _multiply_transposed(width, stride, inverse, vector, out)
    else:
        for i in range(stride):
            padded[i] = vector[i] if i < width else 0.0
        _multiply(width, stride, inverse, padded, out)
    for i in range(width):
        vector[i] = out[i]


@routine
def _multiply(count: int, stride: int, rows: Pointer, vector: Pointer, out: Pointer) -> None:
    for first in range(0, count, VECTOR):
        some, own = min(VECTOR, count - first), at(rows, first * stride)
        row_products(some, first + VECTOR, stride, own, vector, at(out, first))


@routine
def _multiply_transposed(
    count: int, stride: int, rows: Pointer, vector: Pointer, out: Pointer
) -> None:
    for i in range(0, stride, VECTOR):
        store(out, i, broadcast(0.0))
    for first in range(0, count, VECTOR):
        some, own = min(VECTOR, count - first), at(rows, first * stride)
        add_rows(some, first + VECTOR, stride, own, at(vector, first), out)
