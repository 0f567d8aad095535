"""Working memory that is used again and again.

The allocator hands large blocks back to the system when they are freed, and faulting fresh pages in
for every step takes longer than the step's arithmetic.
"""

import ctypes
from collections import deque

import numpy as np
import torch
from torch import Tensor

LINE = 64  # bytes in a line of the cache
LARGEST_KEPT = 29  # 2²⁹ bytes, 512 MB
_spare: list[deque[Tensor]] = [deque(maxlen=4) for _ in range(LARGEST_KEPT + 1)]  # by log₂ size


def allocate(size: int) -> Tensor:
    """From NumPy, which unlike torch asks Linux for huge pages: a block's maps span many."""
    memory = np.empty(size + LINE, np.uint8)
    return torch.from_numpy(memory[-memory.ctypes.data % LINE :])


class Workspace:
    """At least `size` bytes at `address`, ours alone for as long as this object lives."""

    def __init__(self, size: int) -> None:
        bits = (size - 1).bit_length()
        self.spare, self.block = deque[Tensor](maxlen=0), None
        if bits <= LARGEST_KEPT:
            self.spare = _spare[bits]  # globals may be gone when __del__ runs at exit
        try:
            self.block = self.spare.pop()
        except IndexError:
            self.block = allocate(1 << bits if bits <= LARGEST_KEPT else size)
        self.address, self.size = self.block.data_ptr(), size

    def as_tensor(self) -> Tensor:
        """The memory as bytes that keep this object alive, for autograd to save and to let go."""
        memory = (ctypes.c_uint8 * self.size).from_address(self.address)
        memory.owner = self  # type: ignore[attr-defined]
        return torch.frombuffer(memory, dtype=torch.uint8)

    def __del__(self) -> None:
        if self.block is not None:
            self.spare.append(self.block)
