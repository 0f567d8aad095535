"""The state of a loss or a callback that has no `state_dict`: its attributes that have changed."""

import pickle
from collections import OrderedDict
from collections.abc import Collection
from contextlib import suppress
from numbers import Number
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import Module
from torch.utils._pytree import tree_map_only

from lenet.models.checkpoint import PLAIN
from lenet.modules import has_state, tensors_in


def snapshot(thing: Any) -> dict[str, bytes]:
    """To tell later which attributes have changed. These bytes are never loaded."""
    found = {}
    for name, value in ({} if has_state(thing) else getattr(thing, "__dict__", {})).items():
        state = value.state_dict() if has_state(value) else value
        if isinstance(state, Collection | Number | Tensor | None):
            with suppress(pickle.PicklingError, TypeError, AttributeError):
                found[name] = pickle.dumps(tree_map_only(Tensor, _content, state))
    return found


def changes_of(thing: Any, before: dict[str, bytes], network: Module) -> dict[str, Any]:
    """Plain values, the state dicts of parts such as a scheduler, and the names of the rest."""
    changes: dict[str, Any] = {"values": {}, "parts": {}, "lost": []}
    weights = {_memory(t) for t in (*network.parameters(), *network.buffers())}
    for name in (name for name, now in snapshot(thing).items() if now != before.get(name)):
        value = getattr(thing, name)
        state = value.state_dict() if has_state(value) else value
        shared = [_memory(t) in weights for t in tensors_in(state)]
        if shared and all(shared):
            continue  # it refers to the model, which is restored in place
        if has_state(value):
            changes["parts"][name] = state
        elif _is_plain(value) and not any(shared):
            changes["values"][name] = value
        else:
            changes["lost"].append(name)
    return changes


def change_back(thing: Any, changes: dict[str, Any]) -> list[str]:
    """Returns the attributes that it could not."""
    for name, value in changes["values"].items():
        setattr(thing, name, value)
    missing = [name for name in changes["parts"] if not has_state(getattr(thing, name, None))]
    for name, state in changes["parts"].items():
        if name not in missing:
            getattr(thing, name).load_state_dict(state)
    return changes["lost"] + missing


def _is_plain(value: Any) -> bool:
    """Whether a copy from a checkpoint would serve in its place."""
    if type(value) in (dict, OrderedDict):
        return all(not torch.is_tensor(k) and _is_plain((k, v)) for k, v in value.items())
    if type(value) in (list, tuple, set):
        return all(map(_is_plain, value))
    if type(value) is Tensor:
        return not value.requires_grad
    return type(value) in PLAIN or isinstance(value, np.number)


def _content(tensor: Tensor) -> object:
    """The same on any device."""
    values = tensor.detach().to_dense().cpu().reshape(-1).contiguous()
    return tensor.shape, tensor.dtype, values.view(torch.uint8).numpy().tobytes()


def _memory(tensor: Tensor) -> int:
    return tensor.untyped_storage().data_ptr()
