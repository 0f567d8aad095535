"""The gradient by its definition: move one entry of x a little, and see how far f moves.

That takes two runs of f for every entry, so it is too slow to train with. But it needs no
derivation, which makes it the way to check one.
"""

from collections.abc import Callable

import torch
from torch import Tensor


def numerical_gradient(f: Callable[[Tensor], Tensor], x: Tensor, h: float) -> Tensor:
    """The gradient of f at x, in the shape of x, by steps of h. f returns one number."""
    nudges = h * torch.eye(x.numel(), dtype=x.dtype).view(-1, *x.shape)  # each moves one entry
    slopes = [(f(x + nudge) - f(x - nudge)) / (2 * h) for nudge in nudges]
    return torch.stack(slopes).view(x.shape)
