from torch import Tensor, nn

from lenet import functional as LF
from lenet.nn._layer import Layer, uniform


class Linear(Layer):
    def __init__(self, in_features: int, out_features: int, bias: bool = True) -> None:
        super().__init__()
        self.weight = uniform((out_features, in_features), in_features)
        self.bias = uniform((out_features,), in_features) if bias else None

    @property
    def in_features(self) -> int:
        return self.weight.shape[1]

    @property
    def out_features(self) -> int:
        return self.weight.shape[0]

    def forward(self, x: Tensor) -> Tensor:
        return LF.linear(x, self.weight, self.bias)


class RBF(Layer):
    """Distances from `centers` (classes, features), which stay fixed unless `trainable`."""

    smallest_wins = True
    centers: Tensor

    def __init__(self, centers: Tensor, trainable: bool = False) -> None:
        super().__init__()
        if trainable:
            self.centers = nn.Parameter(centers.detach().clone())
        else:
            self.register_buffer("centers", centers.detach().clone())

    @property
    def trainable(self) -> bool:
        return "centers" in self._parameters

    def forward(self, x: Tensor) -> Tensor:
        return LF.rbf(x, self.centers)
