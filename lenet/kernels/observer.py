import sys
from collections.abc import Sequence
from typing import Any

from torch import nn

from lenet import shipped
from lenet.kernels.planning.layer import GraphLayer, Label, Layer


class Observer:
    """Keeps a twin's plans, and is told what the twin does. This one prints only faults."""

    any_batch = False  # whether to run the kernels even on a batch too small for them to be faster

    def __init__(self, model: nn.Module | None) -> None:
        self.model = model
        self.segments: dict[object, Any] = {}
        self.said: set[str] = set()

    def find_edit(self) -> str:
        """Why no kernel may stand in for a layer now, or ""."""
        return "" if shipped.intact() else shipped.edited()

    def fused(self, layers: Sequence[Layer], smallest_batch: int) -> None:
        """These layers have just run as kernels."""

    def unfused(self, layer: Layer | Label, reason: str) -> None:
        """This layer is about to run by itself."""

    def uncaptured(self, reason: str) -> None:
        """A Module's own `forward` is about to run as it is."""

    def differs(self, layers: Sequence[Layer], what: str) -> None:
        """The kernels do not compute what these layers do."""
        first, last = (self.name(layer)[0] for layer in (layers[0], layers[-1]))
        self.say(f"From {first} to {last}, the kernels differ in {what}, so the plain layers run.")

    def say(self, line: str) -> None:
        if line not in self.said:
            self.said.add(line)
            print(line, file=sys.stderr)

    def name(self, layer: Layer | Label) -> tuple[str, str]:
        """Its path in the model, and its class."""
        label = layer.label if type(layer) is GraphLayer else layer
        if not isinstance(label, Label):
            label = Label(id(layer), "?", "", layer.__class__.__name__)
        modules = self.model.named_modules() if self.model is not None else ()
        path = next((path for path, m in modules if id(m) == label.module), label.path)
        return ".".join(filter(None, (path, label.function))), label.kind
