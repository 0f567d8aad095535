"""Picking each sample's own class out of (N, classes)."""

import torch
from torch import Tensor


def at_label(scores: Tensor, labels: Tensor) -> Tensor:
    """(N,): each sample's score for its own class. A label out of range raises."""
    return scores.gather(1, labels[:, None]).squeeze(1)


def one_hot(labels: Tensor, like: Tensor) -> Tensor:
    """(N, classes): 1 at each sample's own class. It is the derivative of `at_label`."""
    classes = torch.arange(like.shape[1], device=like.device)
    return (labels[:, None] == classes).to(like.dtype)
