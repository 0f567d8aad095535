"""The true gradient as far as it is known, and how much of a difference from it is only rounding."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import torch
from torch import Tensor

from lenet.checking.trial import SEED, Trial, coarsest, flat

DOUBT = 5  # a value may be off by this many times its estimated error


class Precision(NamedTuple):
    name: str
    epsilon: float
    step: float  # the smallest for finite differences, relative to the entry
    tolerance: float  # of each entry, so that a small one cannot hide behind the large ones
    negligible: float  # of the largest entry: the rounding of the backward pass itself
    resolution: float  # a pass must at least rule out an error this large


FLOAT64 = Precision("float64", 2**-52, 1e-8, 1e-5, 1e-11, 5e-4)
FLOAT32 = Precision("float32", 2**-23, 2e-5, 1e-5, 1e-5, 0.05)
PRECISIONS = {
    torch.float64: FLOAT64,
    torch.float32: FLOAT32,
    torch.float16: Precision("float16", 2**-10, 2e-3, 2**-10, 2**-10, 0.1),
    torch.bfloat16: Precision("bfloat16", 2**-7, 1e-2, 2**-7, 2**-7, 0.1),
}


@dataclass(frozen=True)
class Truth:
    """The slopes of δ · y along some directions in one input. Tensors are (draws of δ, directions)."""

    source: str
    value: Tensor
    slack: Tensor  # how far from `value` a right gradient may be
    zero: float  # a slope below this is only rounding
    kink: Tensor | float = 0  # how far the slopes to the left and to the right are from `value`
    directions: Tensor | None = None  # of length 1, one a row; None for each entry in turn

    def along(self, gradients: Tensor) -> Tensor:
        """What flat gradients claim that `value` is."""
        return gradients if self.directions is None else gradients @ self.directions.T

    def wrong(self, gradients: Tensor) -> Tensor:
        return ~((self.along(gradients) - self.value).abs() <= self.slack)  # so NaN is wrong

    def fits(self, gradients: Tensor) -> bool:
        return not self.wrong(gradients).any()

    def worst(self, gradients: Tensor) -> tuple[int, int]:
        """The draw and the direction of the largest error. The last direction comes first, since a
        search for a wrong entry puts it there."""
        wrong = self.wrong(gradients)
        gap = (self.along(gradients) - self.value).abs().nan_to_num(torch.inf).where(wrong, -1)
        if self.directions is not None and wrong[:, -1].any():
            gap[:, :-1] = -1
        return divmod(int(gap.argmax()), gap.shape[1])

    def draw(self, number: int) -> "Truth":
        return replace(self, value=self.value[number, None], slack=self.slack[number, None])

    @property
    def is_flat(self) -> bool:
        return bool((self.value.abs() <= self.slack).all())

    @property
    def resolution(self) -> float:
        """The smallest relative error, throughout the gradient, that would show."""
        return float((self.slack / self.value.abs()).nan_to_num(torch.inf).min())


def truth_of(
    source: str, value: Tensor, error: Tensor | float, precision: Precision, zero: float
) -> Truth:
    size = value.abs()
    slack = precision.tolerance * size + precision.negligible * size.max() + DOUBT * error
    return Truth(source, value, slack + zero * (size <= slack + zero).all(), zero)


def zero_of(trial: Trial, position: int, δ: Tensor, precision: Precision) -> float:
    """What is left of a gradient whose terms cancel, as a bias's do before batch normalisation."""
    x = flat(trial.arguments[position])
    terms = (δ[0] * trial.y).norm() / min(len(x), len(trial.y)) ** 0.5 / size_of(x)
    return 100 * min(precision.epsilon, FLOAT32.epsilon) * float(terms)


def size_of(x: Tensor) -> float:
    return float(x.nan_to_num(0, 0, 0).abs().max()) or 1


def by_reference(
    references: Sequence[Trial], δ: Tensor, precision: Precision, source: str
) -> dict[int, Truth]:
    """Autograd's gradients of the first, which is the most precise. Where the same code also ran
    in the user's precision, what it lost there is allowed to the code that is being checked."""
    found = [[trial.gradients(trial.split(draw)) for draw in δ] for trial in references]
    truths = {}
    for i in references[0].asked:
        value, *others = (torch.stack([flat(draw[i]) for draw in draws]) for draws in found)
        lost = (others[0] - value).abs().nan_to_num(0, 0) if others else 0 * value
        zero = zero_of(references[0], i, δ, precision)
        error = 2 * (lost + lost.square().mean().sqrt()) / DOUBT
        truths[i] = truth_of(source, value, error, precision, zero)
    return truths


def draws_for(trial: Trial) -> Tensor:
    """Three values of δ. A random one exposes a wrong entry anywhere in the Jacobian, its opposite
    an absolute value, and one with zeros in it a division."""
    δ = signed(2, len(trial.y)).masked_fill(trial.masked, 0)
    δ[1, 1::3] = 0
    return torch.stack([flat(*trial.split(draw)) for draw in (δ[0], δ[1], -δ[0])])


def signed(*shape: int, seed: int = 0) -> Tensor:
    """Random, and from 0.5 to 1.5 in size, so that no entry is weighted too lightly to count."""
    rng = torch.Generator().manual_seed(SEED + 1 + seed)
    numbers = 2 * torch.rand(shape, generator=rng, dtype=torch.float64, device="cpu") - 1
    return numbers + numbers.sign() / 2


def precision_of(trial: Trial, δ: Tensor) -> Precision:
    """That of the inputs and outputs, unless the code drops from float64 to float32 inside.

    That is measured, as no dtype shows what a kernel does: the outputs are all float32 numbers, or
    they or the gradients are as rough as float32's rounding makes them.
    """
    dtype = coarsest([*trial.outputs, *(trial.arguments[i] for i in trial.asked)])
    if dtype != torch.float64:
        return PRECISIONS[dtype]
    samples, wobble = [], signed(len(δ), seed=1)
    zeros = {i: zero_of(trial, i, δ[None], FLOAT32) / 100 for i in trial.asked}
    for t, point in _nearby(trial, 1e-6):
        outputs = trial.forward(leaves := trial.leaves(point))
        found = trial.differentiate(outputs, leaves, trial.split(δ * (1 + t * wobble)))
        # What is left of a gradient that cancels is rough in any precision.
        found = {i: g * (g.abs().max() > zeros[i]) for i, g in found.items()}
        samples.append([_sample(x) for x in (*outputs, *found.values())])
    series = [torch.stack(tensors) for tensors in zip(*samples, strict=True)]
    cast_back = any(
        y.equal(y.float().double()) and not y.equal(y.half().double())  # whole numbers are both
        for y in series[: len(trial.outputs)]
    )
    return FLOAT32 if cast_back or any(2e-9 < _roughness(s) < 1e-5 for s in series) else FLOAT64


def noise_of(trial: Trial, precision: Precision) -> Tensor:
    """How far rounding may have moved each entry of y."""
    points = _nearby(trial, 2 * precision.step)
    samples = [[_sample(y) for y in trial.forward(trial.leaves(point))] for _, point in points]
    noise = []
    for y, series in zip(trial.outputs, zip(*samples, strict=True), strict=True):
        size = flat(y).abs().nan_to_num(0, 0)
        level = max(precision.epsilon / 4, _roughness(torch.stack(series)))
        noise.append(level * (size + size.square().mean().sqrt()))
    return torch.cat(noise)


def _nearby(trial: Trial, step: float) -> Any:
    """Evenly spaced points on a short line, along which every entry shrinks."""
    xs = {i: flat(trial.arguments[i]) for i in trial.asked}
    rates = {i: signed(len(x), seed=2 + i).abs() for i, x in xs.items()}
    for t in (k * step for k in range(1, 14)):
        yield t, {i: x * (1 - t * rates[i]) for i, x in xs.items()}


def _sample(x: Tensor) -> Tensor:
    return flat(x.detach().flatten()[:: x.numel() // 2000 | 1]).nan_to_num(0, 0, 0)


def _roughness(series: Tensor) -> float:
    """The relative noise in the columns. A fourth difference takes out a smooth curve, and the
    median a kink; of unit noise, they leave 5.6."""
    noise = series.diff(4, dim=0).abs().median(0).values / 5.6
    return float((noise.norm() / series[0].norm()).nan_to_num(0, 0))
