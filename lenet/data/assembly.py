"""From the prepared parts, with or without a test split, to a data set."""

from collections.abc import Sequence

import numpy as np
import torch

from lenet.data.dataset import Dataset, Samples, joined
from lenet.data.labels import in_order
from lenet.data.limits import MOST_CLASSES
from lenet.data.part import Part, some
from lenet.errors import LenetError, printable
from lenet.wording import setting

TEST_SHARE = 1 / 5


def assemble(source: str, parts: Sequence[Part], characters: bool) -> Dataset:
    """The first part is for training, whatever split it is named for."""
    for part in parts:
        if part.array.shape[1:] != parts[0].array.shape[1:]:
            raise LenetError(
                f"the pictures of {parts[0].origin} and {part.origin} differ in size; "
                "give one of them, or save both at one size"
            )
    classes, notes = classes_of(parts), [note for part in parts for note in part.notes]
    if len(classes) > MOST_CLASSES:
        raise LenetError(
            f"{source} has {len(classes):,} classes, and the limit is {MOST_CLASSES:,}; "
            f"if the labels are row numbers, give {setting('label_column')}"
        )
    is_table = len(parts) == 1 and parts[0].label_column
    if is_table and len(set(parts[0].labels or ())) > max(20, 0.9 * len(parts[0])):
        raise LenetError(
            f"nearly every sample of {source} has a label of its own, as if those were row numbers "
            f"or names; add a column of classes, or say which it is with {setting('label_column')}"
        )
    first = parts[0].split or "train"
    _check_shared_classes(parts)
    splits = {
        name: samples_of(own, classes)
        for name in ("train", "validation", "test")
        if (own := [part for part in parts if (part.split or "train") == name])
    }
    train = splits.pop(first)
    validation, test = splits.get("validation"), splits.get("test") or splits.get("validation")
    held_out = test is None
    if test is None:
        train, test = hold_out_of_each_class(train)
    elif test is validation:
        notes.append("There is no test split, so the validation samples serve as one too")
    sizes = train.labels.bincount(minlength=len(classes)).tolist()
    if untrained := [repr(name) for name, size in zip(classes, sizes, strict=True) if not size]:
        notes.append(f"No training samples of class {some(untrained)}")
    names, notes = tuple(map(printable, classes)), list(map(printable, dict.fromkeys(notes)))
    return Dataset(
        source, names, mixed(train), test, tuple(notes), held_out, validation, characters
    )


def _check_shared_classes(parts: Sequence[Part]) -> None:
    known = {name for part in parts if part.split == parts[0].split for name in part.labels or ()}
    for part in parts:
        strange = [name for name in part.labels or () if name not in known]
        if len(strange) > len(part) / 2:
            raise LenetError(
                f"most labels of {part.origin}, such as {strange[0][:40]!r}, are not among those "
                f"of {parts[0].origin}; name the classes alike, or move it away if it has no labels"
            )


def classes_of(parts: Sequence[Part]) -> list[str]:
    """In the order that the files give, and otherwise in that of their names."""
    listed = dict.fromkeys(name for part in parts for name in part.classes)
    used = {name for part in parts for name in part.labels or ()}
    return [*listed, *in_order(used - set(listed))]


def samples_of(parts: Sequence[Part], classes: Sequence[str]) -> Samples:
    numbers, found = {name: number for number, name in enumerate(classes)}, []
    for part in parts:
        labels = np.array([numbers[name] for name in part.labels or ()], np.int64)
        originals = None if part.originals is None else torch.tensor(part.originals)
        samples = Samples(torch.from_numpy(part.array), torch.from_numpy(labels), originals)
        if len(part.blank) == len(part):
            raise LenetError(f"no picture in {part.origin} shows ink; give other pictures")
        inked = ~torch.isin(torch.arange(len(part)), torch.tensor(part.blank, dtype=torch.int64))
        found.append(samples[inked] if part.blank else samples)
    return joined(*found) if len(found) > 1 else found[0]


def hold_out_of_each_class(samples: Samples) -> tuple[Samples, Samples]:
    """Always the same ones. A class's only sample stays in training; of two, one is held."""
    shuffled = _shuffled(len(samples))
    by_class = shuffled[samples.labels[shuffled].argsort(stable=True)]
    held = torch.zeros(len(samples), dtype=torch.bool)
    for members in by_class.split(samples.labels.bincount().tolist()):
        held[members[: max(round(TEST_SHARE * len(members)), len(members) > 1)]] = True
    return samples[~held], samples[held]


def mixed(samples: Samples) -> Samples:
    """Shuffled if they come class by class, where a limit would keep mostly the first classes."""
    stretches = len(samples.labels.unique_consecutive())
    grouped = stretches == samples.labels.bincount().count_nonzero()
    return samples[_shuffled(len(samples))] if grouped else samples


def _shuffled(count: int) -> torch.Tensor:
    return torch.randperm(count, generator=torch.Generator().manual_seed(0))
