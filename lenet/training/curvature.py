"""The diagonal Gauss-Newton curvature of equation 8: a second backward pass, with squares.

    through an activation    h_z = f′(z)² h_a
    to a layer's input       h_x = Σ w² h_z
    to a weight              h_w = Σ x² h_z, over the connections that share it

These are the rules for δ with each factor squared, so the layers' own helpers compute them.
"""

import torch
from torch import Tensor
from torch.nn import Module

from lenet import nn
from lenet.functional import convolution as conv
from lenet.functional._blocks import block_sum, spread
from lenet.functional.sparse_convolution import connected, full_grid
from lenet.functional.squash import slope
from lenet.functional.subsample import BLOCK


@torch.no_grad()
def curvature(model: Module, x: Tensor, temperature: float) -> dict[Tensor, Tensor]:
    """h for each parameter of a LeNet-5, of the loss y_correct / temperature, averaged over x."""
    *layers, output = nn.steps(model)
    if not isinstance(output, nn.RBF) or output.centers.requires_grad:
        raise ValueError("a network that ends in RBF units with fixed centres")
    maps = [x]
    for layer in layers:
        maps.append(layer(maps[-1]))

    h = torch.full_like(maps[-1], 2 / temperature / len(x))  # (x − w)² curves by 2 for any class
    found: dict[Tensor, Tensor] = {}
    for layer, x, y in reversed(list(zip(layers, maps, maps[1:], strict=False))):
        h, at_parameters = _backward(layer, x, y, h)
        found.update(zip(layer.parameters(), at_parameters, strict=False))  # there may be no bias
    return found


def _backward(layer: Module, x: Tensor, y: Tensor, h: Tensor) -> tuple[Tensor, list[Tensor]]:
    """From h at the layer's output y, h at its input x and at its weight and bias."""
    match layer:
        case nn.Squash():
            return slope(y).square() * h, []
        case nn.Flatten():
            return h.view_as(x), []
        case nn.Linear():
            return h @ layer.weight.square(), [h.T @ x.square(), h.sum(0)]
        case nn.Subsample():
            h_x = spread(layer.weight.square()[:, None, None] * h, BLOCK, (x.shape[2], x.shape[3]))
            h_c = (h * block_sum(x.square(), BLOCK)).sum((0, 2, 3))  # four connections share c
            return h_x, [h_c, h.sum((0, 2, 3))]
        case nn.Conv2d() | nn.SparseConv2d():
            rows, columns = x.shape[2:]  # "same" padding may add one of each
            x, stride, padding = conv.arrange_windows(
                "curvature", x, layer.weight, layer.stride, layer.padding
            )
            unskipped = conv.unskip(h, stride, conv.windows(x, layer.weight, padding))
            squares = layer.weight.square()
            h_w = conv.kernel_gradient(unskipped, x.square(), padding)
            if isinstance(layer, nn.SparseConv2d):
                squares = full_grid(squares, layer.table)
                h_w = connected(h_w, layer.table, len(layer.weight))
            h_x = conv.input_gradient(unskipped, squares, padding)[:, :, :rows, :columns]
            return h_x, [h_w, conv.bias_gradient(h)]
    raise ValueError(f"the layers of LeNet-5, and has no rule for {type(layer).__name__}")
