"""Messages along many chains at once, in torch, and their gradient. See `Backend.sweep`.

Rows or columns of every view, in both directions, become C chains that all run one way in L steps:
costs [L,C,K], offset [L,C], and penalties [3,L,C] for the edge from each step to the next.
"""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn import functional

_MOST_STEPS = 16  # steps
_BUFFER_FLOATS = 2**23  # a buffer this large keeps a GPU busy, however few its steps


def fold(
    costs: Tensor, offset: Tensor, penalties: Tensor, axis: int
) -> tuple[Tensor, Tensor, Tensor]:
    def both(onward: Tensor, back: Tensor) -> Tensor:
        ways = [onward.movedim(axis, 0), back.movedim(axis, 0).flip(0)]
        return torch.stack(ways, 1).flatten(1, 3)

    rise, fall, jump = penalties.unbind(1)
    # Going back, a pixel's next edge is the one before it, and a rise is a fall.
    ways = (rise, fall), (fall, rise), (jump, jump)
    edges = torch.stack([both(onward, back.roll(1, axis)) for onward, back in ways])
    return both(costs, costs), both(offset, offset), edges


def marginals(costs: Tensor, messages: Tensor, axis: int) -> Tensor:
    """Adds the messages of folded chains to the costs [N,H,W,K] that they came from."""
    onward, back = messages.unflatten(1, (2, len(costs), -1)).unbind(1)
    return (costs + onward.movedim(0, axis)).add_(back.flip(0).movedim(0, axis))


class StepBuffer:
    """A few steps of up to `width` chains, in buffers that never move, so a graph can replay them.

    Chains and steps that a caller does not fill hold old values, which affect no others.
    """

    def __init__(self, width: int, count: int, device: torch.device) -> None:
        def zeros(*shape: int, dtype: torch.dtype = torch.float32) -> Tensor:
            return torch.zeros(shape, dtype=dtype, device=device)

        self.steps = steps = min(max(_BUFFER_FLOATS // (width * count), 1), _MOST_STEPS)
        self._costs, self._messages = zeros(steps, width, count), zeros(steps + 1, width, count)
        self._transitions = zeros(steps, 4, width, 1)
        self._shifts = zeros(steps, width, 1, dtype=torch.int64)
        self._indices = zeros(steps, width, count + 2, dtype=torch.int64)
        self._sender, self._floor = zeros(width, count), zeros(width, 1)
        # A sender lies between two runs of infinity, so that any shifted window can be read.
        self._padded = zeros(width, 3 * count + 4).fill_(torch.inf)
        self._window = torch.arange(count + 1, 2 * count + 3, device=device)
        self._aligned, self._candidates = zeros(width, count + 2), zeros(3, width, count)
        self.bytes = sum(each.nbytes for each in vars(self).values() if isinstance(each, Tensor))

    def advance(self) -> None:
        """Seven operations a step; none allocates."""
        sender, count = self._sender, self._sender.shape[1]
        unpadded = self._padded[:, count + 2 : 2 * count + 2]
        neighbours = self._aligned.unfold(1, count, 1).movedim(1, 0)
        torch.add(self._window, self._shifts, out=self._indices)
        self._messages[0] = self._messages[-1]
        for step, edges in enumerate(self._transitions):
            torch.add(self._costs[step], self._messages[step], out=sender)
            torch.amin(sender, 1, keepdim=True, out=self._floor)
            torch.sub(sender, self._floor, out=unpadded)
            torch.gather(self._padded, 1, self._indices[step], out=self._aligned)
            torch.add(neighbours, edges[:3], out=self._candidates)
            torch.amin(self._candidates, 0, out=sender)
            torch.minimum(sender, edges[3], out=self._messages[step + 1])

    def messages(
        self, costs: Tensor, offset: Tensor, penalties: Tensor, advance: Callable[[], None]
    ) -> Tensor:
        """The message into each step. `advance` is this buffer's method, or its graph's replay."""
        length, width, count = costs.shape
        shifts, edges = (_shifts(offset, count), _transitions(penalties).movedim(0, 1)[..., None])
        messages = torch.empty_like(costs)
        self._messages[-1] = 0
        for start in range(0, length, self.steps):
            steps = min(self.steps, length - start)
            part = slice(start, start + steps)
            self._costs[:steps, :width] = costs[part]
            self._shifts[:steps, :width] = shifts[part]
            self._transitions[:steps, :, :width] = edges[part]
            advance()
            messages[part] = self._messages[:steps, :width]
        return messages


def gradients(
    senders: Tensor,
    offset: Tensor,
    penalties: Tensor,
    by_message: Tensor,
    backpropagate: Callable[[Tensor, Tensor], None],
) -> tuple[Tensor, Tensor]:
    """Gradients by the costs and the penalties. `senders` are costs plus incoming messages.

    Which term won each message is found for all steps at once; only `backpropagate` is serial.
    """
    count = senders.shape[-1]
    floor, best = senders.min(-1, keepdim=True)
    edges = _transitions(penalties).movedim(0, -1)[:, :, None]
    labels = torch.arange(count + 2, device=senders.device) + _shifts(offset, count)
    padded = functional.pad(senders - floor, (1, 1), value=torch.inf)
    aligned = padded.gather(-1, labels.clamp(0, count + 1))
    nearest, move = (aligned.unfold(-1, 3, 1) + edges[..., :3]).min(-1)
    stepped = nearest < edges[..., 3]
    sources = torch.where(stepped, labels[..., :-2] + move - 1, best)

    # A sender's gradient sums to 0, so the gradient of its minimum depends on no later step.
    shares = by_message.clone(memory_format=torch.contiguous_format)
    shares[:-1].scatter_add_(-1, best[:-1], -by_message[1:].sum(-1, keepdim=True))
    backpropagate(shares, sources)

    by_penalty = shares.new_zeros((*offset.shape, 4))
    by_penalty[:-1].scatter_add_(-1, torch.where(stepped, move, 3)[:-1], shares[1:])
    rise, _, fall, jump = by_penalty.unbind(-1)
    return shares - by_message, torch.stack([rise, fall, jump])


def _shifts(offset: Tensor, count: int) -> Tensor:
    """[L,C,1]: how much higher the next window starts, up to where the two no longer touch."""
    return (offset.roll(-1, 0) - offset).clamp_(-count - 1, count + 1)[..., None]


def _transitions(penalties: Tensor) -> Tensor:
    """The penalties of rising, staying, falling and jumping."""
    rise, fall, jump = penalties
    return torch.stack([rise, torch.zeros_like(rise), fall, jump])
