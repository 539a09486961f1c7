"""SIMD for numba: 8 or 16 float32, or 16 int16, as one value that LLVM keeps in registers.

Loops over so few labels or channels are too short for LLVM to vectorise by itself. Arrays are flat
and contiguous, and offsets are not checked.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import njit, types
from numba.core import cgutils
from numba.extending import intrinsic, models, overload, register_model

WIDTH, WIDE, SHORTS = 8, 16, 16
_INDEX = ir.IntType(32)
# For the functions of inner loops: they allocate nothing, so need not count references to arrays.
leaf = njit(_nrt=False, forceinline=True)  # type: ignore[call-overload]


class _SimdType(types.Type):
    def __init__(self, width: int, element: Any = ir.FloatType()) -> None:  # noqa: B008
        self.vector = ir.VectorType(element, width)
        super().__init__(f"Simd{self.vector}")


@register_model(_SimdType)
class _SimdModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, numba_type.vector)


def operation(result: Any, emit: Callable[..., Any], *accepted: Any) -> Any:
    """A numba function of up to four arguments, whose code `emit(builder, *values)` writes.

    None accepts any type; as `result` it is the first argument's. An array comes as its pointer.
    """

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

        return (result or kinds[0])(*kinds), generate

    by_arity = (
        lambda _, a: typed(a),
        lambda _, a, b: typed(a, b),
        lambda _, a, b, c: typed(a, b, c),
        lambda _, a, b, c, d: typed(a, b, c, d),
    )
    return intrinsic(by_arity[len(accepted) - 1])


def _address(builder: Any, data: Any, offset: Any, width: int) -> Any:
    return builder.bitcast(
        builder.gep(data, [offset]), ir.VectorType(data.type.pointee, width).as_pointer()
    )


def emit_load(builder: Any, data: Any, offset: Any, width: int) -> Any:
    return builder.load(_address(builder, data, offset, width), align=2)


def emit_store(builder: Any, data: Any, offset: Any, value: Any) -> None:
    builder.store(value, _address(builder, data, offset, value.type.count), align=2)


def emit_splat(builder: Any, value: Any, width: int) -> Any:
    first = builder.insert_element(ir.VectorType(value.type, width)(None), value, _INDEX(0))
    return _shuffle(builder, first, lambda lane: 0)


def _shuffle(builder: Any, value: Any, source: Callable[[int], int], width: int = 0) -> Any:
    order = [source(lane) for lane in range(width or value.type.count)]
    return builder.shuffle_vector(value, value, ir.VectorType(_INDEX, len(order))(order))


def _is_float(vector: Any) -> bool:
    return vector.type.element == ir.FloatType()


def _compare(builder: Any, relation: str, a: Any, b: Any) -> Any:
    return (builder.fcmp_ordered if _is_float(a) else builder.icmp_signed)(relation, a, b)


def _differing_bits(builder: Any, a: Any, b: Any) -> Any:
    signature = ir.FunctionType(a.type, [a.type])
    count = cgutils.get_or_insert_function(builder.module, signature, f"llvm.ctpop.v{SHORTS}i16")
    return builder.call(count, [builder.xor(a, b)])


def _where_less(builder: Any, a: Any, b: Any, value: Any, other: Any) -> Any:
    return builder.select(_compare(builder, "<", a, b), value, other)


def _lesser(builder: Any, a: Any, b: Any) -> Any:
    return _where_less(builder, a, b, a, b)


def _greater(builder: Any, a: Any, b: Any) -> Any:
    return _where_less(builder, b, a, a, b)


def _folded(combine: Callable[..., Any], result: Any = types.float32) -> Any:
    def emit(builder: Any, value: Any) -> Any:
        for distance in (8, 4, 2, 1)[value.type.count == WIDTH :]:
            value = combine(builder, value, _shuffle(builder, value, distance.__xor__))
        return builder.extract_element(value, _INDEX(0))

    return operation(result, emit, None)


def _where_equal(builder: Any, a: Any, b: Any, value: Any) -> Any:
    return builder.select(_compare(builder, "==", a, b), value, value.type(None))


def _first_equal(builder: Any, a: Any, b: Any) -> Any:
    bits = builder.bitcast(_compare(builder, "==", a, b), ir.IntType(a.type.count))
    return builder.zext(builder.cttz(bits, ir.IntType(1)(0)), ir.IntType(64))


def _load_like(builder: Any, like: Any, data: Any, offset: Any) -> Any:
    return emit_load(builder, data, offset, like.type.count)


def _prefetch(builder: Any, data: Any, offset: Any) -> None:
    signature = ir.FunctionType(ir.VoidType(), [data.type, _INDEX, _INDEX, _INDEX])
    function = cgutils.get_or_insert_function(builder.module, signature, "llvm.prefetch.p0")
    builder.call(function, [builder.gep(data, [offset]), _INDEX(0), _INDEX(2), _INDEX(1)])


def _transpose(builder: Any, source: Any, reading: Any, target: Any, writing: Any) -> None:
    def places(where: Any) -> list[Any]:
        start, step = cgutils.unpack_tuple(builder, where)
        return [builder.add(start, builder.mul(step, step.type(i))) for i in range(WIDTH)]

    rows = [emit_load(builder, source, at, WIDTH) for at in places(reading)]
    for bit in (1, 2, 4):  # swaps this bit of the row's number with that of the lane's
        low = [lane - bit + WIDTH if lane & bit else lane for lane in range(WIDTH)]
        orders = [ir.VectorType(_INDEX, WIDTH)([lane + up for lane in low]) for up in (0, bit)]
        rows = [
            builder.shuffle_vector(rows[i & ~bit], rows[i | bit], orders[i & bit > 0])
            for i in range(WIDTH)
        ]
    for at, row in zip(places(writing), rows, strict=True):
        emit_store(builder, target, at, row)


def _sources(kind: _SimdType, number: Any) -> tuple[Any, Any]:
    width = kind.vector.count
    return (
        operation(kind, lambda builder, *at: emit_load(builder, *at, width), None, types.intp),  # type: ignore[call-arg]
        operation(kind, lambda builder, value: emit_splat(builder, value, width), number),
    )


load, splat = _sources(_SimdType(WIDTH), types.float32)
load_wide, splat_wide = _sources(_SimdType(WIDE), types.float32)
load_shorts, splat_shorts = _sources(_SimdType(SHORTS, ir.IntType(16)), types.int16)
store = operation(types.void, emit_store, None, types.intp, None)
prefetch = operation(types.void, _prefetch, None, types.intp)  # harmless beyond the array
_PAIR = types.UniTuple(types.intp, 2)  # where the first of eight rows starts, and the step
transpose = operation(types.void, _transpose, None, _PAIR, None, _PAIR)
load_like = operation(None, _load_like, None, None, types.intp)  # as wide as a given vector
reverse = operation(None, lambda b, v: _shuffle(b, v, (v.type.count - 1).__sub__), None)
narrowed = operation(_SimdType(WIDTH), lambda b, v: _shuffle(b, v, int, WIDTH), None)  # first half
lesser, greater = (operation(None, emit, None, None) for emit in (_lesser, _greater))
at_most = operation(
    None, lambda b, v, top: _lesser(b, v, emit_splat(b, top, v.type.count)), None, types.float32
)
least, least_short = _folded(_lesser), _folded(_lesser, types.int16)
differing_bits = operation(None, _differing_bits, None, None)
total = _folded(ir.IRBuilder.fadd)
where_equal = operation(None, _where_equal, None, None, None)  # 0 elsewhere
where_less = operation(None, _where_less, None, None, None, None)
first_equal = operation(types.int64, _first_equal, None, None)  # the width if none is
float_of_bits = operation(types.float32, lambda b, v: b.bitcast(v, ir.FloatType()), types.int32)


def _define(symbol: Any, instruction: str) -> None:
    """For two vectors, or a vector and a number."""

    def emit(builder: Any, a: Any, b: Any) -> Any:
        b = b if b.type == a.type else emit_splat(builder, b, a.type.count)
        if _is_float(a):
            return getattr(builder, f"f{instruction}")(a, b, flags=["contract"])
        return getattr(builder, instruction)(a, b)

    def implementation(a, b):  # type: ignore[no-untyped-def]  # numba compares the signatures
        if not isinstance(a, _SimdType):
            return None
        apply = of_vectors if a == b else of_number
        return lambda a, b: apply(a, b)

    of_vectors, of_number = (operation(None, emit, None, kind) for kind in (None, types.float32))
    overload(symbol)(implementation)


_define(operator.add, "add")
_define(operator.sub, "sub")
_define(operator.mul, "mul")
