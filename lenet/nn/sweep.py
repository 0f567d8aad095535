"""The last layers of a network that is swept along a line, and answers at each position."""

import torch
from torch import Tensor

from lenet import functional as LF
from lenet.nn._layer import Layer
from lenet.nn.dense import RBF


class Positions(Layer):
    """(N, maps, rows, columns) → (N, columns, maps · rows): a vector for each position."""

    def forward(self, x: Tensor) -> Tensor:
        return x.flatten(1, 2).transpose(1, 2)


class SweptRBF(RBF):
    """(N, positions, features) → (N, positions, classes): the distances, over `temperature`."""

    def __init__(self, centers: Tensor, trainable: bool = False, temperature: float = 1) -> None:
        super().__init__(centers, trainable)
        self.temperature = temperature

    def forward(self, x: Tensor) -> Tensor:
        distances = super().forward(x.flatten(0, 1))
        scaling = torch.eye(len(self.centers), dtype=distances.dtype, device=distances.device)
        scaling = scaling / self.temperature
        # A plain division would leave its backward pass to autograd.
        return LF.linear(distances, scaling).unflatten(0, x.shape[:2])
