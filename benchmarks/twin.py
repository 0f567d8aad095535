"""One of our networks in torch's own operations, to compare results and speed with."""

import copy

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.nn import Module

from lenet import nn
from lenet.checking.stock import rbf, squash, subsample
from lenet.functional._checks import pair


class StockLayer(Module):
    """A copy of one of our layers that computes with stock operations."""

    def __init__(self, layer: Module) -> None:
        super().__init__()
        self.layer = copy.deepcopy(layer)
        if type(layer) in (nn.BatchNorm1d, nn.BatchNorm2d):  # torch's have the same attributes
            self.layer.__class__ = getattr(torch.nn, type(layer).__name__)
        if isinstance(layer, nn.SparseConv2d):  # found once, as a careful stock model would
            self.register_buffer("cells", layer.table.flatten().nonzero()[:, 0], persistent=False)

    def forward(self, x: Tensor) -> Tensor:
        match layer := self.layer:
            case nn.Conv2d():
                return F.conv2d(x, layer.weight, layer.bias, layer.stride, layer.padding)
            case nn.SparseConv2d():
                full = layer.weight.new_zeros(layer.table.numel(), *layer.weight.shape[1:])
                full = full.index_copy(0, self.get_buffer("cells"), layer.weight)
                full = full.unflatten(0, layer.table.shape)
                return F.conv2d(x, full, layer.bias, layer.stride, layer.padding)
            case nn.Linear():
                return F.linear(x, layer.weight, layer.bias)
            case nn.Subsample():
                return subsample(x, layer.weight, layer.bias)
            case nn.AvgPool2d():
                return F.avg_pool2d(x, layer.kernel_size, layer.stride, layer.padding)
            case nn.MaxPool2d():
                return F.max_pool2d(x, layer.kernel_size, layer.stride, layer.padding)
            case nn.LocalResponseNorm():
                return F.local_response_norm(x, layer.size, layer.alpha, layer.beta, layer.k)
            case nn.RepeatMaps():
                return x.repeat_interleave(layer.copies, 1)
            case nn.Pad2d():
                rows, columns = pair("Pad2d", "padding", layer.padding, 0)
                return F.pad(x, (columns, columns, rows, rows), value=layer.value)
            case nn.UnitBias():
                return x + layer.bias
            case nn.Squash():
                return squash(x)
            case nn.Sigmoid():
                return torch.sigmoid(x)
            case nn.Tanh():
                return torch.tanh(x)
            case nn.Dropout():
                return F.dropout(x, layer.p, layer.training)
            case nn.ReLU():
                return F.relu(x)
            case nn.SweptRBF():
                return (x[:, :, None] - layer.centers).square().sum(3) / layer.temperature
            case nn.RBF():
                return rbf(x, layer.centers)
            case nn.Flatten() | nn.Positions() | torch.nn.BatchNorm1d() | torch.nn.BatchNorm2d():
                return layer(x)
        raise TypeError(f"{type(layer).__name__} has no stock twin")


def stock_twin(model: Module) -> torch.nn.Sequential:
    """The same network, with copies of its parameters in the same order, in stock operations."""
    return torch.nn.Sequential(*(StockLayer(layer) for layer in nn.steps(model)))
