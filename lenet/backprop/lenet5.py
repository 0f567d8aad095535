"""LeNet-5, one Function after another. θ[name] holds a layer's inputs other than x: its weights,
its bias, and then any constants, such as a stride.

forward     z = layer(x, *θ[name]),  x = squash(z)    for C1, S2, C3, S4, C5 and F6
            y = RBF(x, codes)
            E = the MAP loss of y
backward    the same Functions, from the last to the first: each one's dx is the δ of the one before
"""

from typing import Any

import torch
from torch import Tensor

from lenet.backprop.calls import Back, run
from lenet.functional.convolution import Conv2d
from lenet.functional.linear import Linear
from lenet.functional.losses.rbf_map import RBFMAPLoss
from lenet.functional.rbf import RBF
from lenet.functional.sparse_convolution import SparseConv2d
from lenet.functional.squash import Squash
from lenet.functional.subsample import Subsample

LAYERS = {
    "C1": Conv2d,
    "S2": Subsample,
    "C3": SparseConv2d,
    "S4": Subsample,
    "C5": Conv2d,
    "F6": Linear,
}
J, T = 4.0, 16.0  # the loss's distance of the rubbish class, and its temperature


def forward(x: Tensor, labels: Tensor, θ: dict[str, Any]) -> tuple[Tensor, dict[str, Back]]:
    """The loss, and each Function's `back`, under the names "C1", "C1 squash", … "RBF", "loss"."""
    back = {}
    for name, layer in LAYERS.items():
        if name == "F6":
            x = x.flatten(1)  # C5's maps are 1x1
        z, back[name] = run(layer, x, *θ[name])
        x, back[f"{name} squash"] = run(Squash, z)
    y, back["RBF"] = run(RBF, x, *θ["RBF"])
    E, back["loss"] = run(RBFMAPLoss, y, labels, J, T)
    return E, back


def backward(back: dict[str, Back]) -> dict[str, tuple[Tensor, Tensor]]:
    """For each name in LAYERS, the gradients of the loss at that layer's weights and bias."""
    gradients = {}
    δ, *_ = back["loss"](torch.ones(()))
    δ, *_ = back["RBF"](δ)  # the codes are fixed, so their gradient is dropped
    for name in reversed(LAYERS):
        (δ,) = back[f"{name} squash"](δ)
        δ, dw, db, *_ = back[name](δ)
        gradients[name] = dw, db
        if name == "F6":
            δ = δ[:, :, None, None]  # the backward pass of flatten
    return gradients
