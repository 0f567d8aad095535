"""The processes that train together: one, or all that torchrun started."""

import atexit
import os
import socket
import sys
from collections.abc import Callable
from dataclasses import dataclass
from importlib import import_module
from typing import Any, NamedTuple, TypeVar

import torch
import torch.distributed as dist
from torch import Tensor

from lenet.errors import LenetError, one_line
from lenet.models.checkpoint import storable
from lenet.training.batches import Batch
from lenet.wording import setting

Value = TypeVar("Value")


@dataclass(frozen=True)
class Team:
    device: torch.device
    rank: int = 0
    size: int = 1
    may_use_cpu: bool = False  # nobody named the device, so a run may leave it for the kernels
    gpus: Any = None  # the NCCL group of the processes, if they have GPUs

    @property
    def leads(self) -> bool:
        """Only the leader prints and writes files."""
        return self.rank == 0

    def part_of(self, batch: Batch) -> Batch:
        """This process's part. One that is left with nothing takes a sample, with a share of 0."""
        if self.size == 1:
            return batch
        first, last = (batch.size * rank // self.size for rank in (self.rank, self.rank + 1))
        mine = slice(first, max(last, first + 1))
        warps = None if batch.warps is None else batch.warps[mine]
        share = (last - first) / batch.size
        return Batch(batch.indices[mine], warps, batch.labels[mine], batch.size, share)

    def average(self, loss: Tensor, parameters: Callable[[], list[Tensor]], share: float) -> Tensor:
        """The loss of the whole batch. The gradients become those of the whole batch too."""
        if self.size == 1:
            return loss
        trained = [p for p in parameters() if p.requires_grad]
        pieces = [loss.reshape(1)]
        for p in trained:  # a `forward` with a branch may use a parameter in some processes only
            pieces.append(p.new_zeros(p.numel()) if p.grad is None else p.grad.flatten())
            pieces.append(p.new_full((1,), p.grad is not None))
        total = self.add_up(torch.cat(pieces).mul_(share))
        loss, *sums = total.split([len(piece) for piece in pieces])
        for p, gradient, used in zip(trained, sums[::2], sums[1::2], strict=True):
            if p.grad is not None:
                p.grad.copy_(gradient.view(p.shape))
            elif used:
                p.grad = gradient.view(p.shape).to(p.dtype)
        return loss[0].clone()

    def add_up(self, tensor: Tensor) -> Tensor:
        """In place: the sum over the processes."""
        if self.size > 1:
            dist.all_reduce(tensor, group=self.gpus if tensor.is_cuda else None)
        return tensor

    def first_nonempty(self, text: str) -> str:
        """The first process's text that is not empty, if there is one."""
        if self.size == 1 or not self.add_up(torch.tensor(len(text))):
            return text
        return next(filter(None, [self.broadcast(text, rank) for rank in range(self.size)]))

    def copy_leaders_state(self, model: torch.nn.Module) -> None:
        """Take the leader's weights and buffers."""
        if self.size > 1:
            model.load_state_dict(self.broadcast(storable(model.state_dict(), "the weights")))

    def broadcast(self, value: Value, rank: int = 0) -> Value:
        """Every process gets the value of the leader, or of the process of that rank."""
        values = [value]
        if self.size > 1:
            dist.broadcast_object_list(values, rank, device=torch.device("cpu"))
        return values[0]


def assemble(device: str | torch.device | None) -> Team:
    if int(os.environ.get("WORLD_SIZE", "1")) == 1 or "RANK" not in os.environ:
        return Team(choose_device(device), may_use_cpu=device is None)
    if not dist.is_initialized():
        _join()
    own_gpu = f"cuda:{os.environ['LOCAL_RANK']}"
    try:
        found = str(choose_device(own_gpu if str(device) == "cuda" else device, own_gpu))
        offer = Offer(socket.gethostname(), found, dist.is_nccl_available(), "")
    except LenetError as error:
        offer = Offer("", "", False, str(error))
    offers: list[Any] = [None] * dist.get_world_size()
    dist.all_gather_object(offers, offer)
    rank = dist.get_rank()
    if not (obstacle := _obstacle(offers)):
        chosen = torch.device(offer.device)
    elif device is None:
        chosen = torch.device("cpu")
        if rank == 0:
            print(f"Using the CPU, as {obstacle}", file=sys.stderr)
    else:
        raise LenetError(f"{obstacle}; give each process a GPU, or {setting('device', 'cpu')}")
    gpus = dist.new_group(backend="nccl") if chosen.type == "cuda" else None
    return Team(chosen, rank, len(offers), may_use_cpu=device is None, gpus=gpus)


class Offer(NamedTuple):
    """What one process could train on."""

    machine: str
    device: str
    has_nccl: bool
    refusal: str


def _obstacle(offers: list[Offer]) -> str:
    """Why the processes cannot train on these devices together, if they cannot."""
    for rank, offer in enumerate(offers):
        if offer.refusal:
            return f"in process {rank}, {offer.refusal.rpartition(';')[0]}"
    kinds = {offer.device.partition(":")[0] for offer in offers}
    if len(kinds) > 1:
        return f"the processes have {', '.join(offer.device for offer in offers)}"
    if kinds == {"cuda"} and not all(offer.has_nccl for offer in offers):
        return "this build of torch has no NCCL to join GPUs with"
    if kinds == {"cuda"} and len({offer[:2] for offer in offers}) < len(offers):
        return "two processes would share a GPU"
    return ""


def _join() -> None:
    """Over gloo, which every build has, and which needs no agreement on the device."""
    import_before_the_group()
    store, rank, size = next(dist.rendezvous("env://"))
    # After a restart, torchrun's store still holds the addresses of the dead processes. Each
    # machine counts restarts by itself, so the count can name an attempt only if there is one.
    if os.environ.get("LOCAL_WORLD_SIZE") == str(size):
        store = dist.PrefixStore(f"attempt {os.environ.get('TORCHELASTIC_RESTART_COUNT')}", store)
    dist.init_process_group("gloo", store=store, rank=rank, world_size=size)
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
