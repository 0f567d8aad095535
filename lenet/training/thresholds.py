"""When to reject a reading, measured on characters that the network has not trained on."""

from torch import Tensor

from lenet.training.evaluation import best_and_gap

SHARE = 0.008  # of those characters that each of the two tests may reject


def calibrate(penalties: Tensor) -> dict[str, float]:
    """A best penalty above `distance` is no character; a lead below `gap` is a close call.

    `typical` is the median best penalty. With `distance` it gives any network's penalties a scale.
    """
    best, gap = best_and_gap(penalties)
    typical, far = float(best.median()), float(best.quantile(1 - SHARE))
    slack = max(1, (SHARE * len(best)) ** -0.5)  # a few samples do not show how odd one can be
    return {
        "typical": typical,
        "distance": typical + slack * (far - typical),
        "gap": float(gap.quantile(SHARE)) / slack,
    }
