"""LeNet in PyTorch, with every backward pass written by hand."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from lenet import functional, models, nn
    from lenet.kernels import accelerate
    from lenet.reading import read
    from lenet.training.checkpoint import load

__all__ = ["accelerate", "functional", "load", "models", "nn", "read"]

_HOMES = {
    "accelerate": "lenet.kernels",
    "load": "lenet.training.checkpoint",
    "read": "lenet.reading",
}


def __getattr__(name: str) -> Any:
    """Import on first use, so that `lenet --help` does not wait for torch."""
    if name in _HOMES:
        return getattr(import_module(_HOMES[name]), name)
    if name in __all__:
        return import_module(f"lenet.{name}")
    raise AttributeError(f"module 'lenet' has no attribute {name!r}")
