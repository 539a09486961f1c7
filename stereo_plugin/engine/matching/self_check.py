"""Small trials that show whether a device and its kernels compute what they should."""

import torch

from ...protocol.messages import UserError
from .kernels.torch_form import Kernels
from .matcher import Matcher
from .model_file import read_model


def check_matching(device: torch.device, kernels: Kernels) -> None:
    noise = torch.rand((1, 66, 106), generator=torch.Generator().manual_seed(0))
    scene = torch.nn.functional.avg_pool2d(noise, 3, 1)[0]
    matcher = Matcher(read_model("accurate").model, device, kernels)
    found = matcher.match(scene[:, :-8], scene[:, 8:], (-4, 20)).disparity
    if not ((found - 8).abs() < 1).float().mean() > 0.6:
        raise UserError("self_check", "The engine matched a test pair wrongly. Install it again.")
