"""The losses that a direct step knows, each with its gradient, for one sample."""

import ctypes
from math import exp, inf, log

from lenet.kernels.native.lanes import LANES, store, zeros
from lenet.kernels.native.memory import Pointer, integers, integers_at, kernel, offset

CROSS_ENTROPY, OWN_SCORE, SQUARED_ERROR = range(3)


class Settings(ctypes.Structure):
    """Which loss `loss_and_gradient` computes, and a flag that `losses` may raise."""

    _fields_ = (
        *integers("kind"),
        *(("scale", ctypes.c_double), ("j", ctypes.c_double)),
        *integers("bad_label"),
    )


@kernel
def losses(
    loss: Settings,
    y: Pointer,
    classes: int,
    labels: int,
    left: int,
    samples: int,
    δ: Pointer,
    out: Pointer,
) -> None:
    """The losses of a block's samples, and δ for the mean loss of the batch."""
    for c in range(classes):
        store(δ, c, zeros(δ, 1))
    for lane in range(min(left, LANES)):
        label = integers_at(labels)[lane]
        if not (-1 if loss.j < inf else 0) <= label < classes:
            loss.bad_label = True
            continue
        y_lane, δ_lane, share = offset(y, lane), offset(δ, lane), 1 / samples
        out[lane] = loss_and_gradient(loss, y_lane, classes, label, δ_lane, share)


@kernel
def loss_and_gradient(
    settings: Settings, y: Pointer, classes: int, label: int, δ: Pointer, share: float
) -> float:
    """The loss of the scores in one lane of y. Writes `share` of its gradient to that lane of δ.

    CROSS_ENTROPY    of a softmax over scale · y and a rubbish class at −j, whose label is −1
    OWN_SCORE        scale · y_correct
    SQUARED_ERROR    against +1 for the correct class and −1 for the others
    """
    kind, scale, j = settings.kind, settings.scale, settings.j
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
            δ[c * LANES] = share * scale if c == label else 0.0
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
