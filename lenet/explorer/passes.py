"""One picture forward through the plain layers, and δ back through their own backward passes."""

import math
from typing import Any

import torch
from torch import Tensor

from lenet.data.retina import present
from lenet.explorer.columns import columns_of, drawn
from lenet.explorer.description import as_grid
from lenet.explorer.faults import cause_of
from lenet.explorer.subject import Subject
from lenet.models.tracing import Call, trace
from lenet.reading.separate import doubt_about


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
    _keep_each_δ(calls, loss)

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
            grid = as_grid(convolution, convolution.weight if dw is None else dw)
            layer |= {"x": drawn(z.sources[0].y), "z": drawn(z.y), "δz": δ_at(z)}
            layer["dw"] = grid * math.nan if dw is None else grid
    doubt = doubt_about(network, *penalties[0, ranking[:2]].tolist())
    reading = {"ranking": ranking, "doubt": doubt}
    return reading | {"target": target, "loss": loss.detach(), "layers": layers, "error": error}


def _keep_each_δ(calls: list[Call], loss: Tensor) -> None:
    """Have each δ copied as it arrives, since the backward pass that gets it may overwrite it."""

    def copy(arrived: tuple[Tensor | None, ...]) -> None:
        for call in calls:
            if call.δ is not None and any(call.δ is δ for δ in arrived):
                call.δ = call.δ.clone()

    nodes = [loss.grad_fn] if loss.grad_fn else []
    for node in nodes:
        node.register_prehook(copy)
        nodes += [before for before, _ in node.next_functions if before and before not in nodes]


def _reached(calls: list[Call]) -> set[Call]:
    """Where a backward pass returns None, autograd carries on with zeros that nobody computed."""
    reached = {calls[-1]}
    for call in reversed(calls):
        if call in reached and (call.δ is not None or call.rearranges):
            reached.update(call.sources)
        else:
            reached.discard(call)
    return reached
