"""An optimiser's update of many tensors in one call. `training/optimizers.py` defines them."""

import ctypes
from array import array
from collections.abc import Sequence
from math import sqrt

import torch
from numba import float32
from torch import Tensor

from lenet.kernels.native.launch import launch
from lenet.kernels.native.memory import (
    Pointer,
    integers,
    integers_at,
    kernel,
    pointer_to,
    record_reader,
)

SMALLEST_NORMAL = torch.finfo(torch.float32).tiny


class Job(ctypes.Structure):
    _fields_ = [
        *integers("table", "rows", "width"),  # a row has a size, and then its tensors' addresses
        *((name, ctypes.c_float) for name in ("keep", "rate", "ε", "β1", "β2", "gain1", "gain2")),
    ]


job_at = record_reader(Job)


class Table:
    """Rows of (θ, g, m, v) for `adamw`, or of (θ, g, gain) for `descend`. Both work in place."""

    def __init__(self, rows: Sequence[Sequence[Tensor]]) -> None:
        self.rows = rows
        self.numbers = array(
            "q", [n for r in rows for n in (r[0].numel(), *map(Tensor.data_ptr, r))]
        )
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
        job = Job(*self.where, keep, rate, ε, β1, β2, 1 - β1, 1 - β2)
        launch(the_optimiser, torch.float32, job, threads=1)

    def descend(self, keep: float, rate: float) -> None:
        launch(the_optimiser, torch.float32, Job(*self.where, keep, rate), threads=1)


def the_optimiser(real: Pointer) -> None:
    _update(real)


@kernel
def _update(real: Pointer) -> None:
    job = job_at(real, 0)
    table = integers_at(job.table)
    keep, rate, ε = job.keep, job.rate, job.ε
    β1, β2, gain1, gain2 = job.β1, job.β2, job.gain1, job.gain2
    for row in range(0, job.width * job.rows, job.width):
        θ, g = pointer_to(table[row + 1], real), pointer_to(table[row + 2], real)
        if job.width == 4:
            gain = pointer_to(table[row + 3], real)
            for j in range(table[row] if keep != 1 else 0):  # apart, to round as torch's ops do
                θ[j] *= keep
            for j in range(table[row]):
                θ[j] -= g[j] * (gain[j] * rate)
        else:
            m, v = pointer_to(table[row + 3], real), pointer_to(table[row + 4], real)
            for j in range(table[row]):
                mean = _flushed(β1 * m[j] + gain1 * g[j])
                square = _flushed(β2 * v[j] + gain2 * g[j] * g[j])
                θ[j] = keep * θ[j] - rate * mean / (float32(sqrt(square)) + ε)
                m[j], v[j] = mean, square


@kernel
def _flushed(moment: float) -> float:
    """A dead unit's moments decay into subnormal numbers, which Intel's CPUs are slow with."""
    return float32(0) if abs(moment) < float32(SMALLEST_NORMAL) else moment
