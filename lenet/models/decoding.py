"""From a swept network's penalties to texts."""

import torch
from torch import Tensor

from lenet.functional import forward_penalty

# The best single path misses a character whose probability is spread over several positions, and
# keeps one that is barely there. So the best paths with a dearer and a cheaper blank compete too.
BLANK_SURCHARGES = (0.0, 1.5, -1.5)


@torch.no_grad()
def best_texts(penalties: Tensor) -> tuple[list[list[int]], Tensor]:
    """Each line's best text, as class numbers, and its probability (N,).

    penalties are (N, positions, classes + 1), with the blank last.
    """
    y = penalties.float()
    lowest, characters = y[..., :-1].min(2)
    blank = y.shape[2] - 1
    paths = torch.cat([characters.where(lowest < y[..., -1] + s, blank) for s in BLANK_SURCHARGES])
    texts = [_spelled(path, blank) for path in paths.tolist()]
    chances = probabilities(y.repeat(len(BLANK_SURCHARGES), 1, 1), texts)
    best, winners = chances.view(len(BLANK_SURCHARGES), len(y)).max(0)
    return [texts[winner * len(y) + n] for n, winner in enumerate(winners.tolist())], best


def probabilities(penalties: Tensor, texts: list[list[int]]) -> Tensor:
    """(N,): exp(−E) of each text, with the E of `string_loss`."""
    # After the softmax, the forward penalty of all the paths together is 0.
    return (-forward_penalty(-(-penalties).log_softmax(2), texts)).exp().clamp(max=1)


def _spelled(path: list[int], blank: int) -> list[int]:
    return [c for before, c in zip([blank, *path], path, strict=False) if c not in (before, blank)]
