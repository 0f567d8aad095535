"""The splits that version 0.1.0 made, for the runs that it saved in format 1."""

from collections.abc import Iterator

import torch

from lenet.data.dataset import Samples
from lenet.data.sources import open_dataset
from lenet.data.splits import Splits


def format1_splits(source: str, limit: int | None, share: float) -> Iterator[Splits]:
    """Candidates, of which the right one has the fingerprint that the run recorded."""
    dataset = open_dataset(source, find_ink=True)
    yield Splits(*_train_and_validation(dataset.train, limit, share), dataset.test)


def _train_and_validation(
    samples: Samples, limit: int | None, share: float
) -> tuple[Samples, Samples]:
    count = round(share * len(samples))
    if limit is None or limit >= len(samples):
        held = torch.randperm(len(samples), generator=torch.Generator().manual_seed(0)) < count
        return samples[~held], samples[held]
    border = len(samples) - count
    return samples[: min(limit, border)], samples[border:]
