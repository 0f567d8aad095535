"""A shortcut for the backward pass of large convolutions with a stride k: it skips the zeros of δ′.

    dw = pad(x, p) ⊗ δ, with δ dilated by k            a dilation is an un-skipping, never stored
    dx[a::k, b::k] = pad(δ) ⊗ rot180(w[a::k, b::k])    the rule of stride 1, for each remainder

Un-skipping remains the definition. Before the shortcut stands in for a Function's own backward,
both work a small example, and if an edit has made them differ, the Function's own runs.
"""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache, wraps
from itertools import product
from math import prod
from types import SimpleNamespace
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from lenet.functional import convolution, sparse_convolution
from lenet.functional._checks import Pair
from lenet.functional.sparse_convolution import collect, kernel_numbers, lay_out

Backward = Callable[[Any, Tensor], tuple[Any, ...]]

LARGE = 1 << 20  # products with a zero of δ′; fewer take less time than the rest of a call
MANY_MAPS = 16  # enough for one remainder to keep a convolution busy
WIDE = 64  # maps on both sides, from which dw is faster as one matrix product
PIECE = 1 << 21  # entries of x that are copied at a time


def skip_zeros_in_large_layers() -> None:
    for function in convolution.Conv2d, sparse_convolution.SparseConv2d:
        function.backward = staticmethod(_with_shortcut(function.backward))  # type: ignore[assignment, method-assign]


def _with_shortcut(rule: Backward) -> Backward:
    @wraps(rule)
    def backward(ctx: Any, δ: Tensor) -> tuple[Tensor | None, ...]:
        if ctx.stride == (1, 1):
            return rule(ctx, δ)
        read = _Read(ctx)
        (x, w, *numbers), stride, padding = read.saved_tensors, ctx.stride, ctx.padding
        window = int(w.shape[-2]), int(w.shape[-1])
        if δ.numel() * x.shape[1] * prod(window) * (prod(stride) - 1) > LARGE:
            sides = zip(x.shape[2:], padding, window, stride, strict=True)
            left_over = tuple(int((n + 2 * p - s) % k) for n, p, s, k in sides)
            if _agrees(rule, bool(numbers), window, stride, padding, left_over, _definitions()):
                return shortcut(read, δ)
        return rule(read, δ)

    return backward


class _Read:
    """A ctx whose tensors have been read, which activation checkpointing allows only once."""

    def __init__(self, ctx: Any) -> None:
        self.ctx, self.saved_tensors = ctx, ctx.saved_tensors

    def __getattr__(self, name: str) -> Any:
        return getattr(self.ctx, name)


def shortcut(ctx: Any, δ: Tensor) -> tuple[Any, ...]:
    x, w, *numbers = ctx.saved_tensors
    needs_dx, needs_dw, needs_db, *others = ctx.needs_input_grad
    grid = lay_out(w, *numbers) if numbers else w
    dw = kernel_gradient(δ, x, grid.shape[2:], ctx.stride, ctx.padding) if needs_dw else None
    if numbers and dw is not None:
        dw = collect(dw, numbers[0], len(w))
    dx = input_gradient(δ, grid, x.shape[2:], ctx.stride, ctx.padding) if needs_dx else None
    return dx, dw, δ.sum((0, 2, 3)) if needs_db else None, *[None] * len(others)


def kernel_gradient(δ: Tensor, x: Tensor, window: Any, stride: Pair, padding: Pair) -> Tensor:
    (height, width), (p, q) = window, padding
    # Rows and columns that no window reaches would only add shifts of δ beyond the kernel.
    below = max(1, (δ.shape[2] - 1) * stride[0] + height - p) - x.shape[2]
    right = max(1, (δ.shape[3] - 1) * stride[1] + width - q) - x.shape[3]
    maps, wide = x.shape[1], min(x.shape[1], δ.shape[1]) >= WIDE
    copied = maps * prod(window) * prod(δ.shape[2:]) if wide else prod(x.shape[1:])
    samples = max(1 if wide else MANY_MAPS, PIECE // copied)
    dw: Any = 0
    for part, δ_part in zip(x.split(samples), δ.split(samples), strict=True):
        padded, δ_part = F.pad(part.transpose(0, 1), (q, right, p, below)), δ_part.transpose(0, 1)
        if wide:  # the same sum, with the windows that the stride keeps as a matrix
            kept = padded.unfold(2, height, stride[0]).unfold(3, width, stride[1])
            kept = kept[:, :, : δ.shape[2], : δ.shape[3]].permute(0, 4, 5, 1, 2, 3)
            rows = δ_part.reshape(len(δ_part), -1) @ kept.reshape(maps * height * width, -1).T
            dw = dw + rows.view(-1, maps, height, width)
        else:
            dw = dw + F.conv2d(padded, δ_part, dilation=stride).transpose(0, 1)
    return dw[:, :, :height, :width].clone(memory_format=torch.contiguous_format)


def input_gradient(δ: Tensor, w: Tensor, size: Any, stride: Pair, padding: Pair) -> Tensor:
    (rows, columns), (p, q), (down, across) = size, padding, stride
    outputs, maps, height, width = w.shape
    if maps >= MANY_MAPS and (height % down or width % across):
        dx = None
        for a, b in product(range(min(down, height)), range(min(across, width))):
            part = _at_stride_one(δ, w[:, :, a::down, b::across])
            if dx is None:
                dx = part.new_zeros(len(δ), maps, rows + 2 * p, columns + 2 * q)
            dx[:, :, a::down, b::across][:, :, : part.shape[2], : part.shape[3]] = part
        assert dx is not None
        return dx[:, :, p : p + rows, q : q + columns]

    # Few maps, or small kernels of one size: each remainder as a map of its own, then interleaved.
    w = F.pad(w, (0, -width % across, 0, -height % down))
    dealt = w.unflatten(3, (-1, across)).unflatten(2, (-1, down)).permute(0, 1, 3, 5, 2, 4)
    dx = _at_stride_one(δ, dealt.reshape(outputs, maps * down * across, *dealt.shape[4:]))
    height, width = dx.shape[2] * down, dx.shape[3] * across
    dx = dx.reshape(-1, maps, down, across, *dx.shape[2:]).permute(0, 1, 4, 2, 5, 3)
    dx = dx.reshape(-1, maps, height, width)
    if height < p + rows or width < q + columns:  # no window reaches the last rows or columns
        dx = F.pad(dx, (0, q + columns - width, 0, p + rows - height))
    return dx[:, :, p : p + rows, q : q + columns]


def _at_stride_one(δ: Tensor, w: Tensor) -> Tensor:
    return F.conv2d(δ, w.flip(2, 3).transpose(0, 1), padding=(w.shape[2] - 1, w.shape[3] - 1))


def _definitions() -> tuple[object, ...]:
    """The rule's helpers as they are now, since a program may replace or reload one."""
    names = [*vars(convolution).values(), *vars(sparse_convolution).values()]
    return tuple((f, getattr(f, "__code__", None)) for f in names if callable(f))


@lru_cache(256)
def _agrees(
    rule: Backward,
    sparse: bool,
    window: Pair,
    stride: Pair,
    padding: Pair,
    left_over: tuple[int, ...],
    definitions: object,
) -> bool:
    """On a few windows of the same geometry, with a δ that is large enough to show clipping."""

    def compare() -> bool:
        generator = torch.Generator().manual_seed(0)

        def random(*shape: int) -> Tensor:
            return torch.randn(shape, generator=generator, dtype=torch.float64)

        steps = [2 + 2 * p // k for p, k in zip(padding, stride, strict=True)]
        sides = zip(steps, stride, window, left_over, padding, strict=True)
        x = random(2, 3, *(n * k + s + r - 2 * p for n, k, s, r, p in sides))
        δ = 1e4 * random(2, 2, steps[0] + 1, steps[1] + 1)
        numbers = kernel_numbers(torch.tensor([[True, False, True], [False, True, True]]))
        saved = (x, random(4, *window), numbers) if sparse else (x, random(2, 3, *window))
        needs = True, True, True, *[False] * len(saved)
        ctx = SimpleNamespace(
            saved_tensors=saved, stride=stride, padding=padding, needs_input_grad=needs
        )
        return all(
            isinstance(theirs, Tensor) and ours.shape == theirs.shape and ours.allclose(theirs)
            for ours, theirs in zip(shortcut(ctx, δ)[:3], rule(ctx, δ), strict=False)
        )

    # A new thread is outside any transform, autocast or compiler that the caller is under.
    with ThreadPoolExecutor(1) as thread:
        result = thread.submit(compare)
    return result.exception() is None and result.result()
