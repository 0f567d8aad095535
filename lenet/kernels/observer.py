import sys
from collections.abc import Sequence
from typing import Any

from torch import nn

from lenet.kernels.planning.layer import GraphLayer, Label, Layer


class Observer:
    """Keeps a twin's plans, and is told what the twin does. This one prints only faults."""

    any_batch = False  # whether to run the kernels even on a batch too small for them to be faster

    def __init__(self, model: nn.Module | None) -> None:
        self.model = model
        self.segments: dict[object, Any] = {}
        self.said: set[str] = set()

    def fused(self, layers: Sequence[Layer], smallest_batch: int) -> None:
        """These layers have just run as kernels."""

    def unfused(self, layer: Layer | Label, reason: str) -> None:
        """This layer is about to run by itself."""

    def uncaptured(self, reason: str) -> None:
        """A Module's own `forward` is about to run as it is."""

    def differs(self, layers: Sequence[Layer], what: str) -> None:
        """One of these layers does not compute what its kernel does."""
        self.say(self.describe(layers, what))

    def say(self, line: str) -> None:
        if line not in self.said:
            self.said.add(line)
            print(line, file=sys.stderr)

    def describe(self, layers: Sequence[Layer], what: str) -> str:
        names = " or ".join("{} ({})".format(*self.name(layer)) for layer in layers)
        return f"{names} differs from its compiled kernel in {what}, so the plain layers run."

    def name(self, layer: Layer | Label) -> tuple[str, str]:
        """Its path in the model, and its class."""
        label = layer.label if type(layer) is GraphLayer else layer
        if not isinstance(label, Label):
            label = Label(id(layer), "?", "", layer.__class__.__name__)
        modules = self.model.named_modules() if self.model is not None else ()
        path = next((path for path, m in modules if id(m) == label.module), label.path)
        return ".".join(filter(None, (path, label.function))), label.kind
