"""The view of the network: its layers, one picture forward through them, and δ back through their
own backward passes."""

import math
from typing import Any

import torch
from torch import Tensor

from lenet import nn
from lenet.data.retina import present
from lenet.explorer.columns import Column, columns_of, drawn
from lenet.explorer.faults import cause_of, wrong_gradients
from lenet.explorer.subject import Subject
from lenet.functional.sparse_convolution import full_grid
from lenet.models import codes
from lenet.models.tracing import Call, trace
from lenet.models.wrapper import name_of
from lenet.reading.separate import doubt_about

LOSSES = {
    "rbf_map": ("MAP loss", "T = {0.temperature:g}, j = {0.rubbish:g}"),
    "rbf_mse": ("RBF squared error", "T = {0.temperature:g}"),
    "softmax_cross_entropy": ("softmax cross-entropy", "T = {0.temperature:g}"),
    "log_likelihood": ("negative log-likelihood", ""),
    "sigmoid_cross_entropy": ("sigmoid cross-entropy", ""),
    "squared_error": ("squared error", "targets ±1"),
    "margin": ("margin loss", "margin 1"),
}


def describe(subject: Subject) -> dict[str, Any]:
    """What stays the same from one picture to the next: layers, kernels, connections and codes."""
    network, (loss, constants) = subject.network, LOSSES[str(subject.objective.loss)]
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
        "loss": loss,
        "constants": constants.format(subject.objective),
        "wrong": wrong_gradients(columns, subject.objective),
        "layers": [_describe_column(column) for column in columns],
        "codes": bitmaps,
    }


def passes(subject: Subject, picture: Tensor, target: int | None = None) -> dict[str, Any]:
    """`picture` is one of those that `present` takes. Without a `target`, the answer stands in.

    Each of "layers", from the input on, has its output a and the gradient δ there. A convolution
    also has its input x, the sum z that its activation receives, the gradient δz there, and dw.
    A gradient that was never computed is NaN. If a backward pass raises, "error" says why.
    """
    network = subject.network
    x = present(picture[None], network.retina).requires_grad_()
    calls, scores = trace(network, x)
    columns = columns_of(network, calls)
    penalties = scores.detach() if subject.smallest_wins else -scores.detach()
    ranking = penalties[0].argsort(stable=True).tolist()
    target = ranking[0] if target is None else target
    loss = subject.objective(scores, torch.tensor([target]))

    convolutions: list[Any] = [column.convolution for column in columns if column.convolution]
    weights = [call.layer.weight for call in convolutions]
    try:  # not loss.backward(): requests run side by side, and would add up in the weights' .grad
        leaves = [*weights, x, *network.parameters()]
        found, error = torch.autograd.grad(loss, leaves, allow_unused=True), ""
    except Exception as raised:
        stop = next((column.name for column in columns if column.output.δ is not None), "the loss")
        found, error = (), f"δ stops at {stop}: {cause_of(raised)}"
    reached, dws = _reached(calls), dict(zip(convolutions, found, strict=False))

    def δ_at(call: Call) -> Tensor:
        return drawn(call.δ if call in reached and call.δ is not None else call.y * math.nan)

    layers = [{"a": drawn(column.output.y), "δ": δ_at(column.output)} for column in columns]
    for layer, column in zip(layers, columns, strict=True):
        if z := column.convolution:
            convolution: Any = z.layer
            dw = dws.get(z) if z in reached else None
            grid = _as_grid(convolution, convolution.weight if dw is None else dw)
            layer |= {"x": drawn(z.sources[0].y), "z": drawn(z.y), "δz": δ_at(z)}
            layer["dw"] = grid * math.nan if dw is None else grid
    doubt = doubt_about(network, *penalties[0, ranking[:2]].tolist())
    reading = {"ranking": ranking, "doubt": doubt}
    return reading | {"target": target, "loss": loss.detach(), "layers": layers, "error": error}


def _reached(calls: list[Call]) -> set[Call]:
    """Where a backward pass returns None, autograd carries on with zeros that nobody computed."""
    reached = {calls[-1]}
    for call in reversed(calls):
        if call in reached and (call.δ is not None or call.rearranges):
            reached.update(call.sources)
        else:
            reached.discard(call)
    return reached


def _as_grid(convolution: Any, kernels: Tensor) -> Tensor:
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
    w = _as_grid(convolution, convolution.weight)
    reads = [row.nonzero()[:, 0].tolist() for row in _table_of(convolution)]
    given = drawn(column.convolution.sources[0].y).shape
    return about | {"w": w, "given": given, "reads": reads, "activation": column.activation}
