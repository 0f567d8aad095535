"""What a run starts from besides fresh weights: another run's, or features without labels."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from lenet.data.dataset import Samples
from lenet.data.retina import present
from lenet.errors import LenetError
from lenet.models import Network, checkpoint
from lenet.models.blueprint import blueprint_of, difference, outline
from lenet.models.organising import organise, organising_layers
from lenet.models.wrapper import name_of, unwrapped
from lenet.wording import setting

UNLABELLED = 8000  # pictures, at most, that layers organise themselves on

Weights = dict[str, Tensor]


def self_organise(network: Network, train: Samples, seed: int) -> str:
    """Shows training pictures to the layers that learn without labels. Returns what to say.

    They learn a window at a time, for each of which a GPU would have to wait, so they use the CPU.
    """
    some = torch.randperm(len(train), generator=torch.Generator().manual_seed(seed))[:UNLABELLED]
    device, x = network.example(0).device, present(train.pictures[some], network.retina)
    organise(network.cpu(), x.to(network.example(0)), seed)
    network.to(device)
    fewest = min(layer.pictures for layer in organising_layers(network))
    said = f"The features were organised without labels, on {fewest:,} pictures"
    if fewest != len(some):
        said += f" before this run; a fresh network would get {len(some):,}"
    return said


def starting_point(init: str, bundled: Path, data: Any = None) -> dict[str, Any]:
    """The model of the run that `init` names, as its checkpoint describes it."""
    _, saved = checkpoint.unpack(bundled if init == "bundled" else init, data=data)
    return saved["model"]


@torch.no_grad()
def take_weights(
    network: Network,
    earlier: dict[str, Any],
    mend: Callable[[Weights, Weights], None] | None = None,
) -> None:
    """All of them, except that other classes need an output layer of their own.

    `mend` may copy into that layer what it can use of the earlier weights.
    """
    model = unwrapped(network)
    ours, theirs = model.state_dict(), earlier["weights"]
    if list(network.classes) != earlier["classes"]:
        last = next(reversed(ours)).rpartition(".")[0] + "."
        output = {n: t for n, t in ours.items() if n.startswith(last) or ".output." in f".{n}"}
        if mend:
            mend(output, theirs)
        theirs |= output
    shapes = [{n: getattr(t, "shape", None) for n, t in state.items()} for state in (ours, theirs)]
    kind = earlier["layers"]["type"].rpartition(".")[2]
    if kind != name_of(network) or shapes[0] != shapes[1]:
        raise LenetError(
            f"{setting('init')} holds a {kind} whose layers are not those of this run's "
            f"{name_of(network)}; choose the recipe or the model that it was trained with"
        )
    if problem := difference(outline(earlier["layers"]), outline(blueprint_of(model))):
        raise LenetError(
            f"{setting('init')} holds another network: {problem}; choose the model that it was "
            "trained with, or pass what lenet.load returns to lenet.train"
        )
    model.load_state_dict(theirs)
    network.provenance = earlier["provenance"]
