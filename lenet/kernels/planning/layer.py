"""What the planner takes for a layer: a Module, or a call in a graph that torch has captured."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from torch import Tensor

Layer = Any  # a Module or a GraphLayer


class Label(NamedTuple):
    """Where a call was made."""

    module: int  # the id of the Module that made it
    path: str  # of that Module, from the one whose code was captured
    function: str  # unless the Module is itself the layer
    kind: str


class GraphLayer:
    """One call of a function, with its arguments under the names that the like Module gives them.

    Unlike the layers of a Sequential, calls may branch. They find each other by distance: 1 is the
    layer just before, and the inputs of the whole group stand before its first layer.
    """

    kind: type  # of that Module
    label: Label
    function: Callable[..., Tensor]
    positional: tuple[str, ...]  # the arguments that were given after the input, and how
    keywords: tuple[str, ...]
    reads: tuple[int, ...]  # how far back its inputs were made
    reach: float  # how far on its output is last read; ∞ if that is after the group

    def __init__(self, attributes: dict[str, Any]) -> None:
        self.__dict__ = attributes

    # The Module that calls `batch_norm` has counted the batch already.
    track_running_stats, num_batches_tracked = True, None
    _parameters = _buffers = property(vars)  # where a Module keeps its tensors

    def forward(self, *inputs: Tensor) -> Tensor:
        given = vars(self)
        keywords = {name: given[name] for name in self.keywords}
        return self.function(*inputs, *map(given.get, self.positional), **keywords)

    __call__ = forward


class Sum:
    """The kind of a call that adds two tensors, for which torch has no Module."""


class Mean:
    """And of one that takes a mean along some axes."""


def kind_of(layer: Layer) -> type:
    return layer.kind if type(layer) is GraphLayer else type(layer)


def reads(layer: Layer) -> tuple[int, ...]:
    return layer.reads if type(layer) is GraphLayer else (1,)


def reach(layer: Layer) -> float:
    return layer.reach if type(layer) is GraphLayer else 1


def inputs(layer: Layer, values: Sequence[Any]) -> list[Any]:
    """`values` are the inputs of the group, and then the outputs of the layers before this one."""
    return [values[-distance] for distance in reads(layer)]


def is_ours(layer: Layer) -> bool:
    maker = layer.function if type(layer) is GraphLayer else type(layer)
    return (getattr(maker, "__module__", None) or "").startswith("lenet.")
