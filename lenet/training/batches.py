"""What an epoch trains on. All of it follows from the seed and the epoch's number, so a resumed run
and every process of a team draw the same."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from lenet.data.warp import draw_warps
from lenet.models import Retina
from lenet.training.recipe import Recipe
from lenet.training.schedules import distortion_strength

CHUNK = 8192  # about this many samples are drawn, and reported on, at a time


class Chunk(NamedTuple):
    """Some samples, and the distortion of each."""

    indices: Tensor
    warps: Tensor | None

    def part(self, which: slice) -> "Chunk":
        return Chunk(self.indices[which], None if self.warps is None else self.warps[which])

    def to(self, device: torch.device) -> "Chunk":
        return Chunk(self.indices.to(device), None if self.warps is None else self.warps.to(device))


class Batch(NamedTuple):
    """This process's part of a batch."""

    indices: Tensor
    warps: Tensor | None
    labels: Tensor
    share: float  # of the whole batch: 1, unless there are other processes
    factors: Tensor  # for the optimiser: the rate, and whatever else changes with each step


def seed_for(*numbers: int) -> int:
    return int(np.random.SeedSequence(numbers).generate_state(1)[0])


def generator(seed: int, epoch: int) -> torch.Generator:
    return torch.Generator().manual_seed(seed_for(seed, epoch))


def chunk_size(recipe: Recipe) -> int:
    return max(1, CHUNK // recipe.batch_size) * recipe.batch_size


def every_sample(recipe: Recipe, samples: int, retina: Retina, epoch: int) -> Iterator[Chunk]:
    rng = generator(recipe.seed, epoch)
    order = torch.randperm(samples, generator=rng if recipe.shuffle else generator(recipe.seed, 0))
    size = chunk_size(recipe)
    for start in range(0, samples, size):
        indices, warps = order[start : start + size], None
        if recipe.distortion:
            strength = distortion_strength(recipe, (epoch + start / samples) / recipe.epochs)
            warps = draw_warps(len(indices), recipe.distortion.times(strength), retina, rng)
        yield Chunk(indices, warps)
