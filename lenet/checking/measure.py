"""How far a Function is from torch's own operation, and from finite differences."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from lenet.checking.cases import Case

STEP = 1e-6  # of the central differences, whose own error in float64 is then about 1e-9
ROUNDING, DIFFERENCING = 1e-11, 1e-6  # the largest errors that pass
COLUMNS = ("forward", "backward", "differences", "second order")


class Errors(NamedTuple):
    forward: float  # against torch
    backward: float  # against torch, under a random δ
    differences: float | None  # every entry of the Jacobian; None at a kink
    second_order: float | None  # the same for the backward pass itself

    @property
    def passed(self) -> bool:
        limits = (ROUNDING, ROUNDING, DIFFERENCING, DIFFERENCING)
        return all(e is None or e <= limit for e, limit in zip(self, limits, strict=True))


def measure(case: Case) -> Errors:
    arguments = case.example()
    ours, theirs = case.ours(*arguments), case.stock(*arguments)
    δ = torch.randn(theirs.shape, dtype=theirs.dtype, generator=torch.Generator().manual_seed(1))
    inputs = differentiable(arguments)
    forward = _largest([ours], [theirs])
    backward = _largest(*(torch.autograd.grad(y, inputs, δ) for y in (ours, theirs)))
    if not case.smooth:
        return Errors(forward, backward, None, None)

    def gradients(δ: Tensor, *arguments: Any) -> Tensor:
        with torch.enable_grad():
            found = torch.autograd.grad(case.ours(*arguments), inputs, δ, create_graph=True)
            return torch.cat([gradient.flatten() for gradient in found])

    first = _largest(*jacobians(case.ours, arguments))
    second = _largest(*jacobians(gradients, [δ.requires_grad_(), *arguments]))
    return Errors(forward, backward, first, second)


def differentiable(arguments: Sequence[Any]) -> list[Tensor]:
    return [a for a in arguments if isinstance(a, Tensor) and a.requires_grad]


def jacobians(
    function: Callable[..., Tensor], arguments: Sequence[Any]
) -> tuple[list[Tensor], list[Tensor]]:
    """For each input, (output entries, input entries): by `backward`, and by finite differences."""
    inputs, output = differentiable(arguments), function(*arguments).flatten()
    rows = [
        torch.autograd.grad(entry, inputs, retain_graph=True, materialize_grads=True)
        for entry in output
    ]
    claimed = [
        torch.stack(by_output).reshape(len(output), -1) for by_output in zip(*rows, strict=True)
    ]
    return claimed, [_central_differences(function, arguments, x) for x in inputs]


@torch.no_grad()
def _central_differences(
    function: Callable[..., Tensor], arguments: Sequence[Any], x: Tensor
) -> Tensor:
    columns, entries = [], x.data.view(-1)
    for i, value in enumerate(entries.tolist()):
        outputs = []
        for moved in (value + STEP, value - STEP):
            entries[i] = moved
            outputs.append(function(*arguments).flatten().clone())
        entries[i] = value
        columns.append((outputs[0] - outputs[1]) / (2 * STEP))
    return torch.stack(columns, dim=1)


def _largest(ours: Sequence[Tensor], theirs: Sequence[Tensor]) -> float:
    """The largest difference; infinite if a shape differs, and NaN if any entry is."""
    pairs = list(zip(ours, theirs, strict=True))
    if any(a.shape != b.shape for a, b in pairs):
        return float("inf")
    return float(torch.stack([(a - b).detach().abs().max() for a, b in pairs]).max())
