"""The forward pass of an accelerated model: fused runs of layers, and plain ones in between."""

from typing import Any

import torch
from torch import Tensor, nn

from lenet.kernels.function import Fused
from lenet.kernels.job import Mismatch
from lenet.kernels.plan import Plan, make_plan
from lenet.nn import steps


class Accelerated:
    def __init__(self, model: nn.Sequential) -> None:
        self.model = model
        self.modules: list[nn.Module] = []
        self.layers: list[nn.Module] = []
        self.plans: dict[tuple[int, torch.Size], Plan | None] = {}

    def forward(self, x: Tensor) -> Tensor:
        if not _ordinary(x) or self._hooked():
            return nn.Sequential.forward(self.model, x)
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

    def _hooked(self) -> bool:
        """Whether a layer has a hook, which fusing would skip. Also notices replaced layers."""
        modules: list[Any] = list(self.model._modules.values())
        for module in modules:  # a walk that is several times faster than `modules()`
            modules += module._modules.values()
        if modules != self.modules:
            self.modules, self.layers, self.plans = modules, steps(self.model), {}
        return any(
            m._forward_hooks or m._forward_pre_hooks or m._backward_hooks or m._backward_pre_hooks
            for m in modules
        )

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
