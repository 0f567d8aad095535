"""What the claims measure."""

from collections.abc import Sequence

import torch
from torch import Tensor

from lenet.scoring import best_and_gap


def error_against_rejection(penalties: Tensor, labels: Tensor) -> Tensor:
    """Entry k: the error among the samples left when the k closest calls are rejected."""
    _, gap = best_and_gap(penalties)
    wrong = (penalties.argmin(1) != labels)[gap.argsort(descending=True, stable=True)]
    return (wrong.cumsum(0).double() / torch.arange(1, len(wrong) + 1)).flip(0)


def rejection_to_reach(error: float, penalties: Tensor, labels: Tensor) -> float:
    """The smallest share of the samples to reject, for at most this error among the rest."""
    reached = (error_against_rejection(penalties, labels) <= error).nonzero()
    return int(reached[0]) / len(labels) if len(reached) else 1.0


def share_above(quantile: float, low: Tensor, high: Tensor) -> float:
    """The share of the values of `high` that are above this quantile of `low`."""
    return float((high > low.quantile(quantile)).double().mean())


def auroc(low: Tensor, high: Tensor) -> float:
    """The chance that a value of `high` is above one of `low`, a tie counting half."""
    low = low.sort().values
    below = torch.searchsorted(low, high.contiguous())
    below_or_tied = torch.searchsorted(low, high.contiguous(), right=True)
    return float((below + below_or_tied).double().mean()) / 2 / len(low)


def rival_among(group: Sequence[int], own: int, penalties: Tensor, labels: Tensor) -> float:
    """How often the best class other than a sample's own is in `group`, for one class's samples."""
    rivals = penalties[labels == own].index_fill(1, torch.tensor(own), torch.inf).argmin(1)
    return float(torch.isin(rivals, torch.tensor(group)).double().mean())


def first_below(level: float, steps: Sequence[float], errors: Sequence[float]) -> float | None:
    """Where a curve, straight between its points, first comes down to the level, if it does."""
    for n, error in enumerate(errors):
        if error <= level:
            overshoot = (level - error) / (errors[n - 1] - error) if n else 0
            return steps[n] - overshoot * (steps[n] - steps[n - 1])
    return None


def separation(centers: Tensor) -> float:
    """The mean squared distance between two different centres."""
    return float(torch.pdist(centers.detach()).square().mean())
