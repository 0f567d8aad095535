"""Reading the parts of any data set, checking them, and assembling them into one Dataset."""

import os
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import repeat
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from lenet.data.dataset import NAMES, Dataset, Picture, Samples, joined, source_of
from lenet.data.picture_files import explained, pages_of
from lenet.data.readers import torch_dataset
from lenet.data.readers.labels import check_labels, class_names, in_order
from lenet.data.readers.layout import read_file, read_path
from lenet.data.readers.part import SPLITS, Part, Request, in_brief
from lenet.data.readers.published import recognised
from lenet.data.splits import fifth_of_each_class, shuffled_if_grouped, with_test_split
from lenet.errors import LenetError, printable
from lenet.wording import setting

PHOTOGRAPHS = ("cifar10", "svhn")


def read_parts(data: Any, label_column: str | None) -> list[Part]:
    """Those with labels, the ones to train on first."""
    source, request = source_of(data), Request(None if label_column is None else str(label_column))
    if not isinstance(data, str | os.PathLike):
        parts = _checked([torch_dataset.read(data)])
    elif source in NAMES:
        from lenet.data.readers.downloads import read_cached  # torchvision takes a second to import

        with explained(source):
            parts = _checked(read_cached(source, request))
    else:
        with explained(source):
            parts = _checked(read_path(Path(source), request))
    parts = _labelled(parts)
    if label_column is not None and not any(part.label_column for part in parts):
        raise LenetError(
            f"{source} has no columns to choose from; leave out {setting('label_column')}"
        )
    return parts


def read_rows(path: Path, label_column: str | None) -> list[Part]:
    """The parts of one file, in its order, with labels or without."""
    with explained(path):
        path.stat()  # so that a missing file is reported as missing, and not as damaged
        return _checked(read_file(path, Request(label_column)))


def dataset_of(data: Any, parts: list[Part]) -> Dataset:
    """The labels name classes, and each page of a file is a sample."""
    parts = [_paged(replace(part, labels=class_names(part.labels or ()))) for part in parts]
    dataset = assembled(data, parts)
    with explained(dataset.source):
        check_labels(dataset.source, parts, len(dataset.classes))
    dataset = with_test_split(dataset, fifth_of_each_class)
    classes, notes = dataset.classes, dataset.notes
    sizes = dataset.train.labels.bincount(minlength=len(classes)).tolist()
    if untrained := [repr(name) for name, size in zip(classes, sizes, strict=True) if not size]:
        notes += (f"No training samples of class {in_brief(untrained)}",)
    classes = tuple(map(printable, classes))
    return replace(dataset, classes=classes, train=shuffled_if_grouped(dataset.train), notes=notes)


def assembled(data: Any, parts: list[Part]) -> Dataset:
    """Each distinct label is a class, just as it is written. The test split may be empty."""
    with explained(source := source_of(data)):
        _check_alike(parts)
    listed = dict.fromkeys(name for part in parts for name in part.classes)
    classes = [*listed, *in_order({n for part in parts for n in part.labels or ()} - set(listed))]
    found, redraw = [samples_of(part, classes) for part in parts], None
    if not isinstance(data, str | os.PathLike):
        places = torch_dataset.places(data, parts[0].labels or ())
        found = [replace(found[0], places=places)]
        redraw = partial(_redrawn, data, places, classes) if torch_dataset.is_random(data) else None
    splits = {
        name: joined(*own) if len(own) > 1 else own[0]
        for name in SPLITS
        if (own := [s for s, part in zip(found, parts, strict=True) if part.split == name])
    }
    train = splits.pop(parts[0].split)  # whatever it is named for
    is_numbered = all(map(str.isdecimal, classes)) and bool(parts[0].rows or source[0] == "<")
    return Dataset(
        source,
        tuple(classes),
        train,
        test=splits.get("test", train[:0]),
        validation=splits.get("validation"),
        notes=tuple(dict.fromkeys(printable(note) for part in parts for note in part.notes)),
        characters=source not in PHOTOGRAPHS if source in NAMES else None,
        ordered=bool(listed) or is_numbered,
        redraw=redraw,
    )


def samples_of(part: Part, classes: Sequence[str] = ()) -> Samples:
    """A label that is not among the classes becomes -1."""
    numbers = {name: number for number, name in enumerate(classes)}
    names = part.labels or [""] * len(part)
    labels = torch.from_numpy(np.fromiter(map(numbers.get, names, repeat(-1)), np.int64))
    if isinstance(part.pictures, list):
        return Samples(torch.empty(len(part), 0, 0, 0), labels, part.pictures)
    return Samples(torch.from_numpy(part.pictures), labels)


def _redrawn(data: Any, places: Tensor, classes: list[str], samples: Samples, seed: int) -> Samples:
    assert samples.places is not None
    numbers = {place: number for number, place in enumerate(places.tolist())}
    wanted = [numbers[place] for place in samples.places.tolist()]
    (part,) = _checked([torch_dataset.read(data, wanted, seed)])
    again = samples_of(replace(part, labels=class_names(part.labels or ())), classes)
    if (again.labels < 0).any():
        raise LenetError(f"{part.origin} gives a new label; list them all in its `classes`")
    return again


def _checked(parts: list[Part]) -> list[Part]:
    for part in parts:
        if isinstance(part.pictures, np.ndarray) and part.pictures.dtype.kind == "f":
            finite = np.isfinite(part.pictures).all((1, 2, 3))
            if not finite.all():
                raise part.refusal(int(finite.argmin()), "a pixel is missing or not finite")
    return recognised(parts)


def _labelled(parts: list[Part]) -> list[Part]:
    """The parts with labels, those to train on first. Notes name the others."""
    notes = []
    if any(part.split == "train" and part.labels for part in parts):
        notes = [f"Left out, as it belongs to no split: {p.origin}" for p in parts if not p.split]
        parts = [part for part in parts if part.split]
    parts = [replace(part, split=part.split or "train") for part in parts]
    parts.sort(key=lambda part: list(SPLITS).index(part.split))
    first = [part for part in parts if part.split == parts[0].split and part.labels]
    if not first:
        raise LenetError(
            f"{printable(parts[0].origin)} has no label column or file; add one, "
            "or read its pictures with lenet predict"
        )
    known, kept = {name for part in first for name in class_names(part.labels or ())}, []
    for part in parts:
        # A split of just one unknown class, such as a folder called unknown, has no real labels.
        if (names := set(class_names(part.labels or ()))) and (len(names) > 1 or names <= known):
            kept.append(part)
        else:
            notes += [*part.notes, f"Left out, as it has no labels: {part.origin}"]
    return [kept[0].noting(*notes), *kept[1:]]


def _paged(part: Part) -> Part:
    """Every page of a TIFF is a sample."""
    if isinstance(part.pictures, np.ndarray) or isinstance(part.pictures[0].content, np.ndarray):
        return part
    pages: list[tuple[int, Picture]] = [
        (index, file._replace(page=page.number, header=page.shape))
        for index, file in enumerate(part.pictures)
        for page in pages_of(file.content, file.name)  # type: ignore[arg-type]
    ]
    return replace(part.only([n for n, _ in pages]), pictures=[file for _, file in pages])


def _check_alike(parts: list[Part]) -> None:
    shapes = [getattr(part.pictures, "shape", ())[1:] for part in parts]
    for part, shape in zip(parts, shapes, strict=True):
        if shape != shapes[0]:
            how = "size" if shape and shapes[0] else "that only one has files"
            raise LenetError(
                f"the pictures of {parts[0].origin} and {part.origin} differ in {how}; "
                "give one of them, or save both alike"
            )
