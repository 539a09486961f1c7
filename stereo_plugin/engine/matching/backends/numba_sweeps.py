"""Message passing along rows or columns on the CPU, and its gradient. See `torch_backend`.

A sender's beliefs lie between two runs of infinity, so that a neighbour with another window reads
them with one shifted load.
"""

from typing import Any

import numpy as np
from numba import njit, prange
from numpy.typing import NDArray

from .simd import (
    WIDE,
    WIDTH,
    at_most,
    first_equal,
    leaf,
    least,
    lesser,
    load,
    load_like,
    prefetch,
    splat,
    splat_wide,
    store,
    total,
    where_equal,
)

# Chains advance side by side, because each step waits for the one before it.
_ROWS_ABREAST, _COLUMNS_ABREAST = 4, 32
_STEPS_AHEAD = 2  # of the prefetch down a column, which the processor does not foresee


@njit(inline="always")
def _chains(height: int, width: int, vertical: bool) -> tuple[int, int, int, int]:
    """Chains per view, their length, and the pixels between chains and between steps."""
    return (width, height, 1, width) if vertical else (height, width, width, 1)


@njit(inline="always")
def _transitions(edge: int, plane: int, onward: bool) -> tuple[int, int, int]:
    """Where the penalties of rising, falling and jumping are; going back swaps the first two."""
    rise, fall = (edge, edge + plane) if onward else (edge + plane, edge)
    return np.uintp(rise), np.uintp(fall), np.uintp(edge + 2 * plane)  # type: ignore[return-value]


@leaf
def _shift(starts: NDArray, receiver: int, sender: int, count: int) -> int:
    return min(max(starts[np.uintp(receiver)] - starts[np.uintp(sender)], -count - 1), count + 1)


@njit(parallel=True, cache=True, nogil=True)
def sweep(
    costs: NDArray, offset: NDArray, penalties: NDArray, vertical: bool, marginals: NDArray
) -> None:
    views, height, width, count = costs.shape
    chains, length, across, along = _chains(height, width, vertical)
    abreast = _COLUMNS_ABREAST if vertical else _ROWS_ABREAST
    groups = -(-chains // abreast)
    for task in prange(views * groups):
        view, group = np.intp(task) // groups, np.intp(task) % groups * abreast
        senders = np.full((2 * abreast + 1) * (2 * count + WIDE), np.inf, np.float32)
        floors = np.zeros(abreast, np.float32)[: chains - group]
        own, out, starts = costs[view], marginals[view], offset[view].reshape(-1)
        edges, first = penalties[view].reshape(-1), group * across
        onward, back = (first, along), (first + (length - 1) * along, -along)
        _add_messages(own, starts, edges, onward, length, across, senders, floors, own, out)
        _add_messages(own, starts, edges, back, length, across, senders, floors, out, out)


@leaf
def _add_messages(
    own: NDArray,
    starts: NDArray,
    edges: NDArray,
    walk: tuple[int, int],
    length: int,
    across: int,
    senders: NDArray,
    floors: NDArray,
    known: NDArray,
    out: NDArray,
) -> None:
    """`out` = `known` + the messages along a few chains. `walk` is a first pixel and stride."""
    (first, stride), count = walk, own.shape[2]
    slot, ahead = 2 * count + WIDE, _STEPS_AHEAD * stride * count
    for step in range(length):
        for chain in range(len(floors)):
            pixel = first + step * stride + chain * across
            write, to = (2 * chain + step % 2) * slot + count + WIDE, pixel * count
            read = 1  # nothing but infinity, so the first message is 0
            rise = fall = jump = np.float32(0)
            if step:
                where = _transitions(min(pixel, pixel - stride), len(starts), stride > 0)
                rise, fall, jump = edges[where[0]], edges[where[1]], edges[where[2]]
                read = (2 * chain + 1 - step % 2) * slot + count + WIDE
                read += _shift(starts, pixel, pixel - stride, count)
            terms, lowest, k = (rise, fall, jump, floors[chain]), splat_wide(np.inf), 0
            while k + WIDE <= count:
                prefetch(own, to + k + ahead)
                prefetch(out, to + k + ahead)
                lowest = _receive(
                    lowest, senders, read + k, write + k, terms, own, known, out, to + k
                )
                k += WIDE
            floor = least(lowest)
            if k < count:
                rest = splat(floor)
                floor = least(
                    _receive(rest, senders, read + k, write + k, terms, own, known, out, to + k)
                )
            floors[chain] = floor


@leaf
def _receive(
    lowest: Any,
    senders: NDArray,
    read: int,
    write: int,
    terms: tuple,
    own: NDArray,
    known: NDArray,
    out: NDArray,
    to: int,
) -> Any:
    """The message to as many labels as `lowest` has lanes. Returns it, lowered to their beliefs."""
    rise, fall, jump, floor = terms
    level, below = load_like(lowest, senders, read), load_like(lowest, senders, read - 1)
    stepped = lesser(below + rise, load_like(lowest, senders, read + 1) + fall)
    message = at_most(lesser(level, stepped) - floor, jump)
    belief = load_like(lowest, own, to) + message
    store(senders, write, belief)
    store(out, to, load_like(lowest, known, to) + message)
    return lesser(lowest, belief)


@njit(parallel=True, cache=True, nogil=True)
def sweep_gradient(
    costs: NDArray,
    offset: NDArray,
    penalties: NDArray,
    vertical: bool,
    by_marginal: NDArray,
    by_cost: NDArray,
    by_penalty: NDArray,
) -> None:
    """Adds to `by_cost` and `by_penalty`: each message hands its gradient to the term that won."""
    chains = costs.shape[2] if vertical else costs.shape[1]
    for task in prange(len(costs) * chains):
        index: Any = np.intp(task)  # prange counts without a sign
        _chain_gradient(index, costs, offset, penalties, vertical, by_marginal, by_cost, by_penalty)


@njit(cache=True)
def _chain_gradient(
    task: int,
    costs: NDArray,
    offset: NDArray,
    penalties: NDArray,
    vertical: bool,
    by_marginal: NDArray,
    by_cost: NDArray,
    by_penalty: NDArray,
) -> None:
    _, height, width, count = costs.shape
    chains, length, across, along = _chains(height, width, vertical)
    plane, slot = height * width, 2 * count + WIDTH
    own, starts, edges = costs.reshape(-1), offset.reshape(-1), penalties.reshape(-1)
    incoming, to_cost = by_marginal.reshape(-1), by_cost.reshape(-1)
    to_penalty = by_penalty.reshape(-1)
    view, chain = task // chains, task % chains
    senders = np.full((length + 1) * slot, np.inf, np.float32)
    floors = np.zeros(length, np.float32)
    for onward in (True, False):
        stride = along if onward else -along
        origin = view * plane + chain * across + (0 if onward else (length - 1) * along)
        by_sender = np.zeros((length + 1) * slot, np.float32)
        # Up the chain to recover each sender, then down it with the gradient.
        for turn in range(2 * length - 1):
            recovering = turn < length
            step = turn if recovering else 2 * length - 1 - turn
            pixel, here = origin + step * stride, step * slot + count + WIDTH
            rise = fall = jump = floor = splat(0)
            at_rise, at_fall, at_jump = _transitions(0, plane, onward)
            read = 1
            if step:
                edge = min(pixel, pixel - stride) + 2 * view * plane
                at_rise, at_fall, at_jump = _transitions(edge, plane, onward)
                rise, fall = splat(edges[at_rise]), splat(edges[at_fall])
                jump, floor = splat(edges[at_jump]), splat(floors[step - 1])
                read = here - slot + _shift(starts, pixel, pixel - stride, count)
            lowest = splat(np.inf)
            by_rise = by_fall = by_far = by_near = splat(0)
            for k in range(0, count, WIDTH):
                at, to = read + k, pixel * count + k
                level, risen = load(senders, at), load(senders, at - 1) + rise
                near = lesser(level, lesser(risen, load(senders, at + 1) + fall))
                message = lesser(near - floor, jump)
                if recovering:
                    store(senders, here + k, load(own, to) + message)
                    lowest = lesser(lowest, load(own, to) + message)
                    continue
                share = load(incoming, to) + load(by_sender, here + k)
                far = where_equal(message, jump, share)
                stayed = where_equal(near, level, share - far)
                rose = where_equal(near, risen, share - far - stayed)
                fell = share - far - stayed - rose
                store(by_sender, at, load(by_sender, at) + stayed)
                store(by_sender, at - 1, load(by_sender, at - 1) + rose)
                store(by_sender, at + 1, load(by_sender, at + 1) + fell)
                by_rise, by_fall = by_rise + rose, by_fall + fell
                by_far, by_near = by_far + far, by_near + share - far
            if recovering:
                floors[step] = least(lowest)
                continue
            to_penalty[at_rise] += total(by_rise)
            to_penalty[at_fall] += total(by_fall)
            to_penalty[at_jump] += total(by_far)
            for k in range(here - slot, here - slot + count, WIDTH):
                lane = first_equal(load(senders, k), floor)
                if lane < WIDTH:
                    by_sender[k + lane] -= total(by_near)
                    break
        for step in range(length):
            for k in range(0, count, WIDTH):
                to = (origin + step * stride) * count + k
                gained = load(by_sender, step * slot + count + WIDTH + k)
                store(to_cost, to, load(to_cost, to) + gained)
