"""What all comparing is done on: tensors as flat vectors of float64, each dtype's limits, and the
true gradient with how much of a difference from it is rounding."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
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
    if unknown := dtypes - PRECISIONS.keys():
        raise LenetError(f"{unknown.pop()} is too coarse to check; cast it inside the function")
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


@dataclass(frozen=True)
class Truth:
    """The slopes of δ · y along some directions in one input, as (draws of δ, directions).

    The gradients that it is compared with are flat: (draws of δ, entries).
    """

    source: str
    value: Tensor
    slack: Tensor  # how far from `value` a right gradient may be
    kink: Tensor | float = 0  # and how much further, where forward has no derivative
    directions: Tensor | None = None  # of length 1, one a row; None for each entry in turn

    def along(self, gradients: Tensor) -> Tensor:
        """What they claim that `value` is."""
        return gradients if self.directions is None else gradients @ self.directions.T

    def gaps(self, gradients: Tensor) -> Tensor:
        return (self.along(gradients) - self.value).abs().nan_to_num(torch.inf)

    def fits(self, gradients: Tensor, at_kinks: bool = False) -> bool:
        slack = self.slack + self.kink if at_kinks else self.slack
        return bool((self.gaps(gradients) <= slack).all())

    def excess(self, gradients: Tensor) -> float:
        """The worst gap, as a multiple of its slack."""
        return float((self.gaps(gradients) / self.slack.clamp(min=1e-300)).max())

    def draw(self, number: int) -> "Truth":
        return replace(self, value=self.value[number, None], slack=self.slack[number, None], kink=0)

    @property
    def is_flat(self) -> bool:
        return bool((self.value.abs() <= self.slack).all())

    def difference(self, name: str, x: Tensor, gradients: Tensor, by: str = "backward") -> str:
        """Both values at the worst entry of x, or else along the worst direction."""
        if not gradients.isfinite().all():
            draw, place = (~gradients.isfinite()).nonzero()[0].tolist()
            return f"{_entry(name, x, place)} is {gradients[draw, place]:.7g} by {by}"
        gaps = self.gaps(gradients)
        gaps = gaps.where(gaps > self.slack, 0)
        if self.directions is not None and gaps[:, -1].any():
            gaps[:, :-1] = 0  # a search for the wrong entry puts it last
        draw, k = divmod(int(gaps.argmax()), gaps.shape[1])
        places = [k] if self.directions is None else self.directions[k].nonzero()[:2, 0].tolist()
        what = _entry(name, x, places[0]) if len(places) == 1 else f"along a direction, {name}"
        ours, true = self.along(gradients)[draw, k], self.value[draw, k]
        return f"{what} is {ours:.7g} by {by}, {true:.7g} by {self.source}"


def truth_of(
    source: str, value: Tensor, doubt: Tensor | float, precision: Precision, zero: float = 0
) -> Truth:
    """`doubt` is the source's own. If every slope is about 0, up to `zero` is only rounding."""
    size = value.abs()
    slack = precision.tolerance * size + precision.negligible * size.amax(1, True) + doubt
    return Truth(source, value, slack + zero if (size <= slack + zero).all() else slack)


def _entry(name: str, x: Tensor, place: int) -> str:
    part = ""
    if x.is_complex():
        place, part = place // 2, (".real", ".imag")[place % 2]
    index = [int(i) for i in np.unravel_index(place, x.shape)]
    return f"{name}{index or ''}{part}"
