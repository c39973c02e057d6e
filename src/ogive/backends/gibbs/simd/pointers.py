"""Pointers into contiguous arrays, whose checks for negative indices would stop vectorisation."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numba import types

from ogive.arrays import Floats
from ogive.backends.gibbs.simd.compiler import intrinsic
from ogive.backends.gibbs.simd.references import NAMED, Reference, refer
from ogive.backends.gibbs.simd.vector import VECTOR, whole_vectors

Pointer = Any
Record = Any  # An element of a structured array. Compiled code reads its fields as attributes.

_PAGE, _STAGGER = 512, 104  # In floats. Rows that lie whole pages apart collide in the cache.


def _address(context: Any, builder: Any, kind: Any, array: Any, index: Any) -> Any:
    """Of array[index], which is an element or a row."""
    if isinstance(kind, types.CPointer):
        return builder.gep(array, [index])
    parts = context.make_array(kind)(context, builder, array)
    if kind.ndim == 2:
        index = builder.mul(index, builder.extract_value(parts.shape, 1))
    return builder.gep(parts.data, [index])


@intrinsic
def at(_: Any, array: Any, index: Any) -> Any:
    """array[index:] as a pointer. For a matrix, that is the start of a row."""

    def generate(context: Any, builder: Any, _: Any, args: Any) -> Any:
        return _address(context, builder, array, *args)

    return types.CPointer(array.dtype)(array, types.intp), generate


@intrinsic
def swap_if(_: Any, pointer: Any, expected: Any, new: Any) -> Any:
    """Atomically, set pointer[0] if it is as expected. Returns what it was."""

    def generate(_context: Any, builder: Any, _: Any, args: Any) -> Any:
        return builder.extract_value(builder.cmpxchg(*args, "seq_cst"), 0)

    return types.int64(pointer, types.int64, types.int64), generate


def _indexed(kind: Any, stacked: bool) -> Any:
    """The type that `pointers` or `unstack` refers to."""
    if isinstance(kind, NAMED):
        fields = [_indexed(field, stacked) for field in kind]
        return types.BaseTuple.from_types(fields, kind.instance_class)
    if not isinstance(kind, types.Array) or isinstance(kind.dtype, types.Record):
        return kind
    if kind.ndim == 1 + stacked:
        return types.CPointer(kind.dtype)
    return kind.dtype if stacked else kind


def _index(context: Any, builder: Any, value: Any, given: Any, wanted: Any, index: Any) -> Any:
    if given == wanted:
        return value
    if isinstance(given, types.Array):
        address = _address(context, builder, given, value, index)
        return address if isinstance(wanted, types.CPointer) else builder.load(address)
    fields = [
        _index(context, builder, builder.extract_value(value, k), given[k], wanted[k], index)
        for k in range(len(given))
    ]
    return context.make_tuple(builder, wanted, fields)


@intrinsic
def pointers(_: Any, fields: Any) -> Any:
    """A reference to a named tuple, with a pointer in place of each flat array of numbers."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        zero = context.get_constant(types.intp, 0)
        wanted = signature.return_type.tuple_type
        return refer(builder, _index(context, builder, args[0], fields, wanted, zero))

    return Reference(_indexed(fields, False))(fields), generate


@intrinsic
def unstack(_: Any, stacked: Any, index: Any) -> Any:
    """As `pointers`, for one of the named tuples that went into `stack`."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        wanted = signature.return_type.tuple_type
        return refer(builder, _index(context, builder, args[0], stacked, wanted, args[1]))

    return Reference(_indexed(stacked, True))(stacked, types.intp), generate


def stack(items: Sequence[Any]) -> Any:
    """Named tuples of one class as a single one, in which each field is a row of an array."""
    if isinstance(items[0], tuple):
        return type(items[0])(*map(stack, zip(*items, strict=True)))
    if not isinstance(items[0], np.ndarray):
        return np.array(items, float if isinstance(items[0], float) else np.int64)
    length = whole_vectors(max(item.size for item in items)) + VECTOR  # Room to load a vector.
    rows = np.zeros((len(items), length), items[0].dtype)
    for row, item in enumerate(items):
        rows[row, : item.size] = item.ravel()
    return rows


def aligned(*shape: int) -> Floats:
    """Zeros that start on a cache line: a vector that straddles two takes twice as long to move."""
    size = math.prod(shape)
    memory = np.zeros(size + VECTOR)
    start = -memory.ctypes.data // memory.itemsize % VECTOR
    return memory[start : start + size].reshape(shape)


def workspace(rows: int, length: int) -> Floats:
    """Aligned rows of zeros, with room to load a vector from anywhere in its first `length`."""
    return aligned(rows, -(-length // _PAGE) * _PAGE + _STAGGER)
