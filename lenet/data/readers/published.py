"""The published data sets: the names of their classes, and the forms that only they have."""

import bz2
import hashlib
import pickle
import re
import tarfile
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from string import ascii_lowercase, ascii_uppercase, digits
from typing import NamedTuple

import numpy as np

from lenet.data.readers.labels import as_written, class_names
from lenet.data.readers.part import BY_ROWS, Part, Request
from lenet.errors import LenetError

CLOTHES = (
    *("T-shirt/top", "Trouser", "Pullover", "Dress", "Coat"),
    *("Sandal", "Shirt", "Sneaker", "Bag", "Ankle boot"),
)
HIRAGANA = ("o", "ki", "su", "tsu", "na", "ha", "ma", "ya", "re", "wo")
MERGED = digits + ascii_uppercase + "abdefghnqrt"  # the other small letters look like capitals
THINGS = ("airplane", "automobile", "bird", "cat", "deer", "dog", "frog", "horse", "ship", "truck")
LARGEST_BATCH = 40_000_000  # bytes; one of CIFAR-10's has 31 MB


class Published(NamedTuple):
    name: str
    pattern: str  # found in the name of its file or of its folder
    classes: tuple[str, ...]
    openings: tuple[str, ...] = ()  # the first labels of its training set and of its test set
    labels: range = range(10)  # in the order of the classes
    transposed: bool = False


def _emnist(split: str, characters: str, first: int = 0) -> Published:
    official = rf"^emnist-{split}(-(train|test)(-images[-.]idx3-ubyte|\.csv)(\.gz)?|\.mat)$"
    labels = range(first, first + len(characters))
    return Published(f"EMNIST {split}", official, tuple(characters), (), labels, transposed=True)


MNIST = Published("MNIST", "(?!)", tuple(digits), ("5041921314353617", "7210414959069015"))
SETS = (
    _emnist("byclass", digits + ascii_uppercase + ascii_lowercase),
    _emnist("bymerge", MERGED),
    _emnist("balanced", MERGED),
    _emnist("letters", ascii_lowercase, first=1),
    _emnist("digits", digits),
    _emnist("mnist", digits),
    Published(
        "Fashion-MNIST",
        r"fashion.?mnist|\bfmnist|^fashion$",
        CLOTHES,
        ("9003027255095579", "9211614657457341"),
    ),
    Published("KMNIST", r"\bkmnist|kuzushiji.?mnist", HIRAGANA),
    Published("SVHN", r"^(train|test|extra)_32x32\.mat$", tuple("1234567890"), (), range(1, 11)),
)


def recognised(parts: list[Part]) -> list[Part]:
    """Upright and with its classes' names, if its labels or names tell a published set."""
    first = parts[0]
    labels = class_names(first.labels or ())
    if first.classes or isinstance(first.pictures, list) or not all(map(str.isdecimal, {*labels})):
        return parts
    by_labels = [known for known in (MNIST, *SETS) if "".join(labels[:16]) in known.openings]
    by_name = [k for name in first.hints for k in SETS if re.search(k.pattern, name.lower())]
    # EMNIST's own names also say that the pictures lie on their side, whatever the labels.
    found = [known for known in by_name if known.transposed] + by_labels + by_name
    if found and not (found[0] is MNIST and {*labels} - {*digits}):
        return [_as_published(part, found[0]) for part in parts]
    if list(map(len, parts)) == [60_000, 10_000] and first.hints[0].startswith("train-images"):
        note = (
            f"{first.origin} has MNIST's name but other labels, so its classes are only numbered; "
            "if it is KMNIST, name its folder kmnist"
        )
        return [first.noting(note), *parts[1:]]
    return parts


def _as_published(part: Part, known: Published) -> Part:
    if known.transposed:
        upright = np.asarray(part.pictures).swapaxes(2, 3).copy()
        notes = tuple(note for note in part.notes if not note.startswith(BY_ROWS))
        part = replace(part, pictures=upright, notes=notes)
    if part.labels is None:
        return part
    names = dict(zip(map(str, known.labels), known.classes, strict=True))
    labels = class_names(part.labels)
    if strays := {label for label in set(labels) if label.isdecimal()} - set(names):
        raise LenetError(
            f"{part.origin} is named like {known.name} but has the label {min(strays)}, outside "
            f"{known.labels[0]} to {known.labels[-1]}; rename it if it is other data"
        )
    classes = tuple(digits) if set(known.classes) == set(digits) else known.classes
    return replace(part, labels=list(map(names.get, labels, labels)), classes=classes)


def read(path: Path, request: Request) -> list[Part]:
    return _usps(path) if path.suffix == ".bz2" else _cifar(path)


def _usps(path: Path) -> list[Part]:
    """In LIBSVM's text: a label from 1 to 10, and then column:value for values from -1 to 1."""
    rows = [line.split() for line in bz2.decompress(path.read_bytes()).decode().splitlines()]
    values = np.array([[cell.split(":")[-1] for cell in row] for row in rows], np.float32)
    pictures = ((values[:, 1:] + 1) / 2 * 255).astype(np.uint8).reshape(len(rows), 1, 16, 16)
    split = "train" if path.name == "usps.bz2" else "test"
    return [Part(str(path), pictures, as_written(values[:, 0] - 1), split, tuple(digits))]


def _cifar(path: Path) -> list[Part]:
    """Its batches are pickles, which can run any code, so only the published bytes are opened."""
    from torchvision.datasets import CIFAR10

    checksums = dict(CIFAR10.train_list + CIFAR10.test_list)
    batches = {
        name: pickle.loads(content, encoding="latin1")
        for name, content in _batches(path, list(checksums))
        if hashlib.md5(content, usedforsecurity=False).hexdigest() == checksums[name]
    }
    if len(batches) < len(checksums):
        raise LenetError(f"{path} is damaged or is not the published CIFAR-10; get a new copy")
    files, parts = tuple(path.with_name(name) for name in checksums), []
    for split, listing in (("train", CIFAR10.train_list), ("test", CIFAR10.test_list)):
        own = [batches[name] for name, _ in listing]
        pictures = np.concatenate([batch["data"] for batch in own]).reshape(-1, 3, 32, 32)
        labels = [THINGS[label] for batch in own for label in batch["labels"]]
        parts.append(Part(str(path), pictures, labels, split, THINGS, files=files))
    return parts


def _batches(path: Path, names: list[str]) -> Iterator[tuple[str, bytes]]:
    if path.suffix != ".gz":
        for name in names:
            with path.with_name(name).open("rb") as file:
                yield name, file.read(LARGEST_BATCH)
        return
    with path.open("rb") as file, tarfile.open(fileobj=file) as archive:
        for member in archive:
            if (name := Path(member.name).name) in names and member.isfile():
                yield name, archive.extractfile(member).read(LARGEST_BATCH)  # type: ignore[union-attr]
