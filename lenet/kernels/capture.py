"""Running a Module's own `forward` under Dynamo, so that it behaves as it does without."""

import copy
import logging
from collections.abc import Callable
from functools import wraps
from types import FunctionType
from typing import Any
from unittest.mock import patch

import torch
import torch._dynamo
from torch import nn
from torch._dynamo import convert_frame, eval_frame, utils
from torch._dynamo.exc import Unsupported
from torch._dynamo.variables import RandomVariable, UserDefinedObjectVariable

from lenet.kernels import graph
from lenet.kernels.observer import Observer

# How many calls of one twin may capture a graph. Modes and batch sizes take up to about ten.
MOST_CAPTURES = 16

_SETTINGS = {
    "skip_nnmodule_hook_guards": False,  # a hook that is added later must run
    "allow_unspec_int_on_nn_module": True,  # a counter is no reason to capture again
    "trace_numpy": False,  # NumPy keeps its own arithmetic and random numbers
    "suppress_errors": True,  # what cannot be captured runs as it is, and raises what it raises
    # Dynamo's limits are for each piece of code, which would make models spend each other's.
    "recompile_limit": 1 << 20,
    "accumulated_recompile_limit": 1 << 20,
}

# What Dynamo cannot capture is no fault here, and its tracebacks would bury the model's own.
for _name in ("_dynamo.convert_frame", "_dynamo.variables.tensor", "_subclasses.fake_tensor"):
    logging.getLogger(f"torch.{_name}").addFilter(lambda _: graph.current.get(None) is None)


class Captured:
    def __init__(self, model: nn.Module, observer: Observer) -> None:
        forward: Any = type(model).forward
        # Dynamo remembers its graphs and its failures on the code, so each twin has a copy.
        code, scope = forward.__code__.replace(), forward.__globals__
        self.forward = FunctionType(code, scope, None, forward.__defaults__, forward.__closure__)
        self.forward.__kwdefaults__ = copy.copy(forward.__kwdefaults__)
        self.run: Callable[..., Any] = _dynamo(self.forward)
        self.observer, self.captures, self.methods = observer, 0, _methods_in(model)

    def is_current(self) -> bool:
        """Dynamo does not notice when a class is given other methods."""
        return all(_methods(kind) == methods for kind, methods in self.methods.items())

    def __call__(self, model: nn.Module, *args: Any, **kwargs: Any) -> Any:
        before = utils.counters["frames"]["total"]
        token = graph.current.set(self.observer)
        try:
            return self.run(model, *args, **kwargs)
        finally:
            graph.current.reset(token)
            if utils.counters["frames"]["total"] != before:
                self._count(model)

    def _count(self, model: nn.Module) -> None:
        self.captures += 1
        self.methods |= _methods_in(model)
        if self.captures == MOST_CAPTURES:
            self.run = torch._dynamo.run(self.forward)
            self.observer.say(
                f"{type(model).__name__}.forward depends on Python values that keep changing, "
                "so the plain layers run for any new ones."
            )


def _methods_in(model: nn.Module) -> dict[type, list[object]]:
    kinds = {kind for module in model.modules() for kind in type(module).__mro__}
    return {kind: _methods(kind) for kind in kinds - {nn.Module, object}}


def _methods(kind: type) -> list[object]:
    """With their code, which a notebook's autoreload replaces in place."""
    return [(f, getattr(f, "__code__", None)) for f in vars(kind).values() if callable(f)]


def _backend(module: torch.fx.GraphModule, inputs: Any) -> Callable[..., Any]:
    if any("activation_checkpoint" in str(node.target) for node in module.graph.nodes):
        # The code then runs as it is. In a graph, a normalisation inside would fail on backward.
        raise NotImplementedError("activation checkpointing")
    return graph.fuse_graph(module)


def _refuse(*_: Any, **__: Any) -> None:
    raise Unsupported("a generator of Python's")


def _configured(capture_frame: Callable[..., Any]) -> Callable[..., Any]:
    """Dynamo's settings and classes belong to the whole process. They are changed only while one
    frame is captured, under Dynamo's own lock, so no two changes can overlap."""

    @wraps(capture_frame)
    def capture(*args: Any, **kwargs: Any) -> Any:
        with (
            convert_frame.compile_lock,
            torch._dynamo.config.patch(_SETTINGS),
            # Dynamo would draw Python's random numbers once and for all, or ahead of their turn.
            # If it knows no generator, it ends the graph and leaves each draw to Python.
            patch.object(RandomVariable, "__init__", _refuse),
            patch.object(RandomVariable, "is_supported_random_obj", lambda _: False),
            patch.object(UserDefinedObjectVariable, "is_supported_random", lambda _: False),
            patch.object(utils, "warn_once"),  # about each builtin that it does not know
        ):
            return capture_frame(*args, **kwargs)

    return capture


# The patcher would turn off the argument checks of torch.distributions for good.
with patch.object(eval_frame.TorchPatcher, "patch"):
    _dynamo: Any = torch._dynamo.optimize(_backend)
if hasattr(_dynamo, "callback"):  # unless TORCHDYNAMO_DISABLE is set
    _dynamo.callback = _configured(_dynamo.callback)
