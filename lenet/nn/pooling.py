import torch
from torch import Tensor, nn

from lenet import functional as LF
from lenet.functional._checks import Pair, pair


class MaxPool2d(nn.Module):
    def __init__(self, size: int | Pair) -> None:
        super().__init__()
        self.size = pair("MaxPool2d", "size", size, 1)

    def forward(self, x: Tensor) -> Tensor:
        return LF.max_pool2d(x, self.size)


class AvgPool2d(nn.Module):
    def __init__(self, size: int | Pair) -> None:
        super().__init__()
        self.size = pair("AvgPool2d", "size", size, 1)

    def forward(self, x: Tensor) -> Tensor:
        return LF.avg_pool2d(x, self.size)


class Subsample(nn.Module):
    """At the first `coefficient` of 0.25 the layer starts out as average pooling."""

    def __init__(self, maps: int, coefficient: float = 0.25) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.full((maps,), coefficient))
        self.bias = nn.Parameter(torch.zeros(maps))

    def forward(self, x: Tensor) -> Tensor:
        return LF.subsample(x, self.weight, self.bias)

    def extra_repr(self) -> str:
        return f"{len(self.weight)} maps"


class RepeatMaps(nn.Module):
    def __init__(self, copies: int) -> None:
        super().__init__()
        self.copies = copies

    def forward(self, x: Tensor) -> Tensor:
        return LF.repeat_maps(x, self.copies)
