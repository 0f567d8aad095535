"""An optimiser's update of many tensors in one call. `training/optimizers.py` defines them."""

import ctypes
from array import array
from collections.abc import Sequence
from math import sqrt

import torch
from numba import float32
from torch import Tensor

from lenet.kernels.native.launch import launch
from lenet.kernels.native.memory import integers, integers_at, kernel, pointer_to

SMALLEST_NORMAL = torch.finfo(torch.float32).tiny


class UpdateArguments(ctypes.Structure):
    _fields_ = [
        *integers("table", "rows", "width"),  # a row has a size, and then its tensors' addresses
        *((name, ctypes.c_float) for name in ("keep", "rate", "ε", "β1", "β2", "gain1", "gain2")),
    ]


class Table:
    """Rows of (θ, g, m, v) for `adamw`, or of (θ, g, gain) for `descend`. Both work in place."""

    def __init__(self, rows: Sequence[Sequence[Tensor]]) -> None:
        self.rows = rows
        numbers = [n for row in rows for n in (row[0].numel(), *map(Tensor.data_ptr, row))]
        self.numbers = array("q", numbers)
        self.where = self.numbers.buffer_info()[0], len(rows), 1 + len(rows[0])

    @staticmethod
    def of(rows: Sequence[Sequence[Tensor]]) -> "Table | None":
        """None, unless the kernel can take them all."""
        fit = all(
            t.is_cpu and t.dtype is torch.float32 and t.is_contiguous() and t.shape == row[0].shape
            for row in rows
            for t in row
        )
        return Table(rows) if rows and fit else None

    def adamw(self, keep: float, rate: float, ε: float, β1: float, β2: float) -> None:
        args = UpdateArguments(*self.where, keep, rate, ε, β1, β2, 1 - β1, 1 - β2)
        launch(update_task, args, threads=1)

    def descend(self, keep: float, rate: float) -> None:
        launch(update_task, UpdateArguments(*self.where, keep, rate), threads=1)


@kernel
def update_task(args: UpdateArguments) -> None:
    table = integers_at(args.table)
    keep, rate, ε = args.keep, args.rate, args.ε
    β1, β2, gain1, gain2 = args.β1, args.β2, args.gain1, args.gain2
    for row in range(0, args.width * args.rows, args.width):
        θ, g = pointer_to(table[row + 1], float32), pointer_to(table[row + 2], float32)
        if args.width == 4:
            gain = pointer_to(table[row + 3], float32)
            for j in range(table[row] if keep != 1 else 0):  # apart, to round as torch's ops do
                θ[j] *= keep
            for j in range(table[row]):
                θ[j] -= g[j] * (gain[j] * rate)
        else:
            m, v = pointer_to(table[row + 3], float32), pointer_to(table[row + 4], float32)
            for j in range(table[row]):
                mean = _flushed(β1 * m[j] + gain1 * g[j])
                square = _flushed(β2 * v[j] + gain2 * g[j] * g[j])
                θ[j] = keep * θ[j] - rate * mean / (float32(sqrt(square)) + ε)
                m[j], v[j] = mean, square


@kernel
def _flushed(moment: float) -> float:
    """A dead unit's moments decay into subnormal numbers, which Intel's CPUs are slow with."""
    return float32(0) if abs(moment) < float32(SMALLEST_NORMAL) else moment
