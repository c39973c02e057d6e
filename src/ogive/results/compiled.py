"""How the kernels behind the results are compiled. Callers allocate, which compiles faster."""

from typing import Any

from numba import njit

from ogive.compiling import cached

_OPTIONS: dict[str, Any] = {"error_model": "numpy", "no_cfunc_wrapper": True}
_INNER: dict[str, Any] = _OPTIONS | {"no_cpython_wrapper": True}
_SUMS = {"reassoc", "contract"}  # Reordering a sum lets it vectorise.

# These two are for kernels to call, and must lie in the caller's file for its cache to follow them.
inner = njit(**_INNER)
summing = njit(fastmath=_SUMS, **_INNER)


def kernel(function: Any) -> Any:
    return cached(njit(nogil=True, **_OPTIONS)(function))
