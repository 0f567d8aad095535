"""A job: a program with the tensors and the working memory that one run of it needs."""

from array import array
from collections.abc import Sequence

import torch
from torch import Tensor

from lenet.kernels import steps
from lenet.kernels.lanes import LANES
from lenet.kernels.launch import DTYPES
from lenet.kernels.layer import Layer
from lenet.kernels.noise import bernoulli
from lenet.kernels.plan import Plan
from lenet.kernels.program import MAPS, SAMPLES, TENSORS, Purpose, program_for
from lenet.kernels.workspace import Workspace


class Mismatch(ValueError):
    """The tensors are not the ones that the plan's sizes were worked out for."""


def check_input(plan: Plan, x: Tensor) -> None:
    fits = x.is_cpu and x.dtype in DTYPES and x.shape[1:] == plan.in_shape
    # Dropout draws in the order of memory, and torch's layers pass x's layout on to it.
    fits &= not plan.dropouts or (x.is_contiguous() and x.stride(1) == x.shape[2:].numel())
    # One value has no variance, which is the layer's to say.
    fits &= x.shape[0] > 1 or all(stage.size > stage.shape[0] for stage in plan.batch_norms)
    if not fits:
        raise Mismatch(f"the kernels planned for a contiguous batch of {plan.in_shape}")


class Job:
    """The caller sets the `bases` of whatever else goes in and out, such as X and Y."""

    def __init__(
        self,
        plan: Plan,
        purpose: Purpose,
        samples: int,
        tensors: Sequence[Tensor],
        gradients: Sequence[Tensor | None] = (),
    ) -> None:
        """`gradients` are contiguous and shaped like the tensors."""
        dtype = purpose.dtype
        if [t.shape for t in tensors] != plan.shapes or not all(
            t.dtype == dtype and t.is_cpu and t.is_contiguous() for t in tensors
        ):
            raise Mismatch(f"the kernels planned for weights {plan.shapes}")
        self.plan, self.program, self.dtype = plan, program_for(plan, purpose), dtype
        self.samples, self.blocks = samples, -(-samples // LANES)
        self.threads = min(torch.get_num_threads(), self.blocks)
        addresses = [0] * TENSORS + [t.data_ptr() for t in tensors]
        addresses += [0 if g is None else g.data_ptr() for g in gradients] or [0] * len(tensors)
        self.extras = len(addresses)
        addresses += [0] * (len(plan.dropouts) + len(plan.batch_norms))
        addresses[SAMPLES] = samples
        self.memory: dict[int, Workspace] = {}
        for base, per_block, per_thread, size in self.program.regions:
            if purpose.forward or base != MAPS:
                size += self.blocks * per_block + self.threads * per_thread
                addresses[base] = self.memory.setdefault(base, Workspace(size)).address
        self.bases = array("q", addresses)

    def run(self) -> None:
        steps.run(self.program.phases, self.bases, self.blocks, self.threads)

    def run_forward(self, layers: Sequence[Layer]) -> None:
        """With all else that the layers would do: draw random numbers, and track statistics."""
        plan = self.plan
        noises = [self._noise(layers[s.position].p, s.shape[0]) for s in plan.dropouts]
        moments = [self._empty(2, stage.shape[0]) for stage in plan.batch_norms]
        for base, tensor in enumerate(noises + moments, self.extras):
            self.bases[base] = tensor.data_ptr()
        self.run()
        for stage, found in zip(plan.batch_norms, moments, strict=True):
            _track(layers[stage.position], *found.unbind())

    def _noise(self, p: float, size: int) -> Tensor:
        """The factors that torch's dropout draws, which draws nothing if it keeps nothing."""
        noise = self._empty(self.samples, size)
        return bernoulli(noise, 1 - p).div_(1 - p) if p < 1 else noise.zero_()

    def _empty(self, *shape: int) -> Tensor:
        return torch.empty(shape, dtype=self.dtype, device="cpu")


def _track(layer: Layer, mean: Tensor, variance: Tensor) -> None:
    """Move a batch normalisation's running statistics. As in torch, autograd sees no change."""
    if not (layer.training and layer.track_running_stats):
        return
    momentum, batches = layer.momentum, layer.num_batches_tracked
    if batches is not None:
        batches.add_(1)
        momentum = 1 / int(batches) if momentum is None else momentum
    for running, found in (layer.running_mean, mean), (layer.running_var, variance):
        if running is not None:
            running.data.lerp_(found.to(running), momentum or 0.0)
