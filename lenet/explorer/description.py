"""What stays the same from one picture to the next: layers, kernels, connections and codes."""

from typing import Any

import torch
from torch import Tensor

from lenet import nn
from lenet.explorer.columns import Column, columns_of, drawn
from lenet.explorer.faults import wrong_gradients
from lenet.explorer.subject import Subject
from lenet.functional.sparse_convolution import full_grid
from lenet.models import codes
from lenet.models.tracing import trace
from lenet.models.wrapper import name_of

LOSSES = {
    "rbf_map": "MAP loss",
    "rbf_mse": "RBF squared error",
    "softmax_cross_entropy": "softmax cross-entropy",
    "log_likelihood": "negative log-likelihood",
    "sigmoid_cross_entropy": "sigmoid cross-entropy",
    "squared_error": "squared error",
    "margin": "margin loss",
}
CONSTANTS = {
    "rbf_map": "T = {0.temperature:g}, j = {0.rubbish:g}",
    "rbf_mse": "T = {0.temperature:g}",
    "softmax_cross_entropy": "T = {0.temperature:g}",
    "squared_error": "targets ±1",
    "margin": "margin 1",
}


def describe(subject: Subject) -> dict[str, Any]:
    network, loss = subject.network, str(subject.objective.loss)
    columns = columns_of(network, trace(network, network.example(1).requires_grad_())[0])
    last, bitmaps = columns[-1].output.layer, None
    if isinstance(last, nn.RBF) and last.centers.shape[1] == codes.ROWS * codes.COLUMNS:
        bitmaps = last.centers.unflatten(1, (codes.ROWS, codes.COLUMNS))
    return {
        "name": name_of(network),
        "run": subject.run,
        "note": subject.note,
        "parameters": sum(p.numel() for p in network.parameters()),
        "classes": network.classes,
        "smallestWins": subject.smallest_wins,
        "loss": LOSSES[loss],
        "constants": CONSTANTS.get(loss, "").format(subject.objective),
        "wrong": wrong_gradients(columns, subject.objective),
        "layers": [_describe_column(column) for column in columns],
        "codes": bitmaps,
    }


def as_grid(convolution: Any, kernels: Tensor) -> Tensor:
    """A convolution's weight, or the gradient of it, as (out, in, rows, columns)."""
    return full_grid(kernels.flatten(0, -3), _table_of(convolution))


def _table_of(convolution: Any) -> Tensor:
    """(out, in): whether each map reads each of those before."""
    if isinstance(convolution, nn.SparseConv2d):
        return convolution.table
    groups, (outputs, inputs) = getattr(convolution, "groups", 1), convolution.weight.shape[:2]
    return torch.block_diag(*torch.ones(groups, outputs // groups, inputs)).bool()


def _describe_column(column: Column) -> dict[str, Any]:
    about = {"name": column.name, "kind": column.kind, "sources": column.sources}
    about["shape"] = drawn(column.output.y).shape
    if column.convolution is None:
        return about
    convolution: Any = column.convolution.layer
    w = as_grid(convolution, convolution.weight)
    reads = [row.nonzero()[:, 0].tolist() for row in _table_of(convolution)]
    given = drawn(column.convolution.sources[0].y).shape
    return about | {"w": w, "given": given, "reads": reads, "activation": column.activation}
