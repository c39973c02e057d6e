"""The decorators that compile the sweep."""

import zlib
from pathlib import Path
from typing import Any

from numba import extending, njit

from ogive._runtime.compiling import cached

intrinsic: Any = extending.intrinsic  # Callers leave out the first argument, which types miss.

# The sweep allocates nothing, so reference counts would only cost time. NaN and infinity keep
# their meaning: a proposal that produces one must be rejected.
_OPTIONS: dict[str, Any] = {"error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}
_INNER: dict[str, Any] = _OPTIONS | {"no_cpython_wrapper": True}
_SUMS = {"contract", "reassoc", "nsz"}
routine = njit(forceinline=False, fastmath=_SUMS, **_INNER)
inline = njit(forceinline=True, fastmath=_SUMS, **_INNER)
exact = njit(forceinline=True, fastmath={"contract"}, **_INNER)  # Sums keep their order.
# Numba optimises a function again with each caller. This spares a large one, called once, a round.
spliced = njit(inline="always", fastmath=_SUMS, **_INNER)


def entry(function: Any) -> Any:
    """Compile a function for Python to call, and keep the result on disk."""
    # Numba renews its cache only when the function's own file changes, so name it after them all.
    checksum = 0
    for package in "simd", "logdensity", "moves":
        for path in sorted((Path(__file__).parents[1] / package).glob("*.py")):
            checksum = zlib.crc32(path.read_bytes(), checksum)
    function.__qualname__ += f"_{checksum:08x}"
    return cached(njit(nogil=True, fastmath=_SUMS, **_OPTIONS)(function))
