"""What stays the same from one picture to the next: layers, kernels, connections and codes."""

from typing import Any

import torch
from torch import Tensor
from torch.nn import Module

from lenet import nn
from lenet.explorer.subject import Convolution, Subject, convolution_in
from lenet.functional.sparse_convolution import full_grid
from lenet.models import codes

LOSSES = {
    "rbf_map": "MAP loss",
    "rbf_mse": "RBF squared error",
    "softmax_cross_entropy": "softmax cross-entropy",
    "sigmoid_cross_entropy": "sigmoid cross-entropy",
    "squared_error": "squared error",
    "margin": "margin loss",
}
KINDS = {
    nn.Conv2d: "convolution",
    nn.SparseConv2d: "sparse convolution",
    nn.Subsample: "subsampling",
    nn.AvgPool2d: "averaging",
    nn.MaxPool2d: "max pooling",
    nn.Linear: "linear",
    nn.RBF: "RBF",
}


def anatomy(subject: Subject) -> dict[str, Any]:
    network = subject.network
    x = torch.zeros(1, 1, network.retina.plane, network.retina.plane)
    layers: list[dict[str, Any]] = [{"name": "Input", "kind": "retina", "shape": x.shape[1:]}]
    for name, layer in network.named_children():
        x = layer(x)
        layers.append({"name": name.capitalize(), "shape": x.shape[1:], **_workings(layer)})
    last, bitmaps = nn.steps(network)[-1], None
    if isinstance(last, nn.RBF):
        bitmaps = last.centers.unflatten(1, (codes.ROWS, codes.COLUMNS))
    return {
        "name": type(network).__name__,
        "run": subject.run,
        "note": subject.note,
        "parameters": sum(p.numel() for p in network.parameters()),
        "classes": network.classes,
        "smallestWins": network.smallest_wins,
        "loss": LOSSES[subject.recipe.loss],
        "layers": layers,
        "codes": bitmaps,
    }


def as_grid(convolution: Convolution, kernels: Tensor) -> Tensor:
    """A convolution's weight, or the gradient of it, as (out, in, rows, columns)."""
    if isinstance(convolution, nn.SparseConv2d):
        return full_grid(kernels, convolution.table)
    return kernels


def _workings(layer: Module) -> dict[str, Any]:
    steps = nn.steps(layer)
    kind = next(KINDS[type(step)] for step in steps if type(step) in KINDS)
    convolution = convolution_in(layer)
    if convolution is None:
        return {"kind": kind}
    w = as_grid(convolution, convolution.weight)
    table = getattr(convolution, "table", torch.ones(w.shape[:2]))
    return {
        "kind": kind,
        "w": w,
        "reads": [row.nonzero()[:, 0].tolist() for row in table],
        "activation": type(steps[-1]).__name__,
    }
