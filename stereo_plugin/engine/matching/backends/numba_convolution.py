"""Convolutions on the CPU that add a bias and another map, and rectify, in the same pass.

Maps that are written are channels-last, [N,H,W,C], with at least `WIDE` channels. Where their
number is no multiple of that, the last vector overlaps the one before, in weights and bias too.
Each result is max(convolution + `bias` + `plus`, `floor`), where `plus` may be empty.
"""

from typing import Any

import numpy as np
from numba import njit, prange
from numpy.typing import NDArray

from .numba_products import PIXELS, address, multiply
from .simd import WIDE, WIDTH, greater, leaf, load, load_wide, prefetch, splat_wide, store

_TILE = 4  # Winograd's F(4 x 4, 3 x 3) makes a tile from 6 x 6 inputs with 36 products, not 144
_SPAN = _TILE + 2
_ROWS_PER_TASK = 8


@njit(cache=True)
def _scratch(size: int) -> NDArray:
    """Zeros that start a cache line."""
    spare = np.zeros(size + WIDE, np.float32)
    return spare[-address(spare, 0) // 4 % WIDE :]


@leaf
def _finish(value: Any, plus: NDArray, floor: np.float32, out: NDArray, at: int) -> None:
    if len(plus):
        value = value + load_wide(plus, at)
    store(out, at, greater(splat_wide(floor), value))


@njit(parallel=True, cache=True, nogil=True)
def direct(
    maps: NDArray,
    layout: NDArray,
    size: int,
    weights: NDArray,
    bias: NDArray,
    plus: NDArray,
    floor: np.float32,
    out: NDArray,
) -> None:
    """`weights` are [C,size,size,outputs]; an even size halves the map.

    `maps` is flat, and `layout` holds its shape [N,C,H,W] and its strides.
    """
    chunks = -(-out.shape[1] // _ROWS_PER_TASK)
    for task in prange(len(out) * chunks):
        view, top = np.intp(task) // chunks, np.intp(task) % chunks * _ROWS_PER_TASK
        _direct_rows(maps, layout, size, weights, bias, plus, floor, out, view, top)


@njit(cache=True)
def _direct_rows(
    maps: NDArray,
    layout: NDArray,
    size: int,
    weights: NDArray,
    bias: NDArray,
    plus: NDArray,
    floor: np.float32,
    out: NDArray,
    view: int,
    top: int,
) -> None:
    (_, inputs, rows, columns), (_, height, width, channels) = layout[0], out.shape
    per_view, per_channel, per_row, per_column = layout[1]
    stride, padding, outputs = 2 - size % 2, (size - 1) // 2, len(bias)
    span = (PIXELS - 1) * stride + size
    # At the edges, the products read a copy that is padded with zeros.
    patch, sums = np.zeros((inputs, size, span), np.float32), _scratch(PIXELS * outputs)
    in_maps, in_patch = np.empty((2, inputs * size * size), np.intp)
    for term, (c, dy, dx) in enumerate(np.ndindex(inputs, size, size)):
        in_maps[term] = c * per_channel + dy * per_row + dx * per_column
        in_patch[term] = (c * size + dy) * span + dx
    matrix, to = address(weights, 0), address(sums, 0)
    for y in range(top, min(top + _ROWS_PER_TASK, height)):
        for x in range(0, width, PIXELS):
            row, column = y * stride - padding, x * stride - padding
            ahead = ((view * height + y) * width + x + 2 * PIXELS) * channels
            for at in range(ahead, ahead + PIXELS * channels, WIDE):
                prefetch(out, at)
            corner = view * per_view + row * per_row + column * per_column
            if 0 <= row <= rows - size and 0 <= column <= columns - span:
                multiply(address(maps, corner), stride * per_column, in_maps, matrix, outputs, to)
            else:
                patch.fill(0)
                for dy in range(max(-row, 0), min(size, rows - row)):
                    for dx in range(max(-column, 0), min(span, columns - column)):
                        at = corner + dy * per_row + dx * per_column
                        for c in range(inputs):
                            patch[c, dy, dx] = maps[at + c * per_channel]
                multiply(address(patch, 0), stride, in_patch, matrix, outputs, to)
            for lane in range(0, outputs, WIDE):
                at = ((view * height + y) * width + x) * channels + min(lane, channels - WIDE)
                for pixel in range(min(PIXELS, width - x)):
                    value = load_wide(sums, pixel * outputs + lane) + load_wide(bias, lane)
                    _finish(value, plus, floor, out, at + pixel * channels)


@njit(parallel=True, cache=True, nogil=True)
def winograd(
    maps: NDArray,
    dilation: int,
    weights: NDArray,
    bias: NDArray,
    plus: NDArray,
    floor: np.float32,
    out: NDArray,
) -> None:
    """A 3 x 3 convolution of `maps` [N,H,W,C], by transformed `weights` [36,C,outputs]."""
    bands = -(-maps.shape[1] // (_TILE * dilation)) * dilation
    chunks = -(-bands // _ROWS_PER_TASK)
    for task in prange(len(out) * chunks):
        view, first = np.intp(task) // chunks, np.intp(task) % chunks * _ROWS_PER_TASK
        last = min(first + _ROWS_PER_TASK, bands)
        _winograd_bands(maps, dilation, weights, bias, plus, floor, out, view, first, last)


@njit(cache=True)
def _winograd_bands(
    maps: NDArray,
    dilation: int,
    weights: NDArray,
    bias: NDArray,
    plus: NDArray,
    floor: np.float32,
    out: NDArray,
    view: int,
    first: int,
    last: int,
) -> None:
    width, inputs, outputs = maps.shape[2], maps.shape[3], len(bias)
    # One vector more between the 36 planes keeps them out of each other's cache sets.
    in_plane, out_plane = PIXELS * inputs + WIDE, PIXELS * outputs + WIDE
    spectra, sums = _scratch(_SPAN**2 * in_plane), _scratch(_SPAN**2 * out_plane)
    halfway, channels = _scratch(_SPAN**2 * WIDE), np.arange(inputs)
    # Dilation interleaves tiles: each takes every `dilation`th pixel.
    starts = np.arange(max(-(-max(maps.shape[1], width) // (_TILE * dilation)), 1) * dilation)
    starts = starts // dilation * dilation * _TILE + starts % dilation
    across = len(starts[starts < width])
    for begin in range(first * across, last * across, PIXELS):
        count = min(PIXELS, last * across - begin)
        for tile in range(count):
            place = view, starts[(begin + tile) // across], starts[(begin + tile) % across]
            _transform(maps, place, dilation, halfway, spectra, tile * inputs, in_plane)
        for plane in range(_SPAN**2):
            # Between the products, so that memory and arithmetic work at the same time.
            ahead = min(begin + PIXELS + plane // 3, last * across - 1)
            top, left = starts[ahead // across], starts[ahead % across]
            if plane % 3 == 0:
                _prefetch_tile(maps, view, top + dilation, left + dilation, dilation)
            elif plane % 3 == 1:
                _prefetch_tile(out, view, top, left, dilation)
            elif len(plus):
                _prefetch_tile(plus, view, top, left, dilation)
            source, to = address(spectra, plane * in_plane), address(sums, plane * out_plane)
            matrix = address(weights, plane * inputs * outputs)
            multiply(source, inputs, channels, matrix, outputs, to)
        for tile in range(count):
            place = view, starts[(begin + tile) // across], starts[(begin + tile) % across]
            found = tile * outputs, out_plane
            _transform_back(sums, found, place, dilation, halfway, bias, plus, floor, out)


@leaf
def _prefetch_tile(maps: NDArray, view: int, top: int, left: int, dilation: int) -> None:
    _, height, width, channels = maps.shape
    for i in range(_TILE):
        for c in range(0, channels, WIDE):
            at = ((view * height + top + i * dilation) * width + left) * channels + c
            for j in range(_TILE):
                prefetch(maps, at + j * dilation * channels)


@leaf
def _forward(six: tuple, to: NDArray, at: int, step: int) -> None:
    a, b, c, d, e, f = six
    even, odd, near, far = e - c * 4, d - b * 4, e - c, d - b
    store(to, at, (a - c) * 4 + near)
    store(to, at + step, even + odd)
    store(to, at + 2 * step, even - odd)
    store(to, at + 3 * step, near + far * 2)
    store(to, at + 4 * step, near - far * 2)
    store(to, at + 5 * step, (f - d) - far * 4)


@leaf
def _back(six: tuple) -> tuple:
    a, b, c, d, e, f = six
    near_sum, near_step, far_sum, far_step = b + c, b - c, d + e, d - e
    return (
        a + near_sum + far_sum,
        near_step + far_step * 2,
        near_sum + far_sum * 4,
        near_step + far_step * 8 + f,
    )


@leaf
def _six(values: NDArray, at: int, step: int) -> tuple:
    return (
        load_wide(values, at),
        load_wide(values, at + step),
        load_wide(values, at + 2 * step),
        load_wide(values, at + 3 * step),
        load_wide(values, at + 4 * step),
        load_wide(values, at + 5 * step),
    )


@leaf
def _transform(
    maps: NDArray,
    place: tuple[int, int, int],
    dilation: int,
    halfway: NDArray,
    spectra: NDArray,
    start: int,
    plane: int,
) -> None:
    (view, top, left), (_, height, width, inputs) = place, maps.shape
    top, left, reach, line = top - dilation, left - dilation, (_SPAN - 1) * dilation, _SPAN * WIDE
    inside = 0 <= top < height - reach and 0 <= left < width - reach
    for block in range(0, inputs, WIDE):
        lane = min(block, inputs - WIDE)
        for i in range(_SPAN):
            y = top + i * dilation
            at = ((view * height + y) * width + left) * inputs + lane
            if inside:
                _forward(_six(maps, at, dilation * inputs), halfway, i * line, WIDE)
                continue
            for j in range(_SPAN):
                value = splat_wide(0)
                if 0 <= y < height and 0 <= left + j * dilation < width:
                    value = load_wide(maps, at + j * dilation * inputs)
                store(halfway, i * line + j * WIDE, value)
            _forward(_six(halfway, i * line, WIDE), halfway, i * line, WIDE)
        for j in range(_SPAN):
            _forward(
                _six(halfway, j * WIDE, line), spectra, start + lane + j * plane, _SPAN * plane
            )


@leaf
def _transform_back(
    sums: NDArray,
    found: tuple[int, int],
    place: tuple[int, int, int],
    dilation: int,
    halfway: NDArray,
    bias: NDArray,
    plus: NDArray,
    floor: np.float32,
    out: NDArray,
) -> None:
    (start, plane), (view, top, left), (_, height, width, channels) = found, place, out.shape
    line, step = _SPAN * WIDE, dilation * channels
    for lane in range(0, len(bias), WIDE):
        for j in range(_SPAN):
            column = _back(_six(sums, start + lane + j * plane, _SPAN * plane))
            for i in range(_TILE):
                store(halfway, i * line + j * WIDE, column[i])
        for i in range(_TILE):
            y, row = top + i * dilation, _back(_six(halfway, i * line, WIDE))
            at = ((view * height + y) * width + left) * channels + min(lane, channels - WIDE)
            for j in range(_TILE):
                if y < height and left + j * dilation < width:
                    _finish(row[j] + load_wide(bias, lane), plus, floor, out, at + j * step)


@njit(parallel=True, cache=True, nogil=True)
def add_doubled(coarse: NDArray, fine: NDArray) -> None:
    """Adds to `fine` the bilinear enlargement of `coarse`."""
    views, height, width, channels = coarse.shape
    for row in prange(2 * views * height):
        view, y = np.intp(row) // (2 * height), np.intp(row) % (2 * height)
        near = (view * height + y // 2) * width * channels
        far = (view * height + min(max(y // 2 + y % 2 * 2 - 1, 0), height - 1)) * width * channels
        for x in range(2 * width):
            own, other = (
                x // 2 * channels,
                min(max(x // 2 + x % 2 * 2 - 1, 0), width - 1) * channels,
            )
            for c in range(0, channels, WIDTH):
                beside = load(coarse, near + other + c) + load(coarse, far + own + c)
                mixed = load(coarse, near + own + c) * (9 / 16) + beside * (3 / 16)
                mixed = mixed + load(coarse, far + other + c) * (1 / 16)
                at = (np.intp(row) * 2 * width + x) * channels + c
                store(fine, at, load(fine, at) + mixed)
