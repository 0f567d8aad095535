"""The layers: one `torch.autograd.Function` a file, with its formula, forward and backward.

The formulas and the code share these symbols:

    x    a layer's input               δ    the gradient of the loss at the layer's output
    w    its weights                   dx   the gradient of the loss at x; likewise dw, db
    b    its bias                      ⊗    cross-correlation over the windows that fit
    z    a weighted sum                ⊙    the product entry by entry
    a    an activation                 N    the batch size

In a parameter's gradient, a bare Σ runs over every output that shares it, in every sample. In a
loss it runs over one sample's outputs.

Maps are laid out as (N, maps, rows, columns). Every backward pass uses only the inputs and outputs
of its forward pass, through differentiable operations, so second derivatives come out right too.

Read in this order: linear, sigmoid, squash, convolution, sparse_convolution, subsample, rbf.
"""

import inspect

import torch

from lenet import shipped
from lenet.functional.add import add
from lenet.functional.avg_pool import avg_pool2d
from lenet.functional.batch_norm import batch_norm
from lenet.functional.convolution import conv2d
from lenet.functional.dropout import dropout
from lenet.functional.forward_penalty import forward_penalty
from lenet.functional.linear import linear
from lenet.functional.local_response_norm import local_response_norm
from lenet.functional.losses.l2_penalty import l2_penalty
from lenet.functional.losses.perceptron import perceptron_loss
from lenet.functional.losses.rbf_map import NO_CHARACTER, rbf_map_loss
from lenet.functional.losses.rbf_mse import rbf_mse_loss
from lenet.functional.losses.sigmoid_cross_entropy import sigmoid_cross_entropy
from lenet.functional.losses.softmax_cross_entropy import softmax_cross_entropy
from lenet.functional.losses.squared_error import squared_error
from lenet.functional.losses.string import string_loss
from lenet.functional.max_pool import max_pool2d
from lenet.functional.pad import pad2d
from lenet.functional.rbf import rbf
from lenet.functional.relu import relu
from lenet.functional.repeat_maps import repeat_maps
from lenet.functional.sigmoid import sigmoid
from lenet.functional.sparse_convolution import sparse_conv2d
from lenet.functional.squash import squash
from lenet.functional.subsample import subsample
from lenet.functional.tanh import tanh

__all__ = [
    "NO_CHARACTER",
    "add",
    "avg_pool2d",
    "batch_norm",
    "conv2d",
    "dropout",
    "forward_penalty",
    "l2_penalty",
    "linear",
    "local_response_norm",
    "max_pool2d",
    "pad2d",
    "perceptron_loss",
    "rbf",
    "rbf_map_loss",
    "rbf_mse_loss",
    "relu",
    "repeat_maps",
    "sigmoid",
    "sigmoid_cross_entropy",
    "softmax_cross_entropy",
    "sparse_conv2d",
    "squared_error",
    "squash",
    "string_loss",
    "subsample",
    "tanh",
]

# `Function.apply` works out the signature of `forward` on every call, which takes as long as a
# small layer does. A signature that is stored on the function is used as it is.
for _function in torch.autograd.Function.__subclasses__():
    if _function.__module__.startswith(__name__):
        _function.forward.__signature__ = inspect.signature(_function.forward)  # type: ignore[attr-defined]

shipped.watch(__name__)
