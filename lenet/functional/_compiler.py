"""Keeps our backward passes under `torch.compile`.

Inside `torch.func.grad` or `vmap`, the compiler's front end can inline a Function's forward and
differentiate that instead, silently. `allow_in_graph` stops it. As a decorator it would import the
compiler, which takes over a second, so it is applied when the compiler first meets a layer.
"""

import torch


def keep_our_backward() -> None:
    for function in torch.autograd.Function.__subclasses__():
        if function.__module__.startswith("lenet.functional."):
            torch.compiler.allow_in_graph(function)


# Run it rather than trace it: `torch.compiler.assume_constant_result`, again without the import.
keep_our_backward._dynamo_marked_constant = True  # type: ignore[attr-defined]
