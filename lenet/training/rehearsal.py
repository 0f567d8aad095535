"""Trying a user's network and loss before a run, so that a mistake in them is named at once."""

import torch

from lenet.errors import LenetError
from lenet.models import Network
from lenet.models.objective import Objective
from lenet.models.wrapper import name_of
from lenet.modules import restoring
from lenet.scoring import scores_of
from lenet.training.own import OwnCode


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
