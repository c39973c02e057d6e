"""How the sweep is compiled, and elementary functions that the compiler can vectorise.

libm's exp, log and sin are opaque calls, so a loop over them stays scalar. These are branch-free
polynomials, good to a few units in the last place.
"""

import math
import zlib
from pathlib import Path
from typing import Any

from numba import extending, njit, types

intrinsic: Any = extending.intrinsic  # Callers leave out the first argument, which types miss.
Pointer = Any  # To the elements of a contiguous array, from `at` or `row`.

# The sweep allocates nothing, so reference counts would only cost time. NaN and infinity keep
# their meaning: a proposal that produces one must be rejected.
_OPTIONS: dict[str, Any] = {"error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}
_INNER: dict[str, Any] = _OPTIONS | {"no_cpython_wrapper": True}
_COMPILED = "native links stable layout segment priors scopes posterior metric moves"
_SUMS = {"contract", "reassoc", "nsz"}
routine = njit(fastmath=_SUMS, **_INNER)
inline = njit(forceinline=True, fastmath=_SUMS, **_INNER)
exact = njit(forceinline=True, fastmath={"contract"}, **_INNER)  # Sums keep their order.


def entry(function: Any) -> Any:
    """Compile a function for Python to call, and keep the result on disk."""
    # Numba renews its cache only when the function's own file changes, so name it after them all.
    files = (Path(__file__).with_name(f"{name}.py") for name in _COMPILED.split())
    function.__qualname__ += f"_{zlib.crc32(b''.join(map(Path.read_bytes, files))):08x}"
    return njit(cache=True, nogil=True, fastmath=_SUMS, **_OPTIONS)(function)


@intrinsic
def at(_: Any, array: Any, offset: Any) -> Any:
    """array[offset:] as a pointer: a slice's checks for negative indices stop vectorisation."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        data = args[0]
        if isinstance(array, types.Array):
            data = context.make_array(array)(context, builder, data).data
        return builder.gep(data, [args[1]])

    return types.CPointer(array.dtype)(array, types.intp), generate


@inline
def row(array: Any, index: int, offset: int) -> Pointer:
    """array[index, offset:] as a pointer."""
    return at(array, index * array.shape[1] + offset)


@intrinsic
def _reinterpret(_: Any, value: Any) -> Any:
    """A float's bits as an integer, or the reverse."""
    result = types.int64 if value == types.float64 else types.float64

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.bitcast(args[0], context.get_value_type(result))

    return result(value), generate


@exact
def horner(x: float, coefficients: tuple[float, ...]) -> float:
    """Highest power first. Past about a dozen terms the loop is not unrolled, and stays scalar."""
    total = coefficients[0]
    for i in range(1, len(coefficients)):
        total = total * x + coefficients[i]
    return total


_ROUND = 1.5 * 2.0**52  # Adding this rounds to a whole number, and leaves it in the low bits.
_ROUND_BITS = 0x4338000000000000
_ROOT_HALF_BITS = 0x3FE6A09E667F3BCD
_LN2_HIGH, _LN2_LOW = 0.6931471803691238, 1.9082149292705877e-10
_PI_LOW = 1.2246467991473532e-16
_EXP_EVEN = tuple(1 / math.factorial(k) for k in range(12, -1, -2))
_EXP_ODD = tuple(1 / math.factorial(k) for k in range(11, 0, -2))
_ATANH = tuple(2 / k for k in range(19, 0, -2))
_SIN = tuple((-1) ** (k // 2) / math.factorial(k) for k in range(19, 0, -2))
_COS = tuple((-1) ** (k // 2) / math.factorial(k) for k in range(18, -1, -2))


@exact
def exp(x: float) -> float:
    """Exactly 0 below -708, and level above 709."""
    x = 709.0 if x > 709.0 else x
    shifted = x * (1 / math.log(2)) + _ROUND
    k = shifted - _ROUND
    r = x - k * _LN2_HIGH - k * _LN2_LOW
    series = horner(r * r, _EXP_EVEN) + r * horner(r * r, _EXP_ODD)
    value = series * _reinterpret((_reinterpret(shifted) + 1023) << 52)
    return 0.0 if x < -708.0 else value


@exact
def log(x: float) -> float:
    """For positive, finite, normal x only."""
    bits = _reinterpret(x)
    power = (bits - _ROOT_HALF_BITS) >> 52
    mantissa = _reinterpret(bits - (power << 52))
    s = (mantissa - 1) / (mantissa + 1)
    return (_reinterpret(power + _ROUND_BITS) - _ROUND) * math.log(2) + s * horner(s * s, _ATANH)


@exact
def sin_cos(x: float) -> tuple[float, float]:
    shifted = x * (1 / math.pi) + _ROUND
    k = shifted - _ROUND
    r = x - k * math.pi - k * _PI_LOW
    sign = _reinterpret(_reinterpret(1.0) | (_reinterpret(shifted) << 63))
    return sign * r * horner(r * r, _SIN), sign * horner(r * r, _COS)
