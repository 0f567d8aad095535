"""The losses that a direct step knows, each with its gradient, for one sample."""

from math import exp, log

from lenet.kernels.lanes import LANES
from lenet.kernels.memory import Pointer, kernel

CROSS_ENTROPY, OWN_SCORE, SQUARED_ERROR = range(3)


@kernel
def loss_and_gradient(
    kind: int,
    scale: float,
    j: float,
    y: Pointer,
    classes: int,
    label: int,
    δ: Pointer,
    share: float,
) -> float:
    """The loss of the scores in one lane of y. Writes `share` of its gradient to that lane of δ.

    CROSS_ENTROPY    of a softmax over scale · y and a rubbish class at −j, whose label is −1
    OWN_SCORE        scale · y_correct
    SQUARED_ERROR    against +1 for the correct class and −1 for the others
    """
    if kind == SQUARED_ERROR:
        loss = 0.0
        for c in range(classes):
            error = y[c * LANES] - (1.0 if c == label else -1.0)
            loss += 0.5 * error * error
            δ[c * LANES] = share * error
        return loss

    own = scale * y[label * LANES] if label >= 0 else -j
    if kind == OWN_SCORE:
        for c in range(classes):
            δ[c * LANES] = share * scale * (c == label)
        return own

    largest = -j
    for c in range(classes):
        largest = max(largest, scale * y[c * LANES])
    total = exp(-j - largest)
    for c in range(classes):
        δ[c * LANES] = exp(scale * y[c * LANES] - largest)
        total += δ[c * LANES]
    for c in range(classes):
        δ[c * LANES] = share * scale * (δ[c * LANES] / total - (c == label))
    return largest + log(total) - own
