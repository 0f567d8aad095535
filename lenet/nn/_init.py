import torch
from torch import Tensor, nn


def uniform(shape: tuple[int, ...], fan_in: int | Tensor) -> nn.Parameter:
    """Uniform in ±1/√fan_in, which keeps weighted sums in the steep part of an activation."""
    return nn.Parameter(torch.empty(shape).uniform_(-1, 1) / fan_in**0.5)
