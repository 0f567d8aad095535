"""Convolution in which each output map reads only some input maps, as in LeNet-5's C3.

forward     z[o] = b[o] + Σ x[i] ⊗ w[o, i], over the pairs (o, i) of a table
backward    the rules of convolution, over the same pairs

Only the connected kernels are stored. An absent kernel acts as a kernel of zeros, so both passes
lay the stored ones out in a full grid, and dw is read back from the connected cells. The Function
takes the table as `kernel_numbers`, which says where each stored kernel goes.
"""

from collections.abc import Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from lenet.functional import convolution as conv
from lenet.functional import shortcuts
from lenet.functional._checks import Pair, check_bias, check_dtypes, check_shapes, low_precision


class SparseConv2d(torch.autograd.Function):
    generate_vmap_rule = True

    @staticmethod
    def forward(
        x: Tensor, w: Tensor, b: Tensor | None, numbers: Tensor, stride: Pair, padding: Pair
    ) -> Tensor:
        return F.conv2d(x, lay_out(w, numbers), b, stride, padding)

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
        x, w, _, numbers, ctx.stride, ctx.padding = inputs
        ctx.save_for_backward(x, w, numbers)

    @staticmethod
    def backward(ctx: Any, δ: Tensor) -> tuple[Tensor | None, ...]:
        x, w, numbers = ctx.saved_tensors
        needs_dx, needs_dw, needs_db = ctx.needs_input_grad[:3]
        if shortcuts.may_skip_zeros(δ, x, w, ctx.stride):
            dx, grid, db = shortcuts.gradients_without_zeros(ctx, δ, x, lay_out(w, numbers))
            dw = collect(grid, numbers, len(w)) if needs_dw else None
            return dx, dw, db, None, None, None
        unskipped = conv.unskip(δ, ctx.stride, conv.windows(x, w, ctx.padding))
        dx = dw = db = None
        if needs_dx:
            dx = conv.input_gradient(unskipped, lay_out(w, numbers), ctx.padding)
        if needs_dw:
            dw = collect(conv.kernel_gradient(unskipped, x, ctx.padding), numbers, len(w))
        if needs_db:
            db = conv.bias_gradient(δ)
        return dx, dw, db, None, None, None


# Indexing by the boolean table would be shorter, but it makes the host wait for a GPU, and has a
# shape that neither vmap nor the compiler can know.
def kernel_numbers(table: Tensor) -> Tensor:
    """(out, in): the connections numbered from 1 in row-major order, and 0 where there is none."""
    return table.flatten().long().cumsum(0).view(table.shape) * table


def lay_out(w: Tensor, numbers: Tensor) -> Tensor:
    """(connections, kh, kw) → (out, in, kh, kw). Kernel number 0 is all zeros."""
    return F.pad(w, (0, 0, 0, 0, 1, 0))[numbers]


def collect(grid: Tensor, numbers: Tensor, connections: int) -> Tensor:
    """(out, in, kh, kw) → (connections, kh, kw): the reverse of `lay_out`."""
    kernels = grid.reshape(-1, *grid.shape[2:])
    by_number = kernels.new_zeros(1 + connections, *grid.shape[2:])
    return by_number.index_add(0, numbers.flatten(), kernels)[1:]


def full_grid(w: Tensor, table: Tensor) -> Tensor:
    return lay_out(w, kernel_numbers(table))


def connected(grid: Tensor, table: Tensor, connections: int) -> Tensor:
    return collect(grid, kernel_numbers(table), connections)


def check_count(layer: str, weight: Tensor, table: Tensor) -> None:
    traced = torch.compiler.is_compiling() or type(table) is not Tensor
    if not (traced or table.is_meta):  # then there is nothing to count
        fits = len(weight) == int(table.sum())
        check_shapes(layer, fits, "weight (table.sum(), kh, kw)", weight=weight, table=table)


def sparse_conv2d(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    table: Tensor,
    stride: int | Sequence[int] = 1,
    padding: int | Sequence[int] | str = 0,
    numbers: Tensor | None = None,
) -> Tensor:
    """Like `conv2d`, with a boolean table (out, in) and weight (table.sum(), kh, kw).

    Counting the table's connections waits for a GPU. A caller that has counted them, as the Module
    has, passes `numbers=kernel_numbers(table)`.
    """
    name = "sparse_conv2d"
    x, weight, bias = low_precision(input, weight, bias)
    check_dtypes(name, input=x, weight=weight, bias=bias)
    if table.dtype != torch.bool:
        raise TypeError(f"{name}: expected a table of torch.bool, but got {table.dtype}")
    fits = x.dim() == 4 and table.shape[1:] == x.shape[1:2]
    rule = "input (N, in, rows, columns) and table (out, in)"
    check_shapes(name, fits, rule, input=x, table=table)
    fits = weight.dim() == 3 and len(weight) > 0
    check_shapes(name, fits, "weight (table.sum(), kh, kw)", weight=weight, table=table)
    check_bias(name, bias, table.shape[0], weight)
    if numbers is None:
        check_count(name, weight, table)
        numbers = kernel_numbers(table)
    x, stride, padding = conv.arrange_windows(name, x, weight, stride, padding)
    return SparseConv2d.apply(x, weight, bias, numbers, stride, padding)
