"""Finite differences that know their own error, whatever the scale and the precision.

No one step suits every function: too small and rounding drowns the slope, too large and curvature
or a kink bends it. So the step grows, and each output keeps the one at which its error is least.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import torch
from torch import Tensor

from lenet.checking.trial import Trial
from lenet.checking.vectors import Truth, finite, flat, rms, signed, size_of, truth_of
from lenet.errors import LenetError

GROWTH = 17**0.5  # irrational, or two steps could agree because they were rounded alike
MARGIN = 5  # a slope may be off by this many times its estimated error
KINKS = 0.1  # of a gradient: as much as a few of many ReLUs may leave in doubt


class Slope(NamedTuple):
    """Of δ · y, for each draw of δ."""

    value: Tensor
    doubt: Tensor
    kink: Tensor


class Differences:
    def __init__(self, trial: Trial, δ: Tensor) -> None:
        self.trial, self.δ, self.precision = trial, δ, trial.precision
        self.noise = _noise(trial)

    def truth(self, position: int, claimed: Tensor) -> Truth:
        """A large input is moved along a few directions. If one of them casts doubt on the claim,
        the entry that is most to blame is found, and is one direction more."""
        x = flat(self.trial.arguments[position])
        entries = sum(self.trial.arguments[i].numel() for i in self.trial.asked)
        if entries <= self.trial.call.most_entries:
            return self._of_each_entry(position, x)
        found = [(v, self.slope(position, v)) for v in _directions(x, claimed[0]) if v.any()]
        excess = [
            finite((claimed @ v - s.value).abs() / (s.doubt + 1e-300)).max() for v, s in found
        ]
        if max(excess) > 1:
            v = self._narrowed(position, *found[excess.index(max(excess))], claimed)
            found.append((v, self.slope(position, v)))
        return self.along(position, found, claimed)

    def along(self, position: int, found: list[tuple[Tensor, Slope]], claimed: Tensor) -> Truth:
        directions, slopes = zip(*found, strict=True)
        lengths = (rows := torch.stack(directions)).norm(dim=1)
        rows /= lengths[:, None]
        value, doubt, kink = _joined(slopes, lengths)
        # The entries' own tolerances add up, even where their slopes happen to cancel.
        doubt += self.precision.tolerance * (claimed.square() @ rows.square().T).sqrt()
        doubt += self.precision.negligible * claimed.abs().amax(1, True)
        truth = self._truth(position, Slope(value, doubt, kink), rms(claimed).expand_as(value))
        return replace(truth, directions=rows)

    def _of_each_entry(self, position: int, x: Tensor) -> Truth:
        step = max(1e-6, self.precision.step)  # one entry is unlikely to cross a kink
        sizes = finite(x.abs().where(x != 0, min(1, size_of(x))))
        slopes = [self.slope(position, v, step, settled=1e-7) for v in sizes.diag()]
        value, doubt, kink = _joined(slopes, sizes.where(sizes > 0, 1))
        doubt[:, sizes == 0] = 1e300  # for a mask, any finite gradient will do
        return self._truth(position, Slope(value, doubt, kink), value)

    def _truth(self, position: int, slopes: Slope, typical: Tensor) -> Truth:
        value, doubt, kink = slopes
        if kink.norm() <= KINKS * typical.norm():
            doubt, kink = doubt + kink, 0 * kink
        zero = self.trial.zero(position)
        truth = truth_of("finite differences", value, doubt, self.precision, zero)
        return replace(truth, kink=kink)

    def _narrowed(self, position: int, v: Tensor, slope: Slope, claimed: Tensor) -> Tensor:
        """Halves the direction, and keeps the half that is more wrong, until one entry is left."""
        gap = float((claimed @ v - slope.value).norm())
        while len(entries := v.nonzero()[:, 0]) > 1:
            cut, halves, gaps = int(entries[len(entries) // 2]), [v.clone(), v.clone()], []
            halves[0][cut:], halves[1][:cut] = 0, 0
            for half in halves:
                found = self.slope(position, half, enough=gap / 30)
                gaps.append(float(finite(claimed @ half - found.value).norm()))
                if gaps[0] > gap / 2:
                    break
            gap = max(gaps)
            v = halves[gaps.index(gap)]
        return v.abs()

    def slope(
        self, position: int, v: Tensor, step: float = 0, settled: float = 1e-9, enough: float = 0
    ) -> Slope:
        """Along v. It stops early once the error is `settled` of the value, or below `enough`."""
        x, y = flat(self.trial.arguments[position]), self.trial.y
        step, last = step or self.precision.step, 10 * max(1, 1 / size_of(v))

        def change(t: float) -> Tensor:
            try:
                return self.trial.value({position: x.add(v, alpha=t)}).sub_(y)
            except LenetError:  # the step has left the function's domain
                return torch.full_like(y, torch.nan)

        right, left = change(step), change(-step)
        if not (moving := right.logical_or(left)).all():
            moving |= change(last / 10) != 0  # what not even a long step moves adds no rounding
        places = slice(None) if moving.all() else moving.nonzero()[:, 0]
        δ, noise = self.δ[:, places], self.noise[places]

        def central(right: Tensor, left: Tensor, t: float) -> tuple[Tensor, Tensor]:
            right, left = right[places], left[places]
            return (right - left).div_(2 * t), (right + left).div_(2 * t)

        value, bend = central(right, left, step)
        best, least = [value] * 4, torch.full_like(value, torch.inf)
        growing = least > 0
        while step < last and growing.any():
            longer = GROWTH * step
            next_value, next_bend = central(change(longer), change(-longer), longer)
            # On a smooth curve the two sides part in proportion to the step; at a kink they do not.
            drift, kink = (next_value - value) / (GROWTH - 1), bend - next_bend / GROWTH
            rounding, bent = noise / step, drift.abs() + kink.abs()
            better = growing & (bent + rounding < least)
            now = [value, drift, kink, rounding]
            best = now if better.all() else list(map(torch.where, [better] * 4, now, best))
            least = (bent + rounding).where(better, least)
            growing &= bent <= 10 * rounding  # past that, a longer step only does harm
            if least.norm() <= max(settled * float(value.norm()), enough):
                break
            step, value, bend = longer, next_value, next_bend
        if least.isinf().any():
            return Slope(*δ.new_tensor([[0], [torch.inf], [0]]).expand(3, len(δ)))

        def total(errors: Tensor) -> Tensor:
            """They add up as a random walk does, unless they lean one way."""
            return MARGIN * (δ * errors).norm(dim=1).maximum((δ @ errors).abs())

        value, drift, kink, rounding = best
        is_kink = kink.abs() > 3 * (drift.abs() + rounding)
        doubt = total(drift) + total(kink.where(~is_kink, 0)) + MARGIN * (δ * rounding).norm(dim=1)
        return Slope(δ @ value, doubt, total(kink.where(is_kink, 0)))


def _directions(x: Tensor, claimed: Tensor) -> Iterator[Tensor]:
    yield signed(len(x), 2).where(x.isfinite(), 0) * size_of(x)  # every entry alike
    sizes = sizes_of(x)  # in proportion, so that small entries stay in forward's domain
    yield signed(len(x), 3) * sizes
    yield claimed.sign() * sizes  # uphill, where even a mean of millions moves past its rounding
    if len(x) <= 20_000 and (effects := (claimed * sizes).abs()).any():
        # Small gradients, which large ones would hide. It takes many steps to settle.
        least = effects[effects > 1e-8 * effects.max()].min()
        yield signed(len(x), 5) * sizes / (effects / least).clamp(min=1)


def sizes_of(x: Tensor) -> Tensor:
    """For a step in proportion to each entry."""
    sizes = finite(x.abs())
    return sizes if sizes.any() else x.isfinite().double()


def _noise(trial: Trial) -> Tensor:
    """How far rounding may have moved each entry of y."""
    points, noise = along_a_line(trial, 2 * trial.precision.step), []
    samples = [[sample(y) for y in trial.forward(leaves)] for _, leaves in points]
    for y, series in zip(trial.outputs, zip(*samples, strict=True), strict=True):
        level = max(trial.precision.epsilon / 4, roughness(torch.stack(series)))
        noise.append(level * ((size := finite(flat(y)).abs()) + rms(size)))
    return torch.cat(noise)


def along_a_line(trial: Trial, step: float) -> Iterator[tuple[float, list[Tensor]]]:
    """Evenly spaced points on a short line, along which every entry shrinks."""
    xs = {i: flat(trial.arguments[i]) for i in trial.asked}
    rates = {i: finite(x) * signed(len(x), 10 + i).abs() for i, x in xs.items()}
    for t in (k * step for k in range(1, 14)):
        yield t, trial.leaves({i: x.sub(rates[i], alpha=t) for i, x in xs.items()})


def sample(x: Tensor) -> Tensor:
    return finite(flat(x.detach().flatten()[:: x.numel() // 2000 | 1]))


def roughness(series: Tensor) -> float:
    """The relative noise in the columns, each a value at evenly spaced points.

    A fourth difference removes a smooth curve and leaves the noise, and its median ignores a kink.
    Noise of size 1 leaves a fourth difference of 5.6, and a sixth of 20. So if the sixth is far
    smaller than the fourth, the fourth still held some of the curve, and the sixth is used.
    """
    fourth, sixth = (series.diff(n, dim=0).abs().median(0).values.norm() for n in (4, 6))
    noise = fourth / 5.6 if sixth > fourth / 4 else sixth / 20
    return float(finite(noise / series[0].norm()))


def _joined(slopes: Sequence[Slope], lengths: Tensor) -> Slope:
    return Slope(*(torch.stack(field, 1) / lengths for field in zip(*slopes, strict=True)))
