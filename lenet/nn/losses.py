from torch import Tensor, nn

from lenet import functional as LF


class SigmoidCrossEntropy(nn.Module):
    def forward(self, z: Tensor, targets: Tensor) -> Tensor:
        return LF.sigmoid_cross_entropy(z, targets)


class SoftmaxCrossEntropy(nn.Module):
    def forward(self, z: Tensor, labels: Tensor) -> Tensor:
        return LF.softmax_cross_entropy(z, labels)


class SquaredError(nn.Module):
    def forward(self, outputs: Tensor, targets: Tensor) -> Tensor:
        return LF.squared_error(outputs, targets)


class RBFMSELoss(nn.Module):
    def forward(self, distances: Tensor, labels: Tensor) -> Tensor:
        return LF.rbf_mse_loss(distances, labels)


class RBFMAPLoss(nn.Module):
    def __init__(self, j: float = 1.0, temperature: float = 1.0) -> None:
        super().__init__()
        self.j, self.temperature = j, temperature

    def forward(self, distances: Tensor, labels: Tensor) -> Tensor:
        return LF.rbf_map_loss(distances, labels, self.j, self.temperature)


class PerceptronLoss(nn.Module):
    def __init__(self, margin: float = 1.0) -> None:
        super().__init__()
        self.margin = margin

    def forward(self, z: Tensor, targets: Tensor) -> Tensor:
        return LF.perceptron_loss(z, targets, self.margin)


class L2Penalty(nn.Module):
    def __init__(self, strength: float) -> None:
        super().__init__()
        self.strength = strength

    def forward(self, weight: Tensor) -> Tensor:
        return LF.l2_penalty(weight, self.strength)
