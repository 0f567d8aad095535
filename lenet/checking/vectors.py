"""Tensors as flat vectors of float64, which all comparing is done on, and each dtype's limits."""

from collections.abc import Iterable
from typing import NamedTuple

import torch
from torch import Tensor

from lenet.errors import LenetError

SEED = 7919  # unlike 0 or 1, it is not the seed from which the user drew the arguments


class Precision(NamedTuple):
    epsilon: float  # first, so that the coarser of two is the greater
    name: str
    step: float  # the smallest for finite differences, relative to the entry
    tolerance: float  # of each entry, so that a small one cannot hide behind the large ones
    negligible: float  # of the largest entry: the rounding of the backward pass itself
    resolution: float  # a pass must at least rule out an error this large

    def allowing(self, error: float) -> "Precision":
        """For code that is only this exact. Its output may move in jumps, so steps are longer."""
        return self._replace(
            step=max(self.step, min(error / 10, 1e-3)),
            negligible=max(self.negligible, error),
            resolution=max(self.resolution, 5 * error),
        )


PRECISIONS = {
    torch.float64: (FLOAT64 := Precision(2**-52, "float64", 1e-8, 1e-5, 1e-11, 5e-4)),
    torch.float32: (FLOAT32 := Precision(2**-23, "float32", 2e-5, 1e-5, 1e-5, 0.05)),
    torch.float16: Precision(2**-10, "float16", 2e-3, 2**-10, 2**-10, 0.1),
    torch.bfloat16: Precision(2**-7, "bfloat16", 1e-2, 2**-7, 2**-7, 0.1),
}


def coarsest(tensors: Iterable[Tensor]) -> Precision:
    dtypes = {x.dtype.to_real() for x in tensors}
    for dtype in dtypes - PRECISIONS.keys():
        raise LenetError(f"{dtype} is too coarse to check; cast it inside the function")
    return max(PRECISIONS[dtype] for dtype in dtypes)


def flat(*tensors: Tensor) -> Tensor:
    """End to end, on the CPU. A complex number is two entries, and so is its gradient: by torch's
    convention, the slopes along the real and the imaginary axis."""
    parts = [x.detach().cpu() for x in tensors]
    parts = [torch.view_as_real(x.resolve_conj()) if x.is_complex() else x for x in parts]
    return torch.cat([x.flatten() for x in parts]).double()


def shaped(values: Tensor, like: Tensor) -> Tensor:
    """Undoes `flat`."""
    values = torch.complex(values[::2], values[1::2]) if like.is_complex() else values
    return values.view(like.shape).to(like.device, like.dtype)


def signed(count: int, seed: int) -> Tensor:
    """Random, and from 0.5 to 1.5 in size, so that no entry is weighted too lightly to count."""
    rng = torch.Generator().manual_seed(SEED + 1 + seed)
    numbers = torch.empty(count, dtype=torch.float64, device="cpu").uniform_(-1, 1, generator=rng)
    return numbers.add_(numbers.sign(), alpha=0.5)


def finite(x: Tensor) -> Tensor:
    """With 0 for an infinity or a NaN, which in an input is a mask that no step moves."""
    return x.nan_to_num(0, 0, 0)


def size_of(x: Tensor) -> float:
    return float(finite(x).abs().max()) or 1


def rms(x: Tensor) -> Tensor:
    return x.square().mean(-1, keepdim=True).sqrt()
