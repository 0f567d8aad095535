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
    """With a limit, validation takes from the samples beyond it, if there are enough."""
    if len(dataset.classes) < 2 or not len(dataset.train) or not len(dataset.test):
        raise LenetError(f"{dataset.source} needs two classes, and samples to train and to test on")
    kept = dataset.train[: recipe.limit]
    wanted = round(recipe.validation * len(dataset.train))
    if len(dataset.train) - len(kept) >= wanted:
        return Splits(kept, dataset.train[len(dataset.train) - wanted :], dataset.test)
    return Splits(*hold_out(kept, recipe.validation), dataset.test)
