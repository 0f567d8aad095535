"""Which samples a run trains, validates and tests on, and how they are recognised later."""

import zlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from lenet.data.dataset import Dataset, Samples, digests
from lenet.errors import LenetError
from lenet.wording import abridged

TEST_SHARE = 1 / 5
LABEL_BITS = 16  # the lowest of a place, which stand for the sample's label


@dataclass(frozen=True)
class Splits:
    train: Samples
    validation: Samples  # may be empty
    test: Samples

    def __iter__(self) -> Iterator[Samples]:
        return iter((self.train, self.validation, self.test))

    def to(self, device: torch.device) -> "Splits":
        return Splits(*(samples.to(device) for samples in self))


def with_test_split(dataset: Dataset, to_hold: Callable[[Tensor], Tensor]) -> Dataset:
    """Its own, or else its validation split, or those that `to_hold` marks by their labels."""
    if dataset.test:
        return dataset
    if dataset.validation:
        note = "There is no test split, so the validation samples serve as one too"
        return replace(dataset, test=dataset.validation, notes=(*dataset.notes, note))
    held = to_hold(dataset.train.labels)
    return replace(dataset, train=dataset.train[~held], test=dataset.train[held], held_out=True)


def fifth_of_each_class(labels: Tensor) -> Tensor:
    """Always the same. A class's only sample stays in training; of two, one is held."""
    order, held = shuffled(len(labels)), torch.zeros(len(labels), dtype=torch.bool)
    for members in order[labels[order].argsort(stable=True)].split(labels.bincount().tolist()):
        if len(members) > 1:
            held[members[: max(1, round(TEST_SHARE * len(members)))]] = True
    return held


def shuffled_if_grouped(samples: Samples) -> Samples:
    """If the samples come class by class, a limit would keep mostly the first classes."""
    grouped = len(samples.labels.unique_consecutive()) == samples.labels.bincount().count_nonzero()
    return samples[shuffled(len(samples))] if grouped else samples


def shuffled(count: int) -> Tensor:
    return torch.randperm(count, generator=torch.Generator().manual_seed(0))


def split(dataset: Dataset, limit: int | None, share: float) -> Splits:
    """Validation is the data set's own, or else the last `share` of each class."""
    if len(dataset.classes) < 2 or not len(dataset.train) or not len(dataset.test):
        raise LenetError(f"{dataset.source} needs two classes, and samples to train and to test on")
    labels = dataset.train.labels
    place, size = place_in_class(labels), labels.bincount()[labels]
    held = torch.zeros(len(labels), dtype=torch.bool)
    if dataset.validation is None:
        lateness = torch.where(place > 0, (place + 0.5).double() / size, 0)
        count = min(round(share * len(labels)), int(lateness.count_nonzero()))
        held[lateness.argsort(descending=True, stable=True)[:count]] = True
    kept = ~held
    if limit is not None:  # one sample of each class, and then the first of the others
        order = (place > 0).byte().argsort(stable=True)
        kept[order[kept[order]][limit:]] = False
    train = dataset.train if kept.all() else dataset.train[kept]
    return Splits(train, dataset.validation or dataset.train[held], dataset.test)


def place_in_class(labels: Tensor) -> Tensor:
    """How many earlier samples have the same label."""
    sizes, by_class = labels.bincount(), labels.argsort(stable=True)
    return by_class.argsort() - (sizes.cumsum(0) - sizes)[labels]


def ids_of(samples: Samples) -> Tensor:
    """int64 (N,): digests of the pictures as they were read, whatever their labels."""
    return digests(samples.as_read()) if samples.ids is None else samples.ids


def known_by(samples: Samples, dataset: Dataset) -> Tensor:
    """Their ids, or their places if a random transform gives them other pixels each time."""
    return samples.places if dataset.redraw and samples.places is not None else ids_of(samples)


def unseen(samples: Samples, seen: Tensor) -> Samples:
    """A sample is known as it was read, as it was prepared, or by its place in a torch Dataset."""
    repeats = torch.isin(digests(samples.pictures), seen)
    if samples.ids is not None:
        repeats |= torch.isin(samples.ids, seen)
    if samples.places is not None:
        same = torch.isin(samples.places, seen)
        # One other label at a known place shows that it is another Dataset of the same length.
        if same.equal(torch.isin(samples.places >> LABEL_BITS, seen >> LABEL_BITS)):
            repeats |= same
    return samples[~repeats] if repeats.any() else samples


def fingerprint(contents: Tensor, labels: Tensor) -> int:
    """Changes if the samples do."""
    total = zlib.crc32(contents.contiguous().numpy().data)
    return zlib.crc32(labels.contiguous().numpy().data, total)


def with_classes(dataset: Dataset, classes: Sequence[str]) -> Dataset:
    """With labels that number `classes` instead of the data set's own. Classes match by name."""
    if dataset.classes == tuple(classes):
        return dataset
    numbers = {name: number for number, name in enumerate(classes)}
    used = torch.cat([samples.labels for samples in dataset.splits()]).unique().tolist()
    present = [dataset.classes[label] for label in used]
    if unknown := [name for name in present if name not in numbers]:
        ours, theirs = (
            abridged([*map(repr, names)], most=4, first=3, last=1) for names in (classes, unknown)
        )
        raise LenetError(
            f"the model's {len(classes)} classes ({ours}) do not include {len(unknown)} "
            f"of the {len(present)} in {dataset.source} ({theirs}); "
            "train a model on that data, or give its classes the model's names"
        )
    table, redraw = torch.tensor([numbers.get(n, -1) for n in dataset.classes]), dataset.redraw

    def renumbered(samples: Samples) -> Samples:
        return replace(samples, labels=table[samples.labels])

    again = redraw and (lambda samples, seed: renumbered(redraw(samples, seed)))
    return replace(dataset.map(renumbered), classes=tuple(classes), redraw=again)
