"""The innermost loop of a convolution on the CPU: a few pixels times a matrix."""

from typing import Any

from llvmlite import ir
from numba import config, njit, types
from numba.core import cgutils
from numba.core.codegen import get_host_cpu_features
from numpy.typing import NDArray

from .simd import WIDE, emit_load, emit_splat, emit_store, operation

PIXELS = 12
_HAS_AVX512 = "+avx512f" in (config.CPU_FEATURES or get_host_cpu_features())  # type: ignore[attr-defined]
_INDEX = ir.IntType(64)


def _product(pixels: int, vectors: int) -> Any:
    """A block of `multiply` whose sums fit in the registers."""

    def emit(builder: Any, addresses: Any, offsets: Any, sizes: Any) -> None:
        source, weights, out = (
            builder.inttoptr(each, ir.FloatType().as_pointer())
            for each in cgutils.unpack_tuple(builder, addresses)
        )
        terms, step, outputs = cgutils.unpack_tuple(builder, sizes)
        zero = ir.VectorType(ir.FloatType(), WIDE)(None)
        signature = ir.FunctionType(zero.type, [zero.type] * 3)
        fused = cgutils.get_or_insert_function(builder.module, signature, "llvm.fmuladd.v16f32")
        cells = [(pixel, lane * WIDE) for pixel in range(pixels) for lane in range(vectors)]
        sums = {cell: cgutils.alloca_once_value(builder, zero) for cell in cells}
        with cgutils.for_range(builder, terms) as loop:
            first = builder.gep(source, [builder.load(builder.gep(offsets, [loop.index]))])
            row = builder.gep(weights, [builder.mul(loop.index, outputs)])
            for (pixel, lane), total in sums.items():
                value = builder.load(builder.gep(first, [builder.mul(step, _INDEX(pixel))]))
                factors = (
                    emit_splat(builder, value, WIDE),
                    emit_load(builder, row, _INDEX(lane), WIDE),
                )
                builder.store(builder.call(fused, [*factors, builder.load(total)]), total)
        for (pixel, lane), total in sums.items():
            at = builder.add(builder.mul(outputs, _INDEX(pixel)), _INDEX(lane))
            emit_store(builder, out, at, builder.load(total))

    triple = types.UniTuple(types.intp, 3)
    return operation(types.void, emit, triple, None, triple)


_HALF = PIXELS // 2
_6_by_1, _12_by_1 = _product(_HALF, 1), _product(PIXELS, 1)
_6_by_2, _6_by_3 = _product(_HALF, 2), _product(_HALF, 3)
address = operation(
    types.intp, lambda b, data, at: b.ptrtoint(b.gep(data, [at]), _INDEX), None, types.intp
)


@njit(cache=True, _nrt=False)  # type: ignore[call-overload]
def multiply(
    source: int, step: int, offsets: NDArray, weights: int, outputs: int, out: int
) -> None:
    """out[p, o] = the sum over t of source[p * step + offsets[t]] * weights[t, o], for `PIXELS`.

    `source`, `weights` and `out` are addresses of float32. `outputs` is a multiple of `WIDE`.
    """
    sizes = len(offsets), step, outputs
    if _HAS_AVX512 and outputs == WIDE:
        _12_by_1((source, weights, out), offsets, sizes)
        return
    # Without AVX-512, a vector takes two of only 16 registers.
    vectors = 1 if not _HAS_AVX512 else 3 if outputs % (3 * WIDE) == 0 else 2 - outputs // WIDE % 2
    for lane in range(0, outputs, vectors * WIDE):
        for pixel in range(0, PIXELS, _HALF):
            places = (
                source + 4 * pixel * step,
                weights + 4 * lane,
                out + 4 * (pixel * outputs + lane),
            )
            if vectors == 1:
                _6_by_1(places, offsets, sizes)
            elif vectors == 2:
                _6_by_2(places, offsets, sizes)
            else:
                _6_by_3(places, offsets, sizes)
