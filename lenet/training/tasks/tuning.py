"""The `lines` recipe on other data than its own: a run of bounded length, whatever their size."""

from collections.abc import Set
from dataclasses import replace
from typing import Any

from lenet.data.distortion import Distortion
from lenet.data.line_sets import SYNTHETIC, LineSet
from lenet.training.recipe import Recipe
from lenet.training.settings import nearest

DISTORTION = Distortion(shift=1.5, scale=0.1, squeeze=0.1, shear=0.25, rotate=3, elastic=1)


def tuned(recipe: Recipe, lines: LineSet, chosen: Set[str]) -> Recipe:
    """`chosen` names the settings that the user made, which stay."""
    if lines.source == SYNTHETIC or nearest(recipe).data != SYNTHETIC:
        return recipe
    following: dict[str, Any] = {"distortion": DISTORTION, "batch_size": 32, "lr": 0.002}
    following |= {"lines": 20_000, "validation": 0.05, "epochs": 3 if recipe.init else 10}
    return replace(recipe, **{n: v for n, v in following.items() if n not in chosen})
