"""`explain`: which layers of a model run as kernels, and why the rest do not."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

from torch import Tensor, nn
from torch.utils._pytree import tree_map_only

from lenet import shipped
from lenet.kernels import obstacles
from lenet.kernels.observer import Observer
from lenet.kernels.planning.layer import Label, Layer
from lenet.kernels.twin import has_layers, twin_of
from lenet.modules import original, restoring

UNCAPTURED = "torch could not capture the code that calls it"


class Row(NamedTuple):
    name: str  # the layer's path in the model, or a function with the path of its caller
    kind: str  # the name of its class
    fused: bool
    reason: str  # why not, or ""
    smallest_batch: int = 1  # below this, torch's own ops are faster, and run instead

    @property
    def verdict(self) -> str:
        if not self.fused:
            return f"no: {self.reason}"
        return "yes" if self.smallest_batch == 1 else f"yes, from batch {self.smallest_batch}"


@dataclass(frozen=True, repr=False)
class Report:
    layers: list[Row]  # in the order in which they ran
    difference: str | None  # an edit to the definitions, or how the kernels differ from the layers

    @property
    def fused(self) -> bool:
        """Whether any kernel ran."""
        return any(row.fused for row in self.layers)

    def __repr__(self) -> str:
        cells = [("Layer", "Class", "Fused")]
        cells += [(row.name or "(model)", row.kind, row.verdict) for row in self.layers]
        first, second = (max(len(line[column]) for line in cells) for column in (0, 1))
        lines = [f"{name:{first}}  {kind:{second}}  {fused}" for name, kind, fused in cells]
        return "\n".join([*lines, self.difference] if self.difference else lines)


def explain(model: nn.Module, x: Tensor, *args: Any, **kwargs: Any) -> Report:
    """Run the batch x, with any further arguments, as `accelerate(model)` would.

    The model and the arguments are left as they were.
    The size of the batch does not matter: each row says from which size it is fused.
    Gradients are checked too, unless grad mode is off.
    """
    model = original(model)
    recorder = Recorder(model)

    def run(network: nn.Module) -> None:
        given, named = tree_map_only(Tensor, Tensor.clone, ((x, *args), kwargs))
        network(*given, **named)

    with restoring(model, x.device):
        with _calls_of_layers(model) as ran:
            run(model)
        recorder.unfused(model, obstacles.in_module(model))
        if not obstacles.available():
            recorder.uncaptured("Numba is not available")
        elif not has_layers(model):
            recorder.uncaptured("it is TorchScript, or a single layer outside a Sequential")
        else:
            try:
                run(twin_of(model, recorder))
            except obstacles.NoSecondDerivative:
                recorder.rows.clear()
                recorder.uncaptured("`forward` needs a second derivative, so use the plain model")
        named = {row.name for row in recorder.rows}
        for layer in ran:
            # Layers that do nothing, such as Identity, leave no trace in a graph.
            if recorder.name(layer)[0] not in named and (recorder.reason or layer._parameters):
                recorder.unfused(layer, recorder.reason or UNCAPTURED)
    return Report(recorder.rows, recorder.difference)


@contextmanager
def _calls_of_layers(model: nn.Module) -> Iterator[list[nn.Module]]:
    ran: list[nn.Module] = []

    def call(layer: nn.Module, run: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        ran.append(layer)
        return run(*args, **kwargs)

    layers = [original(module) for module in model.modules() if not has_layers(module)]
    for layer in layers:  # a scripted layer takes no hook
        vars(layer)["_call_impl"] = partial(call, layer, layer._call_impl)
    yield ran
    for layer in layers:
        del vars(layer)["_call_impl"]


class Recorder(Observer):
    any_batch = True

    def __init__(self, model: nn.Module) -> None:
        super().__init__(model)
        self.rows: list[Row] = []
        self.reason = ""  # why a `forward` was not captured
        self.difference: str | None = None

    def fused(self, layers: Sequence[Layer], smallest_batch: int) -> None:
        self.rows += [Row(*self.name(layer), True, "", smallest_batch) for layer in layers]

    def unfused(self, layer: Layer | Label, reason: str) -> None:
        if isinstance(layer, nn.Module) and has_layers(layer):  # its own layers have their rows
            reason = obstacles.in_module(layer)
        row = Row(*self.name(layer), False, reason)
        if reason and [row] != self.rows[-1:]:  # one layer may make many calls
            self.rows.append(row)

    def uncaptured(self, reason: str) -> None:
        self.reason = reason

    def find_edit(self) -> str:
        edit = shipped.edited()
        self.difference = self.difference or edit or None
        return edit

    def say(self, line: str) -> None:
        self.difference = self.difference or line
