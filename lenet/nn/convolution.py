from collections.abc import Iterable, Sequence

import torch
from torch import Tensor, nn

from lenet import functional as LF
from lenet.functional._checks import Pair, check_shapes, pair
from lenet.nn._init import uniform


class Conv2d(nn.Module):
    def __init__(
        self,
        inputs: int,
        outputs: int,
        kernel_size: int | Pair,
        stride: int | Pair = 1,
        padding: int | Pair = 0,
        bias: bool = True,
    ) -> None:
        super().__init__()
        rows, columns = pair("Conv2d", "kernel_size", kernel_size, 1)
        self.stride = pair("Conv2d", "stride", stride, 1)
        self.padding = pair("Conv2d", "padding", padding, 0)
        self.weight = uniform((outputs, inputs, rows, columns), inputs * rows * columns)
        self.bias = uniform((outputs,), inputs * rows * columns) if bias else None

    def forward(self, x: Tensor) -> Tensor:
        return LF.conv2d(x, self.weight, self.bias, self.stride, self.padding)

    def extra_repr(self) -> str:
        outputs, inputs, rows, columns = self.weight.shape
        return f"{inputs} → {outputs}, {rows}x{columns}, stride {self.stride}"


class SparseConv2d(nn.Module):
    """A convolution with a kernel only where the boolean `table` (out, in) says so."""

    table: Tensor

    def __init__(
        self,
        table: Tensor,
        kernel_size: int | Pair,
        stride: int | Pair = 1,
        padding: int | Pair = 0,
        bias: bool = True,
    ) -> None:
        super().__init__()
        fits = table.dtype == torch.bool and table.dim() == 2 and bool(table.any())
        rule = "a table (out, in) of torch.bool with at least one connection"
        check_shapes("SparseConv2d", fits, rule, table=table)
        rows, columns = pair("SparseConv2d", "kernel_size", kernel_size, 1)
        self.stride = pair("SparseConv2d", "stride", stride, 1)
        self.padding = pair("SparseConv2d", "padding", padding, 0)
        # The table is architecture, not state: loading weights must not rewire the layer.
        self.register_buffer("table", table.clone(), persistent=False)
        fan_in = table.sum(1).clamp(min=1).cpu() * rows * columns
        owners = table.nonzero()[:, 0].cpu()
        self.weight = uniform((len(owners), rows, columns), fan_in[owners, None, None])
        self.bias = uniform((len(table),), fan_in) if bias else None

    def forward(self, x: Tensor) -> Tensor:
        return LF.sparse_conv2d(
            x, self.weight, self.bias, self.table, self.stride, self.padding, check_count=False
        )

    def extra_repr(self) -> str:
        kernels, rows, columns = self.weight.shape
        outputs, inputs = self.table.shape
        return f"{inputs} → {outputs}, {kernels} kernels of {rows}x{columns}, stride {self.stride}"


def connection_table(reads: Sequence[Iterable[int]], inputs: int) -> Tensor:
    """The boolean table (out, in) in which output map o reads the input maps `reads[o]`."""
    table = torch.zeros(len(reads), inputs, dtype=torch.bool)
    for output, maps in enumerate(reads):
        table[output, list(maps)] = True
    return table


class Pad2d(nn.Module):
    def __init__(self, padding: int | Pair, value: float) -> None:
        super().__init__()
        self.padding, self.value = padding, value

    def forward(self, x: Tensor) -> Tensor:
        return LF.pad2d(x, self.padding, self.value)


class UnitBias(nn.Module):
    """A bias for every unit of every map, where a convolution has one for the whole map."""

    def __init__(self, *shape: int) -> None:
        super().__init__()
        self.bias = nn.Parameter(torch.zeros(shape))

    def forward(self, x: Tensor) -> Tensor:
        return LF.add(x, self.bias)
