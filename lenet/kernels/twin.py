"""The twin of a model: a second object with the very same `__dict__`, so it holds no copy.

Its class derives from the model's, and differs in `forward`. That of a Sequential walks the layers
itself. Any other is captured by torch, which takes a second or two to import.
"""

import copy
from functools import cache, wraps
from types import FunctionType, new_class
from typing import Any, TypeVar

import torch
from torch import Tensor, nn

from lenet.kernels import obstacles
from lenet.kernels.observer import Observer
from lenet.modules import StandIn, is_chain, original

Model = TypeVar("Model", bound=nn.Module)


def accelerate(model: Model) -> Model:
    """A twin of `model` that runs compiled kernels wherever they fit.

    The two have one state: whatever is done to either is done to both, but calling `model` still
    runs the plain layers. What gets fused is runs of layers in whatever `forward` computes.
    `explain` says which are, and why the rest are not.
    """
    if isinstance(model, Twin) or not obstacles.available():
        return model
    return twin_of(model, Observer(model))


def twin_of(module: Any, observer: Observer) -> Any:
    """The module itself, if it is a single layer."""
    module = original(module)
    if not has_layers(module):
        return module
    twin: Any = object.__new__(_twin_class(module.__class__))
    object.__setattr__(twin, "__dict__", module.__dict__)
    object.__setattr__(twin, "_twin_model", module)
    object.__setattr__(twin, "_twin_forward", Forward(observer))
    return twin


def has_layers(module: nn.Module) -> bool:
    """Whether it is more than one layer with its weight and bias, in code that torch can read."""
    if isinstance(module, torch.jit.ScriptModule):
        return False
    several = module._modules.keys() - {"parametrizations"} or len(module._parameters) > 2
    return bool(several) and isinstance(type(module).forward, FunctionType)


class Forward:
    def __init__(self, observer: Observer) -> None:
        self.observer = observer
        self.captured: Any = None
        self.twins: dict[nn.Module, nn.Module] = {}  # of a Sequential's layers

    def __call__(self, model: nn.Module, /, *args: Any, **kwargs: Any) -> Any:
        forward: Any = type(model).forward
        reason = obstacles.in_process()
        if not reason and model is self.observer.model:  # the twins of its layers need not ask
            reason = self.observer.find_edit()
        walks = forward is nn.Sequential.forward and obstacles.is_original(nn.Sequential, forward)
        if walks and not reason:
            return self._walk(model, *args, **kwargs)
        if reason := reason or self._obstacle(model, [*args, *kwargs.values()]):
            self.observer.uncaptured(reason)
            return forward(model, *args, **kwargs)
        if self.captured is None or not self.captured.is_current():
            from lenet.kernels.capture import Captured  # imports Dynamo

            self.captured = Captured(model, self.observer)
        try:
            return self.captured(model, *args, **kwargs)
        except Exception:
            self.captured = None  # Dynamo gives up for good on code that a wrong input has failed
            raise

    def _obstacle(self, model: nn.Module, arguments: list[Any]) -> str:
        for x in arguments:
            if isinstance(x, Tensor) and not x.is_cpu:
                return obstacles.in_input(x)
        if self.captured is None and any(map(nn.parameter.is_lazy, model.parameters())):
            return "a lazy layer has yet to be initialised"
        return "" if has_layers(model) else "there is no kernel for it"

    def _walk(self, model: Any, input: Any) -> Any:
        from lenet.kernels.runtime.runs import run_layers  # imports Numba

        values, layers = [input], _unnest(model)
        if len(self.twins) > len(layers):  # some have been replaced
            self.twins.clear()
        run_layers(self, layers, values, self.observer, self._twin)
        return values[-1]

    def _twin(self, layer: nn.Module) -> nn.Module:
        if layer not in self.twins:
            self.twins[layer] = twin_of(layer, self.observer)
        return self.twins[layer]


def _unnest(chain: Any) -> list[nn.Module]:
    """Like `nn.steps`, but a Sequential with a hook stays whole, since it has to be called."""
    layers = []
    for child in chain._modules.values():
        if isinstance(child, nn.Sequential) and is_chain(child) and not obstacles.in_module(child):
            layers += _unnest(child)
        else:
            layers.append(child)
    return layers


class Twin(StandIn):
    __slots__ = ()
    _twin_kind: Any
    _twin_forward: Forward

    def __init_subclass__(cls) -> None:
        """Keeps the model's own `__init_subclass__` from running for the twin's class."""

    def __new__(cls, *args: Any, **kwargs: Any) -> Any:
        """`type(self)(...)` in a method builds a new model."""
        return cls._twin_kind(*args, **kwargs)

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return type(self._twin_model)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        model = self._twin_model
        # A parametrization gives the model a new class, from which this twin's does not derive.
        if torch.compiler.is_compiling() or type(model) is not self._twin_kind:
            return model(*args, **kwargs)
        return super().__call__(*args, **kwargs)  # type: ignore[misc]

    def __getattr__(self, name: str) -> Any:
        return getattr(self._twin_model, name)

    def __setattr__(self, name: str, value: Any) -> None:
        setattr(self._twin_model, name, value)

    # Hooks are handed the twin, and often look it up in a dict of the model's modules.
    def __eq__(self, other: object) -> bool:
        return bool(self._twin_model == original(other))

    def __hash__(self) -> int:
        return hash(self._twin_model)

    def __reduce_ex__(self, _: object) -> tuple[Any, ...]:
        return accelerate, (self._twin_model,)

    def __copy__(self) -> Any:
        return accelerate(copy.copy(self._twin_model))

    def __deepcopy__(self, memo: dict[int, Any]) -> Any:
        return accelerate(copy.deepcopy(self._twin_model, memo))

    # torch's compilers and DataParallel take a module apart, and are given the model.
    def __prepare_scriptable__(self) -> nn.Module:
        return self._twin_model

    def compile(self, *args: Any, **kwargs: Any) -> None:
        self._twin_model.compile(*args, **kwargs)

    def _replicate_for_data_parallel(self) -> nn.Module:
        return self._twin_model._replicate_for_data_parallel()


@cache
def _twin_class(kind: Any) -> type:
    @wraps(kind.forward)
    def forward(self: Twin, *args: Any, **kwargs: Any) -> Any:
        run = kind.forward if torch.compiler.is_compiling() else self._twin_forward
        return run(self._twin_model, *args, **kwargs)

    slots = ("_twin_model", "_twin_forward")
    body = {"__slots__": slots, "__module__": __name__, "_twin_kind": kind, "forward": forward}
    return new_class(kind.__name__, (Twin, kind), exec_body=lambda ns: ns.update(body))
