"""One convolution on small whole numbers, with every stage of its backward pass laid open."""

from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from lenet import functional as LF
from lenet.errors import LenetError
from lenet.functional import convolution as conv

# The least and the most of each setting: beyond these the grids would not fit on a screen.
LIMITS = {"size": (1, 7), "kernel": (1, 5), "stride": (1, 4), "padding": (0, 2), "seed": (0, 10**6)}


def worked(size: int, kernel: int, stride: int, padding: int, seed: int) -> dict[str, Any]:
    """`size` is the side of the input. "grids" holds each stage as rows of numbers."""
    if kernel > size + 2 * padding:
        raise LenetError(
            f"a kernel of {kernel} does not fit in an input of {size} padded by {padding}; "
            "choose a smaller kernel, or more input or padding"
        )
    generator = torch.Generator().manual_seed(seed)
    k, p = (stride, stride), (padding, padding)
    x, w = _numbers(size, generator), _numbers(kernel, generator)
    z = LF.conv2d(x, w, None, k, p)
    δ = _numbers(z.shape[-1], generator)

    unskipped = conv.unskip(δ, k, conv.windows(x, w, p))
    padded = conv.pad(unskipped, (kernel - 1, kernel - 1))
    rotated = conv.rot180(w)
    grids = {"paddedX": conv.pad(x, p), "w": w, "z": z, "δ": δ, "unskipped": unskipped}
    grids |= {"padded": padded, "rotated": rotated, "full": conv.correlate(padded, rotated)}

    ours, torchs = (_backward(layer, x, w, δ, stride, padding) for layer in (LF.conv2d, F.conv2d))
    grids |= ours | {f"{name}Torch": gradient for name, gradient in torchs.items()}
    return {
        "grids": {name: grid[0, 0].tolist() for name, grid in grids.items()},
        "appended": unskipped.shape[-1] - (δ.shape[-1] - 1) * stride - 1,
        "agrees": {name: torch.equal(ours[name], torchs[name]) for name in ours},
    }


def _backward(
    layer: Callable[..., Tensor], x: Tensor, w: Tensor, δ: Tensor, stride: int, padding: int
) -> dict[str, Tensor]:
    inputs = [t.clone().requires_grad_() for t in (x, w, x.new_zeros(1))]
    dx, dw, db = torch.autograd.grad(layer(*inputs, stride, padding), inputs, δ)
    return {"dx": dx, "dw": dw, "db": db.view(1, 1, 1, 1)}


def _numbers(side: int, generator: torch.Generator) -> Tensor:
    """A map with no zero, so that every zero on the page was put there by a step.

    The numbers do not repeat until they run out, so that the eye can follow one.
    """
    pool = torch.tensor([-4, -3, -2, -1, 1, 2, 3, 4, 5], dtype=torch.float64)
    order = torch.randperm(max(side * side, len(pool)), generator=generator)[: side * side]
    return pool[order % len(pool)].view(1, 1, side, side)
