"""The parts that `training/loop.py` takes a step with, and what a back end may do to them."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from torch import Tensor

from lenet.models import Network
from lenet.models.objective import Objective


@dataclass
class Step:
    inputs: Callable[[Tensor, Tensor | None], Tensor]  # indices and warps → x
    network: Network  # x → scores
    loss: Objective  # scores and labels → loss
    optimizer: Any  # ours or torch's
    update: Callable[[], object]  # the optimiser's `step`
    # x and labels → loss and scores, with the gradients left in place; None when it cannot
    fused: Callable[[Tensor, Any], tuple[Tensor, Tensor] | None] | None = None
    pictures_move: bool = False  # `inputs` gets new ones for each epoch


class Backend:
    """This one runs the Functions, just as they are written."""

    name = "functions"
    words = "the plain Functions"
    notes: Sequence[str] = ()  # to show when the run begins
    fault = ""  # why the loss is not finite and what to do, if the back end knows

    def faster(self, step: Step) -> Step:
        return step

    def forward(self, network: Network) -> Network:
        """What to call for the network's scores."""
        return network


IMPOSED: list[Backend] = []


@contextmanager
def imposing(backend: Backend) -> Iterator[None]:
    """Runs that train inside take this back end, in place of the one that they would choose."""
    IMPOSED.append(backend)
    try:
        yield
    finally:
        IMPOSED.remove(backend)
