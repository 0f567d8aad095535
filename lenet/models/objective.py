"""What a network is trained to minimise."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from lenet import functional as LF
from lenet.errors import LenetError


@dataclass(frozen=True)
class Objective:
    loss: str | Callable[[Tensor, Tensor], Tensor]  # one of ours by name, or the user's own
    temperature: float = 1.0
    rubbish: float = 1.0
    l2: float = 0.0
    weights: Sequence[Tensor] = ()  # that the L2 penalty applies to

    @staticmethod
    def of(
        recipe: Mapping[str, Any], own: Any = None, weights: Sequence[Tensor] = ()
    ) -> "Objective":
        loss = recipe["loss"] if own is None else own
        return Objective(loss, recipe["temperature"], recipe["rubbish"], recipe["l2"], weights)

    def __call__(self, scores: Tensor, labels: Any) -> Tensor:
        if not isinstance(self.loss, str):
            loss = self.loss(scores, labels)
        elif isinstance(labels, Tensor) and not labels.is_floating_point():
            loss = self._named(scores, labels)
        else:
            loss = self._with_soft_labels(scores, labels)
        if not (isinstance(loss, Tensor) and loss.numel() == 1):
            found = f"shape {tuple(loss.shape)}" if torch.is_tensor(loss) else type(loss).__name__
            raise LenetError(f"the loss returns {found}; return one tensor, the batch's mean")
        loss = loss.reshape(()) if loss.dim() else loss
        return sum((LF.l2_penalty(w, self.l2) for w in self.weights if self.l2), loss)

    def logits(self, scores: Tensor) -> Tensor:
        """Whose softmax is the probability of each class, as this loss reads the scores."""
        match self.loss:
            case "rbf_map" | "rbf_mse" | "string":
                return -scores / self.temperature
            case "log_likelihood":
                return (scores + 1e-30).log()
            case "sigmoid_cross_entropy":
                return torch.nn.functional.logsigmoid(scores)
            case "squared_error":  # as if the targets ±1 had Gaussian noise of variance 1/2
                return 4 * scores
        return scores / self.temperature

    def _named(self, scores: Tensor, labels: Tensor) -> Tensor:
        match self.loss:
            case "rbf_map":
                return LF.rbf_map_loss(scores, labels, self.rubbish, self.temperature)
            case "rbf_mse":
                return LF.rbf_mse_loss(scores, labels) / self.temperature
            case "softmax_cross_entropy" | "log_likelihood":
                return LF.softmax_cross_entropy(self.logits(scores), labels)
            case "sigmoid_cross_entropy":
                return LF.sigmoid_cross_entropy(scores, _targets(scores, labels, others=0.0))
            case "squared_error":
                return LF.squared_error(scores, _targets(scores, labels, others=-1.0))
            case "margin":
                return LF.perceptron_loss(scores, _targets(scores, labels, others=-1.0))
            case "string":
                return LF.string_loss(scores, labels)
        raise ValueError(f"there is no loss {self.loss!r}")

    def _with_soft_labels(self, scores: Tensor, labels: Any) -> Tensor:
        """`labels` has each class's share, as after mixup."""
        if not (isinstance(labels, Tensor) and labels.shape == scores.shape and scores.dim() == 2):
            raise LenetError(
                f"the loss {self.loss} takes class numbers, or each class's share in a tensor of "
                f"shape {tuple(scores.shape)}; for other labels, give a loss of your own"
            )
        if self.loss in ("sigmoid_cross_entropy", "squared_error", "margin"):
            return self._named(scores, labels.to(scores.dtype))
        # The other losses are the right class's negated logit, plus a term that all classes share.
        logits = self.logits(scores)
        first_class = torch.zeros(len(scores), dtype=torch.int64, device=scores.device)
        shared = self._named(scores, first_class) + logits[:, 0].mean()
        return shared - (labels * logits).sum(1).mean()


def _targets(scores: Tensor, labels: Tensor, others: float) -> Tensor:
    """1 for the right class, and `others` for the rest; a share of a class lies in between."""
    if labels.is_floating_point():
        return others + (1 - others) * labels
    return torch.full_like(scores, others).scatter_(1, labels[:, None], 1.0)
