"""Many standard normal draws at once. The generator makes one at a call, which costs far more."""

import math

import numpy as np

from ogive.backends.gibbs.simd.compiler import inline, routine
from ogive.backends.gibbs.simd.elementary import absolute, log, sin_cos
from ogive.backends.gibbs.simd.pointers import Pointer
from ogive.backends.gibbs.simd.vector import VECTOR, bitcast, load, sqrt, store, whole_vectors

# The constants of SplitMix64 (Steele, Lea & Flood 2014).
_INCREMENT, _FIRST, _SECOND = map(
    np.uint64, (0x9E3779B97F4A7C15, 0xBF58476D1CE4E5B9, 0x94D049BB133111EB)
)
_ONE_BITS = 0x3FF << 52


@routine
def draw_normals(n: int, out: Pointer, rng: np.random.Generator) -> None:
    """By Box and Muller's method, from a short stream that `rng` seeds. It fills whole vectors."""
    if n < 2 * VECTOR:
        for i in range(n):
            out[i] = rng.standard_normal()
        return
    half, counter = whole_vectors((n + 1) // 2), np.uint64(rng.random() * 2.0**53)
    for i in range(2 * half):
        out[i] = _uniform(counter + np.uint64(i) * _INCREMENT)
    for i in range(0, half, VECTOR):
        radius = sqrt(absolute(2 * log(1 - load(out, i))))
        sin, cos = sin_cos(2 * math.pi * load(out, half + i))
        store(out, i, radius * sin)
        store(out, half + i, radius * cos)


@inline
def _uniform(bits: np.uint64) -> float:
    bits = (bits ^ (bits >> np.uint64(30))) * _FIRST
    bits = (bits ^ (bits >> np.uint64(27))) * _SECOND
    bits ^= bits >> np.uint64(31)
    return bitcast(np.int64(bits >> np.uint64(12)) ^ _ONE_BITS) - 1
