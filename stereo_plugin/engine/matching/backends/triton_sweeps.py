"""Message passing along rows or columns in Triton, and its gradient. See `torch_backend`.

A program walks a few chains from end to end, with their beliefs in registers. A window has
8 * `octets` labels, which shows the compiler that volumes are aligned.
"""

import triton
import triton.language as tl

# Sizes change from tile to tile, and must not make Triton compile again.
_SIZES = ["chains", "per_view", "length", "across", "along", "plane", "octets", "way"]


@triton.jit
def _at_label(
    values: tl.tensor, labels: tl.tensor, count: tl.tensor, OUTSIDE: tl.constexpr
) -> tl.tensor:
    inside = (labels >= 0) & (labels < count)
    return tl.where(inside, tl.gather(values, tl.where(inside, labels, 0), 1), OUTSIDE)


@triton.jit
def _add_sum(totals: tl.tensor, values: tl.tensor, real: tl.tensor) -> None:
    tl.atomic_add(totals, tl.sum(values, 1, keep_dims=True), real, sem="relaxed")


@triton.jit
def _places(
    chain: tl.tensor,
    per_view: tl.tensor,
    length: tl.tensor,
    across: tl.tensor,
    along: tl.tensor,
    plane: tl.tensor,
    way: tl.tensor,
) -> tuple[tl.tensor, tl.tensor, tl.tensor, tl.tensor]:
    """A chain's first pixel, and how far from a pixel the three penalties of its next edge lie."""
    view = (chain // per_view).to(tl.int64)
    origin = view * plane + chain % per_view * across + tl.where(way < 0, (length - 1) * along, 0)
    # Going back, the edge to the next pixel is stored at that pixel, and a rise is a fall.
    edges = 2 * view * plane - tl.where(way < 0, along, 0)
    rises, falls = edges + tl.where(way < 0, plane, 0), edges + tl.where(way < 0, 0, plane)
    return origin, rises, falls, edges + 2 * plane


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
    origin, rises, falls, jumps = _places(chain, per_view, length, across, along, plane, way)

    message = tl.zeros((CHAINS, LABELS), tl.float32)
    for step in range(length):
        pixel = origin + step * way * along
        goes_on = real & (step + 1 < length)
        at = pixel * count + labels
        own = tl.load(costs + at, cells, float("inf"))
        so_far = tl.load(known + at, cells, 0.0)
        here = tl.load(offset + pixel, goes_on, 0)
        there = tl.load(offset + pixel + way * along, goes_on, 0)
        rise = tl.load(penalties + rises + pixel, goes_on, 0.0)
        fall = tl.load(penalties + falls + pixel, goes_on, 0.0)
        jump = tl.load(penalties + jumps + pixel, goes_on, 0.0)
        tl.store(out + at, so_far + message, cells)

        beliefs = tl.where(real, own + message, 0.0)
        beliefs -= tl.min(beliefs, 1, keep_dims=True)
        same = labels + (there - here)
        risen = _at_label(beliefs, same - 1, count, float("inf")) + rise
        fallen = _at_label(beliefs, same + 1, count, float("inf")) + fall
        stayed = _at_label(beliefs, same, count, float("inf"))
        message = tl.minimum(tl.minimum(risen, fallen), tl.minimum(stayed, jump))


@triton.jit(do_not_specialize=_SIZES)
def add_gradients(
    senders: tl.tensor,
    offset: tl.tensor,
    penalties: tl.tensor,
    by_marginal: tl.tensor,
    by_cost: tl.tensor,
    by_penalty: tl.tensor,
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
    """Walks one `way` of `add_messages` backwards, handing each gradient to the term that won.

    `senders` are the costs plus that way's messages.
    """
    count = 8 * octets
    chain = tl.program_id(0) * CHAINS + tl.arange(0, CHAINS)[:, None]
    labels = tl.arange(0, LABELS)[None, :]
    real = chain < chains
    cells = real & (labels < count)
    origin, rises, falls, jumps = _places(chain, per_view, length, across, along, plane, way)

    by_sender = tl.zeros((CHAINS, LABELS), tl.float32)
    for done in range(length - 1):
        pixel = origin + (length - 2 - done) * way * along
        at, receiver = pixel * count + labels, pixel + way * along
        beliefs = tl.where(real, tl.load(senders + at, cells, float("inf")), 0.0)
        share = by_sender + tl.load(by_marginal + receiver * count + labels, cells, 0.0)
        so_far = tl.load(by_cost + at, cells, 0.0)
        shift = tl.load(offset + receiver, real, 0) - tl.load(offset + pixel, real, 0)
        rise = tl.load(penalties + rises + pixel, real, 0.0)
        fall = tl.load(penalties + falls + pixel, real, 0.0)
        jump = tl.load(penalties + jumps + pixel, real, 0.0)

        beliefs -= tl.min(beliefs, 1, keep_dims=True)
        risen = _at_label(beliefs, labels + shift - 1, count, float("inf")) + rise
        fallen = _at_label(beliefs, labels + shift + 1, count, float("inf")) + fall
        level = _at_label(beliefs, labels + shift, count, float("inf"))
        nearest = tl.minimum(level, tl.minimum(risen, fallen))
        near = tl.where(nearest < jump, share, 0.0)
        stayed = tl.where(nearest == level, near, 0.0)
        rose = tl.where(nearest == risen, near - stayed, 0.0)
        fell = near - stayed - rose

        best = tl.min(tl.where(beliefs == 0, labels, LABELS), 1, keep_dims=True)
        by_sender = tl.where(labels == best, -tl.sum(near, 1, keep_dims=True), 0.0)
        by_sender += _at_label(stayed, labels - shift, count, 0.0)
        by_sender += _at_label(rose, labels - shift + 1, count, 0.0)
        by_sender += _at_label(fell, labels - shift - 1, count, 0.0)
        by_sender = tl.where(cells, by_sender, 0.0)
        tl.store(by_cost + at, so_far + by_sender, cells)
        _add_sum(by_penalty + rises + pixel, rose, real)
        _add_sum(by_penalty + falls + pixel, fell, real)
        _add_sum(by_penalty + jumps + pixel, share - near, real)
