"""What an epoch trains on. All of it follows from the seed and the epoch's number, so a resumed run
and every process of a team draw the same."""

from collections.abc import Iterator
from dataclasses import astuple
from itertools import repeat
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from lenet.data import augment
from lenet.data.dataset import Samples
from lenet.data.distortion import Distortion
from lenet.models import Retina
from lenet.training.recipe import Recipe

CHUNK = 8192  # about this many samples get their distortions in one draw
FADE_FROM = 0.7  # of the run


class Batch(NamedTuple):
    indices: Tensor  # of the training samples
    warps: Tensor | None  # the distortion of each
    labels: Tensor
    size: int  # over all the processes
    share: float = 1.0  # of those, that this process has


def seed_for(*numbers: int) -> int:
    return int(np.random.SeedSequence(numbers).generate_state(1)[0])


def generator(seed: int, epoch: int) -> torch.Generator:
    return torch.Generator().manual_seed(seed_for(seed, epoch))


def cut(indices: Tensor, warps: Tensor | None, labels: Tensor, size: int) -> Iterator[Batch]:
    """These samples in batches, on the device of `labels`, which are those of all samples."""
    indices = indices.to(labels.device)
    each = repeat(None) if warps is None else warps.to(labels.device).split(size)
    for some, *rest in zip(indices.split(size), each, labels[indices].split(size), strict=False):
        yield Batch(some, *rest, size=some.shape[0])  # type: ignore[misc, arg-type]


def every_sample(recipe: Recipe, train: Samples, retina: Retina, epoch: int) -> Iterator[Batch]:
    rng = generator(recipe.seed, epoch)
    for indices, limits in chunks(recipe, len(train), CHUNK, epoch, rng):
        warps = augment.draw_warps(len(indices), limits, retina, rng) if limits else None
        yield from cut(indices, warps, train.labels, recipe.batch_size)


def chunks(
    recipe: Recipe, samples: int, about: int, epoch: int, rng: torch.Generator
) -> Iterator[tuple[Tensor, Distortion | None]]:
    """The indices of some whole batches, and the limits of the distortion at that point."""
    size = max(1, about // recipe.batch_size) * recipe.batch_size
    order = torch.randperm(samples, generator=rng if recipe.shuffle else generator(recipe.seed, 0))
    for start in range(0, samples, size):
        strength = distortion_strength(recipe, (epoch + start / samples) / recipe.epochs)
        limits = recipe.distortion and Distortion(
            *(strength * n for n in astuple(recipe.distortion))
        )
        yield order[start : start + size], limits


def distortion_strength(recipe: Recipe, progress: float) -> float:
    """Easing off at the end lets a small network settle on digits as they are really written."""
    return 1 - recipe.fade * max(0, progress - FADE_FROM) / (1 - FADE_FROM)
