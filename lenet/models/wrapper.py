"""Any Module as a Network, so that nothing else needs to know the difference."""

from dataclasses import asdict
from typing import Any

from torch import nn

from lenet.errors import LenetError
from lenet.models.network import Network, Retina
from lenet.modules import original

RECORD = "lenet_record"  # the one attribute that we add to a user's Module: plain data


class Wrapper(Network):
    """Holds a user's Module. Its pictures run from 0 to 1, unless it has a `retina` of its own."""

    def __init__(self, body: nn.Module) -> None:
        super().__init__(())
        self.body, self.training = body, body.training


def name_of(model: nn.Module) -> str:
    return type(model.body if isinstance(model, Wrapper) else model).__name__


def retina_of(network: Network) -> Retina | None:
    """The one that the model's author gave it, if any."""
    retina = getattr(network.body if isinstance(network, Wrapper) else network, "retina", None)
    return retina if isinstance(retina, Retina) else None


def wrapped(model: nn.Module) -> Network:
    """The model as a Network. One that lenet has not trained or loaded has no classes yet."""
    if not isinstance(model, nn.Module):
        raise LenetError(f"the model is a {type(model).__name__}; give an instance of an nn.Module")
    model = original(model)  # of an accelerated twin, whose layers a run accelerates itself
    if isinstance(model, Network):
        return model
    network = Wrapper(model)
    if record := vars(model).get(RECORD):
        take_record(network, record)
    return network


def trained(model: nn.Module) -> Network:
    """The model as a Network that knows its classes and the size of its input."""
    network = wrapped(model)
    if not network.classes:
        raise LenetError(
            f"the classes and the input size of this {name_of(model)} are unknown; "
            "train it with lenet.train, or fill it with lenet.load"
        )
    return network


def unwrapped(network: Network) -> nn.Module:
    """The model as the user knows it. It carries what the Network has learnt of it."""
    if not isinstance(network, Wrapper):
        return network
    vars(network.body)[RECORD] = record_of(network)
    return network.body


def record_of(network: Network) -> dict[str, Any]:
    """All that a Network knows besides its layers and weights."""
    retina = asdict(network.retina)
    return {
        "classes": list(network.classes),
        "retina": {key: value for key, value in retina.items() if value is not None},
        "extent": network.extent,
        "thresholds": network.thresholds,
        "provenance": network.provenance,
    }


def take_record(network: Network, record: dict[str, Any]) -> None:
    network.classes = tuple(record["classes"])
    network.retina = Retina(**record["retina"])
    network.extent, network.thresholds = record["extent"], record["thresholds"]
    network.provenance = record["provenance"]
