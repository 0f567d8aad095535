"""The Function that runs a whole plan: one node in the graph, however many layers it fuses."""

from functools import partial
from typing import Any

import torch
from torch import Tensor

from lenet.kernels.batched import for_each
from lenet.kernels.job import Job
from lenet.kernels.passes import run
from lenet.kernels.plan import Plan


class Fused(torch.autograd.Function):
    # `forward` takes ctx here, unlike the plain Functions: the maps are neither inputs nor outputs.
    @staticmethod
    def forward(ctx: Any, plan: Plan, keep_maps: bool, x: Tensor, *tensors: Tensor) -> Tensor:
        job = Job(plan, x, tensors)
        rows, y = x.contiguous(), x.new_empty(job.samples, *plan.out_shape)
        job.x, job.y = rows.data_ptr(), y.data_ptr()
        maps = job.provide_maps(keep_maps)
        run(job, x.dtype)
        if keep_maps:  # saved, not stored on ctx, so that a loss kept after backward holds none
            ctx.plan = plan
            ctx.save_for_backward(maps.as_tensor(), x, *tensors)
        return y

    @staticmethod
    def backward(ctx: Any, δ: Tensor) -> tuple[Tensor | None, ...]:
        if torch.is_grad_enabled():
            raise RuntimeError(
                "The compiled kernels have no second derivative: for create_graph=True, use the "
                "model itself rather than lenet.accelerate(model)"
            )
        backward = partial(Fused.gradients, ctx, ctx.saved_tensors)
        return None, None, *(backward(δ) if torch._C._has_storage(δ) else for_each(backward, δ))

    @staticmethod
    def gradients(ctx: Any, saved: tuple[Tensor, ...], δ: Tensor) -> tuple[Tensor | None, ...]:
        maps, x, *tensors = saved
        job = Job(ctx.plan, x, tensors)
        needs_dx, *needed = ctx.needs_input_grad[2:]
        dx = x.new_empty(x.shape) if needs_dx else None
        gradients = [
            torch.empty_like(t) if need else None for t, need in zip(tensors, needed, strict=True)
        ]
        δ = δ.contiguous()
        job.δ, job.dx = δ.data_ptr(), 0 if dx is None else dx.data_ptr()
        job.maps, job.keep_maps = maps.data_ptr(), True
        job.provide_gradients(gradients)
        run(job, x.dtype)
        return dx, *gradients
