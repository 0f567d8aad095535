"""Mistakes in the losses, and in the forward penalty."""

from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from lenet.functional.forward_penalty import ForwardPenalty, at_sources, graph_of, to_sources
from lenet.functional.losses._labels import one_hot
from lenet.functional.losses.perceptron import PerceptronLoss
from lenet.functional.losses.rbf_map import RBFMAPLoss, evidence
from lenet.functional.losses.rbf_mse import RBFMSELoss
from lenet.functional.losses.sigmoid_cross_entropy import SigmoidCrossEntropy
from lenet.functional.losses.softmax_cross_entropy import SoftmaxCrossEntropy
from lenet.functional.losses.squared_error import SquaredError


def mean(c: Any, gradient: Tensor) -> Tensor:
    return c.δ * gradient / len(gradient)


def map_rule(c: Any, sign: int, rubbish: float) -> Tensor:
    P = F.pad(sign * c.y / c.T, (1, 0), value=-rubbish).softmax(1)[:, 1:]
    return mean(c, one_hot(c.labels, c.y) - P) / c.T


def through_graph(c: Any, share: Any, to_classes: Any = torch.scatter_add) -> Tensor:
    """Equations 15 and 16, with another rule for an arc's share or for a class's gradient."""
    graph, (f_end, f) = graph_of(c.texts, c.y), ForwardPenalty.forward(c.y, c.texts)
    df, dy = c.δ[:, None] * share(f_end[:, None], f[:, -1] + graph.end), torch.zeros_like(c.y)
    for t in reversed(range(c.y.shape[1])):
        dc = df[:, None] * share(f[:, t + 1, None], graph.c[:, t] + at_sources(f[:, t], graph))
        dy[:, t] = to_classes(dy[:, t], 1, graph.classes[:, t], dc.sum(1))
        df = to_sources(dc, graph)
    return dy


def naive_softmax(exponents: Tensor, shift: Any) -> Tensor:
    powers = (exponents - shift(exponents)).exp()
    return powers / powers.sum(1, keepdim=True)


def naive_softmax_rule(c: Any, shift: Any) -> Tensor:
    return mean(c, naive_softmax(c.z, shift) - one_hot(c.labels, c.z))


def naive_map_rule(c: Any, shift: Any) -> Tensor:
    P = naive_softmax(evidence(c.y, c.j, c.T), shift)[:, 1:]
    return mean(c, one_hot(c.labels, c.y) - P) / c.T


OVERFLOW = "exp overflows or vanishes on large numbers, in float32 from about 100"
SHIFTS = {
    f"{OVERFLOW}: subtract each row's largest exponent first, as softmax does": lambda z: 0,
    "the largest exponent of the whole batch is subtracted, which can leave a row with 0 / 0: "
    "subtract each row's own": torch.max,
}

OF_A_MEAN = {
    "the gradient is N times too large: the loss is a mean over the N samples": [
        lambda c: c.right * len(c.right)
    ],
    "the gradient is divided by the number of entries: the loss sums over a sample's "
    "outputs, so divide by N alone": [lambda c: c.right / c.right[0].numel()],
}
OF_EVERY_LOSS = {
    ((SquaredError,), "da"): OF_A_MEAN,
    ((SigmoidCrossEntropy, SoftmaxCrossEntropy, PerceptronLoss), "dz"): OF_A_MEAN,
    ((RBFMSELoss, RBFMAPLoss), "dy"): OF_A_MEAN,
}
TABLE: dict[Any, Any] = {
    ((SquaredError,), "da"): {
        "there is a factor 2 too many: the 1/2 in the loss cancels the one from the square": [
            lambda c: 2 * c.right
        ],
    },
    ((SigmoidCrossEntropy,), "dz"): {
        "h is normalised: dz = h - y holds only for h = sigmoid(z)": [
            lambda c: mean(c, F.normalize(c.z.sigmoid()) - c.y)
        ],
        "the sigmoid's slope is applied again: it has already cancelled, to leave h - y": [
            lambda c: c.right * (h := c.z.sigmoid()) * (1 - h)
        ],
        "z is taken for h: forward receives z, so compute h = sigmoid(z) first": [
            lambda c: mean(c, c.z - c.y)
        ],
        f"{OVERFLOW}, and inf / inf is NaN: use torch.sigmoid, or 1 / (1 + exp(-z))": [
            lambda c: mean(c, c.z.exp() / (1 + c.z.exp()) - c.y)
        ],
    },
    ((SoftmaxCrossEntropy,), "dz"): {
        "the term of the correct class is missing: -z_correct gives -1 there": [
            lambda c: mean(c, c.z.softmax(1))
        ],
        "the softmax runs over the batch: it belongs over the classes, axis 1": [
            lambda c: mean(c, c.z.softmax(0) - one_hot(c.labels, c.z))
        ],
        "the softmax sums over every sample at once: each row has its own sum, over axis 1": [
            lambda c: mean(c, c.z.flatten().softmax(0).view_as(c.z) - one_hot(c.labels, c.z))
        ],
        **{cause: [partial(naive_softmax_rule, shift=shift)] for cause, shift in SHIFTS.items()},
    },
    ((RBFMAPLoss,), "dy"): {
        **{cause: [partial(naive_map_rule, shift=shift)] for cause, shift in SHIFTS.items()},
        "the rubbish class is missing from P: its denominator also holds exp(-j)": [
            lambda c: map_rule(c, -1, torch.inf)
        ],
        "P is taken from y: the smallest distance wins, so the exponents are -y": [
            lambda c: map_rule(c, 1, c.j)
        ],
        "the factor 1 / T is missing: the loss sees y / T": [lambda c: c.right * c.T],
        "the label -1 picks the last class, as an index does: it means that no class is correct": [
            lambda c: c.right + mean(c, one_hot(c.labels + c.y.shape[1], c.y)) / c.T
        ],
    },
    ((PerceptronLoss,), "dz"): {
        "the margin is left out: a sample counts until y z reaches b, or w = 0 would solve it": [
            lambda c: mean(c, -c.y * (c.y * c.z < 0))
        ],
        "every sample counts: one that is beyond the margin has no loss, and so no gradient": [
            lambda c: mean(c, -c.y)
        ],
    },
    ((ForwardPenalty,), "dy"): {
        "a node that no path reaches gives exp(inf - inf), which is NaN: its shares must be 0": [
            lambda c: through_graph(c, lambda total, part: (total - part).exp())
        ],
        f"{OVERFLOW}: a share is exp(total - term), not a quotient of two exponentials": [
            lambda c: through_graph(
                c, lambda total, part: ((-part).exp() / (-total).exp()).nan_to_num(0)
            )
        ],
        "states of one class overwrite each other: the class gets the sum of their gradients": [
            lambda c: through_graph(
                c, lambda total, part: (total - part).exp().nan_to_num(0), torch.scatter
            )
        ],
    },
}
