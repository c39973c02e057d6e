"""Products of a matrix and a vector. The rows lie `stride` apart, and are whole vectors long.

Four rows are read side by side, which spares loads and gives the CPU independent sums.
"""

from ogive.backends.gibbs.simd.compiler import inline, routine
from ogive.backends.gibbs.simd.pointers import Pointer, at
from ogive.backends.gibbs.simd.vector import VECTOR, broadcast, load, store, vector_sum

_ROWS = 4


@inline
def _four(rows: Pointer, stride: int, first: int, count: int) -> tuple[Pointer, ...]:
    """The last row stands in for any past it."""
    row, last = at(rows, first * stride), count - 1 - first
    second, third = at(row, min(1, last) * stride), at(row, min(2, last) * stride)
    return row, second, third, at(row, min(3, last) * stride)


@routine
def row_products(
    count: int, length: int, stride: int, rows: Pointer, vector: Pointer, out: Pointer
) -> None:
    """out[r] = rows[r] . vector. It may write up to three places past `count`."""
    for first in range(0, count, _ROWS):
        a, b, c, d = _four(rows, stride, first, count)
        of_a = of_b = of_c = of_d = broadcast(0.0)
        for i in range(0, length, VECTOR):
            part = load(vector, i)
            of_a, of_b = of_a + part * load(a, i), of_b + part * load(b, i)
            of_c, of_d = of_c + part * load(c, i), of_d + part * load(d, i)
        out[first], out[first + 1] = vector_sum(of_a), vector_sum(of_b)
        out[first + 2], out[first + 3] = vector_sum(of_c), vector_sum(of_d)


@routine
def add_rows(
    count: int, length: int, stride: int, rows: Pointer, weights: Pointer, out: Pointer
) -> None:
    """out += the sum of weights[r] rows[r]"""
    for first in range(0, count, _ROWS):
        a, b, c, d = _four(rows, stride, first, count)
        own, left = at(weights, first), count - first
        of_a, of_b = own[0], own[1] if left > 1 else 0.0
        of_c, of_d = own[2] if left > 2 else 0.0, own[3] if left > 3 else 0.0
        for i in range(0, length, VECTOR):
            total = load(out, i) + of_a * load(a, i) + of_b * load(b, i)
            store(out, i, total + of_c * load(c, i) + of_d * load(d, i))
