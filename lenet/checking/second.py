"""Whether autograd can differentiate a backward pass, as Hessians and gradient penalties need.

The gradients are a function of the inputs and of δ, and that function is checked in its turn, along
one direction in each.
"""

from dataclasses import replace
from functools import partial
from typing import Any

from torch import Tensor

from lenet.checking.differences import Differences, sizes_of
from lenet.checking.report import NONE, OK, SECOND_ORDER, SKIPPED, WRONG, Verdict, in_brief
from lenet.checking.trial import Trial
from lenet.checking.vectors import flat, rms, signed, size_of
from lenet.errors import LenetError

HIDDEN = (
    "autograd cannot see how something in backward was computed: save only inputs and outputs and "
    "compute the rest again, or mark backward @once_differentiable"
)
SINGULAR = (
    "something in backward has no finite slope here, as a root, a norm or a quotient has none at "
    "0. A torch.where after it does not help: keep its argument away from 0"
)


def second_derivatives(trial: Trial) -> Verdict:
    row, largest = partial(Verdict, SECOND_ORDER), 0.0
    try:
        second = _backward_as_forward(trial)
        if any(node.name() == "torch::autograd::Error" for node in second.graph()):
            return row(NONE, "backward is marked @once_differentiable")
        weights = _largest_one(signed(len(second.y), 5))
        rates, second.precision = second.gradients(second.split(weights)), trial.precision
        differences = Differences(second, weights[None])
    except LenetError as error:  # not WRONG: autograd raises, and gives no false number
        return row(NONE, in_brief(error))

    rounding = trial.precision.negligible * float(second.y.norm()) + trial.zero(trial.asked[0])
    for i in second.asked:
        x, along = flat(second.arguments[i]), f"along {second.names[i]}"
        claimed = flat(rates[i]).where(x.isfinite(), 0)[None]
        if not claimed.isfinite().all():
            return row(WRONG, f"{along}, one is NaN or infinite", SINGULAR)
        v = sizes_of(x) * _largest_one(signed(len(x), 6))
        truth = differences.along(i, [(v, differences.slope(i, v, settled=1e-7))], claimed)
        ours, true = float(truth.along(claimed)), float(truth.value)
        if abs(ours - true) > truth.slack + truth.kink + rounding / size_of(x):
            finding = f"{along}, one is {ours:.7g} by backward, {true:.7g} by {truth.source}"
            return row(WRONG, finding, HIDDEN)
        if claimed.any() and truth.slack > rms(claimed) / 4 + 100 * second.zero(i):
            return row(SKIPPED, f"not checked: {along}, rounding or a kink hides them")
        largest = max(largest, abs(ours - true))
    return row(OK, error=largest)


def _backward_as_forward(trial: Trial) -> Trial:
    count, δs = len(trial.arguments), trial.split(_largest_one(trial.δ[0]))

    def gradients(*arguments: Any) -> list[Tensor]:
        leaves, δs = arguments[:count], arguments[count:]
        found = trial.differentiate(trial.forward(leaves), leaves, δs, create_graph=True)
        # A gradient that backward has detached must count all the same.
        return [gradient + 0 * δs[0].flatten()[0].real for gradient in found.values()]

    names = [*trial.names, *["the gradient that backward is given"] * len(δs)]
    asked = [*trial.asked, *range(count, len(names))]
    call = replace(trial.call, code=gradients, arguments=[*trial.arguments, *δs], direct=False)
    return Trial(replace(call, names=names, asked=asked))


def _largest_one(x: Tensor) -> Tensor:
    """Scaled so that a function of one number shows its own f″."""
    return x / x[x.abs().argmax()]
