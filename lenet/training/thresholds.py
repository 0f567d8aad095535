"""When to reject a reading, measured on characters that the network has not trained on."""

from torch import Tensor

from lenet.training.evaluation import best_and_gap

SHARE = 0.008  # of those characters that each of the two tests may reject


def calibrate(penalties: Tensor) -> dict[str, float]:
    """A best penalty above `distance` is no character; a lead below `gap` is a close call.

    `typical` is the median best penalty. With `distance` it gives any network's penalties a scale.
    """
    best, gap = best_and_gap(penalties)
    return {
        "typical": float(best.median()),
        "distance": float(best.quantile(1 - SHARE)),
        "gap": float(gap.quantile(SHARE)),
    }
