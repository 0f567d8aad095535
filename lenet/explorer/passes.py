"""One picture forward through the plain layers, and δ back through their own backward passes."""

from typing import Any

import torch
from torch import Tensor

from lenet import nn
from lenet.data.retina import present
from lenet.explorer.anatomy import as_grid
from lenet.explorer.subject import Subject, convolution_in
from lenet.training.objective import objective


def passes(subject: Subject, picture: Tensor, target: int | None = None) -> dict[str, Any]:
    """`picture` is uint8 (side, side). Without a `target`, the network's answer stands in.

    Each of "layers", from the input on, has its output a and the gradient δ there. A convolution
    also has the sum z that its activation receives, the gradient δz there, and dw.
    """
    network = subject.network
    x = present(picture[None], network.retina).requires_grad_()
    outputs, convolutions = [x], {}
    for layer in network:
        for step in nn.steps(layer):
            z, x = x, step(x)
        if convolution := convolution_in(layer):
            convolutions[len(outputs)] = convolution, z
        outputs.append(x)

    ranking = network.penalties(x[0]).argsort(stable=True).tolist()
    target = ranking[0] if target is None else target
    loss = objective(subject.recipe, x, torch.tensor([target]))

    # Not loss.backward(): requests run side by side, and would add up in the weights' .grad.
    wanted = outputs + [t for step, z in convolutions.values() for t in (z, step.weight)]
    gradient = dict(zip(wanted, torch.autograd.grad(loss, wanted), strict=True))
    layers = [{"a": a[0], "δ": gradient[a][0]} for a in outputs]
    for depth, (convolution, z) in convolutions.items():
        dw = as_grid(convolution, gradient[convolution.weight])
        layers[depth] |= {"z": z[0], "δz": gradient[z][0], "dw": dw}
    return {"ranking": ranking, "target": target, "loss": loss.item(), "layers": layers}
