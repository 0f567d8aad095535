from collections.abc import Iterable, Sequence

import torch
from torch import Tensor

from lenet import functional as LF
from lenet.functional._checks import Pair, check_shapes, convolution_padding, pair
from lenet.functional.sparse_convolution import check_count, kernel_numbers
from lenet.nn._layer import Layer, uniform


class SparseConv2d(Layer):
    """A convolution with a kernel only where the boolean `table` (out, in) says so."""

    table: Tensor

    def __init__(
        self,
        table: Tensor,
        kernel_size: int | Pair,
        stride: int | Pair = 1,
        padding: int | Pair | str = 0,
        bias: bool = True,
    ) -> None:
        super().__init__()
        fits = table.dtype == torch.bool and table.dim() == 2 and bool(table.any())
        rule = "a table (out, in) of torch.bool with at least one connection"
        check_shapes("SparseConv2d", fits, rule, table=table)
        rows, columns = pair("SparseConv2d", "kernel_size", kernel_size, 1)
        self.stride = pair("SparseConv2d", "stride", stride, 1)
        self.padding = convolution_padding("SparseConv2d", padding, self.stride)
        # The table is architecture, not state: loading weights must not rewire the layer.
        self.register_buffer("table", table.clone(), persistent=False)
        fan_in = table.sum(1).clamp(min=1).cpu() * rows * columns
        owners = table.nonzero()[:, 0].cpu()
        self.weight = uniform((len(owners), rows, columns), fan_in[owners, None, None])
        self.bias = uniform((len(table),), fan_in) if bias else None
        self._numbered: tuple[Tensor, object, Tensor] | None = None  # table, state, numbers

    @property
    def in_channels(self) -> int:
        return self.table.shape[1]

    @property
    def out_channels(self) -> int:
        return self.table.shape[0]

    @property
    def kernel_size(self) -> Pair:
        return self.weight.shape[1], self.weight.shape[2]

    def forward(self, x: Tensor) -> Tensor:
        return LF.sparse_conv2d(
            x, self.weight, self.bias, self.table, self.stride, self.padding, self._numbers()
        )

    def _numbers(self) -> Tensor | None:
        """The table's `kernel_numbers`, worked out again only when the table has changed."""
        table = self.table
        if torch.compiler.is_compiling():
            return None
        if _is_traced(table) or table.is_inference():  # no record of edits to go by
            return kernel_numbers(table)
        # Reading the table sees every edit, but would wait for a GPU.
        edits = table.tolist() if table.is_cpu else (table.data_ptr(), table._version)
        state = edits, len(self.weight)
        if self._numbered is None or self._numbered[0] is not table or self._numbered[1] != state:
            check_count("SparseConv2d", self.weight, table)
            with torch.inference_mode(False):  # a later call may save them for its backward
                self._numbered = table, state, kernel_numbers(table)
        return self._numbered[2]


def _is_traced(table: Tensor) -> bool:
    """Whether a compiler or a transform is at work, whose tensors must not outlive it."""
    return (
        torch.jit.is_tracing()
        or torch._C._are_functorch_transforms_active()
        or type(table) is not Tensor
    )


def connection_table(reads: Sequence[Iterable[int]], inputs: int) -> Tensor:
    """The boolean table (out, in) in which output map o reads the input maps `reads[o]`."""
    table = torch.zeros(len(reads), inputs, dtype=torch.bool)
    for output, maps in enumerate(reads):
        table[output, list(maps)] = True
    return table
