"""The forward penalty of a text's graph: equations 13 to 16 of LeCun et al. 1998.

A path picks one class at each position of a line. It spells a text when its repeats are merged and
its blanks dropped. The graph of the text "37" has a node for each position and each of the states

    blank  3  blank  7  blank

An arc leads to the next position, and stays in its state, steps to the next, or skips a blank
between two different characters. Its penalty c is the network's, for the class that it enters.

forward     f_d = logadd over the arcs s → d of (c + f_s),    logadd(x…) = −log Σ exp(−x)
backward    dc = df_d · exp(f_d − c − f_s)                    df_s = Σ dc over the arcs that leave s

exp(f_d − c − f_s) is an arc's share of its node. A node that no path reaches has f = ∞.
"""

from collections.abc import Sequence
from math import inf, log
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from lenet.functional._checks import full_precision
from lenet.functional._texts import PADDING, checked_texts


class ForwardPenalty(torch.autograd.Function):
    generate_vmap_rule = True

    @staticmethod
    def forward(y: Tensor, texts: Tensor) -> tuple[Tensor, Tensor]:
        graph = graph_of(texts, y)
        f = [graph.start]
        for c in graph.c.unbind(1):
            stay, step, skip = (-(c + at_sources(f[-1], graph))).unbind(1)
            f.append(-stay.logaddexp(step).logaddexp(skip))
        return logadd(f[-1] + graph.end, 1), torch.stack(f, 1)

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: tuple[Tensor, Tensor]) -> None:
        ctx.save_for_backward(*inputs, *output)

    @staticmethod
    def backward(ctx: Any, δ: Tensor, δ_f: Tensor) -> tuple[Tensor, None]:
        """δ_f is the gradient at the second output. It is 0 except in second derivatives."""
        y, texts, f_end, f = ctx.saved_tensors
        graph = graph_of(texts, y)
        shares = share(f[:, 1:, None], graph.c + at_sources(f[:, :-1], graph))

        df = δ[:, None] * share(f_end[:, None], f[:, -1] + graph.end)
        dc = []
        for position in reversed(range(y.shape[1])):
            df = df + δ_f.select(1, position + 1)
            dc.append(df.unsqueeze(1) * shares.select(1, position))  # equation 15
            df = to_sources(dc[-1], graph)  # equation 16

        # A class's penalty was copied to several arcs, so their gradients add up.
        entering = torch.stack(dc[::-1], 1).sum(2)
        return entering.new_zeros(y.shape).scatter_add(2, graph.classes, entering), None


class Graph(NamedTuple):
    """Every state has three arcs into it. One that does not exist has the penalty ∞."""

    c: Tensor  # (N, positions, 3, states): the penalties of the arcs that stay, step and skip
    sources: Tensor  # (3 · states,): the state that each of them comes from
    classes: Tensor  # (N, positions, states): the class of each state
    start: Tensor  # (N, states): 0 where a path may start, and otherwise ∞
    end: Tensor  # (N, states): likewise where it may end


def graph_of(texts: Tensor, y: Tensor) -> Graph:
    blank = y.shape[2] - 1
    pairs = torch.stack([torch.full_like(texts, blank), texts.where(texts != PADDING, blank)], 2)
    classes = F.pad(pairs.flatten(1), (0, 1), value=blank)
    states = torch.arange(classes.shape[1], device=y.device)
    moves = torch.arange(3, device=y.device)[:, None]
    sources = (states - moves).clamp(min=0)

    # A skip between equal classes would merge two characters, or drop the one between two blanks.
    exists = (states >= moves) & ((moves < 2) | (classes[:, sources] != classes[:, None]))
    last = 2 * (texts != PADDING).sum(1, keepdim=True)

    def only(allowed: Tensor) -> Tensor:
        return torch.where(allowed, 0, inf).to(y.dtype)

    start, end = only(states == 0).expand_as(classes), only((states == last) | (states == last - 1))
    classes = classes[:, None].expand(-1, y.shape[1], -1)
    c = y.gather(2, classes)[:, :, None] + only(exists)[:, None]
    return Graph(c, sources.flatten(), classes, start, end)


def at_sources(f: Tensor, graph: Graph) -> Tensor:
    """(…, states) → (…, 3, states): f_s for every arc."""
    return f.gather(-1, graph.sources.expand(*f.shape[:-1], -1)).view(*f.shape[:-1], 3, f.shape[-1])


def to_sources(dc: Tensor, graph: Graph) -> Tensor:
    """(N, 3, states) → (N, states): the sum over the arcs that leave each state."""
    N, _, states = dc.shape
    arcs = dc.reshape(N, 3 * states)
    return dc.new_zeros(N, states).scatter_add(1, graph.sources.expand_as(arcs), arcs)


def logadd(x: Tensor, dim: int) -> Tensor:
    return -(-x).logsumexp(dim)


def share(total: Tensor, part: Tensor) -> Tensor:
    """exp(total − part), the derivative of total = logadd(parts); 0 where no part is finite."""
    exponent = total.masked_fill(total == inf, 0) - part
    return (exponent / log(2)).exp2()  # on a CPU, exp is much slower where it gives 0


def forward_penalty(penalties: Tensor, texts: Tensor | Sequence[Sequence[int]]) -> Tensor:
    """(N,): the logadd of the penalties of all the paths that spell each text; ∞ if none does.

    penalties are (N, positions, classes + 1), with the blank last. texts are N lists of class
    numbers, or an int64 tensor (N, longest) in which shorter texts end in -1s.
    """
    (penalties,) = full_precision(penalties)
    return ForwardPenalty.apply(penalties, checked_texts("forward_penalty", penalties, texts))[0]
