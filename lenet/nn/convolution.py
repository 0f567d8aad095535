from collections.abc import Sequence

import torch
from torch import Tensor, nn

from lenet import functional as LF
from lenet.functional._checks import Pair, convolution_padding, pair
from lenet.nn._layer import Layer, uniform


class Conv2d(Layer):
    dilation, groups, padding_mode = (1, 1), 1, "zeros"

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: int | Pair,
        stride: int | Pair = 1,
        padding: int | Pair | str = 0,
        dilation: int | Pair = 1,
        groups: int = 1,
        bias: bool = True,
        padding_mode: str = "zeros",
    ) -> None:
        super().__init__()
        dilation = pair("Conv2d", "dilation", dilation, 1)
        self._only_defaults(dilation=dilation, groups=groups, padding_mode=padding_mode)
        rows, columns = pair("Conv2d", "kernel_size", kernel_size, 1)
        self.stride = pair("Conv2d", "stride", stride, 1)
        self.padding = convolution_padding("Conv2d", padding, self.stride)
        fan_in = in_channels * rows * columns
        self.weight = uniform((out_channels, in_channels, rows, columns), fan_in)
        self.bias = uniform((out_channels,), fan_in) if bias else None

    @property
    def in_channels(self) -> int:
        return self.weight.shape[1]

    @property
    def out_channels(self) -> int:
        return self.weight.shape[0]

    @property
    def kernel_size(self) -> Pair:
        return self.weight.shape[2], self.weight.shape[3]

    def forward(self, x: Tensor) -> Tensor:
        return LF.conv2d(x, self.weight, self.bias, self.stride, self.padding)


class Pad2d(Layer):
    def __init__(self, padding: int | Pair, value: float) -> None:
        super().__init__()
        self.padding, self.value = padding, value

    def forward(self, x: Tensor) -> Tensor:
        return LF.pad2d(x, self.padding, self.value)


class UnitBias(Layer):
    """A bias for every unit of every map, where a convolution has one for the whole map."""

    def __init__(self, shape: Sequence[int]) -> None:
        super().__init__()
        self.bias = nn.Parameter(torch.zeros(shape))

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.bias.shape)

    def forward(self, x: Tensor) -> Tensor:
        return LF.add(x, self.bias)
