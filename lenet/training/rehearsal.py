"""Trying a user's network and loss before a run, so that a mistake in them is named at once."""

import sys
import traceback
from collections.abc import Callable
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

from lenet.errors import LenetError
from lenet.models import Network
from lenet.models.objective import Objective
from lenet.models.wrapper import name_of
from lenet.modules import restoring
from lenet.scoring import scores_of
from lenet.training.own import OwnCode
from lenet.user_code import own_line


@torch.enable_grad()
def try_forward(network: Network) -> None:
    """As training calls it, and then as `predict` does, so that neither fails later."""
    x = network.example()
    with restoring(network, x.device):
        scores_of(network.train(), x)
        scores_of(network.eval(), network.example(1))


@torch.enable_grad()
def try_loss_on_distances(network: Network, own: OwnCode) -> None:
    """A loss for logits would teach RBF units to give the right class the worst score."""
    loss = own.loss
    if loss is None or any(hasattr(callback, "before_forward") for callback in own.callbacks or ()):
        return  # the loss may need labels of the callback's making
    scores = network.example(0).new_ones(2, len(network.classes)).requires_grad_()
    labels = torch.arange(2, device=scores.device)
    with restoring(loss if isinstance(loss, torch.nn.Module) else network, scores.device):
        (δ,) = torch.autograd.grad(Objective(loss)(scores, labels), scores)
    if δ.trace() < 0:
        raise LenetError(
            f"{name_of(network)} gives distances, of which the smallest wins, and your loss "
            "rewards the largest; apply it to -scores / 16"
        )


def chance_in(network: Network) -> str:
    """What draws random numbers in eval mode, as F.dropout does unless it is told not to."""
    with torch.no_grad(), _Draws(network.example(0).device) as draws:
        network.trial()
    return draws.first


def warn_of_chance(network: Network) -> None:
    if culprit := chance_in(network):
        print(
            f"Warning: {culprit} is random in eval mode too, so {name_of(network)}'s answers "
            "are partly chance. For dropout, pass training=self.training",
            file=sys.stderr,
        )


class _Draws(TorchFunctionMode):
    def __init__(self, device: torch.device) -> None:
        super().__init__()
        module = torch if device.type != "cuda" else torch.cuda
        self.state, self.first = module.get_rng_state, ""

    def __torch_function__(
        self, function: Callable[..., Any], _: object, args: Any = (), kwargs: Any = None
    ) -> Any:
        before, result = self.state(), function(*args, **(kwargs or {}))
        if not (self.first or torch.equal(before, self.state())):
            self.first = f"{function.__name__} in {own_line(traceback.extract_stack())}"
        return result
