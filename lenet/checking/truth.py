"""The true gradient as far as it is known, and how much of a difference from it is rounding."""

from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from lenet.checking.vectors import Precision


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
        for draw, place in (~gradients.isfinite()).nonzero()[:1].tolist():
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
