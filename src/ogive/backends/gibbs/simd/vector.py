"""`Vector`: eight floats that compiled code treats as one number, with SIMD instructions.

Numba's own vectoriser takes only an innermost loop, and surrounds it with checks and remainders
that cost as much as a short loop. With vectors the loop over records can be the outer one, and a
record's whole likelihood stays in registers. LLVM fits the eight to whatever the CPU has.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import extending, types
from numba.core import cgutils

from ogive.backends.gibbs.simd.compiler import intrinsic

VECTOR = 8  # Floats in a vector.
Vector = Any  # A function of a `Vector` also takes a plain float, and mixes the two as NumPy would.


class _VectorType(types.Type):
    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        super().__init__(f"{dtype}x{VECTOR}")


@extending.register_model(_VectorType)
class _Model(extending.models.PrimitiveModel):
    def __init__(self, manager: Any, kind: _VectorType) -> None:
        super().__init__(manager, kind, ir.VectorType(manager[kind.dtype].get_value_type(), VECTOR))


_FLOATS, _INTS, _FLAGS = map(_VectorType, (types.float64, types.int64, types.boolean))
_NO_ARGUMENTS = ir.FunctionType(ir.VoidType(), [])


def _as(context: Any, builder: Any, value: Any, given: Any, kind: Any) -> Any:
    """Convert a value, copying a scalar into every element if need be."""
    if given == kind or not isinstance(kind, _VectorType):
        return context.cast(builder, value, given, kind)
    scalar, index = context.cast(builder, value, given, kind.dtype), ir.IntType(32)
    one = builder.insert_element(context.get_value_type(kind)(ir.Undefined), scalar, index(0))
    return builder.shuffle_vector(one, one, ir.VectorType(index, VECTOR)([0] * VECTOR))


def _define(symbol: Any, kind: _VectorType, result: _VectorType, emit: Callable[..., Any]) -> None:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        pairs = zip(args, signature.args, strict=True)
        return emit(builder, *(_as(context, builder, *pair, kind) for pair in pairs))

    extending.type_callable(symbol)(lambda _: lambda a, b: result if kind in (a, b) else None)
    for operands in (kind, kind), (kind, types.Number), (types.Number, kind):
        extending.lower_builtin(symbol, *operands)(generate)


_define(operator.add, _FLOATS, _FLOATS, ir.IRBuilder.fadd)
_define(operator.iadd, _FLOATS, _FLOATS, ir.IRBuilder.fadd)
_define(operator.sub, _FLOATS, _FLOATS, ir.IRBuilder.fsub)
_define(operator.isub, _FLOATS, _FLOATS, ir.IRBuilder.fsub)
_define(operator.mul, _FLOATS, _FLOATS, ir.IRBuilder.fmul)
_define(operator.truediv, _FLOATS, _FLOATS, ir.IRBuilder.fdiv)
_define(operator.gt, _FLOATS, _FLAGS, lambda builder, a, b: builder.fcmp_ordered(">", a, b))
_define(operator.lt, _FLOATS, _FLAGS, lambda builder, a, b: builder.fcmp_ordered("<", a, b))
_define(operator.add, _INTS, _INTS, ir.IRBuilder.add)
_define(operator.and_, _INTS, _INTS, ir.IRBuilder.and_)
_define(operator.xor, _INTS, _INTS, ir.IRBuilder.xor)
_define(operator.lshift, _INTS, _INTS, ir.IRBuilder.shl)
_define(operator.rshift, _INTS, _INTS, ir.IRBuilder.ashr)


@intrinsic
def broadcast(_: Any, value: Any) -> Any:
    """The value in every element."""
    return _FLOATS(value), lambda context, builder, _, args: _as(
        context, builder, args[0], value, _FLOATS
    )


@intrinsic
def like(_: Any, model: Any, value: Any) -> Any:
    """The value as a vector or as a float, whichever `model` is."""
    return model(model, value), lambda context, builder, _, args: _as(
        context, builder, args[1], value, model
    )


def _address(context: Any, builder: Any, args: Any) -> Any:
    # A loop over vectors mostly runs a few times, so unrolling it would only add checks and compile
    # time. LLVM leaves a loop whole if it holds a convergent call, and this one emits no code.
    marker = builder.module.declare_intrinsic("llvm.sideeffect", (), _NO_ARGUMENTS)
    builder.call(marker, [], attrs=["convergent"])
    kind = context.get_value_type(_FLOATS).as_pointer()
    return builder.bitcast(builder.gep(args[0], [args[1]]), kind)


@intrinsic
def load(_: Any, pointer: Any, offset: Any) -> Any:
    """pointer[offset : offset + VECTOR]"""

    def generate(context: Any, builder: Any, _: Any, args: Any) -> Any:
        return builder.load(_address(context, builder, args), align=8)

    return _FLOATS(pointer, types.intp), generate


@intrinsic
def store(_: Any, pointer: Any, offset: Any, value: Any) -> Any:
    """pointer[offset : offset + VECTOR] = value"""

    def generate(context: Any, builder: Any, _: Any, args: Any) -> None:
        builder.store(args[2], _address(context, builder, args), align=8)

    return types.none(pointer, types.intp, _FLOATS), generate


@intrinsic
def vector_sum(_: Any, value: Any) -> Any:
    """The sum of the elements."""

    def generate(_context: Any, builder: Any, _: Any, args: Any) -> Any:
        total, index = args[0], ir.IntType(32)
        while half := total.type.count // 2:
            halves = (ir.VectorType(index, half)([*range(k, k + half)]) for k in (0, half))
            total = builder.fadd(*(builder.shuffle_vector(total, total, mask) for mask in halves))
        return builder.extract_element(total, index(0))

    return types.float64(_FLOATS), generate


@intrinsic
def sqrt(_: Any, value: Any) -> Any:
    def generate(_context: Any, builder: Any, _: Any, args: Any) -> Any:
        kind = ir.FunctionType(args[0].type, [args[0].type])
        name = f"llvm.sqrt.v{VECTOR}f64"
        return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), args)

    return _FLOATS(_FLOATS), generate


@intrinsic
def where(_: Any, condition: Any, yes: Any, no: Any) -> Any:
    kind = _FLOATS if condition == _FLAGS or _FLOATS in (yes, no) else types.float64

    def generate(context: Any, builder: Any, _: Any, args: Any) -> Any:
        chosen = _as(context, builder, args[1], yes, kind), _as(context, builder, args[2], no, kind)
        return builder.select(args[0], *chosen)

    return kind(condition, yes, no), generate


@intrinsic
def bitcast(_: Any, value: Any) -> Any:
    """A float's bits as an integer, or the reverse."""
    kinds = {types.float64: types.int64, types.int64: types.float64, _FLOATS: _INTS, _INTS: _FLOATS}

    def generate(context: Any, builder: Any, _: Any, args: Any) -> Any:
        return builder.bitcast(args[0], context.get_value_type(kinds[value]))

    return kinds[value](value), generate


@intrinsic
def polynomial(_: Any, x: Any, coefficients: Any) -> Any:
    """Lowest power first. The even and the odd terms are summed apart, so neither waits."""

    def generate(context: Any, builder: Any, _: Any, args: Any) -> Any:
        square = builder.fmul(args[0], args[0])
        sums: dict[int, Any] = {}
        for k in reversed(range(len(coefficients))):
            term = _as(context, builder, builder.extract_value(args[1], k), types.float64, x)
            higher = sums.get(k % 2)
            sums[k % 2] = builder.fadd(builder.fmul(higher, square), term) if higher else term
        return builder.fadd(builder.fmul(sums[1], args[0]), sums[0])

    return x(x, coefficients), generate


@extending.register_jitable
def whole_vectors(size: Any) -> Any:
    """Round up to a multiple of VECTOR."""
    return -(-size // VECTOR) * VECTOR
