"""Scoring a network on pictures that it does not train on."""

import torch
from torch import Tensor

from lenet.data.dataset import Samples
from lenet.data.retina import present
from lenet.models import Network

BATCH = 500


@torch.no_grad()
def penalties_of(model: Network, pictures: Tensor) -> Tensor:
    """uint8 (N, side, side) → (N, classes) on the CPU, where the smallest wins."""
    device = next(model.parameters()).device
    scores = [model(present(part.to(device), model.retina)) for part in pictures.split(BATCH)]
    return model.penalties(torch.cat(scores)).cpu()


def error_rate(model: Network, samples: Samples) -> float:
    return share_wrong(penalties_of(model, samples.pictures), samples.labels)


def share_wrong(penalties: Tensor, labels: Tensor) -> float:
    return int((penalties.argmin(1) != labels.cpu()).sum()) / len(labels)


def best_and_gap(penalties: Tensor) -> tuple[Tensor, Tensor]:
    """Each sample's smallest penalty, and its lead over the runner-up."""
    best, second = penalties.topk(2, largest=False).values.T
    return best, second - best
