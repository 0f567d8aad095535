"""Scoring a network on pictures."""

import math

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor
from torch.nn import Module

from lenet.data.retina import brighten, present
from lenet.data.strips import HEIGHT, Strips
from lenet.errors import LenetError, one_line
from lenet.generators import keeping_generators, seed_generators
from lenet.models.decoding import Text, likeliest
from lenet.models.network import Network, evaluating
from lenet.models.swept import Swept
from lenet.models.wrapper import name_of

PIXELS_AT_ONCE = 512 * 32**2
REJECTED_SHARE = 0.008  # of good characters, that each of the two thresholds may reject
# Of the accepted lines, the share that may be wrong: as expected, and a standard deviation above.
EXPECTED_WRONG, MOST_WRONG = 0.025, 0.05
MOST_FITTED = 5000  # lines; plenty to fit two parameters
LEAST, CAUTIOUS = 0.5, 0.99  # the lowest threshold on confidence, and the one without evidence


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


@torch.no_grad()
def sweeps_of(network: Swept, strips: Tensor) -> list[tuple[np.ndarray, ...]]:
    """uint8 (N, 1, 32, width) → each strip's probabilities at each of the network's stretches."""
    x = strips.to(network.example(0))
    widths = [round(stretch * x.shape[3]) for stretch in network.stretches]
    # As one batch, with paper after the narrower views: on one line, a pass is mostly overhead.
    views = [F.interpolate(x, (HEIGHT, width), mode="bilinear") for width in widths]
    batch = torch.cat([F.pad(view, (0, max(widths) - view.shape[3])) for view in views])
    with evaluating(network):
        found = (-network(brighten(batch, network.retina)).cpu().double()).softmax(2)
    parts = zip(found.split(len(x)), widths, strict=True)
    sweeps = [part[:, : width // network.stride].numpy() for part, width in parts]
    return list(zip(*sweeps, strict=True))


def read_strips(network: Swept, strips: Strips) -> list[Text]:
    """Only strips of one width share a batch, so that none is padded for another's sake."""
    widths, texts = strips.widths.cpu(), dict[int, Text]()
    for width in widths.unique().tolist():
        alike = (widths == width).nonzero()[:, 0]
        for batch in alike.split(PIXELS_AT_ONCE // (HEIGHT * width * len(network.stretches)) or 1):
            sweeps = sweeps_of(network, strips[batch].pictures(width))
            texts.update(zip(batch.tolist(), (likeliest(own)[0] for own in sweeps), strict=True))
    return [texts[n] for n in range(len(strips))]


def confidence_to_accept(confidence: Tensor, wrong: Tensor) -> float:
    """The lowest threshold that keeps few of the accepted wrong, from lines not trained on.

    A count of the few mistakes above a threshold would swing with each one. So all the lines fit a
    curve, logit P(wrong) = b − a · logit(confidence), and each (a, b) of a grid counts as much as
    it is likely. The fewer the lines, the more the curves differ, and the higher the threshold.
    """
    confidence, order = confidence[:MOST_FITTED].double().sort(descending=True)
    a, b = torch.cartesian_prod(torch.linspace(0, 1.5, 31), torch.linspace(-4, 4, 41)).T
    odds = b[:, None] - a[:, None] * confidence.logit(1e-7).float()
    prior = -(((a - 0.6) / 0.3) ** 2 + b**2) / 2  # networks are surer than they should be: a < 1
    weights = (prior + F.logsigmoid(odds.where(wrong[order], -odds)).sum(1)).softmax(0)
    shares = odds.sigmoid().cumsum(1) / torch.arange(1, len(order) + 1)  # wrong among the first n
    mean = weights @ shares
    deviation = (weights @ (shares - mean).square()).sqrt()
    safe = confidence[(mean <= EXPECTED_WRONG) & (mean + deviation <= MOST_WRONG)]
    return max(LEAST, float(safe[-1])) if len(safe) else max([CAUTIOUS, *confidence[:1].tolist()])
