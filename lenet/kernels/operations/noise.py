"""The very numbers that `bernoulli_` draws, several times as fast.

Unless it uses MKL, torch takes two words of a Mersenne Twister for each entry, one call at a time.
That is a fifth of a fused step with dropout. Here the same generator advances in vectors.
"""

import ctypes
from functools import cache

import torch
from numba import int32, int64, uint32
from torch import Tensor

from lenet.kernels.native.launch import compiled
from lenet.kernels.native.memory import Pointer, inline, integers, offset, pointer_to

WORDS, LAG = 624, 397  # of the Twister
CHUNK = 1024  # entries at a time


class NoiseArguments(ctypes.Structure):
    _fields_ = (*integers("state", "scratch", "size"), ("p", ctypes.c_double))


def bernoulli(out: Tensor, p: float) -> Tensor:
    """`out.bernoulli_(p)`, for a contiguous tensor."""
    if out.numel() < 4 * CHUNK or not _matches_torch(out.dtype):
        return out.bernoulli_(p)
    return _draw(out, p, torch.default_generator)


@cache
def _matches_torch(dtype: torch.dtype) -> bool:
    ours, theirs = (torch.Generator().manual_seed(0) for _ in range(2))
    found, expected = torch.empty((2, 4 * CHUNK + 1), dtype=dtype, device="cpu")
    same = _draw(found, 0.3, ours).equal(expected.bernoulli_(0.3, generator=theirs))
    return same and ours.get_state().equal(theirs.get_state())


def _draw(out: Tensor, p: float, generator: torch.Generator) -> Tensor:
    state, scratch = generator.get_state(), (ctypes.c_uint32 * (WORDS + 2 * CHUNK))()
    args = NoiseArguments(state.data_ptr(), ctypes.addressof(scratch), out.numel(), p)
    compiled(draw_task, out.dtype).call(ctypes.addressof(args), out.data_ptr())
    generator.set_state(state)
    return out


@inline
def _twisted(word: int, following: int, far: int) -> int:
    y = (word & 0x80000000) | (following & 0x7FFFFFFF)
    return far ^ (y >> 1) ^ (0x9908B0DF if y & 1 else 0)


@inline
def _tempered(y: int) -> int:
    y = uint32(y ^ (y >> 11))
    y = uint32(y ^ (y << 7) & 0x9D2C5680)
    y = uint32(y ^ (y << 15) & 0xEFC60000)
    return y ^ (y >> 18)


def draw_task(args: NoiseArguments, out: Pointer) -> None:
    """torch stores a seed, the words left and a flag in 32 bits each, a position, and the words."""
    stored, left = pointer_to(args.state, int64), offset(pointer_to(args.state, int32), 2)
    words, threshold = pointer_to(args.scratch, uint32), args.p * 2.0**53
    drawn, position = offset(words, WORDS), WORDS + 1 - left[0]
    for i in range(WORDS):
        words[i] = stored[3 + i]
    for start in range(0, args.size, CHUNK):
        count, filled = min(CHUNK, args.size - start), 0
        while filled < 2 * count:
            if position == WORDS:
                for i in range(WORDS - LAG):
                    words[i] = _twisted(words[i], words[i + 1], words[i + LAG])
                for i in range(WORDS - LAG, WORDS - 1):
                    words[i] = _twisted(words[i], words[i + 1], words[i + LAG - WORDS])
                words[WORDS - 1], position = _twisted(words[WORDS - 1], words[0], words[LAG - 1]), 0
            taken = min(WORDS - position, 2 * count - filled)
            for i in range(taken):
                drawn[filled + i] = _tempered(words[position + i])
            position, filled = position + taken, filled + taken
        chunk = offset(out, start)
        for i in range(count):  # 53 bits make a number below 1
            chunk[i] = int32(drawn[2 * i] & 0x1FFFFF) * 2.0**32 + drawn[2 * i + 1] < threshold
    stored[2], left[0] = position, WORDS + 1 - position
    for i in range(WORDS):
        stored[3 + i] = words[i]
