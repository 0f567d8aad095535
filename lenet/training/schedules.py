"""The learning rate and the distortions over a run."""

import math
from bisect import bisect_right

from lenet.training.recipe import Recipe

WARM_UP, FADE_FROM = 0.1, 0.7  # shares of the run

# The paper's η relative to its first value, 5e-4, and the passes out of 20 at which it drops.
PAPER_RATES = (1, 0.4, 0.2, 0.1, 0.02)
PAPER_DROPS = (2 / 20, 5 / 20, 8 / 20, 12 / 20)


def learning_rate(recipe: Recipe, progress: float) -> float:
    """The rate when the share `progress` of the run is done."""
    match recipe.schedule:
        case "constant":
            return recipe.lr
        case "paper":
            return recipe.lr * PAPER_RATES[bisect_right(PAPER_DROPS, progress)]
        case "one_cycle" if progress < WARM_UP:
            return recipe.lr * progress / WARM_UP
        case "one_cycle":
            return recipe.lr * (1 + math.cos(math.pi * (progress - WARM_UP) / (1 - WARM_UP))) / 2


def distortion_strength(recipe: Recipe, progress: float) -> float:
    """Easing off at the end lets a small network settle on digits as they are really written."""
    return 1 - recipe.fade * max(0, progress - FADE_FROM) / (1 - FADE_FROM)
