"""Convolution, with kernel size s, padding p and stride k.

forward     z = b + pad(x, p) ⊗ w, at every k-th window, summed over the input maps
backward    δ′ = unskip(δ)
            dx = crop(pad(δ′, s − 1) ⊗ rot180(w), p), summed over the output maps
            dw = pad(x, p) ⊗ δ′, summed over the batch
            db = Σ δ

`shortcuts.py` computes the same more quickly in large strided layers and on a GPU. Edit this
file, and the shortcuts are left out.
"""

from collections.abc import Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from lenet.functional import shortcuts
from lenet.functional._checks import (
    Pair,
    check_bias,
    check_dtypes,
    check_shapes,
    convolution_padding,
    low_precision,
    pair,
)
from lenet.functional.pad import Pad2d


class Conv2d(torch.autograd.Function):
    generate_vmap_rule = True

    @staticmethod
    def forward(x: Tensor, w: Tensor, b: Tensor | None, stride: Pair, padding: Pair) -> Tensor:
        if x.shape[2:] == w.shape[2:] and padding == (0, 0):  # a shortcut for C5's one window
            return F.linear(x.flatten(1), w.flatten(1), b)[:, :, None, None].clone()
        return F.conv2d(x, w, b, stride, padding)

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
        x, w, _, ctx.stride, ctx.padding = inputs
        ctx.save_for_backward(x, w)

    @staticmethod
    def backward(ctx: Any, δ: Tensor) -> tuple[Tensor | None, ...]:
        x, w = ctx.saved_tensors
        if shortcuts.may_skip_zeros(δ, x, w, ctx.stride):
            return *shortcuts.gradients_without_zeros(ctx, δ, x, w), None, None
        needs_dx, needs_dw, needs_db = ctx.needs_input_grad[:3]
        unskipped = unskip(δ, ctx.stride, windows(x, w, ctx.padding))
        dx = input_gradient(unskipped, w, ctx.padding) if needs_dx else None
        dw = kernel_gradient(unskipped, x, ctx.padding) if needs_dw else None
        db = bias_gradient(δ) if needs_db else None
        return dx, dw, db, None, None


def input_gradient(δ: Tensor, w: Tensor, padding: Pair) -> Tensor:
    """dx, from the un-skipped δ."""
    if δ.shape[2:] == (1, 1):  # a shortcut for C5's one window: no zeros to multiply
        return crop((δ[:, :, 0, 0] @ w.flatten(1)).view(-1, *w.shape[1:]), padding)
    padded = pad(δ, (w.shape[2] - 1, w.shape[3] - 1))
    rotated = rot180(w)
    full = correlate(padded, rotated.transpose(0, 1))  # transposed: sum over the output maps
    return crop(full, padding)


def kernel_gradient(δ: Tensor, x: Tensor, padding: Pair) -> Tensor:
    """dw, from the un-skipped δ. With batch and maps transposed, ⊗ sums over the batch."""
    if shortcuts.may_take_windows(δ):
        return shortcuts.kernel_gradient_by_windows(δ, pad(x, padding))
    dw = correlate(pad(x, padding).transpose(0, 1), δ.transpose(0, 1)).transpose(0, 1)
    if x.shape[0] == 0:  # a special case: for a sum over nothing, torch returns no maps
        return dw.new_zeros(δ.shape[1], *dw.shape[1:])
    return dw.clone(memory_format=torch.contiguous_format)  # w's strides, as DDP wants


def bias_gradient(δ: Tensor) -> Tensor:
    return δ.sum((0, 2, 3))


def windows(x: Tensor, w: Tensor, padding: Pair) -> Pair:
    """How many windows fit down and across: the output's size at stride 1."""
    return (
        x.shape[2] + 2 * padding[0] - w.shape[-2] + 1,
        x.shape[3] + 2 * padding[1] - w.shape[-1] + 1,
    )


def unskip(δ: Tensor, stride: Pair, size: Pair) -> Tensor:
    """δ as if the stride had been 1, with a zero for each skipped window.

    That is k − 1 zeros between neighbours, and at the end one for each window after the last one
    taken. `size` says how many: δ's own shape cannot.
    """
    if stride == (1, 1):
        return δ
    unskipped = δ.new_zeros(*δ.shape[:2], *size)
    unskipped[:, :, :: stride[0], :: stride[1]] = δ
    return unskipped


def pad(x: Tensor, by: Pair) -> Tensor:
    return F.pad(x, (by[1], by[1], by[0], by[0])) if by != (0, 0) else x


def rot180(w: Tensor) -> Tensor:
    return w.flip(-2, -1)


def correlate(x: Tensor, w: Tensor) -> Tensor:
    """x ⊗ w, summed over axis 1 of both. Despite its name, that is what torch's conv2d does."""
    return F.conv2d(x, w)


def crop(x: Tensor, by: Pair) -> Tensor:
    return x[:, :, by[0] : -by[0] or None, by[1] : -by[1] or None] if by != (0, 0) else x


def arrange_windows(
    layer: str,
    x: Tensor,
    w: Tensor,
    stride: int | Sequence[int],
    padding: int | Sequence[int] | str,
) -> tuple[Tensor, Pair, Pair]:
    """The input, stride and padding for the Function, from torch's ways of giving them."""
    stride = pair(layer, "stride", stride, 1)
    padding = convolution_padding(layer, padding, stride)
    if padding == "same":  # s − 1 zeros in all; an odd one out goes below, or to the right
        rows, columns = w.shape[-2] - 1, w.shape[-1] - 1
        if rows % 2 or columns % 2:
            x = Pad2d.apply(x, (0, columns % 2, 0, rows % 2), 0.0)
        padding = rows // 2, columns // 2
    elif isinstance(padding, str):  # "valid"
        padding = 0, 0
    rows, columns = windows(x, w, padding)
    rule = f"a kernel no larger than the input padded by {padding}"
    check_shapes(layer, rows > 0 and columns > 0, rule, input=x, weight=w)
    return x, stride, padding


def conv2d(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: int | Sequence[int] = 1,
    padding: int | Sequence[int] | str = 0,
) -> Tensor:
    """(N, in, rows, columns) → (N, out, rows′, columns′), with weight (out, in, kh, kw).

    A padding of "valid" is none, and "same" keeps the number of rows and columns.
    """
    x, weight, bias = low_precision(input, weight, bias)
    check_dtypes("conv2d", input=x, weight=weight, bias=bias)
    fits = x.dim() == 4 and weight.dim() == 4 and x.shape[1] == weight.shape[1]
    rule = "input (N, in, rows, columns) and weight (out, in, kh, kw)"
    check_shapes("conv2d", fits, rule, input=x, weight=weight)
    check_bias("conv2d", bias, weight.shape[0], weight)
    x, stride, padding = arrange_windows("conv2d", x, weight, stride, padding)
    return Conv2d.apply(x, weight, bias, stride, padding)
