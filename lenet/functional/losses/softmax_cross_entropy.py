"""Cross-entropy of a softmax.

forward     E = log Σᵢ exp(zᵢ) − z_correct
backward    dz = softmax(z) − one_hot(correct)
"""

from typing import Any

import torch
from torch import Tensor

from lenet.functional._checks import check_labels, full_precision
from lenet.functional.losses._labels import at_label, one_hot


class SoftmaxCrossEntropy(torch.autograd.Function):
    generate_vmap_rule = True

    @staticmethod
    def forward(z: Tensor, labels: Tensor) -> Tensor:
        return -at_label(z.log_softmax(1), labels).mean()

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
        ctx.save_for_backward(*inputs)

    @staticmethod
    def backward(ctx: Any, δ: Tensor) -> tuple[Tensor, None]:
        z, labels = ctx.saved_tensors
        return δ / z.shape[0] * (z.softmax(1) - one_hot(labels, z)), None


def softmax_cross_entropy(z: Tensor, labels: Tensor) -> Tensor:
    """z (N, classes) is what the softmax receives; labels (N,) are class numbers."""
    (z,) = full_precision(z)
    check_labels("softmax_cross_entropy", z, labels)
    return SoftmaxCrossEntropy.apply(z, labels)
