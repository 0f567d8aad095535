"""One picture forward through the plain layers, and δ back through their own backward passes."""

import math
from functools import partial
from typing import Any

import torch
from torch import Tensor

from lenet.data.retina import present
from lenet.explorer.columns import columns_of
from lenet.explorer.description import as_grid
from lenet.explorer.faults import cause_of
from lenet.explorer.subject import Subject
from lenet.reading.results import CLOSE_CALL, UNRECOGNISED
from lenet.scoring import best_and_gap


def passes(subject: Subject, picture: Tensor, target: int | None = None) -> dict[str, Any]:
    """`picture` is one of those that `present` takes. Without a `target`, the answer stands in.

    Each of "layers", from the input on, has its output a and the gradient δ there. A convolution
    also has its input x, the sum z that its activation receives, the gradient δz there, and dw.
    If a backward pass raises, "error" says why, and the gradients that are missing are NaN.
    """
    network = subject.network
    x = present(picture[None], network.retina).requires_grad_()
    columns = columns_of(network, x)
    outputs = [x, *(column.output for column in columns)]
    convolutions: dict[int, Any] = {
        depth: column.convolution for depth, column in enumerate(columns, 1) if column.convolution
    }

    scores = outputs[-1]
    penalties = scores.detach() if subject.smallest_wins else -scores.detach()
    ranking = penalties[0].argsort(stable=True).tolist()
    target = ranking[0] if target is None else target
    loss = subject.objective(scores, torch.tensor([target]))

    maps = outputs + [call.y for call in convolutions.values()]
    gradient, error = _gradients(loss, maps, [call.layer.weight for call in convolutions.values()])
    if error:
        reached = (c.name for c in columns if not gradient[c.output].isnan().all())
        error = f"δ stops at {next(reached, 'the loss')}: {error}"
    layers = [{"a": a[0], "δ": gradient[a][0]} for a in outputs]
    for depth, (_, layer, given, z) in convolutions.items():
        dw = as_grid(layer, gradient[layer.weight])
        layers[depth] |= {"x": given[0], "z": z[0], "δz": gradient[z][0], "dw": dw}
    reading = {"ranking": ranking, "doubt": _doubt(penalties, network.thresholds)}
    return reading | {"target": target, "loss": loss.detach(), "layers": layers, "error": error}


def _gradients(
    loss: Tensor, maps: list[Tensor], weights: list[Tensor]
) -> tuple[dict[Tensor, Tensor], str]:
    wanted = maps + weights
    arrived: dict[Tensor, Tensor | None] = {}
    hooks = [t.register_hook(partial(arrived.__setitem__, t)) for t in maps if t.requires_grad]
    try:  # not loss.backward(): requests run side by side, and would add up in the weights' .grad
        found = torch.autograd.grad(loss, wanted, materialize_grads=True)
        return dict(zip(wanted, found, strict=True)), ""
    except Exception as error:
        missing = {tensor: torch.full_like(tensor, math.nan) for tensor in wanted}
        return missing | {t: δ for t, δ in arrived.items() if δ is not None}, cause_of(error)
    finally:
        for hook in hooks:  # each holds its own tensor, in a cycle
            hook.remove()


def _doubt(penalties: Tensor, thresholds: dict[str, float]) -> str | None:
    """Why `lenet predict --single` would reject the answer."""
    best, gap = best_and_gap(penalties)
    if best > thresholds.get("distance", math.inf):
        return UNRECOGNISED
    return CLOSE_CALL if gap < thresholds.get("gap", 0.0) else None
