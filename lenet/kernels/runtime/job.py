"""A job: a program with the tensors and the working memory that one run of it needs."""

import ctypes
from array import array
from collections import deque
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from lenet.kernels.native.lanes import LANES
from lenet.kernels.native.launch import DTYPES
from lenet.kernels.operations.noise import bernoulli
from lenet.kernels.planning.layer import Layer
from lenet.kernels.planning.plan import Plan
from lenet.kernels.runtime import schedule
from lenet.kernels.runtime.program import LABELS, SAMPLES, TENSORS, Mismatch, Purpose, program_for

LINE = 64  # bytes in a line of the cache
LARGEST_KEPT = 29  # 2²⁹ bytes, 512 MB
_spare: list[Any] = [deque(maxlen=4) for _ in range(LARGEST_KEPT + 1)]  # by log₂ size


def allocate(size: int) -> Tensor:
    """From NumPy, which unlike torch asks Linux for huge pages: a block's maps span many."""
    memory = np.empty(size + LINE, np.uint8)
    return torch.from_numpy(memory[-memory.ctypes.data % LINE :])


class Workspace:
    """At least `size` bytes at `address`, ours alone for as long as this object lives.

    They are used again and again. The allocator would hand large blocks back to the system, and
    faulting in fresh pages for every step takes longer than the step's arithmetic.
    """

    def __init__(self, size: int) -> None:
        bits = (size - 1).bit_length()
        # The object refers to its list of spares, since globals may be gone when Python exits.
        self.spare, self.block = _spare[bits] if bits <= LARGEST_KEPT else [], None
        try:
            self.block = self.spare.pop()
        except IndexError:
            self.block = allocate(1 << bits if bits <= LARGEST_KEPT else size)
        self.address, self.size = self.block.data_ptr(), size

    def as_tensor(self) -> Tensor:
        """The memory as bytes that keep this object alive, for autograd to save and to let go."""
        memory = (ctypes.c_uint8 * self.size).from_address(self.address)
        memory.owner = self  # type: ignore[attr-defined]
        return torch.frombuffer(memory, dtype=torch.uint8)

    def __del__(self) -> None:
        if self.block is not None:
            self.spare.append(self.block)


def check_input(plan: Plan, x: Tensor) -> None:
    fits = x.is_cpu and x.dtype in DTYPES and x.shape[1:] == plan.in_shape
    # Dropout draws in the order of memory, and torch's layers pass x's layout on to it.
    fits &= not plan.dropouts or (x.is_contiguous() and x.stride(1) == x.shape[2:].numel())
    # One value has no variance, which is the layer's to say.
    fits &= x.shape[0] > 1 or all(stage.size > stage.shape[0] for stage in plan.batch_norms)
    if not fits:
        raise Mismatch(f"the kernels planned for a contiguous batch of {plan.in_shape}")


class Job:
    """The kernels check no bounds, so every tensor that they will touch is measured here."""

    def __init__(
        self,
        plan: Plan,
        purpose: Purpose,
        samples: int,
        buffers: Mapping[int, Tensor],
        tensors: Sequence[Tensor],
        gradients: Sequence[Tensor | None] = (),
    ) -> None:
        """`buffers` are what goes in and out, such as X and Y, by base. The caller keeps them."""
        self.plan, self.program, self.dtype = plan, program_for(plan, purpose), purpose.dtype
        self.samples, self.blocks = samples, -(-samples // LANES)
        self.threads = min(torch.get_num_threads(), self.blocks)
        self.bases = array("q", [0]) * self.program.base_count
        self.bases[SAMPLES] = samples

        for first, given in (TENSORS, tensors), (self.program.gradients, gradients):
            for number, tensor in enumerate(given):
                if tensor is not None:
                    self._attach(first + number, tensor, tensor.shape == plan.shapes[number])
        self.noises, self.moments = [], []
        if purpose.forward and self.program.extras:
            self.noises = [self._empty(samples, stage.shape[0]) for stage in plan.dropouts]
            self.moments = [self._empty(2, stage.shape[0]) for stage in plan.batch_norms]
            for base, tensor in enumerate(self.noises + self.moments, self.program.first_extra):
                self.bases[base] = tensor.data_ptr()
        self.set_rows(buffers)

        self.memory: dict[int, Workspace] = {}
        for region in self.program.regions:
            base, size = region.base, region.bytes_for(self.blocks, self.threads)
            if base in buffers:  # the maps that a forward pass left
                self._attach(base, buffers[base], buffers[base].numel() == size, torch.uint8)
            else:
                self.bases[base] = self.memory.setdefault(base, Workspace(size)).address

    def set_rows(self, buffers: Mapping[int, Tensor]) -> None:
        """The tensors that have a row for each sample."""
        for base, size in self.program.row_sizes.items():
            dtype = torch.int64 if base == LABELS else self.dtype
            self._attach(base, buffers[base], buffers[base].numel() == self.samples * size, dtype)

    def _attach(
        self, base: int, tensor: Tensor, is_right_size: bool, dtype: torch.dtype | None = None
    ) -> None:
        is_right_type = tensor.dtype is (dtype or self.dtype) and tensor.is_cpu
        if not (is_right_size and is_right_type and tensor.is_contiguous()):
            given = f"{tensor.dtype} {tuple(tensor.shape)}"
            raise Mismatch(f"the kernels planned for another tensor than this one of {given}")
        self.bases[base] = tensor.data_ptr()

    def run(self) -> None:
        schedule.run(self.program.phases, self.bases, self.blocks, self.threads)

    def run_forward(self, layers: Sequence[Layer]) -> None:
        """With all else that the layers would do: draw random numbers, and track statistics."""
        for stage, noise in zip(self.plan.dropouts, self.noises, strict=True):
            if (p := layers[stage.position].p) < 1:
                bernoulli(noise, 1 - p).div_(1 - p)
            else:  # torch's dropout draws nothing if it keeps nothing
                noise.zero_()
        self.run()
        for stage, found in zip(self.plan.batch_norms, self.moments, strict=True):
            _track(layers[stage.position], *found.unbind())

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
