"""Message passing along rows or columns in Triton. See `torch_backend`.

A program walks a few chains from end to end, with their beliefs in registers. A window has
8 * `octets` labels, which shows the compiler that volumes are aligned.
"""

import triton
import triton.language as tl

# Sizes change from tile to tile, and must not make Triton compile again.
_SIZES = ["chains", "per_view", "length", "across", "along", "plane", "octets", "way"]


@triton.jit
def _at_label(beliefs: tl.tensor, labels: tl.tensor, count: tl.tensor) -> tl.tensor:
    inside = (labels >= 0) & (labels < count)
    return tl.where(inside, tl.gather(beliefs, tl.where(inside, labels, 0), 1), float("inf"))


@triton.jit(do_not_specialize=_SIZES)
def add_messages(
    costs: tl.tensor,
    offset: tl.tensor,
    penalties: tl.tensor,
    known: tl.tensor,
    out: tl.tensor,
    chains: tl.tensor,
    per_view: tl.tensor,
    length: tl.tensor,
    across: tl.tensor,
    along: tl.tensor,
    plane: tl.tensor,
    octets: tl.tensor,
    way: tl.tensor,
    CHAINS: tl.constexpr,
    LABELS: tl.constexpr,
) -> None:
    """`out` = `known` + the messages that run onward (`way` 1) or back (-1).

    `across` and `along` are the pixels between chains and between steps, `plane` those of a view.
    """
    count = 8 * octets
    chain = tl.program_id(0) * CHAINS + tl.arange(0, CHAINS)[:, None]
    labels = tl.arange(0, LABELS)[None, :]
    real = chain < chains
    cells = real & (labels < count)
    view = (chain // per_view).to(tl.int64)
    origin = view * plane + chain % per_view * across + tl.where(way < 0, (length - 1) * along, 0)
    # Going back, the edge to the next pixel is stored at that pixel, and a rise is a fall.
    edges = penalties + 2 * view * plane - tl.where(way < 0, along, 0)
    rises = edges + tl.where(way < 0, plane, 0)
    falls = edges + tl.where(way < 0, 0, plane)

    message = tl.zeros((CHAINS, LABELS), tl.float32)
    for step in range(length):
        pixel = origin + step * way * along
        goes_on = real & (step + 1 < length)
        at = pixel * count + labels
        own = tl.load(costs + at, cells, float("inf"))
        so_far = tl.load(known + at, cells, 0.0)
        here = tl.load(offset + pixel, goes_on, 0)
        there = tl.load(offset + pixel + way * along, goes_on, 0)
        rise = tl.load(rises + pixel, goes_on, 0.0)
        fall = tl.load(falls + pixel, goes_on, 0.0)
        jump = tl.load(edges + 2 * plane + pixel, goes_on, 0.0)
        tl.store(out + at, so_far + message, cells)

        beliefs = tl.where(real, own + message, 0.0)
        beliefs -= tl.min(beliefs, 1, keep_dims=True)
        same = labels + (there - here)
        risen = _at_label(beliefs, same - 1, count) + rise
        fallen = _at_label(beliefs, same + 1, count) + fall
        stayed = _at_label(beliefs, same, count)
        message = tl.minimum(tl.minimum(risen, fallen), tl.minimum(stayed, jump))


@triton.jit(do_not_specialize=["chains", "length", "octets"])
def backpropagate(
    shares: tl.tensor,
    sources: tl.tensor,
    chains: tl.tensor,
    length: tl.tensor,
    octets: tl.tensor,
    CHAINS: tl.constexpr,
    LABELS: tl.constexpr,
) -> None:
    """See `BatchedBackend.backpropagate`."""
    count = 8 * octets
    chain = tl.program_id(0) * CHAINS + tl.arange(0, CHAINS)[:, None]
    labels = tl.arange(0, LABELS)[None, :]
    cells = (chain < chains) & (labels < count)
    for done in range(length - 1):
        start = ((length - 2 - done) * chains + chain).to(tl.int64) * count
        # Volatile, and after a barrier, because other threads have just added to it.
        share = tl.load(shares + start + chains * count + labels, cells, 0.0, volatile=True)
        winner = tl.load(sources + start + labels, cells, 0)
        tl.atomic_add(shares + start + winner, share, cells, sem="relaxed")
        tl.debug_barrier()
