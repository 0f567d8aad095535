"""The string loss with its gradient, in one call. `functional/losses/string.py` defines it.

The Functions spend their time on a dozen small operations for each position of a line.
"""

import ctypes
from math import exp, inf, log
from typing import Any

import torch
from numba import float32, float64
from torch import Tensor
from torch.autograd.function import once_differentiable

from lenet import functional as LF
from lenet.functional._texts import PADDING
from lenet.kernels.native.launch import launch, threads_for
from lenet.kernels.native.memory import (
    Pointer,
    inline,
    integers,
    integers_at,
    kernel,
    next_ticket,
    offset,
    pointer_to,
)


class LossArguments(ctypes.Structure):
    _fields_ = integers(
        *("tickets", "lines", "positions", "classes", "longest", "scratch_size"),
        *("y", "texts", "losses", "dy", "scratch"),
    )


def string_loss(y: Tensor, texts: Tensor) -> Tensor:
    """What the kernel cannot take goes to the Functions, which say if anything is wrong with it."""
    plain = type(y) is Tensor and y.is_cpu and y.dtype == torch.float32 and y.dim() == 3
    if plain and y.numel() and texts.dtype == torch.int64 and texts.shape[:-1] == y.shape[:1]:
        known = ((texts >= 0) & (texts < y.shape[2] - 1)).cummin(1).values
        if bool((known | (texts == PADDING)).all()):
            return StringLoss.apply(y, texts)
    return LF.string_loss(y, texts)


class StringLoss(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, y: Tensor, texts: Tensor) -> Tensor:
        y, texts = y.contiguous(), texts.contiguous()
        (lines, positions, _), longest = y.shape, texts.shape[1]
        threads, size = threads_for(lines), (3 * positions + 2) * (2 * longest + 3)
        losses, dy = y.new_empty(lines), torch.empty_like(y)
        scratch = y.new_empty(threads, size, dtype=torch.float64)
        addresses = (t.data_ptr() for t in (y, texts, losses, dy, scratch))
        launch(loss_task, LossArguments(0, *y.shape, longest, size, *addresses), threads)
        ctx.save_for_backward(dy)
        return losses.mean()

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, δ: Tensor) -> tuple[Tensor, None]:
        (dy,) = ctx.saved_tensors
        return dy * (δ / len(dy)), None


def loss_task(args: LossArguments, thread: int) -> None:
    scratch = offset(pointer_to(args.scratch, float64), thread * args.scratch_size)
    y, dy = pointer_to(args.y, float32), pointer_to(args.dy, float32)
    losses = pointer_to(args.losses, float32)
    while True:
        n = next_ticket(args)
        if n >= args.lines:
            break
        start = n * args.positions * args.classes
        text = offset(integers_at(args.texts), n * args.longest)
        losses[n] = _line(args, offset(y, start), text, offset(dy, start), scratch)


@inline
def _class_of(state: int, text: Pointer, blank: int) -> int:
    return text[state // 2] if state & 1 else blank


@kernel
def _line(args: LossArguments, y: Pointer, text: Pointer, dy: Pointer, scratch: Pointer) -> float:
    """The loss of one line. f has two states before the first, which no path reaches."""
    classes, blank, states = args.classes, args.classes - 1, 1
    while states < 2 * args.longest and text[states // 2] != PADDING:
        states += 2
    f, df, shares = offset(scratch, 2), offset(scratch, states + 3), offset(scratch, 2 * states + 3)
    for s in range(-2, states):
        f[s] = 0.0 if s == 0 else inf

    for t in range(args.positions):
        y_t, dy_t, least, total = offset(y, t * classes), offset(dy, t * classes), inf, 0.0
        for c in range(classes):
            least = min(least, y_t[c])
        for c in range(classes):
            dy_t[c] = exp(least - y_t[c])
            total += dy_t[c]
        for c in range(classes):
            dy_t[c] /= -total
        every_path = least - log(total)
        for s in range(states - 1, -1, -1):  # downwards, so that the sources are still the old ones
            skips = s & 1 and s > 1 and text[s // 2] != text[s // 2 - 1]
            arcs = offset(shares, 3 * (t * states + s))
            f[s] = _logadd(f[s], f[s - 1], f[s - 2] if skips else inf, arcs)
            f[s] += y_t[_class_of(s, text, blank)] - every_path

    for s in range(states):
        df[s] = 0.0
    loss = _logadd(f[states - 1], f[states - 2], inf, scratch)
    if loss == inf:  # the text is too long for its line
        for j in range(args.positions * classes):
            dy[j] = 0
        return 0.0
    df[states - 1], df[states - 2] = scratch[0], scratch[1]
    for t in range(args.positions - 1, -1, -1):
        for s in range(states):
            dy[t * classes + _class_of(s, text, blank)] += df[s]
            df[s] *= shares[3 * (t * states + s)]
            for move in range(1, min(3, states - s)):
                df[s] += df[s + move] * shares[3 * (t * states + s + move) + move]
    return loss


@inline
def _logadd(a: float, b: float, c: float, shares: Pointer) -> float:
    """Also gives each term's share, exp(total − term)."""
    least = min(a, b, c)
    if least == inf:
        shares[0] = shares[1] = shares[2] = 0.0
        return inf
    a, b, c = exp(least - a), exp(least - b), exp(least - c)
    total = a + b + c
    shares[0], shares[1], shares[2] = a / total, b / total, c / total
    return least - log(total)
