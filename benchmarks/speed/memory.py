"""Peak memory."""

import gc
import multiprocessing
import resource
import sys
from collections.abc import Callable
from typing import Any

import torch

from benchmarks.speed.contenders import contenders
from benchmarks.speed.layers import strided_contenders


def in_a_fresh_process(measure: Callable[..., float], *arguments: Any) -> float:
    # A process forked from a small server: one spawned from here would inherit our own peak.
    with multiprocessing.get_context("forkserver").Pool(1) as pool:
        return pool.apply(measure, arguments)


def peak_megabytes(name: str, training: bool, size: int, device: torch.device) -> float:
    """On a GPU, the tensors' peak. On the CPU, that of a whole process that runs nothing else."""
    if device.type == "cuda":
        gc.collect()
        torch.cuda.reset_peak_memory_stats(device)
        before = torch.cuda.memory_allocated(device)
        _exercise(name, training, size, device)
        return (torch.cuda.max_memory_allocated(device) - before) / 1e6
    return in_a_fresh_process(_exercise, name, training, size, device)


def _exercise(name: str, training: bool, size: int, device: torch.device) -> float:
    call = contenders(training, device)[name](training, size, device)
    for _ in range(8):
        call()
    return _peak()


def strided_megabytes(name: str, sizes: tuple[int, ...]) -> float:
    """How far a layer's tensors and both its passes raise the peak of a fresh process."""
    strided_contenders(2, 1, 1, 8, 3, 2, 0)[name]()  # loads the libraries
    before = _peak()
    strided_contenders(*sizes)[name]()
    return _peak() - before


def _peak() -> float:
    bytes_per_unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * bytes_per_unit / 1e6
