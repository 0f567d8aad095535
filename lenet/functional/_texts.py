"""The labels of lines: N texts, each a list of class numbers."""

from collections.abc import Sequence

import torch
from torch import Tensor

from lenet.functional._checks import check_dtypes, check_shapes

PADDING = -1  # follows the last character of a text that is shorter than the longest


def checked_texts(layer: str, y: Tensor, texts: Tensor | Sequence[Sequence[int]]) -> Tensor:
    """The texts as one tensor (N, longest). The values of a tensor are never read here."""
    check_dtypes(layer, penalties=y)
    fits = y.dim() == 3 and y.shape[1] > 0
    check_shapes(layer, fits, "penalties (N, positions, classes + 1)", penalties=y)
    blank = y.shape[2] - 1
    if not isinstance(texts, Tensor):
        if wrong := [c for text in texts for c in text if c not in range(blank)]:
            raise ValueError(f"{layer}: expected classes 0 to {blank - 1}, but got {wrong[0]!r}")
        longest = max([0, *(len(text) for text in texts)])
        rows = [[*text, *[PADDING] * (longest - len(text))] for text in texts]
        texts = torch.tensor(rows, dtype=torch.int64, device=y.device).reshape(len(rows), longest)
    fits = texts.dim() == 2 and texts.shape[0] == y.shape[0]
    check_shapes(layer, fits, "one text for each line", penalties=y, texts=texts)
    if texts.dtype != torch.int64:
        raise TypeError(f"{layer}: expected texts of torch.int64, but got {texts.dtype}")
    return texts + (texts == blank)  # the blank is no character: out of range, it raises
