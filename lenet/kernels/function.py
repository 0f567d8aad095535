"""The Function that runs a whole plan: one node in the graph, and one call into compiled code."""

import ctypes
from array import array
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from lenet.kernels import passes
from lenet.kernels.lanes import LANES
from lenet.kernels.launch import DTYPES, launch, threads_for
from lenet.kernels.plan import Plan


class Mismatch(ValueError):
    """The tensors are not the ones that the plan's sizes were worked out for."""


class Fused(torch.autograd.Function):
    # `forward` takes ctx here, unlike the plain Functions: the maps are neither inputs nor outputs.
    @staticmethod
    def forward(ctx: Any, plan: Plan, keep_maps: bool, x: Tensor, *tensors: Tensor) -> Tensor:
        if not _matches(plan, x, tensors):
            raise Mismatch(f"Fused: planned for {plan.in_shape} with parameters {plan.shapes}")
        x = x.contiguous()
        blocks = -(-len(x) // LANES)
        threads = threads_for(blocks)
        maps = x.new_empty((blocks if keep_maps else threads) * plan.maps_size * LANES)
        y = x.new_empty(len(x), *plan.out_shape)
        addresses = array("q", [t.data_ptr() for t in tensors])
        job = _job(plan, len(x), maps, addresses)
        job.x, job.y, job.keep_maps = x.data_ptr(), y.data_ptr(), keep_maps
        launch(passes.the_forward_pass, x.dtype, job, threads)
        ctx.plan = plan
        ctx.save_for_backward(maps, *tensors)
        return y

    @staticmethod
    def backward(ctx: Any, δ: Tensor) -> tuple[Tensor | None, ...]:
        if torch.is_grad_enabled():
            raise RuntimeError(
                "The compiled kernels have no second derivative: for create_graph=True, use the "
                "model itself rather than lenet.accelerate(model)"
            )
        plan: Plan = ctx.plan
        maps, *tensors = ctx.saved_tensors
        δ = δ.contiguous()
        samples = len(δ)
        blocks = -(-samples // LANES)
        threads = threads_for(blocks)
        needs_dx, *needed = ctx.needs_input_grad[2:]
        dx = δ.new_empty(samples, *plan.in_shape) if needs_dx else None
        gradients = [
            torch.empty_like(t) if n else None for t, n in zip(tensors, needed, strict=True)
        ]

        addresses = array("q", [t.data_ptr() for t in tensors])
        gradient_addresses = array("q", [_address(gradient) for gradient in gradients])
        job = _job(plan, samples, maps, addresses)
        job.δ, job.dx, job.gradients = (
            δ.data_ptr(),
            _address(dx),
            gradient_addresses.buffer_info()[0],
        )
        job.largest_map, job.scratch_size = (
            plan.largest_map,
            2 * plan.largest_map + plan.padded_size,
        )
        job.shares_size, job.table_width = plan.shares_size, plan.table_width
        scratch = δ.new_empty(threads * job.scratch_size * LANES)
        shares = δ.new_empty(blocks * plan.shares_size)
        table = δ.new_empty(samples * plan.table_width)
        job.scratch, job.shares, job.table = scratch.data_ptr(), shares.data_ptr(), table.data_ptr()
        launch(passes.the_backward_pass, δ.dtype, job, threads)
        job.piece_counter = 0
        launch(passes.the_sums_over_the_batch, δ.dtype, job, threads)
        return None, None, dx, *gradients


def _matches(plan: Plan, x: Tensor, tensors: Sequence[Tensor]) -> bool:
    dtype = x.dtype
    if not (x.is_cpu and dtype in DTYPES and x.shape[1:] == plan.in_shape and x.numel() > 0):
        return False
    return [t.shape for t in tensors] == plan.shapes and all(
        t.dtype == dtype and t.is_cpu and t.is_contiguous() for t in tensors
    )


def _job(plan: Plan, samples: int, maps: Tensor, addresses: "array[int]") -> passes.Job:
    assert plan.records is not None
    return passes.Job(
        stages=ctypes.addressof(plan.records),
        stage_count=len(plan.stages),
        samples=samples,
        tensors=addresses.buffer_info()[0],
        maps=maps.data_ptr(),
        maps_size=plan.maps_size,
    )


def _address(tensor: Tensor | None) -> int:
    return 0 if tensor is None else tensor.data_ptr()
