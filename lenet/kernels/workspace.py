"""Working memory that is used again and again.

The allocator hands large blocks back to the system when they are freed, and faulting fresh pages in
for every step takes longer than the step's arithmetic.
"""

import ctypes
from collections import deque

import torch
from torch import Tensor

LARGEST_KEPT = 64 << 20  # bytes
_spare: deque[Tensor] = deque(maxlen=4)


class Workspace:
    """At least `size` bytes at `address`, ours alone for as long as this object lives."""

    def __init__(self, size: int) -> None:
        self.spare, self.block = _spare, None  # globals may be gone when __del__ runs at exit
        try:
            block = _spare.pop()
        except IndexError:
            block = None
        if block is None or block.numel() < size:
            block = torch.empty(size, dtype=torch.uint8, device="cpu")
        self.address, self.size = block.data_ptr(), size
        self.block, self.keep = block, size <= LARGEST_KEPT

    def as_tensor(self) -> Tensor:
        """The memory as bytes that keep this object alive, for autograd to save and to let go."""
        memory = (ctypes.c_uint8 * self.size).from_address(self.address)
        memory.owner = self  # type: ignore[attr-defined]
        return torch.frombuffer(memory, dtype=torch.uint8)

    def __del__(self) -> None:
        if self.block is not None and self.keep:
            self.spare.append(self.block)
