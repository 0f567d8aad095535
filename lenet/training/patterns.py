"""What an epoch trains on. All of it follows from the seed and the epoch's number, so a resumed run
and every process of a team draw the same."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from lenet.data.warp import draw_control
from lenet.models import Retina
from lenet.training.recipe import Recipe
from lenet.training.schedules import distortion_strength

CHUNK = 8192  # about this many patterns are drawn, and reported on, at a time


class Patterns(NamedTuple):
    """Some samples, and the distortion of each."""

    indices: Tensor
    control: Tensor | None


def generator(seed: int, epoch: int) -> torch.Generator:
    mixed = np.random.SeedSequence([seed, epoch]).generate_state(1)
    return torch.Generator().manual_seed(int(mixed[0]))


def chunk_size(recipe: Recipe) -> int:
    return max(1, CHUNK // recipe.batch_size) * recipe.batch_size


def every_sample(recipe: Recipe, samples: int, retina: Retina, epoch: int) -> Iterator[Patterns]:
    rng = generator(recipe.seed, epoch)
    order = torch.randperm(samples, generator=rng if recipe.shuffle else generator(recipe.seed, 0))
    size = chunk_size(recipe)
    for start in range(0, samples, size):
        indices, control = order[start : start + size], None
        if recipe.distortion:
            strength = distortion_strength(recipe, (epoch + start / samples) / recipe.epochs)
            control = draw_control(len(indices), recipe.distortion.times(strength), retina, rng)
        yield Patterns(indices, control)
