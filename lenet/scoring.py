"""Scoring a network on pictures."""

import math

import torch
from torch import Tensor
from torch.nn import Module

from lenet.data.retina import present
from lenet.models.network import Network, evaluating

PIXELS_AT_ONCE = 512 * 32**2
REJECTED_SHARE = 0.008  # of good characters, that each of the two thresholds may reject


@torch.no_grad()
def penalties_of(network: Network, pictures: Tensor, forward: Module | None = None) -> Tensor:
    """uint8 pictures → (N, classes) on the CPU, where the smallest wins. Always in eval mode.

    `forward` runs in the network's place: its accelerated twin.
    """
    retina, like, run = network.retina, network.example(0), network if forward is None else forward
    batches = pictures.split(max(8, PIXELS_AT_ONCE // math.prod(retina.shape[1:])))
    with evaluating(network):
        scores = [run(present(batch.to(like.device), retina).to(like.dtype)) for batch in batches]
    return network.penalties(torch.cat(scores)).cpu()


def share_wrong(penalties: Tensor, labels: Tensor) -> float:
    return int((penalties.argmin(1) != labels.cpu()).sum()) / len(labels)


def best_and_gap(penalties: Tensor) -> tuple[Tensor, Tensor]:
    """Each sample's smallest penalty, and its lead over the runner-up."""
    best, second = penalties.topk(2, largest=False).values.T
    return best, second - best


def calibrate(penalties: Tensor) -> dict[str, float]:
    """When to reject a reading, from the penalties of characters that were not trained on.

    A best penalty above `distance` is no character; a lead below `gap` is a close call. `typical`
    is the median best penalty. With `distance` it gives any network's penalties a scale.
    """
    best, gap = best_and_gap(penalties)
    typical, far = float(best.median()), float(best.quantile(1 - REJECTED_SHARE))
    slack = max(1, (REJECTED_SHARE * len(best)) ** -0.5)  # a few samples hide how odd one can be
    return {
        "typical": typical,
        "distance": typical + slack * (far - typical),
        "gap": float(gap.quantile(REJECTED_SHARE)) / slack,
    }
