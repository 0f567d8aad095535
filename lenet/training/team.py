"""The processes that train together: one, or all that torchrun started."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from importlib import import_module

import torch
import torch.distributed as dist
from torch import Tensor

from lenet.errors import LenetError


@dataclass(frozen=True)
class Team:
    device: torch.device
    rank: int = 0
    size: int = 1

    @property
    def leads(self) -> bool:
        """Only the leader prints and writes files."""
        return self.rank == 0

    def share(self, batch: int) -> tuple[slice, float]:
        """This process's part of a batch, and the weight that makes the team's mean the batch's.

        DistributedDataParallel averages over processes however many samples each had, and needs a
        backward pass from all. So one that is left with nothing takes a sample at weight 0.
        """
        start, stop = batch * self.rank // self.size, batch * (self.rank + 1) // self.size
        return slice(start, max(stop, start + 1)), (stop - start) * self.size / batch

    def total(self, tensor: Tensor) -> Tensor:
        if self.size > 1:
            dist.all_reduce(tensor)
        return tensor


@contextmanager
def assemble(device_name: str | None) -> Iterator[Team]:
    if int(os.environ.get("WORLD_SIZE", "1")) == 1 or "RANK" not in os.environ:
        yield Team(choose_device(device_name))
        return
    if device_name == "cuda" or (device_name is None and torch.cuda.is_available()):
        device_name = f"cuda:{os.environ['LOCAL_RANK']}"
    device = choose_device(device_name)
    import_before_the_group()
    dist.init_process_group("nccl" if device.type == "cuda" else "gloo")
    try:
        yield Team(device, dist.get_rank(), dist.get_world_size())
    finally:
        dist.destroy_process_group()


def import_before_the_group() -> None:
    """What DistributedDataParallel would otherwise import once the process group exists.

    Those imports would hold on to the group, in default arguments and in stack frames. Its threads
    would then outlive `destroy_process_group`, and could abort the process as Python shuts down.
    """
    import_module("torch.distributed.nn")
    import_module("torch._dynamo")


def choose_device(name: str | None) -> torch.device:
    """The named device, or by default CUDA if there is one."""
    try:
        device = torch.device(name or ("cuda" if torch.cuda.is_available() else "cpu"))
        torch.zeros(1, device=device).item()
    except (RuntimeError, AssertionError, ImportError):  # torch raises each, by kind of device
        raise LenetError(f"there is no device {name!r} here; try --device cpu") from None
    if device.type == "cuda" and device.index is not None:
        torch.cuda.set_device(device)  # NCCL uses the current device
    return device
