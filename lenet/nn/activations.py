from torch import Tensor, nn

from lenet import functional as LF


class Sigmoid(nn.Module):
    def forward(self, x: Tensor) -> Tensor:
        return LF.sigmoid(x)


class Squash(nn.Module):
    def forward(self, x: Tensor) -> Tensor:
        return LF.squash(x)


class ReLU(nn.Module):
    def forward(self, x: Tensor) -> Tensor:
        return LF.relu(x)
