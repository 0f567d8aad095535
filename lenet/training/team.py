"""The processes that train together: one, or all that torchrun started."""

import atexit
import os
import sys
from dataclasses import dataclass
from importlib import import_module
from typing import TypeVar

import torch
import torch.distributed as dist
from torch import Tensor

from lenet.errors import LenetError, one_line
from lenet.wording import setting

Value = TypeVar("Value")


@dataclass(frozen=True)
class Team:
    device: torch.device
    rank: int = 0
    size: int = 1
    may_use_cpu: bool = False  # nobody named the device, so a run may leave it for the kernels

    @property
    def leads(self) -> bool:
        """Only the leader prints and writes files."""
        return self.rank == 0

    def part(self, start: int, samples: int) -> tuple[slice, float]:
        """This process's part of the batch at `start`, and its share of that batch.

        A process that is left with nothing takes a sample all the same, with a share of 0.
        """
        first, last = (start + samples * r // self.size for r in (self.rank, self.rank + 1))
        return slice(first, max(last, first + 1)), (last - first) / samples

    def add_up(self, tensor: Tensor, share: float = 1) -> None:
        """In place: the sum over the processes, each weighted by its share."""
        if self.size > 1:
            dist.all_reduce(tensor.mul_(share))

    def follow(self, model: torch.nn.Module) -> None:
        """Take the leader's weights and buffers."""
        if self.size > 1:
            model.load_state_dict(self.leaders({n: t.cpu() for n, t in model.state_dict().items()}))

    def leaders(self, value: Value) -> Value:
        """The leader's value."""
        values = [value]
        if self.size > 1:
            dist.broadcast_object_list(values, device=torch.device("cpu"))
        return values[0]


def assemble(device: str | torch.device | None) -> Team:
    if int(os.environ.get("WORLD_SIZE", "1")) == 1 or "RANK" not in os.environ:
        return Team(choose_device(device), may_use_cpu=device is None)
    own_gpu = f"cuda:{os.environ['LOCAL_RANK']}"
    chosen = choose_device(own_gpu if str(device) == "cuda" else device, own_gpu)
    if not dist.is_initialized():
        _join("cpu:gloo,cuda:nccl" if chosen.type == "cuda" else "gloo")
    return Team(chosen, dist.get_rank(), dist.get_world_size(), may_use_cpu=device is None)


def _join(backend: str) -> None:
    import_before_the_group()
    store, rank, size = next(dist.rendezvous("env://"))
    # After a restart, torchrun's store still holds the addresses of the dead processes. Each
    # machine counts restarts by itself, so the count can name an attempt only if there is one.
    if os.environ.get("LOCAL_WORLD_SIZE") == str(size):
        store = dist.PrefixStore(f"attempt {os.environ.get('TORCHELASTIC_RESTART_COUNT')}", store)
    dist.init_process_group(backend, store=store, rank=rank, world_size=size)
    atexit.register(dist.destroy_process_group)


def import_before_the_group() -> None:
    """What torch may otherwise import once the process group exists.

    Those imports would hold on to the group, in default arguments and in stack frames. Its threads
    would then outlive `destroy_process_group`, and could abort the process as Python shuts down.
    """
    import_module("torch.distributed.nn")
    import_module("torch._dynamo")


def choose_device(name: str | torch.device | None, gpu: str = "cuda") -> torch.device:
    """The named device. By default the GPU, if there is one that works."""
    try:
        device = torch.device(name or (gpu if torch.cuda.is_available() else "cpu"))
        torch.ones(1, device=device).add(1).item()  # a GPU too old for this torch fails only here
    except (RuntimeError, AssertionError, ImportError) as error:  # by the kind of device
        if name is None:
            print(f"Using the CPU, as the GPU cannot run: {one_line(error)}", file=sys.stderr)
            return torch.device("cpu")
        cause = f"the device {str(name)!r} cannot run here ({one_line(error)[:120]})"
        raise LenetError(f"{cause}; try {setting('device', 'cpu')}") from None
    if device.type == "cuda" and device.index is not None:
        torch.cuda.set_device(device)  # NCCL uses the current device
    return device
