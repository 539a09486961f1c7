"""SOAP (Vyas et al., 2024): Adam in the eigenbases of each layer's gradient covariances.

Our layers are so small that the rotations cost next to nothing beside a step's convolutions.
"""

from collections.abc import Iterable

import torch
from torch import Tensor

_MOMENTUM, _MEMORY, _REFRESH_EVERY = 0.92, 0.99, 20


class Soap(torch.optim.Optimizer):
    def __init__(self, parameters: Iterable[Tensor], rate: float, decay: float = 0.01) -> None:
        super().__init__(parameters, {"lr": rate, "decay": decay})

    @torch.no_grad()
    def step(self, closure: None = None) -> None:  # type: ignore[override]
        for group in self.param_groups:
            for parameter in group["params"]:
                if parameter.grad is None:
                    continue
                update = _update(self.state[parameter], parameter.grad.reshape(len(parameter), -1))
                parameter.mul_(1 - group["lr"] * group["decay"] * (parameter.ndim > 1))
                parameter.sub_(update.view(parameter.shape), alpha=group["lr"])


def _update(state: dict, gradient: Tensor) -> Tensor:
    sides = {"rows": gradient, "columns": gradient.T}
    if not state:
        state.update(step=0, mean=torch.zeros_like(gradient), square=torch.zeros_like(gradient))
        for name, side in sides.items():
            state[name] = side.new_zeros(len(side), len(side))
            state[f"{name}_basis"] = torch.eye(len(side), device=side.device)
    state["step"] = step = state["step"] + 1
    rows, columns = state["rows_basis"], state["columns_basis"]
    state["mean"].lerp_(gradient, 1 - _MOMENTUM)
    state["square"].lerp_((rows.T @ gradient @ columns).square(), 1 - _MEMORY)
    scale = (state["square"] / (1 - _MEMORY**step)).sqrt() + 1e-8
    rotated = (rows.T @ state["mean"] @ columns) / scale / (1 - _MOMENTUM**step)

    for axis, (name, side) in enumerate(sides.items()):
        state[name].addmm_(side, side.T, beta=_MEMORY, alpha=1 - _MEMORY)
        if step % _REFRESH_EVERY == 0:
            # One power iteration follows the eigenvectors and keeps their second moments valid.
            basis = state[f"{name}_basis"]
            stretched = state[name] @ basis + 1e-12 * basis
            order = (basis * stretched).sum(0).argsort(descending=True)
            state["square"] = state["square"].index_select(axis, order)
            state[f"{name}_basis"] = torch.linalg.qr(stretched[:, order].cpu()).Q.to(side.device)
    return rows @ rotated.clamp_(-3, 3) @ columns.T
