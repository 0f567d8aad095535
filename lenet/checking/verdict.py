"""Whether a backward pass agrees with the true gradient, input by input."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import Tensor

from lenet.checking import mistakes
from lenet.checking.causes import Comparison, likely_cause, out_of_order, shape_cause
from lenet.checking.differences import Slopes, exact_slopes, slopes
from lenet.checking.trial import Trial
from lenet.errors import LenetError


@dataclass(frozen=True)
class Verdict:
    position: int  # of the input, among forward's arguments
    passed: bool
    finding: str
    cause: str = ""
    no_gradient: bool = False  # backward raised, or returned something that is no tensor


def check(trial: Trial, oracle: Tensor | None = None, kind: Any = None) -> list[Verdict]:
    """A verdict for each floating-point tensor of the example.

    The truth is finite differences, or else autograd's gradient of `oracle`: the output as trusted
    code computes it from `trial.arguments`. `kind` is the Function of ours that is being attempted.
    """
    _require_a_usable_output(trial)
    # A random δ exposes a wrong entry anywhere in the Jacobian, and −δ an absolute value.
    rng = torch.Generator().manual_seed(1)
    δ = torch.randn(2, len(trial.y), generator=rng, device="cpu").to(trial.y)
    δ = torch.cat([δ, -δ[:1]])
    try:
        returned = [trial.backward(draw) for draw in δ]
    except LenetError as error:
        if alike := mistakes.raising(kind, trial, δ[0], error.__cause__):
            return [Verdict(alike[0], False, str(error), alike[1], no_gradient=True)]
        raise

    verdicts = []
    for i in trial.floats:
        x, gradients = trial.arguments[i], [found[i] for found in returned]
        if i not in trial.asked and (oracle is not None or gradients[0] is None):
            reason = "it has no requires_grad and backward returns None"
            verdicts.append(Verdict(i, True, f"a constant, not checked: {reason}"))
        elif oracle is None:
            truth = slopes(partial(trial.forward, i), x, δ)
            verdicts.append(_judge(trial, i, δ, _summed(gradients, x), truth, kind))
        else:
            truth = exact_slopes(oracle.flatten()[trial.finite], x, δ)
            verdicts.append(_judge(trial, i, δ, gradients, truth, kind))
    return verdicts


def _require_a_usable_output(trial: Trial) -> None:
    y = trial.y
    if y.isnan().any() or not len(y):
        raise LenetError(
            f"{trial.name}.forward returns NaN or infinity; move the example into its domain"
        )
    if y.dist(trial.output({})) > 1e-9 * y.norm():
        raise LenetError(
            f"{trial.name}.forward gives another output each time; keep no state between "
            "calls, and draw random numbers from torch, which is seeded"
        )


def _summed(gradients: list[Any], x: Tensor) -> list[Any]:
    """Autograd itself sums over the axes along which x could have been broadcast."""
    try:
        return [g.to_dense().sum_to_size(x.shape) if torch.is_tensor(g) else g for g in gradients]
    except RuntimeError:
        return gradients


def _judge(
    trial: Trial, position: int, δ: Tensor, returned: list[Any], truth: Slopes, kind: Any
) -> Verdict:
    name, x = trial.names[position], trial.arguments[position]
    passed, failed = partial(Verdict, position, True), partial(Verdict, position, False)

    missing = any(gradient is None for gradient in returned)
    returned = [torch.zeros_like(x) if gradient is None else gradient for gradient in returned]
    if not all(isinstance(gradient, Tensor) for gradient in returned):
        finding = f"d{name} is a {type(returned[0]).__name__}, not a tensor"
        return failed(finding, "a gradient must be a torch tensor", no_gradient=True)
    returned = [gradient.detach().to_dense().to(x) for gradient in returned]
    known = partial(mistakes.giving, kind, trial, position, δ, returned, truth.value)
    for shape in {gradient.shape for gradient in returned} - {x.shape}:
        swapped = out_of_order(Comparison(trial, position, δ, truth.value, truth))
        cause = swapped or known() or shape_cause(shape, x.shape)
        return failed(f"backward returns the shape {tuple(shape)}", cause)
    if not truth.error.isfinite().all():
        return failed("forward is not finite right beside the example", "move the example")

    claimed = torch.stack(returned)
    comparison = Comparison(trial, position, δ, claimed, truth)
    if truth.fits(claimed):
        if comparison.is_blurred():
            finding = "forward's rounding hides this gradient"
            return failed(finding, "choose an example where the output moves more")
        if not claimed.any():
            return passed("but the gradient is 0 all over this example, which proves little")
        errors = (claimed - truth.value).abs().masked_fill(x.isinf(), 0)
        return passed(f"largest error {errors.max():.1e}")
    if missing:
        constant = "if it is meant as a constant, set requires_grad on the example's other tensors"
        return failed(
            f"backward returns None, but the output depends on {name}",
            constant if len(trial.floats) > 1 and not kind else "look for a missing return",
        )
    worst = comparison.worst()
    entry = f"d{name}{list(worst[1:]) or ''}"
    source = "finite differences" if truth.error.any() or not kind else "torch"
    values = f"{claimed[worst]:.7g} by backward, {truth.value[worst]:.7g} by {source}"
    return failed(f"{entry} is {values}", known() or likely_cause(comparison))
