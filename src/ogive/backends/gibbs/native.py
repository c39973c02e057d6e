"""How the sweep is compiled."""

import zlib
from pathlib import Path
from typing import Any

from numba import extending, njit, types

from ogive._runtime.compiling import cached
from ogive.backends.gibbs.loops import Pipeline

intrinsic: Any = extending.intrinsic  # Callers leave out the first argument, which types miss.
Pointer = Any  # To the elements of a contiguous array, from `at` or `row`.

# The sweep allocates nothing, so reference counts would only cost time. NaN and infinity keep
# their meaning: a proposal that produces one must be rejected.
_OPTIONS: dict[str, Any] = {
    "error_model": "numpy",
    "_nrt": False,
    "no_cfunc_wrapper": True,
    "pipeline_class": Pipeline,
}
_INNER: dict[str, Any] = _OPTIONS | {"no_cpython_wrapper": True}
_COMPILED = """
    native loops lanes elementary links stable layout segment predictors priors scopes posterior
    metric moves sds
"""
_SUMS = {"contract", "reassoc", "nsz"}
routine = njit(forceinline=False, fastmath=_SUMS, **_INNER)
inline = njit(forceinline=True, fastmath=_SUMS, **_INNER)
exact = njit(forceinline=True, fastmath={"contract"}, **_INNER)  # Sums keep their order.


def entry(function: Any) -> Any:
    """Compile a function for Python to call, and keep the result on disk."""
    # Numba renews its cache only when the function's own file changes, so name it after them all.
    files = (Path(__file__).with_name(f"{name}.py") for name in _COMPILED.split())
    function.__qualname__ += f"_{zlib.crc32(b''.join(map(Path.read_bytes, files))):08x}"
    return cached(njit(nogil=True, fastmath=_SUMS, **_OPTIONS)(function))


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
