"""The forward pass of an accelerated model: fused runs of layers, and plain ones in between."""

from typing import Any

import torch
from torch import Tensor, nn

from lenet.kernels.function import Fused
from lenet.kernels.job import Mismatch
from lenet.kernels.plan import Plan, make_plan
from lenet.nn import steps

_SETTINGS = ("stride", "padding", "kernel_size", "copies", "start_dim", "end_dim")


class Accelerated:
    def __init__(self, model: nn.Sequential) -> None:
        self.model = model
        self.seen: object = None
        self.layers: list[nn.Module] = []
        self.plans: dict[tuple[int, torch.Size], Plan | None] = {}

    def forward(self, x: Tensor) -> Tensor:
        if not _ordinary(x) or _hooked(parts := self._parts()):
            return nn.Sequential.forward(self.model, x)
        self._follow_edits(parts)
        position = 0
        while position < len(self.layers):
            key = (position, x.shape[1:])
            if key not in self.plans:
                self.plans[key] = make_plan(self.layers[position:], x.shape[1:])
            if plan := self.plans[key]:
                tensors = [getattr(layer, name) for layer, name in plan.tensors]
                try:
                    x = Fused.apply(plan, torch.is_grad_enabled(), x, *tensors)
                    position += plan.length
                    continue
                except Mismatch:
                    pass  # the plain layer can run it, or say what is wrong
            x = self.layers[position](x)
            position += 1
        return x

    def _parts(self) -> list[nn.Module]:
        """A walk that is several times faster than `modules()`."""
        parts: list[Any] = list(self.model._modules.values())
        for part in parts:
            parts += [child for child in part._modules.values() if child is not None]
        return parts

    def _follow_edits(self, parts: list[nn.Module]) -> None:
        """Plan afresh if a layer has been replaced or changed."""
        seen = parts, [_settings(layer) for layer in self.layers]
        if seen != self.seen:
            self.layers, self.plans = steps(self.model), {}
            self.seen = parts, [_settings(layer) for layer in self.layers]

    def __reduce__(self) -> tuple[Any, ...]:
        # Plans hold addresses, so a copy makes its own.
        return Accelerated, (self.model,)


def _ordinary(x: Tensor) -> bool:
    """Whether x is plain numbers in this process's memory, and nothing is watching what we do."""
    return not (
        torch.compiler.is_compiling()
        or type(x) is not Tensor
        or not x.is_cpu
        or x.dim() < 2
        or x.numel() == 0
        or torch.is_autocast_enabled("cpu")
        or torch.jit.is_tracing()
        or torch._C._are_functorch_transforms_active()
    )


def _hooked(parts: list[nn.Module]) -> bool:
    """Whether there is a hook, which fusing would skip."""
    return bool(nn.modules.module._has_any_global_hook()) or any(
        m._forward_hooks or m._forward_pre_hooks or m._backward_hooks or m._backward_pre_hooks
        for m in parts
    )


def _settings(layer: nn.Module) -> tuple[object, ...]:
    """All that a plan depends on, besides the shapes that each job checks."""
    table, bias = layer._buffers.get("table"), layer._parameters.get("bias")
    return *map(vars(layer).get, _SETTINGS), bias is None, table is None or table.tolist()
