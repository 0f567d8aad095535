"""What a recipe minimises."""

import torch
from torch import Tensor

from lenet import functional as LF
from lenet.training.recipe import Recipe


def objective(recipe: Recipe, scores: Tensor, labels: Tensor) -> Tensor:
    match recipe.loss:
        case "rbf_map":
            return LF.rbf_map_loss(scores, labels, recipe.rubbish, recipe.temperature)
        case "rbf_mse":
            return LF.rbf_mse_loss(scores, labels) / recipe.temperature
        case "softmax_cross_entropy":
            return LF.softmax_cross_entropy(scores, labels)
        case "sigmoid_cross_entropy":
            return LF.sigmoid_cross_entropy(scores, _targets(scores, labels, others=0.0))
        case "squared_error":
            return LF.squared_error(scores, _targets(scores, labels, others=-1.0))
        case "margin":
            return LF.perceptron_loss(scores, _targets(scores, labels, others=-1.0))


def _targets(scores: Tensor, labels: Tensor, others: float) -> Tensor:
    return torch.full_like(scores, others).scatter_(1, labels[:, None], 1.0)
