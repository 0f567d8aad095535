"""Scoring a network on pictures."""

import math

import torch
from torch import Tensor
from torch.nn import Module

from lenet.data.retina import present
from lenet.errors import LenetError, one_line
from lenet.generators import keeping_generators, seed_generators
from lenet.models.network import Network, evaluating
from lenet.models.wrapper import name_of

PIXELS_AT_ONCE = 512 * 32**2
REJECTED_SHARE = 0.008  # of good characters, that each of the two thresholds may reject


@torch.no_grad()
def penalties_of(network: Network, pictures: Tensor, forward: Module | None = None) -> Tensor:
    """Prepared pictures → (N, classes) on the CPU, where the smallest wins. Always in eval mode.

    `forward` runs in the network's place: its accelerated twin.
    """
    retina, like = network.retina, network.example(0)
    batches = pictures.split(max(8, PIXELS_AT_ONCE // math.prod(retina.shape[1:])))
    with evaluating(network), keeping_generators(like.device):
        seed_generators(0, like.device)  # so that even a random network scores alike each time
        inputs = (present(batch.to(like.device), retina).to(like.dtype) for batch in batches)
        scores = [scores_of(network, x, forward) for x in inputs]
    return network.penalties(torch.cat(scores)).cpu()


def scores_of(network: Network, x: Tensor, forward: Module | None = None) -> Tensor:
    """The output. A user's forward is refused unless that is a tensor with a row for each input."""
    name, remedy = (
        name_of(network),
        "keep the batch axis, as flatten(1) does and squeeze() does not",
    )
    try:
        y = (network if forward is None else forward)(x)
    except (RuntimeError, ValueError, IndexError) as error:
        if len(x) > 1:
            raise
        raise LenetError(f"{name} fails on a batch of 1: {one_line(error)}; {remedy}") from error
    if not isinstance(y, Tensor):
        raise LenetError(
            f"{name} returns a {type(y).__name__} in {'train' if network.training else 'eval'} "
            "mode; return only the scores"
        )
    if y.dim() < 2 or len(y) != len(x):
        raise LenetError(f"{name} returns {tuple(y.shape)} for a batch of {len(x)}; {remedy}")
    return y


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
    slack = max(1, (REJECTED_SHARE * len(best)) ** -0.5)  # few samples understate the tail
    return {
        "typical": typical,
        "distance": typical + slack * (far - typical),
        "gap": float(gap.quantile(REJECTED_SHARE)) / slack,
    }
