"""One picture forward through the plain layers, and δ back through their own backward passes."""

from typing import Any

import torch
from torch import Tensor

from lenet.data.retina import present
from lenet.explorer.columns import columns_of
from lenet.explorer.description import as_grid
from lenet.explorer.subject import Subject
from lenet.models.objective import Objective


def passes(subject: Subject, picture: Tensor, target: int | None = None) -> dict[str, Any]:
    """`picture` is one of those that `present` takes. Without a `target`, the answer stands in.

    Each of "layers", from the input on, has its output a and the gradient δ there. A convolution
    also has the sum z that its activation receives, the gradient δz there, and dw.
    """
    network, recipe = subject.network, subject.recipe
    x = present(picture[None], network.retina).requires_grad_()
    columns = columns_of(network, x)
    outputs = [x, *(column.output for column in columns)]
    convolutions = {d: c.convolution for d, c in enumerate(columns, 1) if c.convolution}

    scores = outputs[-1]
    ranking = scores[0].argsort(descending=not subject.smallest_wins, stable=True).tolist()
    target = ranking[0] if target is None else target
    loss = Objective(recipe.loss, recipe.temperature, recipe.rubbish)(
        scores, torch.tensor([target])
    )

    # Not loss.backward(): requests run side by side, and would add up in the weights' .grad.
    wanted = outputs + [t for layer, z in convolutions.values() for t in (z, layer.weight)]
    found = torch.autograd.grad(loss, wanted, materialize_grads=True)
    gradient = dict(zip(wanted, found, strict=True))
    layers = [{"a": a[0], "δ": gradient[a][0]} for a in outputs]
    for depth, (convolution, z) in convolutions.items():
        dw = as_grid(convolution, gradient[convolution.weight])
        layers[depth] |= {"z": z[0], "δz": gradient[z][0], "dw": dw}
    return {"ranking": ranking, "target": target, "loss": loss.item(), "layers": layers}
