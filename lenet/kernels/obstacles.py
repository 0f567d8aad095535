"""What keeps the kernels away from layers that they cover. Each answer is a reason, or ""."""

from functools import cache
from importlib import import_module

import torch
from torch import Tensor, nn
from torch.autograd import forward_ad

from lenet.modules import has_hooks


class NoSecondDerivative(RuntimeError):
    """The one obstacle that shows only in the backward pass."""


@cache
def available() -> bool:
    """Whether Numba can be imported, and is allowed to compile."""
    try:
        return not import_module("numba").config.DISABLE_JIT
    except ImportError:
        return False


def in_process() -> str:
    """Something is watching or changing torch's operations, and would not see the kernels."""
    if torch.compiler.is_compiling() or torch.jit.is_tracing():
        return "it is being compiled or traced"
    if torch.is_autocast_enabled("cpu"):
        return "autocast is on"
    if torch._C._are_functorch_transforms_active() or forward_ad._current_level >= 0:
        return "torch.func or forward-mode differentiation is active"
    if torch._C._len_torch_dispatch_stack():
        return "a dispatch mode is active"
    if nn.modules.module._has_any_global_hook():
        return "there is a global hook"
    return ""


def in_input(x: object) -> str:
    if type(x) not in (Tensor, nn.Parameter):
        return "its input is not a plain tensor"
    assert isinstance(x, Tensor)
    if not x.is_cpu:
        return f"its input is on {x.device}, and the kernels run on no GPU or other device"
    if x.dtype not in (torch.float32, torch.float64):
        return f"its input is {x.dtype}"
    if not torch._C._has_storage(x) or x.is_nested or x.dim() < 2 or x.numel() == 0:
        return "its input is not a dense batch of samples"
    return ""


def in_module(module: nn.Module) -> str:
    """Calling the module runs code that fusing would skip."""
    if has_hooks(module):
        return "it has a hook"
    kind: type = module.__class__
    if "forward" in module.__dict__ or not is_original(kind, getattr(kind, "forward", None)):
        return "its forward is replaced"
    return ""


@cache
def is_original(kind: type, forward: object) -> bool:
    """False if a class of torch's has been given this `forward`. `shipped` answers for ours."""
    owner = next(base for base in kind.__mro__ if "forward" in vars(base))
    if owner is nn.Module or not owner.__module__.startswith("torch.nn."):
        return True
    home = getattr(forward, "__globals__", {}).get("__name__"), getattr(forward, "__qualname__", "")
    return home == (owner.__module__, f"{owner.__qualname__}.forward")
