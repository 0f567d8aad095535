"""Thin Modules: each holds its parameters and makes one call into `lenet.functional`."""

from torch.nn import Flatten  # a reshape has no arithmetic to differentiate

from lenet.nn.activations import ReLU, Sigmoid, Squash
from lenet.nn.convolution import Conv2d, Pad2d, SparseConv2d, UnitBias, connection_table
from lenet.nn.dense import RBF, Linear
from lenet.nn.losses import (
    L2Penalty,
    PerceptronLoss,
    RBFMAPLoss,
    RBFMSELoss,
    SigmoidCrossEntropy,
    SoftmaxCrossEntropy,
    SquaredError,
)
from lenet.nn.pooling import AvgPool2d, MaxPool2d, RepeatMaps, Subsample
from lenet.nn.sequence import steps

__all__ = [
    "RBF",
    "AvgPool2d",
    "Conv2d",
    "Flatten",
    "L2Penalty",
    "Linear",
    "MaxPool2d",
    "Pad2d",
    "PerceptronLoss",
    "RBFMAPLoss",
    "RBFMSELoss",
    "ReLU",
    "RepeatMaps",
    "Sigmoid",
    "SigmoidCrossEntropy",
    "SoftmaxCrossEntropy",
    "SparseConv2d",
    "SquaredError",
    "Squash",
    "Subsample",
    "UnitBias",
    "connection_table",
    "steps",
]
