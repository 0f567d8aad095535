"""LeNet in PyTorch, with every backward pass written by hand."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from lenet import checking, exercises, functional, models, nn
    from lenet.checking import gradcheck
    from lenet.data.distortion import Distortion
    from lenet.data.retina import present
    from lenet.data.sources import open_dataset
    from lenet.errors import LenetError
    from lenet.export import export_onnx, exported_program
    from lenet.kernels import accelerate, explain
    from lenet.models.checkpoint import load
    from lenet.reading import read
    from lenet.training.evaluation import evaluate
    from lenet.training.recipe import Recipe
    from lenet.training.recipes import RECIPES
    from lenet.training.run import train

__all__ = [
    "RECIPES",
    "Distortion",
    "LenetError",
    "Recipe",
    "accelerate",
    "checking",
    "evaluate",
    "exercises",
    "explain",
    "export_onnx",
    "exported_program",
    "functional",
    "gradcheck",
    "load",
    "models",
    "nn",
    "open_dataset",
    "present",
    "read",
    "train",
]

_HOMES = {
    "Distortion": "data.distortion",
    "LenetError": "errors",
    "RECIPES": "training.recipes",
    "Recipe": "training.recipe",
    "accelerate": "kernels",
    "evaluate": "training.evaluation",
    "explain": "kernels",
    "export_onnx": "export",
    "exported_program": "export",
    "gradcheck": "checking",
    "load": "models.checkpoint",
    "open_dataset": "data.sources",
    "present": "data.retina",
    "read": "reading",
    "train": "training.run",
}


def __getattr__(name: str) -> Any:
    """Import on first use, so that `lenet --help` does not wait for torch."""
    if name in _HOMES:
        return getattr(import_module(f"lenet.{_HOMES[name]}"), name)
    if name in __all__:
        return import_module(f"lenet.{name}")
    raise AttributeError(f"module 'lenet' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
