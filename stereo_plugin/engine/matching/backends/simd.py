"""SIMD for numba: eight float32 values as one, which LLVM keeps in one vector register.

Loops over 8 or 16 labels are too short for LLVM to vectorise by itself. Arrays are flat and
contiguous, and offsets are not checked.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic, models, overload, register_model

WIDTH = 8
_VECTOR = ir.VectorType(ir.FloatType(), WIDTH)
_INDEX = ir.IntType(32)


class _SimdType(types.Type):
    def __init__(self) -> None:
        super().__init__("Simd")


@register_model(_SimdType)
class _SimdModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, _VECTOR)


_SIMD = _SimdType()


def _operation(result: Any, emit: Callable[..., Any], *accepted: Any) -> Any:
    """A numba function of up to three arguments, whose code `emit(builder, *values)` writes."""

    def typed(*given: Any) -> Any:
        kinds = [kind or actual for kind, actual in zip(accepted, given, strict=True)]

        def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
            unpacked = [
                context.make_array(kind)(context, builder, value).data
                if isinstance(kind, types.Array)
                else value
                for kind, value in zip(kinds, values, strict=True)
            ]
            return emit(builder, *unpacked)

        return result(*kinds), generate

    by_arity = (
        lambda _, a: typed(a),
        lambda _, a, b: typed(a, b),
        lambda _, a, b, c: typed(a, b, c),
    )
    return intrinsic(by_arity[len(accepted) - 1])


def _address(builder: Any, data: Any, offset: Any) -> Any:
    return builder.bitcast(builder.gep(data, [offset]), _VECTOR.as_pointer())


def _store(builder: Any, data: Any, offset: Any, value: Any) -> None:
    builder.store(value, _address(builder, data, offset), align=4)


def _shuffle(builder: Any, value: Any, order: list[int]) -> Any:
    return builder.shuffle_vector(value, value, ir.VectorType(_INDEX, WIDTH)(order))


def _splat(builder: Any, value: Any) -> Any:
    return _shuffle(builder, builder.insert_element(_VECTOR(None), value, _INDEX(0)), [0] * WIDTH)


def _lesser(builder: Any, a: Any, b: Any) -> Any:
    return builder.select(builder.fcmp_ordered("<", a, b), a, b)


def _folded(combine: Callable[..., Any]) -> Any:
    def emit(builder: Any, value: Any) -> Any:
        for distance in (4, 2, 1):
            swapped = _shuffle(builder, value, [lane ^ distance for lane in range(WIDTH)])
            value = combine(builder, value, swapped)
        return builder.extract_element(value, _INDEX(0))

    return _operation(types.float32, emit, _SIMD)


def _where_equal(builder: Any, a: Any, b: Any, value: Any) -> Any:
    return builder.select(builder.fcmp_ordered("==", a, b), value, _VECTOR(None))


def _first_equal(builder: Any, a: Any, b: Any) -> Any:
    bits = builder.bitcast(builder.fcmp_ordered("==", a, b), ir.IntType(WIDTH))
    return builder.zext(builder.cttz(bits, ir.IntType(1)(0)), ir.IntType(64))


load = _operation(_SIMD, lambda b, *at: b.load(_address(b, *at), align=4), None, types.intp)
store = _operation(types.void, _store, None, types.intp, _SIMD)
splat = _operation(_SIMD, _splat, types.float32)
reverse = _operation(_SIMD, lambda b, v: _shuffle(b, v, list(range(WIDTH))[::-1]), _SIMD)
lesser = _operation(_SIMD, _lesser, _SIMD, _SIMD)
least = _folded(_lesser)
total = _folded(ir.IRBuilder.fadd)
where_equal = _operation(_SIMD, _where_equal, _SIMD, _SIMD, _SIMD)  # 0 elsewhere
first_equal = _operation(types.int64, _first_equal, _SIMD, _SIMD)  # WIDTH if none is


def _define(symbol: Any, instruction: str) -> None:
    def emit(builder: Any, a: Any, b: Any) -> Any:
        return getattr(builder, instruction)(a, b, flags=["contract"])

    apply = _operation(_SIMD, emit, _SIMD, _SIMD)
    overload(symbol)(lambda a, b: (lambda a, b: apply(a, b)) if a == b == _SIMD else None)


_define(operator.add, "fadd")
_define(operator.sub, "fsub")
_define(operator.mul, "fmul")
