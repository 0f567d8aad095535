"""What a network is trained to minimise."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from lenet import functional as LF
from lenet.functional._texts import PADDING


@dataclass(frozen=True)
class Objective:
    loss: str
    temperature: float = 1.0
    rubbish: float = 1.0
    l2: float = 0.0
    weights: Sequence[Tensor] = ()  # that the L2 penalty applies to

    def __call__(self, scores: Tensor, labels: Tensor) -> Tensor:
        loss = self._of_the_scores(scores, labels)
        return sum((LF.l2_penalty(w, self.l2) for w in self.weights if self.l2), loss)

    def draw_labels(self, count: int, classes: int, rng: torch.Generator) -> Tensor:
        """Random ones, of every kind that the loss takes."""
        shape = (count, 2) if self.loss == "string" else (count,)
        labels = torch.randint(classes, shape, generator=rng)
        labels[0] = {"rbf_map": LF.NO_CHARACTER, "string": PADDING}.get(self.loss, 0)
        return labels

    def _of_the_scores(self, scores: Tensor, labels: Tensor) -> Tensor:
        match self.loss:
            case "rbf_map":
                return LF.rbf_map_loss(scores, labels, self.rubbish, self.temperature)
            case "rbf_mse":
                return LF.rbf_mse_loss(scores, labels) / self.temperature
            case "softmax_cross_entropy":
                return LF.softmax_cross_entropy(scores / self.temperature, labels)
            case "log_likelihood":  # the logarithms of probabilities are logits
                return LF.softmax_cross_entropy((scores + 1e-30).log(), labels)
            case "sigmoid_cross_entropy":
                return LF.sigmoid_cross_entropy(scores, _targets(scores, labels, others=0.0))
            case "squared_error":
                return LF.squared_error(scores, _targets(scores, labels, others=-1.0))
            case "margin":
                return LF.perceptron_loss(scores, _targets(scores, labels, others=-1.0))
            case "string":
                return LF.string_loss(scores, labels)
        raise ValueError(f"there is no loss {self.loss!r}")


def _targets(scores: Tensor, labels: Tensor, others: float) -> Tensor:
    return torch.full_like(scores, others).scatter_(1, labels[:, None], 1.0)
