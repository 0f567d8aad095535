from torch import Tensor

from lenet import functional as LF
from lenet.nn._layer import Layer


class Sigmoid(Layer):
    def forward(self, x: Tensor) -> Tensor:
        return LF.sigmoid(x)


class Tanh(Layer):
    def forward(self, x: Tensor) -> Tensor:
        return LF.tanh(x)


class Squash(Layer):
    def forward(self, x: Tensor) -> Tensor:
        return LF.squash(x)


class ReLU(Layer):
    """`inplace` allows overwriting the input, which this layer never does: use the result."""

    def __init__(self, inplace: bool = False) -> None:
        super().__init__()
        self.inplace = inplace

    def forward(self, x: Tensor) -> Tensor:
        return LF.relu(x)
