"""The Function that runs a whole plan: one node in the graph, however many layers it fuses."""

import sys
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from functools import partial
from typing import Any

import torch
from torch import Tensor

from lenet.kernels.obstacles import NoSecondDerivative
from lenet.kernels.planning.layer import Layer
from lenet.kernels.planning.plan import Plan
from lenet.kernels.runtime.job import Job, check_input
from lenet.kernels.runtime.program import DX, MAPS, Δ, Purpose, X, Y


class Fused(torch.autograd.Function):
    # `forward` takes ctx here, unlike the plain Functions: the maps are neither inputs nor outputs.
    @staticmethod
    def forward(
        ctx: Any, plan: Plan, layers: Sequence[Layer], x: Tensor, *tensors: Tensor
    ) -> Tensor:
        """Without a ctx, nothing is kept for a backward pass."""
        check_input(plan, x)
        x, y = x.contiguous(), x.new_empty(x.shape[0], *plan.out_shape)
        purpose = Purpose(x.dtype, True, None, ctx is not None)
        job = Job(plan, purpose, x.shape[0], {X: x, Y: y}, tensors)
        job.run_forward(layers)
        if ctx is not None:  # saved, so that a loss that is kept after backward holds no maps
            ctx.plan = plan
            ctx.save_for_backward(job.memory[MAPS].as_tensor(), *tensors)
        return y

    @staticmethod
    def backward(ctx: Any, δ: Tensor) -> tuple[Tensor | None, ...]:
        if torch.is_grad_enabled():
            raise NoSecondDerivative(
                "The compiled kernels have no second derivative: for create_graph=True, use the "
                "model itself rather than lenet.accelerate(model), or train with plain=True"
            )
        # A captured `forward` may call autograd, and Dynamo would then read its way in here.
        gradients = _unseen_by_dynamo if "torch._dynamo" in sys.modules else Fused.gradients
        backward = partial(gradients, ctx, ctx.saved_tensors)
        return None, None, *(backward(δ) if torch._C._has_storage(δ) else _for_each(backward, δ))

    @staticmethod
    def gradients(ctx: Any, saved: tuple[Tensor, ...], δ: Tensor) -> tuple[Tensor | None, ...]:
        plan, (maps, *tensors), wanted = ctx.plan, saved, ctx.needs_input_grad[2:]
        dx = δ.new_empty(δ.shape[0], *plan.in_shape) if wanted[0] else None
        pairs = zip(tensors, wanted[1:], strict=True)
        gradients = [torch.empty_like(t) if want else None for t, want in pairs]
        buffers: dict[int, Any] = {Δ: δ.contiguous(), MAPS: maps, DX: dx}
        Job(plan, Purpose(δ.dtype, False, wanted), δ.shape[0], buffers, tensors, gradients).run()
        return dx, *gradients


_unseen_by_dynamo = torch._disable_dynamo(Fused.gradients)  # imports Dynamo when it is called

_work: ContextVar[Callable[[Tensor], Tensor]] = ContextVar("work")
_library = torch.library.Library("lenet", "FRAGMENT")
_library.define("for_each(Tensor gradient) -> Tensor")
_library.impl("for_each", lambda δ: _work.get()(δ), "CPU")


def _for_each(
    backward: Callable[[Tensor], Sequence[Tensor | None]], δ: Tensor
) -> list[Tensor | None]:
    """A backward pass for many δ at once, as `jacobian(vectorize=True)` asks for.

    Such a δ has no memory that a kernel could read. But given an operator with no rule for batches,
    both of torch's vmaps call it once for each ordinary tensor in the batch.
    """
    shapes: list[torch.Size | None] = []

    def flat(one: Tensor) -> Tensor:
        gradients = backward(one)
        shapes[:] = [None if g is None else g.shape for g in gradients]
        return torch.cat([g.flatten() for g in gradients if g is not None])

    token = _work.set(flat)
    try:
        joined = torch.ops.lenet.for_each(δ)
    finally:
        _work.reset(token)
    parts = iter(joined.split([shape.numel() for shape in shapes if shape is not None]))
    return [None if shape is None else next(parts).reshape(shape) for shape in shapes]
