"""Convolution in which each output map reads only some input maps, as in LeNet-5's C3.

forward     z[o] = b[o] + Σ x[i] ⊗ w[o, i], over the pairs (o, i) of a table
backward    the rules of convolution, over the same pairs

Only the connected kernels are stored. An absent kernel acts as a kernel of zeros, so both passes
lay the stored ones out in a full grid, and dw is read back from the connected cells.
"""

from collections.abc import Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from lenet.functional import convolution as conv
from lenet.functional._autocast import low_precision
from lenet.functional._checks import Pair, check_bias, check_dtypes, check_shapes, pair


class SparseConv2d(torch.autograd.Function):
    generate_vmap_rule = True

    @staticmethod
    def forward(
        x: Tensor, w: Tensor, b: Tensor | None, table: Tensor, stride: Pair, padding: Pair
    ) -> Tensor:
        return F.conv2d(x, full_grid(w, table), b, stride, padding)

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
        x, w, _, table, ctx.stride, ctx.padding = inputs
        ctx.save_for_backward(x, w, table)

    @staticmethod
    def backward(ctx: Any, δ: Tensor) -> tuple[Tensor | None, ...]:
        x, w, table = ctx.saved_tensors
        needs_dx, needs_dw, needs_db = ctx.needs_input_grad[:3]
        unskipped = conv.unskip(δ, ctx.stride, conv.windows(x, w, ctx.padding))
        dx = dw = db = None
        if needs_dx:
            dx = conv.input_gradient(unskipped, full_grid(w, table), ctx.padding)
        if needs_dw:
            dw = connected(conv.kernel_gradient(unskipped, x, ctx.padding), table, len(w))
        if needs_db:
            db = conv.bias_gradient(δ)
        return dx, dw, db, None, None, None


# Both helpers could index by the table itself, but a boolean index makes the host wait for a GPU,
# and has a shape that neither vmap nor the compiler can know.
def full_grid(w: Tensor, table: Tensor) -> Tensor:
    """(connections, kh, kw) → (out, in, kh, kw), with zeros where the table has no connection."""
    place = table.flatten().long().cumsum(0).view(table.shape) - 1
    return torch.where(table[:, :, None, None], w[place], 0)


def connected(grid: Tensor, table: Tensor, connections: int) -> Tensor:
    """(out, in, kh, kw) → (connections, kh, kw), in row-major order of the table."""
    connected_first = table.flatten().byte().argsort(descending=True, stable=True)
    return grid.reshape(-1, *grid.shape[2:]).index_select(0, connected_first[:connections])


def sparse_conv2d(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    table: Tensor,
    stride: int | Sequence[int] = 1,
    padding: int | Sequence[int] = 0,
    *,
    check_count: bool = True,
) -> Tensor:
    """Like `conv2d`, with a boolean table (out, in) and weight (table.sum(), kh, kw).

    Counting the table's connections waits for a GPU; a caller that has made sure of the count, as
    the Module has, passes `check_count=False`.
    """
    name = "sparse_conv2d"
    x, weight, bias = low_precision(x, weight, bias)
    stride, padding = pair(name, "stride", stride, 1), pair(name, "padding", padding, 0)
    check_dtypes(name, input=x, weight=weight, bias=bias)
    if table.dtype != torch.bool:
        raise TypeError(f"{name}: expected a table of torch.bool, but got {table.dtype}")
    fits = x.dim() == 4 and table.shape[1:] == x.shape[1:2]
    check_shapes(
        name, fits, "input (N, in, rows, columns) and table (out, in)", input=x, table=table
    )
    check_count = check_count and not torch.compiler.is_compiling()
    fits = weight.dim() == 3 and len(weight) > 0
    fits = fits and (not check_count or len(weight) == int(table.sum()))
    check_shapes(name, fits, "weight (table.sum(), kh, kw)", weight=weight, table=table)
    conv.check_window(name, x, weight, padding)
    check_bias(name, bias, table.shape[0], weight)
    return SparseConv2d.apply(x, weight, bias, table, stride, padding)
