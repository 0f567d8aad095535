"""Whether autograd can differentiate a backward pass, as Hessians and gradient penalties need.

The gradients are a function of the inputs and of δ, and that function gets the check in its turn,
along one direction in each.
"""

from dataclasses import replace
from functools import partial
from typing import Any

import torch
from torch import Tensor

from lenet.checking.differences import Differences, sizes_of
from lenet.checking.trial import Trial, flat, nodes_behind
from lenet.checking.truth import DOUBT, Precision, signed, size_of, zero_of
from lenet.checking.verdict import NONE, OK, SKIPPED, WRONG, Row
from lenet.errors import LenetError

LABEL = "second order"
HIDDEN = (
    "autograd cannot see how something in backward was computed: save only inputs and outputs and "
    "compute the rest again, or mark backward @once_differentiable"
)
SINGULAR = (
    "something in backward has no finite slope here, as a root, a norm or a quotient has none at "
    "0. A torch.where after it does not help: keep its argument away from 0"
)


def second_derivatives(trial: Trial, δ: Tensor, precision: Precision) -> Row:
    row = partial(Row, LABEL)
    try:
        second = _backward_as_forward(trial, _largest_one(δ))
        if any(node.name() == "torch::autograd::Error" for node in nodes_behind(second.outputs)):
            return row(NONE, "backward is marked @once_differentiable")
        weights = _largest_one(signed(len(second.y), seed=5))
        rates = second.gradients(second.split(weights))
        differences = Differences(second, weights[None], precision)
    except LenetError as error:  # not WRONG: autograd raises, and gives no false number
        return row(NONE, str(error.__cause__ if isinstance(error.__cause__, LenetError) else error))

    largest = 0.0
    for i in second.asked:
        x, name = flat(second.arguments[i]), second.names[i]
        claimed = flat(rates[i]).masked_fill(x.isinf(), 0)[None]
        if not claimed.isfinite().all():
            return row(WRONG, f"along {name}, one is NaN or infinite", SINGULAR)
        direction = sizes_of(x) * _largest_one(signed(len(x), seed=6))
        truth = differences.along(i, [direction], claimed, narrow=False)
        ours, true = float(truth.along(claimed)), float(truth.value)
        rounding = precision.negligible * second.y.norm() + zero_of(
            trial, trial.asked[0], δ[None], precision
        )
        if not abs(ours - true) <= truth.slack + DOUBT * truth.kink + rounding / size_of(x):
            finding = f"along {name}, one is {ours:.7g} by backward, {true:.7g} by {truth.source}"
            return row(WRONG, finding, HIDDEN, error=abs(ours - true))
        if (
            truth.slack > max(claimed.square().mean().sqrt() / 4, 100 * truth.zero)
            and claimed.any()
        ):
            return row(SKIPPED, f"not checked: along {name}, rounding or a kink hides them")
        largest = max(largest, abs(ours - true))
    return row(OK, error=largest)


def _backward_as_forward(trial: Trial, δ: Tensor) -> Trial:
    count, δs = len(trial.arguments), trial.split(δ)

    def gradients(*arguments: Any) -> list[Tensor]:
        leaves, δs = arguments[:count], arguments[count:]
        found = trial.differentiate(trial.forward(leaves), leaves, δs, create_graph=True)
        # A gradient that backward has detached must count all the same.
        return [gradient + 0 * δs[0].flatten()[0].real for gradient in found.values()]

    return Trial(
        replace(
            trial.call,
            code=gradients,
            arguments=[*trial.arguments, *δs],
            names=[*trial.names, *["the gradient that backward is given"] * len(δs)],
            asked=[*trial.asked, *range(count, count + len(δs))],
            direct=False,
        )
    )


def _largest_one(x: Tensor) -> Tensor:
    """Scaled so that a function of one number shows its own f″."""
    return x / x[torch.argmax(x.abs())]
