"""Whether a user's backward agrees with finite differences of their forward, input by input."""

from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor

from lenet.checking.causes import Comparison, likely_cause, shape_cause
from lenet.checking.differences import slopes
from lenet.checking.user_function import UserFunction
from lenet.errors import LenetError


@dataclass(frozen=True)
class Verdict:
    input: str
    passed: bool
    finding: str
    cause: str = ""


def check(function: UserFunction) -> list[Verdict]:
    """A verdict for each floating-point tensor of the example."""
    first = function.floats[0]
    y = function.forward(first, function.arguments[first])
    if not y.isfinite().all():
        raise LenetError(
            f"{function.name}.forward returns NaN or infinity; move the example into its domain"
        )
    if y.dist(function.forward(first, function.arguments[first])) > 1e-9 * y.norm():
        raise LenetError(
            f"{function.name}.forward gives another output each time; keep no state between "
            "calls, and draw random numbers from torch, which is seeded"
        )
    # A random δ exposes a wrong entry anywhere in the Jacobian, and −δ an absolute value.
    δ = torch.randn(2, len(y), generator=torch.Generator().manual_seed(1), device="cpu").to(y)
    δ = torch.cat([δ, -δ[:1]])
    returned = [function.backward(draw) for draw in δ]
    return [_judge(function, i, δ, [found[i] for found in returned]) for i in function.floats]


def _judge(function: UserFunction, position: int, δ: Tensor, returned: list[Tensor]) -> Verdict:
    name, x = function.names[position], function.arguments[position]
    label = f"{name} {tuple(x.shape)}"
    passed, failed = partial(Verdict, label, True), partial(Verdict, label, False)

    missing = any(gradient is None for gradient in returned)
    others_ask = any(function.arguments[i].requires_grad for i in function.floats)
    if missing and others_ask and not x.requires_grad:
        return passed("a constant, not checked: it has no requires_grad and backward returns None")
    returned = [torch.zeros_like(x) if gradient is None else gradient for gradient in returned]
    if not all(isinstance(gradient, Tensor) for gradient in returned):
        return failed(f"backward returns a {type(returned[0]).__name__}, not a tensor")
    try:  # autograd itself sums over the axes along which x could have been broadcast
        claimed = torch.stack([g.to_dense().sum_to_size(x.shape).to(x) for g in returned])
    except RuntimeError:
        shape = returned[0].shape
        return failed(f"backward returns the shape {tuple(shape)}", shape_cause(shape, x.shape))

    truth = slopes(partial(function.forward, position), x.detach(), δ)
    if not truth.error.isfinite().all():
        return failed("forward is not finite right beside the example", "move the example")
    comparison = Comparison(function, position, δ, claimed, truth)
    if comparison.agrees(claimed):
        if comparison.is_blurred():
            finding = "forward's rounding hides this gradient"
            return failed(finding, "choose an example where the output moves more")
        if not claimed.any():
            return passed("but the gradient is 0 all over this example, which proves little")
        return passed(f"largest error {(claimed - truth.value).abs().max():.1e}")
    if missing:
        constant = "if it is meant as a constant, set requires_grad on the example's other tensors"
        return failed(
            f"backward returns None, but the output depends on {name}",
            constant if len(function.floats) > 1 else "look for a missing return",
        )
    worst = comparison.worst()
    entry = f"d{name}{list(worst[1:]) or ''}"
    values = f"{claimed[worst]:.7g} by backward, {truth.value[worst]:.7g} by finite differences"
    return failed(f"{entry} is {values}", likely_cause(comparison))
