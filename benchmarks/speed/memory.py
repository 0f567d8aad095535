"""A contender's peak memory."""

import gc
import multiprocessing
import resource
import sys

import torch

from benchmarks.speed.contenders import contenders


def peak_megabytes(name: str, training: bool, size: int, device: torch.device) -> float:
    """On a GPU, the tensors' peak. On the CPU, that of a whole process that runs nothing else."""
    if device.type == "cuda":
        gc.collect()
        torch.cuda.reset_peak_memory_stats(device)
        before = torch.cuda.memory_allocated(device)
        _exercise(name, training, size, device)
        return (torch.cuda.max_memory_allocated(device) - before) / 1e6
    # A process forked from a small server: one spawned from here would inherit our own peak.
    with multiprocessing.get_context("forkserver").Pool(1) as pool:
        return pool.apply(_in_a_fresh_process, (name, training, size, device))


def _in_a_fresh_process(name: str, training: bool, size: int, device: torch.device) -> float:
    _exercise(name, training, size, device)
    bytes_per_unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * bytes_per_unit / 1e6


def _exercise(name: str, training: bool, size: int, device: torch.device) -> None:
    call = contenders(training, device)[name](training, size, device)
    for _ in range(8):
        call()
