"""AdamW's update of many tensors in one call. `training/optimizers.py` has the definition."""

import ctypes
from array import array
from collections.abc import Sequence
from math import sqrt

import torch
from numba import float32
from torch import Tensor

from lenet.kernels.launch import launch
from lenet.kernels.memory import Pointer, integers, integers_at, kernel, pointer_to, record_reader

SMALLEST_NORMAL = torch.finfo(torch.float32).tiny


class Job(ctypes.Structure):
    _fields_ = [
        *integers("table", "rows"),  # a row has a size, and the addresses of θ, g, m and v
        *((name, ctypes.c_float) for name in ("keep", "rate", "ε", "β1", "β2", "gain1", "gain2")),
    ]


job_at = record_reader(Job)


def fits(θ: Tensor, g: Tensor, m: Tensor) -> bool:
    """Whether the kernel can take these, and a v that is laid out like m."""
    return (
        θ.is_cpu
        and θ.dtype is g.dtype is m.dtype is torch.float32
        and θ.shape == g.shape == m.shape
        and θ.is_contiguous()
        and g.is_contiguous()
        and m.is_contiguous()
    )


def adamw(
    tensors: Sequence[Sequence[Tensor]], keep: float, rate: float, ε: float, β1: float, β2: float
) -> None:
    """Update each (θ, g, m, v) in place. The caller has made sure that they fit."""
    table = array("q")
    for θ, g, m, v in tensors:
        table.extend((θ.numel(), θ.data_ptr(), g.data_ptr(), m.data_ptr(), v.data_ptr()))
    job = Job(table.buffer_info()[0], len(tensors), keep, rate, ε, β1, β2, 1 - β1, 1 - β2)
    launch(the_optimiser, torch.float32, job, threads=1)


def the_optimiser(real: Pointer) -> None:
    _update(real)


@kernel
def _update(real: Pointer) -> None:
    job = job_at(real, 0)
    table = integers_at(job.table)
    keep, rate, ε = job.keep, job.rate, job.ε
    β1, β2, gain1, gain2 = job.β1, job.β2, job.gain1, job.gain2
    for row in range(0, 5 * job.rows, 5):
        θ, g = pointer_to(table[row + 1], real), pointer_to(table[row + 2], real)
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
