"""Elementary functions of a float or a `Vector`, good to a few units in the last place.

libm's are opaque calls that take one number at a time. These are branch-free polynomials.
"""

import math

from ogive.backends.gibbs.simd.compiler import exact
from ogive.backends.gibbs.simd.vector import Vector, bitcast, polynomial, where

_ROUND = 1.5 * 2.0**52  # Adding this rounds to a whole number, and leaves it in the low bits.
_ROUND_BITS, _ROOT_HALF_BITS, _ONE_BITS = 0x4338 << 48, 0x3FE6A09E667F3BCD, 0x3FF << 52
_LN2_HIGH, _LN2_LOW = 0.6931471803691238, 1.9082149292705877e-10
_PI_LOW = 1.2246467991473532e-16
# fmt: off
# Minimax fits, of exp(r) for |r| < log(2) / 2, and of 2 atanh(s) / s in s^2 for |s| < 0.172.
_EXP = (
    1.0, 1.0000000000000064, 0.49999999999997286, 0.1666666666655775, 0.04166666666842834,
    0.00833333338466347, 0.001388888849859143, 0.00019841171386802327, 2.480191821265577e-05,
    2.7639767298241418e-06, 2.748826763237974e-07,
)
_ATANH = (
    2.0000000000000004, 0.6666666666655224, 0.40000000062010316, 0.2857141598212316,
    0.22223437103562108, 0.18121857200677946, 0.16838534938294542,
)
# fmt: on
_ATAN = tuple((-1) ** k / (2 * k + 1) for k in range(20))
_SIN = tuple((-1) ** k / math.factorial(2 * k + 1) for k in range(10))
_COS = tuple((-1) ** k / math.factorial(2 * k) for k in range(10))


@exact
def negative(x: Vector) -> Vector:
    return bitcast(bitcast(x) ^ (-1 << 63))


@exact
def absolute(x: Vector) -> Vector:
    return bitcast(bitcast(x) & 0x7FFFFFFFFFFFFFFF)


@exact
def exp_minus(x: Vector) -> Vector:
    """exp(-x) for x above -709. Exactly 0 above 708."""
    shifted = x * (-1 / math.log(2)) + (_ROUND + 1023)
    k = (_ROUND + 1023) - shifted
    r = k * _LN2_HIGH - x + k * _LN2_LOW
    return where(x > 708.0, 0.0, polynomial(r, _EXP) * bitcast(bitcast(shifted) << 52))


@exact
def exp(x: Vector) -> Vector:
    """Exactly 0 below -708, and level above 709."""
    return exp_minus(negative(where(x > 709.0, 709.0, x)))


@exact
def log(x: Vector) -> Vector:
    """For positive, finite, normal x only."""
    moved = bitcast(x) + (_ONE_BITS - _ROOT_HALF_BITS)
    power = bitcast(((moved >> 52) & 0xFFF) + _ROUND_BITS) - (_ROUND + 1023)
    mantissa = bitcast((moved & 0xFFFFFFFFFFFFF) + _ROOT_HALF_BITS)
    s = (mantissa - 1) / (mantissa + 1)
    return power * math.log(2) + s * polynomial(s * s, _ATANH)


@exact
def arccot(x: Vector) -> Vector:
    """For x of at least 0. The angle is measured from the nearest multiple of 45 degrees."""
    far, near = x > 1 + math.sqrt(2), x < math.sqrt(2) - 1
    s = where(far, 1.0, where(near, negative(x), 1 - x)) / where(far, x, where(near, 1.0, 1 + x))
    nearest = where(far, 0.0, where(near, math.pi / 2, math.pi / 4))
    return nearest + s * polynomial(s * s, _ATAN)


@exact
def sin_cos(x: Vector) -> tuple[Vector, Vector]:
    shifted = x * (1 / math.pi) + _ROUND
    k = shifted - _ROUND
    r = x - k * math.pi - k * _PI_LOW
    sign = bitcast((bitcast(shifted) << 63) ^ _ONE_BITS)
    return sign * r * polynomial(r * r, _SIN), sign * polynomial(r * r, _COS)
