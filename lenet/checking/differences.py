"""Finite differences that know their own error, whatever the scale and the precision.

No one step suits every function: too small and rounding drowns the slope, too large and curvature
or a kink bends it. So the step grows, and each output keeps the one at which its error is least.
"""

from dataclasses import replace
from typing import NamedTuple

import torch
from torch import Tensor

from lenet.checking.trial import Trial, flat
from lenet.checking.truth import (
    DOUBT,
    FLOAT64,
    Precision,
    Truth,
    noise_of,
    signed,
    size_of,
    truth_of,
    zero_of,
)
from lenet.errors import LenetError

SOURCE = "finite differences"
MOST_ENTRIES = 1000  # in all the inputs, for each to be moved on its own
GROWTH = 17**0.5  # irrational, or two steps could agree because they were rounded alike
KINKS = 0.02  # of a gradient: as much as a few of many ReLUs may leave in doubt


class Slope(NamedTuple):
    """Of δ · y, for each draw of δ."""

    value: Tensor
    error: Tensor
    kink: Tensor


class Differences:
    def __init__(self, trial: Trial, δ: Tensor, precision: Precision) -> None:
        self.trial, self.δ, self.precision = trial, δ, precision
        self.noise = noise_of(trial, precision)
        self.are_few = sum(trial.arguments[i].numel() for i in trial.asked) <= MOST_ENTRIES

    def truth(self, position: int, claimed: Tensor) -> Truth:
        """A large input is moved along three directions. One weighs all entries alike. One is in
        proportion to them, so that small ones stay in forward's domain. One follows the claimed
        gradient, along which even a mean over a million entries moves by more than its rounding."""
        x = flat(self.trial.arguments[position])
        if self.are_few or len(x) == 1:
            return self._of_each_entry(position, x)
        evenly = signed(len(x), seed=3).masked_fill(x.isinf(), 0) * size_of(x)
        uphill = claimed[0].sign() * sizes_of(x)
        directions = [evenly, signed(len(x), seed=4) * sizes_of(x), uphill]
        return self.along(position, [v for v in directions if v.any()], claimed)

    def along(
        self, position: int, directions: list[Tensor], claimed: Tensor, narrow: bool = True
    ) -> Truth:
        """If the claim is in doubt, the entry that seems most to blame is one direction more."""
        slopes = [self._slope(position, v, self.precision.step, 1e-9) for v in directions]
        excess = [_excess(slope, claimed @ v) for slope, v in zip(slopes, directions, strict=True)]
        if narrow and max(excess) > 1:
            suspect = excess.index(max(excess))
            v = self._narrowed(position, directions[suspect], slopes[suspect], claimed)
            directions = [*directions, v]
            slopes.append(self._slope(position, v, self.precision.step, 1e-9))
        rows = torch.stack(directions)
        lengths = rows.norm(dim=1)
        rows /= lengths[:, None]
        value, error, kink = (
            torch.stack(field, 1) / lengths for field in zip(*slopes, strict=True)
        )
        # The entries' own tolerances add up, even where their slopes happen to cancel.
        own = self.precision.tolerance * (claimed.square() @ rows.square().T).sqrt()
        own += self.precision.negligible * claimed.abs().max()
        typical = claimed.square().mean(1, keepdim=True).sqrt().expand_as(value)
        truth = self._truth(position, value, error + own / DOUBT, kink, typical)
        return replace(truth, directions=rows)

    def _of_each_entry(self, position: int, x: Tensor) -> Truth:
        step = 1e-6 if self.precision is FLOAT64 else self.precision.step
        sizes = x.abs().where(x != 0, min(1, size_of(x))).masked_fill(x.isinf(), 0)
        slopes = [self._slope(position, v, step, 1e-7) for v in sizes.diag()]
        value, error, kink = (torch.stack(field, 1) / sizes for field in zip(*slopes, strict=True))
        value, error, kink = (field.masked_fill(x.isinf(), 0) for field in (value, error, kink))
        truth = self._truth(position, value, error, kink, value)
        # No step moves an infinite entry, which is a mask. Any finite gradient will do for it.
        return replace(truth, slack=truth.slack.masked_fill(x.isinf(), 1e300))

    def _truth(
        self, position: int, value: Tensor, error: Tensor, kink: Tensor, typical: Tensor
    ) -> Truth:
        if kink.norm() <= KINKS * typical.norm():
            error, kink = error + kink, 0 * kink
        zero = zero_of(self.trial, position, self.δ, self.precision)
        return replace(truth_of(SOURCE, value, error, self.precision, zero), kink=kink)

    def _narrowed(self, position: int, v: Tensor, slope: Slope, claimed: Tensor) -> Tensor:
        """Halves the direction, and keeps the half that is more wrong, until one entry is left."""
        gap = (claimed @ v - slope.value).norm()
        while len(entries := v.nonzero()[:, 0]) > 1:
            cut, halves = int(entries[len(entries) // 2]), [v.clone(), v.clone()]
            halves[0][cut:], halves[1][:cut] = 0, 0
            gaps = []
            for half in halves:
                found = self._slope(position, half, self.precision.step, 1e-9, gap / 30)
                gaps.append((claimed @ half - found.value).norm().nan_to_num(0))
                if gaps[0] > gap / 2:
                    break
            gap = max(gaps)
            v = halves[gaps.index(gap)]
        return v.abs()

    def _slope(
        self, position: int, v: Tensor, step: float, settled: float, enough: Tensor | float = 0
    ) -> Slope:
        """It stops early once the error is `settled` of the value, or is below `enough`."""
        x, y = flat(self.trial.arguments[position]), self.trial.y
        if not v.any():
            return Slope(*self.δ.new_zeros(3, len(self.δ)))

        def change(t: float) -> Tensor:
            try:
                return self.trial.value({position: x.add(v, alpha=t)}).sub_(y)
            except LenetError:  # the step has left the function's domain
                return torch.full_like(y, torch.nan)

        last = 10 * max(1, 1 / float(v.abs().max()))
        right, left = change(step), change(-step)
        # An output that not even a long step moves adds no rounding.
        moving = right.logical_or(left)
        if not moving.all():
            moving |= change(last / 10) != 0
        places = slice(None) if moving.all() else moving.nonzero()[:, 0]
        δ, noise = self.δ[:, places], self.noise[places]

        def central(right: Tensor, left: Tensor, t: float) -> tuple[Tensor, Tensor]:
            right, left = right[places], left[places]
            return (right - left) / (2 * t), (right + left) / (2 * t)

        value, bend = central(right, left, step)
        best = torch.stack([value, *torch.zeros(3, len(value), dtype=y.dtype, device="cpu")])
        least, growing = torch.full_like(value, torch.inf), torch.ones_like(value, dtype=torch.bool)
        while step < last and growing.any():
            longer = GROWTH * step
            next_value, next_bend = central(change(longer), change(-longer), longer)
            # On a smooth curve the two sides part in proportion to the step; at a kink they do not.
            drift, kink = (next_value - value) / (GROWTH - 1), bend - next_bend / GROWTH
            rounding, seen = noise / step, drift.abs() + kink.abs()
            better = growing & (seen + rounding < least)
            best = torch.stack([value, drift, kink, rounding]).where(better, best)
            least = (seen + rounding).where(better, least)
            growing &= seen <= 10 * rounding  # past that, a longer step only does harm
            if least.norm() <= max(settled * value.norm(), enough):
                break
            step, value, bend = longer, next_value, next_bend

        def total(part: Tensor) -> Tensor:
            """Errors add up as a random walk does, unless they lean one way."""
            return (δ * part).norm(dim=1).maximum((δ @ part).abs())

        value, drift, kink, rounding = best
        is_kink = kink.abs() > 3 * (drift.abs() + rounding)
        error = total(drift) + total(kink * ~is_kink) + (δ * rounding).norm(dim=1)
        if least.isinf().any():
            return Slope(0 * error, error + torch.inf, 0 * error)
        return Slope(δ @ value, error, total(kink * is_kink))


def sizes_of(x: Tensor) -> Tensor:
    """For a step in proportion to each entry."""
    sizes = x.abs().masked_fill(x.isinf(), 0)
    return sizes if sizes.any() else x.isfinite().double()


def _excess(slope: Slope, claimed: Tensor) -> float:
    return float(((claimed - slope.value).abs() / (DOUBT * slope.error)).nan_to_num(0).max())
