"""Mistakes in the losses, and in the forward penalty."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from lenet.functional.forward_penalty import ForwardPenalty, at_sources, graph_of, to_sources
from lenet.functional.losses._labels import one_hot
from lenet.functional.losses.rbf_map import evidence


def mean(c: Any, gradient: Tensor) -> Tensor:
    return c.δ * gradient / len(gradient)


def softmax_rule(c: Any, P: Tensor) -> Tensor:
    return mean(c, P - one_hot(c.labels, c.z))


def map_rule(c: Any, P: Tensor) -> Tensor:
    return mean(c, one_hot(c.labels, c.y) - P[:, 1:]) / c.T


def naive_softmax(exponents: Tensor, shifted: bool = False) -> Tensor:
    powers = (exponents - exponents.max() if shifted else exponents).exp()
    return powers / powers.sum(1, keepdim=True)


def walk_back(c: Any, share: Any, to_classes: Any = torch.scatter_add) -> Tensor:
    """Equations 15 and 16, with another rule for an arc's share or for a class's gradient."""
    graph, (f_end, f) = graph_of(c.texts, c.y), ForwardPenalty.forward(c.y, c.texts)
    df, dy = c.δ[:, None] * share(f_end[:, None], f[:, -1] + graph.end), torch.zeros_like(c.y)
    for t in reversed(range(c.y.shape[1])):
        dc = df[:, None] * share(f[:, t + 1, None], graph.c[:, t] + at_sources(f[:, t], graph))
        dy[:, t] = to_classes(dy[:, t], 1, graph.classes[:, t], dc.sum(1))
        df = to_sources(dc, graph)
    return dy


OVERFLOW = "exp overflows or vanishes on large numbers, in float32 from about 100"
NO_SHIFT = f"{OVERFLOW}: subtract each row's largest exponent first, as softmax does"
ONE_SHIFT = (
    "the largest exponent of the whole batch is subtracted, which can leave a row with 0 / 0: "
    "subtract each row's own"
)

TABLE: dict[str, dict[str, Any]] = {
    "SquaredError SigmoidCrossEntropy SoftmaxCrossEntropy PerceptronLoss RBFMSELoss RBFMAPLoss"
    ": da dz dy": {
        "the gradient is N times too large: the loss is a mean over the N samples": [
            lambda c: c.right * len(c.right)
        ],
        "the gradient is divided by the number of entries: the loss sums over a sample's "
        "outputs, so divide by N alone": [lambda c: c.right / c.right[0].numel()],
    },
    "SquaredError: da": {
        "there is a factor 2 too many: the 1/2 in the loss cancels the one from the square": [
            lambda c: 2 * c.right
        ],
    },
    "SigmoidCrossEntropy: dz": {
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
    "SoftmaxCrossEntropy: dz": {
        "the term of the correct class is missing: -z_correct gives -1 there": [
            lambda c: mean(c, c.z.softmax(1))
        ],
        "the softmax runs over the batch: it belongs over the classes, axis 1": [
            lambda c: softmax_rule(c, c.z.softmax(0))
        ],
        "the softmax sums over every sample at once: each row has its own sum, over axis 1": [
            lambda c: softmax_rule(c, c.z.flatten().softmax(0).view_as(c.z))
        ],
        NO_SHIFT: [lambda c: softmax_rule(c, naive_softmax(c.z))],
        ONE_SHIFT: [lambda c: softmax_rule(c, naive_softmax(c.z, shifted=True))],
    },
    "RBFMAPLoss: dy": {
        NO_SHIFT: [lambda c: map_rule(c, naive_softmax(evidence(c.y, c.j, c.T)))],
        ONE_SHIFT: [lambda c: map_rule(c, naive_softmax(evidence(c.y, c.j, c.T), shifted=True))],
        "the rubbish class is missing from P: its denominator also holds exp(-j)": [
            lambda c: map_rule(c, evidence(c.y, torch.inf, c.T).softmax(1))
        ],
        "P is taken from y: the smallest distance wins, so the exponents are -y": [
            lambda c: map_rule(c, evidence(-c.y, c.j, c.T).softmax(1))
        ],
        "the factor 1 / T is missing: the loss sees y / T": [lambda c: c.right * c.T],
        "the label -1 picks the last class, as an index does: it means that no class is correct": [
            lambda c: c.right + mean(c, one_hot(c.labels + c.y.shape[1], c.y)) / c.T
        ],
    },
    "PerceptronLoss: dz": {
        "the margin is left out: a sample counts until y z reaches b, or w = 0 would solve it": [
            lambda c: mean(c, -c.y.where(c.y * c.z < 0, 0))
        ],
        "every sample counts: one that is beyond the margin has no loss, and so no gradient": [
            lambda c: mean(c, -c.y)
        ],
    },
    "ForwardPenalty: dy": {
        "a node that no path reaches gives exp(inf - inf), which is NaN: its shares must be 0": [
            lambda c: walk_back(c, lambda f, term: (f - term).exp())
        ],
        f"{OVERFLOW}: a share is exp(total - term), not a quotient of two exponentials": [
            lambda c: walk_back(c, lambda f, term: ((-term).exp() / (-f).exp()).nan_to_num(0))
        ],
        "states of one class overwrite each other: the class gets the sum of their gradients": [
            lambda c: walk_back(c, lambda f, term: (f - term).exp().nan_to_num(0), torch.scatter)
        ],
    },
}
