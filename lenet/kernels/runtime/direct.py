"""Forward pass, loss and backward pass in one call, with no autograd in between.

When the kernels take a millisecond, building and walking even a graph of two nodes is a third of a
step. The trainer knows what that graph would be, so it goes without.
"""

import ctypes
from math import inf
from typing import NamedTuple

import torch
from torch import Tensor, nn

from lenet.kernels.obstacles import in_module
from lenet.kernels.operations.losses import Settings
from lenet.kernels.planning.plan import Plan, make_plan
from lenet.kernels.runtime.job import Job, check_input
from lenet.kernels.runtime.program import LABELS, LOSS, LOSSES, Purpose, X, Y
from lenet.modules import has_gradient_hooks
from lenet.nn import steps


class Loss(NamedTuple):
    """As `losses.loss_and_gradient` describes it."""

    kind: int
    scale: float = 1.0
    j: float = inf


class Direct:
    """For a model whose parameters stay where they are, as they do while an optimiser has them."""

    def __init__(
        self, plan: Plan, layers: list[nn.Module], loss: Loss, gradients: dict[Tensor, Tensor]
    ) -> None:
        self.plan, self.layers, self.loss = plan, layers, Settings(*loss)
        self.tensors = plan.tensors_of(layers)
        self.gradients = [gradients.get(tensor) for tensor in self.tensors]
        self.jobs: dict[tuple[torch.Size, torch.dtype], Job] = {}
        self.memory: list[Tensor] = []  # outlasts any move of the tensors

    @staticmethod
    def of(
        model: nn.Module, shape: tuple[int, ...], loss: Loss, gradients: dict[Tensor, Tensor]
    ) -> "Direct | None":
        """None, unless every layer has a kernel. `gradients` says where each parameter's goes."""
        plan = make_plan(layers := steps(model), shape)
        if not plan or plan.length < len(layers) or len(plan.out_shape) != 1:
            return None
        tensors = plan.tensors_of(layers)
        shared = len(set(tensors)) < len(tensors)  # each use would overwrite the other's gradient
        if shared or not set(gradients) <= set(tensors) or any(map(in_module, model.modules())):
            return None
        if any(map(has_gradient_hooks, gradients)):
            return None
        return Direct(plan, layers, loss, gradients)

    def __call__(self, x: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
        """Writes the gradients of the batch's mean loss; returns that loss, and the scores."""
        samples = x.shape[0]
        losses, y = x.new_empty(samples), x.new_empty(samples, *self.plan.out_shape)
        buffers = {X: x.contiguous(), Y: y, LABELS: labels.contiguous(), LOSSES: losses}
        job = self.jobs.get((x.shape, x.dtype)) or self._prepare(buffers)
        job.set_rows(buffers)
        self.loss.bad_label = False
        job.run_forward(self.layers)
        if self.loss.bad_label:
            raise IndexError(f"Direct: a label is not one of the {y.shape[1]} classes")
        return losses.mean(), y

    def _prepare(self, buffers: dict[int, Tensor]) -> Job:
        check_input(self.plan, x := buffers[X])
        purpose = Purpose(x.dtype, True, (False, *(g is not None for g in self.gradients)))
        job = Job(self.plan, purpose, len(x), buffers, self.tensors, self.gradients)
        job.bases[LOSS] = ctypes.addressof(self.loss)
        self.jobs[x.shape, x.dtype] = job
        self.memory += [t.detach() for t in self.tensors]
        return job
