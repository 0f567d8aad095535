"""Handling any Module: looking into it, and running it without changing it."""

import copy
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor, nn

from lenet.generators import keeping_generators


class StandIn:
    """A second object with the state of a model, such as the twin that `accelerate` makes."""

    __slots__ = ()
    _twin_model: Any


def original(thing: Any) -> Any:
    """The model of a twin. Anything else is returned as it is."""
    return thing._twin_model if isinstance(thing, StandIn) else thing


@contextmanager
def restoring(model: nn.Module, device: torch.device) -> Iterator[None]:
    """The model runs on copies of its tensors. Its attributes and the generators are restored."""
    modules = [original(module) for module in model.modules()]
    classes = [type(module) for module in modules]  # a lazy layer changes its class
    attributes = [vars(module) for module in modules]
    values = [value for own in attributes for value in own.values()]
    dicts = [(d, dict(d)) for d in attributes + values if isinstance(d, dict)]
    lists = [(items, list(items)) for items in values if isinstance(items, list)]
    try:
        copies: dict[int, Any] = {}
        with torch.inference_mode(False):
            for holder, before in dicts:
                for name, value in before.items():
                    if isinstance(value, Tensor) and value.is_leaf:
                        holder[name] = copy.deepcopy(value, copies)
        with keeping_generators(device):
            yield
    finally:
        for module, kind in zip(modules, classes, strict=True):
            module.__class__ = kind
        for holder, before in dicts:
            holder.clear()
            holder.update(before)
        for items, elements in lists:
            items[:] = elements


def has_hooks(module: nn.Module) -> bool:
    forward = module._forward_hooks or module._forward_pre_hooks
    return bool(forward or module._backward_hooks or module._backward_pre_hooks)


def has_gradient_hooks(tensor: Tensor) -> bool:
    """Only autograd's own backward pass calls those."""
    return bool(tensor._backward_hooks or tensor._post_accumulate_grad_hooks)


def tensors_in(nest: object) -> Iterator[Tensor]:
    """Of any nest of tuples, lists and dicts, in order."""
    if isinstance(nest, Tensor):
        yield nest
    elif isinstance(nest, tuple | list | dict):
        for part in nest.values() if isinstance(nest, dict) else nest:
            yield from tensors_in(part)


def is_chain(module: nn.Module) -> bool:
    """Whether the module is a Sequential that only passes its input from child to child."""
    kind = module.__class__
    return (
        isinstance(module, nn.Sequential)
        and kind.forward is nn.Sequential.forward
        and kind.__call__ is nn.Module.__call__
        and "forward" not in module.__dict__
    )


def steps(module: nn.Module) -> list[nn.Module]:
    """The modules that a nest of Sequentials runs, in order."""
    if not is_chain(module):
        return [module]
    assert isinstance(module, nn.Sequential)
    return [step for child in module for step in steps(child)]


def has_state(thing: Any) -> bool:
    return hasattr(thing, "state_dict") and not isinstance(thing, type)
