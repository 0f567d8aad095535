"""The maximum a posteriori loss of RBF outputs: equation 9 of LeCun et al. 1998.

forward     E = y_correct + log(e⁻ʲ + Σᵢ exp(−yᵢ))
backward    dy = one_hot(correct) − P,    Pᵢ = exp(−yᵢ) / (e⁻ʲ + Σₖ exp(−yₖ))

The logarithm pushes the wrong classes away, so the centres may be trained. The constant j is the
distance of a rubbish class, the same from every input: classes further than j are left in peace.
Here the rubbish class can also be the correct one, and y is measured in units of a temperature T.
"""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from lenet.functional._checks import check_labels, full_precision
from lenet.functional.losses._labels import at_label, one_hot

NO_CHARACTER = -1  # the label of the rubbish class


class RBFMAPLoss(torch.autograd.Function):
    generate_vmap_rule = True

    @staticmethod
    def forward(y: Tensor, labels: Tensor, j: float, T: float) -> Tensor:
        log_P = evidence(y, j, T).log_softmax(1)
        return -at_label(log_P, labels - NO_CHARACTER).mean()

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
        y, labels, ctx.j, ctx.T = inputs
        ctx.save_for_backward(y, labels)

    @staticmethod
    def backward(ctx: Any, δ: Tensor) -> tuple[Tensor, None, None, None]:
        y, labels = ctx.saved_tensors
        P = evidence(y, ctx.j, ctx.T).softmax(1)[:, 1:]
        return δ / (y.shape[0] * ctx.T) * (one_hot(labels, y) - P), None, None, None


def evidence(y: Tensor, j: float, T: float) -> Tensor:
    """The exponents: −j for the rubbish class in column 0, then each −yᵢ / T."""
    return F.pad(y / -T, (1, 0), value=-j)


def rbf_map_loss(
    distances: Tensor, labels: Tensor, j: float = 1.0, temperature: float = 1.0
) -> Tensor:
    """distances (N, classes) come from RBF units; labels (N,) are classes or NO_CHARACTER."""
    (distances,) = full_precision(distances)
    check_labels("rbf_map_loss", distances, labels)
    if temperature <= 0:
        raise ValueError(f"rbf_map_loss: the temperature must be positive, not {temperature}")
    return RBFMAPLoss.apply(distances, labels, j, temperature)
