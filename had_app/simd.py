"""Eight-wide float32 vectors for Numba kernels.

The compiler cannot vectorise compositing by itself, because each splat depends on the one before it.
These intrinsics emit portable LLVM vector code: AVX2 on x86, NEON on Arm. Arithmetic mixes vectors with
scalars; a comparison gives a mask for `where`. `load` and `store` take an offset into a flat view of a
contiguous array and do not check it.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, overload, register_model

LANES = 8

_FLOATS = ir.VectorType(ir.FloatType(), LANES)
_INTS = ir.VectorType(ir.IntType(32), LANES)
_BITS = ir.VectorType(ir.IntType(1), LANES)
_FLAGS = ("contract", "nsz")

Vector = Any
"""In annotations: eight float32 values in a register."""


class _Lanes(types.Type):
    def __init__(self, name: str) -> None:
        super().__init__(name=name)


_vector, _mask = _Lanes("float32x8"), _Lanes("boolx8")


@register_model(_Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes: _Lanes) -> None:
        super().__init__(manager, lanes, _FLOATS if lanes == _vector else _BITS)


def _widen(context: Any, builder: Any, value: Any, kind: Any) -> Any:
    if isinstance(kind, _Lanes):
        return value
    scalar = context.cast(builder, value, kind, types.float32)
    first = builder.insert_element(_FLOATS(None), scalar, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, _INTS(None))


def _lanewise(emit: Callable[..., Any], result: Any = _vector) -> Callable[..., Any]:
    """Type an intrinsic whose code `emit(builder, *vectors)` sees scalar arguments as vectors."""

    def typed(*kinds: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            pairs = zip(values, signature.args, strict=True)
            return emit(builder, *(_widen(context, builder, value, kind) for value, kind in pairs))

        return result(*kinds), generate

    return typed


def _unary(emit: Callable[..., Any], result: Any = _vector) -> Any:
    return intrinsic(lambda typing, a: _lanewise(emit, result)(a))


def _binary(emit: Callable[..., Any], result: Any = _vector) -> Any:
    return intrinsic(lambda typing, a, b: _lanewise(emit, result)(a, b))


def _call(builder: Any, name: str, result: Any, *args: Any, flags: tuple[str, ...] = ()) -> Any:
    signature = ir.FunctionType(result, [arg.type for arg in args])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), args, fastmath=flags)


def _overload(operators: tuple[Any, ...], emit: Callable[..., Any], result: Any = _vector) -> None:
    apply = _binary(emit, result)
    for each in operators:
        overload(each, jit_options={"forceinline": True})(
            lambda a, b: (lambda a, b: apply(a, b)) if _vector in (a, b) else None
        )


_overload((operator.add, operator.iadd), lambda builder, a, b: builder.fadd(a, b, flags=_FLAGS))
_overload((operator.sub, operator.isub), lambda builder, a, b: builder.fsub(a, b, flags=_FLAGS))
_overload((operator.mul, operator.imul), lambda builder, a, b: builder.fmul(a, b, flags=_FLAGS))
_overload((operator.truediv,), lambda builder, a, b: builder.fdiv(a, b))
_overload((operator.gt,), lambda builder, a, b: builder.fcmp_ordered(">", a, b), _mask)


def _exp2(builder: Any, x: Any) -> Any:
    # Adding 1.5 * 2^23 rounds to a whole number and leaves it in the low bits, ready for the exponent.
    # Numba gives its own fast-math flags to operations without any, and those would cancel the rounding.
    rounder = _FLOATS([12582912.0] * LANES)
    shifted = builder.fadd(x, rounder, flags=_FLAGS)
    fraction = builder.fsub(x, builder.fsub(shifted, rounder, flags=_FLAGS), flags=_FLAGS)

    def multiply_add(a: Any, b: Any, c: Any) -> Any:
        return builder.fadd(builder.fmul(a, b, flags=_FLAGS), c, flags=_FLAGS)

    # Estrin's scheme: compositing waits on this chain, and Horner's would be longer.
    c0, c1, c2, c3, c4 = (
        _FLOATS([c] * LANES) for c in (0.999999261, 0.693121815, 0.24024745, 0.0559178599, 0.00957009667)
    )
    square = builder.fmul(fraction, fraction, flags=_FLAGS)
    high = multiply_add(square, c4, multiply_add(fraction, c3, c2))
    value = multiply_add(square, high, multiply_add(fraction, c1, c0))
    exponent = builder.shl(builder.bitcast(shifted, _INTS), _INTS([23] * LANES))
    return builder.bitcast(builder.add(builder.bitcast(value, _INTS), exponent), _FLOATS)


def _pack(builder: Any, a: Any, b: Any, c: Any, d: Any) -> Any:
    alternate, pairs = _INTS([0, 9, 2, 11, 4, 13, 6, 15]), _INTS([0, 1, 10, 11, 4, 5, 14, 15])
    return builder.shuffle_vector(
        builder.shuffle_vector(a, b, alternate), builder.shuffle_vector(c, d, alternate), pairs
    )


def _total(builder: Any, a: Any) -> Any:
    zero = ir.FloatType()(-0.0)
    return _call(builder, "llvm.vector.reduce.fadd.v8f32", zero.type, zero, a, flags=("reassoc",))


full = _unary(lambda builder, a: a)
"""The scalar in every lane."""
ramp = _unary(lambda builder, a: builder.fadd(a, _FLOATS([float(lane) for lane in range(LANES)])))
"""The scalar plus 0, 1, ... 7."""
absolute = _unary(lambda builder, a: _call(builder, "llvm.fabs.v8f32", _FLOATS, a))
exp2 = _unary(_exp2)
"""2^x to a relative error of 3e-6 for |x| < 125, and garbage beyond."""
lane: Any = intrinsic(
    lambda typing, a, index: (
        types.float32(a, index),
        lambda context, builder, signature, values: builder.extract_element(*values),
    )
)
pack: Any = intrinsic(lambda typing, a, b, c, d: _lanewise(_pack)(a, b, c, d))
"""Four scalars in the first four lanes, and again in the last four."""
total = _unary(_total, types.float32)
minimum = _binary(lambda builder, a, b: builder.select(builder.fcmp_ordered("<", a, b), a, b))
where: Any = intrinsic(lambda typing, mask, a, b: _lanewise(ir.IRBuilder.select)(mask, a, b))


def _address(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    data = context.make_array(signature.args[0])(context, builder, values[0]).data
    offset = context.cast(builder, values[1], signature.args[1], types.intp)
    return builder.bitcast(builder.gep(data, [offset]), _FLOATS.as_pointer())


def _is_flat_floats(array: Any) -> bool:
    return array.dtype == types.float32 and array.layout == "C"


def _load(typing: Any, array: Any, offset: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(_address(context, builder, signature, values), align=4, typ=_FLOATS)

    return (_vector(array, offset), generate) if _is_flat_floats(array) else None


def _store(typing: Any, array: Any, offset: Any, value: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        builder.store(values[2], _address(context, builder, signature, values), align=4)

    return (types.void(array, offset, _vector), generate) if _is_flat_floats(array) else None


def _prefetch(typing: Any, array: Any, offset: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        address = builder.bitcast(_address(context, builder, signature, values), ir.IntType(8).as_pointer())
        _call(builder, "llvm.prefetch.p0", ir.VoidType(), address, *map(ir.IntType(32), (0, 3, 1)))

    return (types.void(array, offset), generate) if _is_flat_floats(array) else None


prefetch: Any = intrinsic(_prefetch)
"""Start reading this element into the cache."""
load: Any = intrinsic(_load)
store: Any = intrinsic(_store)
