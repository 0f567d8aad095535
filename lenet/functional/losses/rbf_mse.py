"""The "mean squared error" of RBF outputs: equation 8 of LeCun et al. 1998.

forward     E = y_correct
backward    dy = one_hot(correct)

Nothing pushes the wrong classes away, so the centres must stay fixed. Trained, they all move to
one point and the network learns to output it whatever it sees.
"""

from typing import Any

import torch
from torch import Tensor

from lenet.functional._checks import check_labels, full_precision
from lenet.functional.losses._labels import at_label, one_hot


class RBFMSELoss(torch.autograd.Function):
    generate_vmap_rule = True

    @staticmethod
    def forward(y: Tensor, labels: Tensor) -> Tensor:
        return at_label(y, labels).mean()

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
        ctx.save_for_backward(*inputs)

    @staticmethod
    def backward(ctx: Any, δ: Tensor) -> tuple[Tensor, None]:
        y, labels = ctx.saved_tensors
        return δ / y.shape[0] * one_hot(labels, y), None


def rbf_mse_loss(distances: Tensor, labels: Tensor) -> Tensor:
    """distances (N, classes) come from RBF units; labels (N,) are class numbers."""
    (distances,) = full_precision(distances)
    check_labels("rbf_mse_loss", distances, labels)
    return RBFMSELoss.apply(distances, labels)
