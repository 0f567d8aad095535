"""Making a network: afresh from its name or FILE.py:Class, or again from its layers as plain data.

A blueprint is {"type": ..., "arguments": {...}, "children": {name: blueprint}}. Only the classes in
the tables here are ever built, so a blueprint cannot make anything be imported or run.
"""

import inspect
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import Module, Sequential

from lenet import nn
from lenet.errors import LenetError, one_line
from lenet.models import NETWORKS, Network
from lenet.models.hmax import C1, C2, S1, S2
from lenet.models.neocognitron import CCells, SCells
from lenet.models.readout import Whitening
from lenet.user_code import existing, importable, last_line, run_file
from lenet.wording import setting

Blueprint = dict[str, Any]
OWN = "own."  # begins the name by which a checkpoint records a class or a function of the user's

TORCH_LAYERS = """
    Linear Conv1d Conv2d ConvTranspose2d Flatten Unflatten Identity Upsample PixelUnshuffle
    MaxPool1d MaxPool2d AvgPool1d AvgPool2d LPPool2d AdaptiveMaxPool2d AdaptiveAvgPool2d
    ZeroPad2d ConstantPad2d ReflectionPad2d ReplicationPad2d
    BatchNorm1d BatchNorm2d InstanceNorm2d GroupNorm LayerNorm RMSNorm LocalResponseNorm
    Dropout Dropout1d Dropout2d AlphaDropout
    ReLU ReLU6 LeakyReLU PReLU RReLU ELU SELU CELU GELU SiLU Mish Softplus Softsign GLU
    Sigmoid Tanh Hardtanh Hardsigmoid Hardswish LogSigmoid Softmax LogSoftmax
"""
TYPES: dict[str, Any] = {
    **{name: getattr(nn, name) for name in nn.__all__ if inspect.isclass(getattr(nn, name))},
    **{layer.__name__: layer for layer in (SCells, CCells, S1, C1, S2, C2, Whitening)},
    **{f"torch.{name}": getattr(torch.nn, name) for name in TORCH_LAYERS.split()},
    "torch.Sequential": Sequential,
    **NETWORKS,
}
VARIABLE = (inspect.Parameter.VAR_POSITIONAL, inspect.Parameter.VAR_KEYWORD)
NAMES = {kind: name for name, kind in TYPES.items()}


class NeedsCode(Exception):
    """The blueprint holds a class that is not in the tables. The message is its name."""


def blueprint_of(layer: Module) -> Blueprint:
    known = type(layer) in NAMES
    return {
        "type": NAMES[type(layer)] if known else OWN + type(layer).__name__,
        "arguments": _arguments(layer) if known else {},
        "children": {n: blueprint_of(c) for n, c in layer._modules.items() if c is not None},
    }


def build(blueprint: Blueprint) -> Module:
    if blueprint["type"] not in TYPES:
        raise NeedsCode(blueprint["type"].removeprefix(OWN))
    layer = TYPES[blueprint["type"]](**blueprint["arguments"])
    layer._modules = {name: build(child) for name, child in blueprint["children"].items()}
    return layer


def difference(saved: Blueprint, given: Blueprint, path: str = "") -> str | None:
    """The first layer in which two networks differ, in words."""
    ours, theirs = _signature(saved), _signature(given)
    if ours != theirs:
        return f"{path or 'the network'} was {ours}, and is {theirs}"
    names = [list(blueprint["children"]) for blueprint in (saved, given)]
    if names[0] != names[1]:
        ours, theirs = (", ".join(some) for some in names)
        return f"{path or 'the network'} had the layers {ours}, and has {theirs}"
    found = (
        difference(child, given["children"][name], f"{path}.{name}".lstrip("."))
        for name, child in saved["children"].items()
    )
    return next(filter(None, found), None)


def outline(blueprint: Blueprint) -> Blueprint:
    """Only the kinds of the layers, without their sizes and other arguments."""
    children = {name: outline(child) for name, child in blueprint["children"].items()}
    kind = {name: value for name, value in blueprint["arguments"].items() if name == "pooling"}
    return {"type": blueprint["type"], "arguments": kind, "children": children}


def without_numpy(value: Any) -> Any:
    """With Python's numbers and strings for NumPy's, which a checkpoint cannot hold."""
    if isinstance(value, dict):
        return {name: without_numpy(entry) for name, entry in value.items()}
    if isinstance(value, tuple | list):
        return (list if isinstance(value, list) else tuple)(map(without_numpy, value))
    return value.item() if isinstance(value, np.generic) else value


def _arguments(layer: Module) -> dict[str, Any]:
    """A layer keeps each argument of its constructor as the attribute of the same name.

    Defaults are left out, so that a torch with fewer options can build the layer too.
    """
    if isinstance(layer, Network):
        return without_numpy({"classes": list(layer.classes), **layer.options})
    arguments = {}
    for name, parameter in inspect.signature(type(layer)).parameters.items():
        value = without_numpy(getattr(layer, name, parameter.default))
        if name == "bias" and value is not parameter.default:
            value = value is not None
        if isinstance(value, Tensor):
            arguments[name] = value.detach().to("cpu", copy=True)
        elif value != parameter.default and _is_plain(value):
            arguments[name] = value
    return arguments


def _is_plain(value: object) -> bool:
    if isinstance(value, tuple | list):
        return all(map(_is_plain, value))
    return value is None or type(value) in (bool, int, float, str)


def _signature(blueprint: Blueprint) -> str:
    """Without what loading overwrites: a Network's classes, and tensors that are weights."""
    arguments = {} if blueprint["type"] in NETWORKS else blueprint["arguments"]
    shown = (f"{name}={v!r}" for name, v in arguments.items() if not isinstance(v, Tensor))
    return f"{blueprint['type'].removeprefix(OWN)}({', '.join(shown)})"


def construct(model: str, classes: Sequence[str], options: dict[str, Any]) -> Module:
    """`options` go to the constructor, and so do the classes if a Network's takes them."""
    file, _, name = model.rpartition(":")
    try:
        maker = NETWORKS[model] if model in NETWORKS else _defined_in(file, name)
        options = {"classes": classes, **options} if _takes_classes(maker) else options
        _require_arguments(maker, model, options)
        made = maker(**options)
    except LenetError:
        raise
    except Exception as error:  # the user's file may raise anything
        line = last_line(error, str(Path(file).resolve()))
        remedy = "mend that line" if line else f"check it, and {setting('options')}"
        where = f"{file}, line {line}" if line else model
        raise LenetError(f"cannot make the model: {where}: {one_line(error)}; {remedy}") from error
    if not isinstance(made, Module):
        raise LenetError(f"{model} makes a {type(made).__name__}; name a subclass of nn.Module")
    return made


def _require_arguments(maker: Any, model: str, options: dict[str, Any]) -> None:
    for name, p in inspect.signature(maker).parameters.items():
        if p.default is p.empty and p.kind not in VARIABLE and name not in options:
            raise LenetError(
                f"{model} needs the argument {name}; give a number or text as "
                f"{setting(f'options.{name}')}, or else write a function that builds the model, "
                "and name that after the colon"
            )


def _takes_classes(maker: Any) -> bool:
    if not (isinstance(maker, type) and issubclass(maker, Network)):
        return False
    parameters = inspect.signature(maker).parameters.values()
    return any(p.name == "classes" or p.kind is p.VAR_KEYWORD for p in parameters)


def _defined_in(file: str, name: str) -> Any:
    if not (file.endswith(".py") and name.isidentifier()):
        asked = f"{file}:{name}".lstrip(":")
        raise LenetError(
            f"there is no model {asked!r}; write FILE.py:Class, or one of {', '.join(NETWORKS)}"
        )
    path = existing(Path(file), name).resolve()
    found = run_file(path, importable(path)).get(name)
    if not callable(found):
        raise LenetError(f"{file} defines no class {name}; check the name after the colon")
    return (lambda: found) if isinstance(found, Module) else found
