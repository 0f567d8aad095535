from torch import Tensor

from lenet import functional as LF
from lenet.functional._checks import check_probability
from lenet.nn._layer import Layer


class Dropout(Layer):
    """`inplace` allows overwriting the input, which this layer never does: use the result."""

    def __init__(self, p: float = 0.5, inplace: bool = False) -> None:
        super().__init__()
        check_probability("Dropout", p)
        self.p, self.inplace = p, inplace

    def forward(self, x: Tensor) -> Tensor:
        return LF.dropout(x, self.p, self.training)
