"""The back end that runs compiled kernels wherever there is one, and the definition elsewhere."""

import copy
from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor

from lenet.backends.functions import Backend, Learner, Step
from lenet.data.warp import Inputs
from lenet.kernels import Report, accelerate, explain, losses
from lenet.kernels.direct import Direct, Loss
from lenet.kernels.lanes import LANES
from lenet.kernels.warp import warp
from lenet.models import Network
from lenet.models.objective import Objective


class Kernels(Backend):
    name = "kernels"
    words = "the compiled kernels"

    def __init__(self, checked: Network, report: Report) -> None:
        self.reports = {checked: report}  # boosting adds those of its later nets

    def step(self, learner: Learner) -> Step:
        optimizer, inputs = learner.optimizer, learner.inputs
        single = optimizer.θ.dtype == torch.float32
        return Step(
            partial(compiled_inputs, inputs) if single and isinstance(inputs, Inputs) else inputs,
            self._direct(learner) or _under_autograd(learner),
            optimizer.g,
            optimizer.compiled_update if single else optimizer.update,
        )

    def forward(self, network: Network) -> Network:
        return accelerate(network)

    def _direct(self, learner: Learner) -> Direct | None:
        """Both passes and the loss as one call, if every layer and the loss have a kernel."""
        network, loss = learner.network, fused_loss(learner.objective)
        if network not in self.reports:
            self.reports[network] = explain(network, network.example())
        batch, rows = learner.optimizer.recipe.batch_size, self.reports[network].layers
        if loss is None or not all(row.fused and row.smallest_batch <= batch for row in rows):
            return None
        gradients = {p: p.grad for p in learner.optimizer.parameters.values()}
        return Direct.of(network, network.retina.shape, loss, gradients)


def compiled_inputs(inputs: Inputs, indices: Tensor, warps: Tensor | None) -> Tensor:
    """The kernel distorts square pictures, each channel as a picture of its own."""
    pictures, retina = inputs.pictures, inputs.retina
    (channels, rows, columns), box = retina.shape, retina.box_size
    if warps is None or rows != columns or box[0] != box[1] or rows < LANES:
        return inputs(indices, warps)
    if channels > 1:
        indices = (channels * indices[:, None] + torch.arange(channels)).flatten()
        warps = warps.repeat_interleave(channels, 0)
    x = warp(pictures.view(-1, *box), indices, warps, inputs.down, retina.background, retina.ink)
    return x.view(-1, *retina.shape)


def _under_autograd(learner: Learner) -> Callable[[Tensor, Tensor], tuple[Tensor, Tensor]]:
    accelerated = copy.copy(learner)
    accelerated.network = accelerate(learner.network)
    return accelerated.backpropagate


def fused_loss(objective: Objective) -> Loss | None:
    scale = 1 / objective.temperature
    known = {
        "rbf_map": Loss(losses.CROSS_ENTROPY, -scale, objective.rubbish),
        "rbf_mse": Loss(losses.OWN_SCORE, scale),
        "softmax_cross_entropy": Loss(losses.CROSS_ENTROPY, scale),
        "squared_error": Loss(losses.SQUARED_ERROR),
    }
    return None if objective.l2 else known.get(objective.loss)
