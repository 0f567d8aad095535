from torch import Tensor, nn

from lenet import functional as LF
from lenet.nn._init import uniform


class Linear(nn.Module):
    def __init__(self, inputs: int, outputs: int, bias: bool = True) -> None:
        super().__init__()
        self.weight = uniform((outputs, inputs), inputs)
        self.bias = uniform((outputs,), inputs) if bias else None

    def forward(self, x: Tensor) -> Tensor:
        return LF.linear(x, self.weight, self.bias)

    def extra_repr(self) -> str:
        return f"{self.weight.shape[1]} → {self.weight.shape[0]}"


class RBF(nn.Module):
    """Distances from `centers` (classes, features), which stay fixed unless `trainable`."""

    centers: Tensor

    def __init__(self, centers: Tensor, trainable: bool = False) -> None:
        super().__init__()
        if trainable:
            self.centers = nn.Parameter(centers.clone())
        else:
            self.register_buffer("centers", centers.clone())

    def forward(self, x: Tensor) -> Tensor:
        return LF.rbf(x, self.centers)

    def extra_repr(self) -> str:
        return f"{self.centers.shape[1]} → {self.centers.shape[0]}"
