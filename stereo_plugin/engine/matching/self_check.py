"""Small trials of a device and its back end against the torch back end on the CPU."""

from collections.abc import Callable, Iterable

import torch
from torch import Tensor
from torch.nn import functional

from .backends.torch_backend import Backend
from .features import standardised
from .model_file import read_model

_COUNTS = (16, 24, 48, 72, 136, 264)  # one for each size that the Triton kernels are compiled in
_TOLERANCE = 1e-3  # of a kernel's values, relative and absolute
# Pixels, and the least share within them: of the truth, and of the CPU's result.
_NEAR_TRUTH, _NEAR_CPU = (1, 0.7), (0.1, 0.95)
_SHIFTS = (8, 3)  # the disparities of the trial pairs


class Disagreement(Exception):
    """A result is not what it must be."""


def check_kernels(backend: Backend, device: torch.device, counts: Iterable[int] = _COUNTS) -> None:
    """Every kernel and its gradient, on odd sizes and windows that leave the image."""
    for count in counts:
        for name, (call, inputs) in _cases(count).items():
            expected = _outcomes(call, Backend(), inputs)
            found = _outcomes(call, backend, [each.to(device) for each in inputs])
            if not all(
                torch.allclose(one.cpu(), other, _TOLERANCE, _TOLERANCE)
                for one, other in zip(found, expected, strict=True)
            ):
                raise Disagreement(f"{name} of {count} labels")


@torch.no_grad()
def check_model(backend: Backend, device: torch.device) -> None:
    """A batch of two small pairs, against their true disparities and against the torch back end."""
    noise = torch.rand((1, 50, 106), generator=torch.Generator().manual_seed(0))
    scene = standardised(functional.avg_pool2d(noise, 3, 1)[0])
    images = torch.stack([scene[:, start : start + 96] for start in (0, 0, *_SHIFTS)])
    with torch.random.fork_rng([]):  # a seeded run must not depend on whether this check ran
        model, search = read_model("accurate").model, (-9, 20)
    expected = model(images, search, Backend()).disparity
    with backend.networks(len(_SHIFTS)):
        found = model.to(device)(images.to(device), search, backend).disparity.cpu()
    truth = torch.tensor(_SHIFTS)[:, None, None]
    for reference, (tolerance, least) in ((truth, _NEAR_TRUTH), (expected, _NEAR_CPU)):
        share = ((found - reference).abs() < tolerance).float().mean()
        if share < least:
            raise Disagreement(f"{share:.0%} of the disparities within {tolerance} px")


_Call = Callable[..., Tensor]


def _cases(count: int) -> dict[str, tuple[_Call, list[Tensor]]]:
    random, shape = torch.Generator().manual_seed(count), (2, 5, 19)

    def uniform(*sizes: int) -> Tensor:
        return torch.rand(sizes, generator=random)

    offset = torch.randint(-2, 3, shape, generator=random, dtype=torch.int32) - count // 2
    offset[:, 2, 7] += 2 * count
    scores, costs = uniform(*shape, count), 3 * uniform(*shape, count)
    planes = uniform(2, 3, *shape[1:])
    penalties = planes + torch.tensor([0, 0, 1])[:, None, None]

    features, chain = uniform(*shape, 16) - 0.5, [costs, offset, penalties]
    return {
        "correlation": (lambda on, *inputs: on.correlate(*inputs, count), [features, offset]),
        "left correlation": (
            lambda on, *given: on.correlate(*given, count),
            [features, offset[:1]],
        ),
        "costs": (lambda on, *inputs: on.costs(*inputs), [scores, *(4 * planes).unbind(1)]),
        "row sweep": (lambda on, *inputs: on.sweep(*inputs, False), chain),
        "column sweep": (lambda on, *inputs: on.sweep(*inputs, True), chain),
        "peaks": (lambda on, *inputs: torch.stack(on.peaks(*inputs)), [costs, scores, offset]),
    }


def _outcomes(call: _Call, backend: Backend, inputs: list[Tensor]) -> list[Tensor]:
    """The value as matching computes it, then the value and gradients as training does."""
    with torch.no_grad():
        matched = call(backend, *inputs)
    with torch.enable_grad():
        leaves = [each.clone().requires_grad_(each.is_floating_point()) for each in inputs]
        trained = call(backend, *leaves)
        weights = torch.randn(trained.shape, generator=torch.Generator().manual_seed(0))
        loss = (trained * weights.to(trained.device)).sum()
        gradients = torch.autograd.grad(loss, [each for each in leaves if each.requires_grad])
    return [matched, trained.detach(), *gradients]
