"""What our Modules share: each argument of the constructor is an attribute of the same name."""

import inspect

import torch
from torch import Tensor, nn


class Layer(nn.Module):
    def __init__(self) -> None:  # so that a layer without arguments shows none in its signature
        super().__init__()

    def extra_repr(self) -> str:
        """The arguments that the constructor needs, then those that differ from its defaults."""
        shown = []
        for name, parameter in inspect.signature(type(self)).parameters.items():
            if not hasattr(self, name):  # an argument of a user's subclass
                continue
            value, default = getattr(self, name), parameter.default
            value = value is not None if name == "bias" else value
            if isinstance(value, Tensor):
                shown.append(f"{name}={'x'.join(map(str, value.shape))}")
            elif value not in (default, (default, default)):
                shown.append(f"{name}={value!a}")
        return ", ".join(shown)

    def _only_defaults(self, **given: object) -> None:
        """Refuse torch's arguments that we do not implement. The class holds their one value."""
        name = type(self).__name__
        for argument, value in given.items():
            if value != getattr(self, argument):
                raise ValueError(
                    f"{name}: {argument}={value!r} is not implemented; "
                    f"leave it out, or use torch.nn.{name}"
                )


def uniform(shape: tuple[int, ...], fan_in: int | Tensor) -> nn.Parameter:
    """Uniform in ±1/√fan_in, which keeps weighted sums in the steep part of an activation."""
    return nn.Parameter(torch.empty(shape).uniform_(-1, 1) / fan_in**0.5)
