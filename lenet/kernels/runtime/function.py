"""The Function that runs a whole plan: one node in the graph, however many layers it fuses."""

import copy
import sys
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch._functorch.pyfunctorch import temporarily_clear_interpreter_stack

from lenet import shipped
from lenet.kernels.native.lanes import LANES
from lenet.kernels.obstacles import NoSecondDerivative
from lenet.kernels.planning.layer import Layer, inputs, reads
from lenet.kernels.planning.plan import Plan
from lenet.kernels.runtime.job import Job, check_input
from lenet.kernels.runtime.program import DX, MAPS, Δ, Purpose, X, Y

_VMAP_MODE = torch._C.DispatchKeySet(torch._C._parse_dispatch_key("VmapMode"))  # type: ignore[arg-type]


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
        generator_state = torch.get_rng_state() if plan.dropouts else None
        job.run_forward(layers)
        if ctx is not None:  # saved, so that a loss that is kept after backward holds no maps
            ctx.plan, ctx.layers, ctx.generator_state = plan, layers, generator_state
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
        backward = _unseen_by_dynamo if "torch._dynamo" in sys.modules else _backward
        return None, None, *backward(ctx, δ)


def _backward(ctx: Any, δ: Tensor) -> list[Tensor | None]:
    plan, (maps, *tensors), wanted = ctx.plan, ctx.saved_tensors, ctx.needs_input_grad[2:]
    # Many δ at once, as `jacobian(vectorize=True)` sends, have no memory that a kernel could read.
    if shipped.intact() and torch._C._has_storage(δ):
        dx = δ.new_empty(δ.shape[0], *plan.in_shape) if wanted[0] else None
        pairs = zip(tensors, wanted[1:], strict=True)
        gradients = [torch.empty_like(t) if want else None for t, want in pairs]
        buffers: dict[int, Any] = {Δ: δ.contiguous(), MAPS: maps, DX: dx}
        Job(plan, Purpose(δ.dtype, False, wanted), δ.shape[0], buffers, tensors, gradients).run()
        return [dx, *gradients]

    # The layers repeat the forward pass, outside any vmap, so that their own backward can run.
    with (
        temporarily_clear_interpreter_stack(),
        torch._C._ExcludeDispatchKeyGuard(_VMAP_MODE),
        torch.random.fork_rng(devices=[]),
        torch.enable_grad(),
    ):
        # Each block's maps begin with its part of x, a sample in each lane.
        blocks = maps.view(δ.dtype).view(-(-len(δ) // LANES), -1, LANES)[:, : plan.stages[0].size]
        x = blocks.mT.reshape(-1, *plan.in_shape)[: len(δ)].contiguous()
        leaves = [t.detach().requires_grad_(w) for t, w in zip([x, *tensors], wanted, strict=True)]
        if plan.dropouts:
            torch.set_rng_state(ctx.generator_state)
        y = run_plainly(copies_with(plan, ctx.layers, leaves[1:]), leaves[0])
    sources = [leaf for leaf in leaves if leaf.requires_grad]
    found = iter(torch.autograd.grad(y, sources, δ, allow_unused=True))
    return [next(found) if want else None for want in wanted]


_unseen_by_dynamo = torch._disable_dynamo(_backward)  # imports Dynamo when it is called


def copies_with(plan: Plan, layers: Sequence[Layer], tensors: Sequence[Tensor]) -> list[Layer]:
    """The layers in the plan's mode, with these tensors and with statistics that may be spoilt."""
    copies = [copy.copy(layer) for layer in layers]
    training = {stage.position for stage in (*plan.dropouts, *plan.batch_norms)}
    for position, layer in enumerate(copies):
        layer.training = position in training
        for name in ("running_mean", "running_var", "num_batches_tracked"):
            if (statistic := getattr(layer, name, None)) is not None:
                vars(layer)[name] = torch.ones_like(statistic)
    for (position, name), tensor in zip(plan.tensors, tensors, strict=True):
        vars(copies[position])[name] = tensor
    return copies


def run_plainly(layers: Sequence[Layer], x: Tensor) -> Tensor:
    values = [x] * reads(layers[0])[0]
    for layer in layers:  # on clones, since it may work in place
        values.append(layer.forward(*map(Tensor.clone, inputs(layer, values))))
    return values[-1]
