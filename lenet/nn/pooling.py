import torch
from torch import Tensor, nn

from lenet import functional as LF
from lenet.functional._checks import Pair, pair, pooling_windows
from lenet.nn._layer import Layer


class MaxPool2d(Layer):
    dilation, return_indices, ceil_mode = (1, 1), False, False

    def __init__(
        self,
        kernel_size: int | Pair,
        stride: int | Pair | None = None,
        padding: int | Pair = 0,
        dilation: int | Pair = 1,
        return_indices: bool = False,
        ceil_mode: bool = False,
    ) -> None:
        super().__init__()
        dilation = pair("MaxPool2d", "dilation", dilation, 1)
        self._only_defaults(dilation=dilation, return_indices=return_indices, ceil_mode=ceil_mode)
        windows = pooling_windows("MaxPool2d", kernel_size, stride, padding)
        self.kernel_size, self.stride, self.padding = windows

    def forward(self, x: Tensor) -> Tensor:
        return LF.max_pool2d(x, self.kernel_size, self.stride, self.padding)


class AvgPool2d(Layer):
    ceil_mode, count_include_pad, divisor_override = False, True, None

    def __init__(
        self,
        kernel_size: int | Pair,
        stride: int | Pair | None = None,
        padding: int | Pair = 0,
        ceil_mode: bool = False,
        count_include_pad: bool = True,
        divisor_override: int | None = None,
    ) -> None:
        super().__init__()
        self._only_defaults(
            ceil_mode=ceil_mode,
            count_include_pad=count_include_pad,
            divisor_override=divisor_override,
        )
        windows = pooling_windows("AvgPool2d", kernel_size, stride, padding)
        self.kernel_size, self.stride, self.padding = windows

    def forward(self, x: Tensor) -> Tensor:
        return LF.avg_pool2d(x, self.kernel_size, self.stride, self.padding)


class Subsample(Layer):
    """Each map's weight starts at `coefficient`. At 0.25 the layer starts as average pooling."""

    def __init__(self, maps: int, coefficient: float = 0.25) -> None:
        super().__init__()
        self.coefficient = coefficient
        self.weight = nn.Parameter(torch.full((maps,), float(coefficient)))
        self.bias = nn.Parameter(torch.zeros(maps))

    @property
    def maps(self) -> int:
        return len(self.weight)

    def forward(self, x: Tensor) -> Tensor:
        return LF.subsample(x, self.weight, self.bias)


class RepeatMaps(Layer):
    def __init__(self, copies: int) -> None:
        super().__init__()
        self.copies = copies

    def forward(self, x: Tensor) -> Tensor:
        return LF.repeat_maps(x, self.copies)
