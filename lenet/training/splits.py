"""The samples that a recipe trains, validates and tests on."""

import zlib
from dataclasses import dataclass

import torch

from lenet.data.dataset import Dataset, Samples, hold_out
from lenet.errors import LenetError
from lenet.training.recipe import Recipe


@dataclass(frozen=True)
class Splits:
    train: Samples
    validation: Samples  # may be empty
    test: Samples

    def fingerprint(self) -> int:
        """Changes if the training samples do."""
        pictures = zlib.crc32(self.train.pictures.contiguous().numpy().data)
        return zlib.crc32(self.train.labels.contiguous().numpy().data, pictures)

    def to(self, device: torch.device) -> "Splits":
        return Splits(self.train.to(device), self.validation.to(device), self.test.to(device))


def split(dataset: Dataset, recipe: Recipe) -> Splits:
    if len(dataset.classes) < 2 or not len(dataset.train) or not len(dataset.test):
        raise LenetError(f"{dataset.source} needs two classes, and samples to train and to test on")
    train, validation = _train_and_validation(dataset.train, recipe)
    if count := round(recipe.non_characters * len(train)):
        from lenet.data.non_characters import lessons  # SciPy is slow to import

        made = lessons(train, dataset.classes, count, recipe.seed)
        train = Samples(
            torch.cat([train.pictures, made.pictures]), torch.cat([train.labels, made.labels])
        )
    return Splits(train, validation, dataset.test)


def _train_and_validation(samples: Samples, recipe: Recipe) -> tuple[Samples, Samples]:
    """A limit keeps the first samples, so validation then takes the last."""
    if recipe.limit is None or recipe.limit >= len(samples):
        return hold_out(samples, recipe.validation)
    border = len(samples) - round(recipe.validation * len(samples))
    return samples[: min(recipe.limit, border)], samples[border:]
