"""Seeding the default generators of random numbers, and leaving the caller's as they were."""

import random
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager

import numpy as np
import torch


def seed_generators(seed: int, device: torch.device) -> None:
    torch.default_generator.manual_seed(seed)
    if device.type not in ("cpu", "meta"):
        torch.get_device_module(device).manual_seed(seed)


def keeping_generators(device: torch.device) -> AbstractContextManager[None]:
    """Afterwards, the random numbers of the CPU and of the device go on from where they were."""
    if device.type in ("cpu", "meta"):
        return torch.random.fork_rng([])
    return torch.random.fork_rng([device], device_type=device.type)


def seed_all(seed: int, on_cpu: bool = True) -> None:
    """NumPy's and Python's too, which a user's layer or transform may draw from."""
    rng = torch.default_generator if on_cpu else torch  # seeding every device takes far longer
    rng.manual_seed(seed)
    np.random.seed(seed)
    random.seed(seed)


@contextmanager
def keeping_all(kind: str = "cpu") -> Iterator[None]:
    """Those that `seed_all` seeds, on every device of this kind."""
    devices = range(torch.get_device_module(kind).device_count() if kind != "cpu" else 0)
    with torch.random.fork_rng(devices, device_type=kind), ExitStack() as stack:
        stack.callback(random.setstate, random.getstate())
        stack.callback(np.random.set_state, np.random.get_state())
        yield
