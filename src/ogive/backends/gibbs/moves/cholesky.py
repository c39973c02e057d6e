"""Cholesky factors and triangular solves of many small matrices [width, width, block] at once."""

import math

from ogive.backends.gibbs.simd.compiler import inline, routine
from ogive.backends.gibbs.simd.pointers import Pointer, at


@inline
def _subtract_products(
    count: int, n: int, out: Pointer, a: Pointer, a_step: int, b: Pointer
) -> None:
    """out -= the sum over i < count of a[i * a_step] b[i * n], for each of n blocks."""
    if n == 1:
        total = 0.0
        for i in range(count):
            total += a[i * a_step] * b[i]
        out[0] -= total
    else:
        for i in range(count):
            for block in range(n):
                out[block] -= a[i * a_step + block] * b[i * n + block]


@routine
def factorise(width: int, n: int, metric: Pointer, diagonal: Pointer, factor: Pointer) -> None:
    """The lower factor of metric + diagonal, with its own diagonal inverted."""
    for k in range(width):
        for j in range(k + 1):
            out, given = at(factor, (k * width + j) * n), at(metric, (k * width + j) * n)
            for b in range(n):
                out[b] = given[b] + diagonal[k * n + b] if j == k else given[b]
            _subtract_products(j, n, out, at(factor, k * width * n), n, at(factor, j * width * n))
            pivot = at(factor, (j * width + j) * n)
            for b in range(n):
                # Any positive pivot keeps a move exact, should rounding make this one negative.
                out[b] = 1 / math.sqrt(abs(out[b])) if j == k else out[b] * pivot[b]


@routine
def solve(width: int, n: int, factor: Pointer, vector: Pointer, transposed: bool) -> None:
    """In place, vector = inv(L) vector, or inv(L') vector."""
    for done in range(width):
        k = width - 1 - done if transposed else done
        out, pivot = at(vector, k * n), at(factor, (k * width + k) * n)
        if transposed:
            _subtract_products(done, n, out, at(pivot, width * n), width * n, at(out, n))
        else:
            _subtract_products(done, n, out, at(factor, k * width * n), n, vector)
        for b in range(n):
            out[b] *= pivot[b]
