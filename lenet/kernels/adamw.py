"""AdamW's update in one sweep over flat vectors. `training/optimizers.py` has the definition."""

import ctypes
from math import sqrt

import torch
from numba import float32
from torch import Tensor

from lenet.kernels.launch import launch
from lenet.kernels.memory import Pointer, integers, kernel, pointer_to, record_reader

SMALLEST_NORMAL = torch.finfo(torch.float32).tiny


class Job(ctypes.Structure):
    _fields_ = [
        *integers("size", "θ", "g", "m", "v"),
        *((name, ctypes.c_float) for name in ("keep", "rate", "ε", "β1", "β2", "gain1", "gain2")),
    ]


job_at = record_reader(Job)


def adamw(
    θ: Tensor, g: Tensor, m: Tensor, v: Tensor, factors: list[float], β1: float, β2: float
) -> None:
    """Update θ, m and v in place. `factors` is (keep, rate, ε)."""
    for t in (θ, g, m, v):
        if not (t.shape == θ.shape and t.dtype == torch.float32 and t.is_cpu and t.is_contiguous()):
            raise ValueError("adamw: expected four contiguous float32 CPU tensors of one shape")
    addresses = (t.data_ptr() for t in (θ, g, m, v))
    job = Job(θ.numel(), *addresses, *factors, β1, β2, 1 - β1, 1 - β2)
    launch(the_optimiser, torch.float32, job, threads=1)


def the_optimiser(real: Pointer) -> None:
    _update(real)


@kernel
def _update(real: Pointer) -> None:
    job = job_at(real, 0)
    θ, g = pointer_to(job.θ, real), pointer_to(job.g, real)
    m, v = pointer_to(job.m, real), pointer_to(job.v, real)
    keep, rate, ε = job.keep, job.rate, job.ε
    β1, β2, gain1, gain2 = job.β1, job.β2, job.gain1, job.gain2
    for j in range(job.size):
        mean = _flushed(β1 * m[j] + gain1 * g[j])
        square = _flushed(β2 * v[j] + gain2 * g[j] * g[j])
        θ[j] = keep * θ[j] - rate * mean / (float32(sqrt(square)) + ε)
        m[j], v[j] = mean, square


@kernel
def _flushed(moment: float) -> float:
    """A dead unit's moments decay into subnormal numbers, which Intel's CPUs are slow with."""
    return float32(0) if abs(moment) < float32(SMALLEST_NORMAL) else moment
