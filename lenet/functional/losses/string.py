"""The discriminative forward loss of a line: equation 17 of LeCun et al. 1998.

forward     E = f_text − f_all,     f_all = Σ over the positions of logadd(y)
backward    df_text = 1             dy = −softmax(−y), at each position

f_text is the forward penalty of the paths that spell the text, and f_all that of every path. They
form a chain with all the classes side by side, so f_all needs no graph. exp(−E) is the probability
of the text. A text that is too long for its line has no path: its E and its gradient count as 0.
"""

from collections.abc import Sequence
from math import inf
from typing import Any

import torch
from torch import Tensor

from lenet.functional._checks import full_precision
from lenet.functional._texts import checked_texts
from lenet.functional.add import Add
from lenet.functional.forward_penalty import ForwardPenalty, logadd


class StringLoss(torch.autograd.Function):
    generate_vmap_rule = True

    @staticmethod
    def forward(f_text: Tensor, y: Tensor) -> Tensor:
        E = f_text - logadd(y, 2).sum(1)
        return E.masked_fill(f_text == inf, 0).mean()

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
        ctx.save_for_backward(*inputs)

    @staticmethod
    def backward(ctx: Any, δ: Tensor) -> tuple[Tensor, Tensor]:
        f_text, y = ctx.saved_tensors
        df_text = δ / y.shape[0] * (f_text != inf)
        return df_text, -df_text[:, None, None] * (-y).softmax(2)


def string_loss(penalties: Tensor, texts: Tensor | Sequence[Sequence[int]]) -> Tensor:
    """penalties (N, positions, classes + 1) have the blank last. texts are N lists of class
    numbers, or an int64 tensor (N, longest) in which shorter texts end in -1s."""
    (penalties,) = full_precision(penalties)
    texts = checked_texts("string_loss", penalties, texts)
    # E ignores what a position's penalties have in common, so nothing keeps that small. Left in,
    # it takes the digits that the shares need, and the wrong gradient makes it grow further.
    penalties = Add.apply(penalties, -penalties.detach().amin(-1, True).expand_as(penalties))
    f_text, _ = ForwardPenalty.apply(penalties, texts)
    return StringLoss.apply(f_text, penalties)
