"""Thin Modules: each holds its parameters and makes one call into `lenet.functional`.

Where torch has a layer of the same name, ours takes its arguments and loads its state dict. What we
do not implement (dilation, groups, ceil_mode and the like) is refused.
"""

from torch.nn import Flatten  # a reshape has no arithmetic to differentiate

from lenet import shipped
from lenet.modules import steps
from lenet.nn.activations import ReLU, Sigmoid, Squash, Tanh
from lenet.nn.batch_norm import BatchNorm1d, BatchNorm2d
from lenet.nn.convolution import Conv2d, Pad2d, UnitBias
from lenet.nn.dense import RBF, Linear
from lenet.nn.dropout import Dropout
from lenet.nn.local_response_norm import LocalResponseNorm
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
from lenet.nn.sparse_convolution import SparseConv2d, connection_table
from lenet.nn.sweep import Positions, SweptRBF

__all__ = [
    "RBF",
    "AvgPool2d",
    "BatchNorm1d",
    "BatchNorm2d",
    "Conv2d",
    "Dropout",
    "Flatten",
    "L2Penalty",
    "Linear",
    "LocalResponseNorm",
    "MaxPool2d",
    "Pad2d",
    "PerceptronLoss",
    "Positions",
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
    "SweptRBF",
    "Tanh",
    "UnitBias",
    "connection_table",
    "steps",
]


shipped.watch(__name__)
