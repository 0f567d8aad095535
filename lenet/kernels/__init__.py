"""Compiled CPU versions of the layers. `lenet.functional` defines what they must compute.

accelerated.py   stands in for a model's forward pass, and decides what to fuse
plan.py          turns a run of layers into a table of stages, checking every shape
function.py      the autograd Function that runs a plan
direct.py        the trainer's way to run one: with the loss, and without autograd
job.py           what either hands to the compiled code
passes.py        the forward and backward walks over the stages, a block of samples at a time
convolution.py, pooling.py, dense.py, activations.py, losses.py    the stages
warp.py, adamw.py    the rest of a training step
lanes.py, layout.py, memory.py, workspace.py, launch.py, clock.py    SIMD, memory and threads
"""

import copy
from functools import cache
from importlib import import_module
from typing import TypeVar

from torch import nn

from lenet.nn import steps

Model = TypeVar("Model", bound=nn.Module)


@cache
def available() -> bool:
    """Whether Numba can be imported, and is allowed to compile."""
    try:
        return not import_module("numba").config.DISABLE_JIT
    except ImportError:
        return False


def accelerate(model: Model) -> Model:
    """A twin of `model` that shares its parameters and runs compiled kernels wherever they fit.

    What gets fused is layers that follow each other in a `Sequential`, at any depth of the model.
    The plain layers still run wherever the kernels do not apply: without Numba, on a GPU, under
    autocast, `torch.func` or the compiler, and when a layer has a hook.
    """
    if not available() or not any(isinstance(part, nn.Sequential) for part in model.modules()):
        return model
    from lenet.kernels.accelerated import Accelerated

    twin = copy.copy(model)
    if isinstance(model, nn.Sequential) and steps(model) != [model]:
        twin.forward = Accelerated(model).forward  # type: ignore[method-assign]
    else:
        twin._modules = {
            name: None if child is None else accelerate(child)
            for name, child in model._modules.items()
        }
    return twin
