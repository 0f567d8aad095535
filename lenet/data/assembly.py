"""From what a reader found, with or without a test split, to a data set."""

import re
from collections.abc import Iterable, Sequence

import torch

from lenet.data.dataset import Dataset, Samples
from lenet.errors import LenetError

TEST_SHARE = 1 / 5
MOST_CLASSES = 10_000  # beyond that, the "labels" are more likely to be row numbers


def assemble(
    source: str, classes: Sequence[str], parts: Sequence[Samples], notes: Sequence[str] = ()
) -> Dataset:
    """`parts` is (train, test), or all the samples as one."""
    if len(classes) > MOST_CLASSES:
        raise LenetError(
            f"{source} has {len(classes):,} classes, and the limit is {MOST_CLASSES:,}; "
            "check that the labels are not row numbers"
        )
    train, test = parts if len(parts) == 2 else _hold_out_of_each_class(parts[0])
    train, test = (
        Samples(s.pictures[:, None], s.labels) if s.pictures.ndim == 3 else s for s in (train, test)
    )
    return Dataset(source, tuple(classes), _mixed(train), test, tuple(notes), len(parts) == 1)


def in_order(names: Iterable[str]) -> list[str]:
    """The distinct names, with 2 before 10."""

    def key(name: str) -> tuple[list[str], str]:
        return [part.zfill(20) if part.isdecimal() else part for part in words(name)], name

    words = re.compile(r"(\d+)").split
    return sorted(set(names), key=key)


def labelled(pictures: torch.Tensor, names: Sequence[str], classes: Sequence[str]) -> Samples:
    numbers = {name: number for number, name in enumerate(classes)}
    return Samples(pictures, torch.tensor([numbers[name] for name in names], dtype=torch.int64))


def _hold_out_of_each_class(samples: Samples) -> tuple[Samples, Samples]:
    """Always the same ones. A class's only sample stays in training; of two, one is held."""
    shuffled = _shuffled(len(samples))
    by_class = shuffled[samples.labels[shuffled].argsort(stable=True)]
    held = torch.zeros(len(samples), dtype=torch.bool)
    for members in by_class.split(samples.labels.bincount().tolist()):
        held[members[: max(round(TEST_SHARE * len(members)), len(members) > 1)]] = True
    return samples[~held], samples[held]


def _mixed(samples: Samples) -> Samples:
    """Shuffled if they come class by class, where `--limit` would keep only the first classes."""
    stretches = len(samples.labels.unique_consecutive())
    grouped = stretches == samples.labels.bincount().count_nonzero()
    return samples[_shuffled(len(samples))] if grouped else samples


def _shuffled(count: int) -> torch.Tensor:
    return torch.randperm(count, generator=torch.Generator().manual_seed(0))
