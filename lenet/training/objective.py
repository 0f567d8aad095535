"""What a recipe minimises."""

from collections.abc import Callable

import torch
from torch import Tensor

from lenet import functional as LF
from lenet.models import Network
from lenet.training.recipe import Recipe


def objective(recipe: Recipe, scores: Tensor, labels: Tensor) -> Tensor:
    match recipe.loss:
        case "rbf_map":
            return LF.rbf_map_loss(scores, labels, recipe.rubbish, recipe.temperature)
        case "rbf_mse":
            return LF.rbf_mse_loss(scores, labels) / recipe.temperature
        case "softmax_cross_entropy":
            return LF.softmax_cross_entropy(scores / recipe.temperature, labels)
        case "sigmoid_cross_entropy":
            return LF.sigmoid_cross_entropy(scores, _targets(scores, labels, others=0.0))
        case "squared_error":
            return LF.squared_error(scores, _targets(scores, labels, others=-1.0))
        case "margin":
            return LF.perceptron_loss(scores, _targets(scores, labels, others=-1.0))


def direct_objective(
    recipe: Recipe, model: Network, gradients: dict[Tensor, Tensor]
) -> Callable[[Tensor, Tensor], tuple[Tensor, Tensor]] | None:
    """The model, the objective and their gradients as one compiled call, where there is one."""
    from lenet.kernels import losses
    from lenet.kernels.direct import Direct, Loss

    loss = {
        "rbf_map": Loss(losses.CROSS_ENTROPY, -1 / recipe.temperature, recipe.rubbish),
        "rbf_mse": Loss(losses.OWN_SCORE, 1 / recipe.temperature),
        "softmax_cross_entropy": Loss(losses.CROSS_ENTROPY, 1 / recipe.temperature),
        "squared_error": Loss(losses.SQUARED_ERROR),
    }.get(recipe.loss)
    shape = (1, model.retina.plane, model.retina.plane)
    return Direct.of(model, shape, loss, gradients) if loss and not recipe.l2 else None


def _targets(scores: Tensor, labels: Tensor, others: float) -> Tensor:
    return torch.full_like(scores, others).scatter_(1, labels[:, None], 1.0)
