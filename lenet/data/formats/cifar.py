"""CIFAR-10 as its authors publish it for Python, packed or unpacked.

The batches are pickles, and a pickle can run any code, so only the published bytes are opened.
"""

import hashlib
import pickle
import tarfile
import zlib
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from torchvision.datasets import CIFAR10

from lenet.data.part import Part, Request
from lenet.errors import LenetError

CLASSES = ("airplane", "automobile", "bird", "cat", "deer", "dog", "frog", "horse", "ship", "truck")
LARGEST = 40_000_000  # bytes; a batch has 31 MB


def read(path: Path, request: Request) -> list[Part]:
    checksums = dict(CIFAR10.train_list + CIFAR10.test_list)
    try:
        batches = {
            name: pickle.loads(content, encoding="latin1")
            for name, content in _contents(path, list(checksums))
            if hashlib.md5(content, usedforsecurity=False).hexdigest() == checksums[name]
        }
    except (tarfile.TarError, zlib.error, EOFError, OSError):
        batches = {}
    if len(batches) < len(checksums):
        raise LenetError(f"{path} is damaged or is not the published CIFAR-10; get a new copy")
    files, parts = tuple(path.with_name(name) for name in checksums), []
    for split, listing in (("train", CIFAR10.train_list), ("test", CIFAR10.test_list)):
        own = [batches[name] for name, _ in listing]
        pictures = np.concatenate([batch["data"] for batch in own]).reshape(-1, 3, 32, 32)
        labels = [CLASSES[label] for batch in own for label in batch["labels"]]
        parts.append(Part(str(path), pictures, labels, split, CLASSES, files=files))
    return parts


def _contents(path: Path, names: list[str]) -> Iterator[tuple[str, bytes]]:
    if path.suffix != ".gz":
        for name in names:
            with path.with_name(name).open("rb") as file:
                yield name, file.read(LARGEST)
        return
    with tarfile.open(path) as archive:
        for member in archive:
            if (name := Path(member.name).name) in names and member.isfile():
                yield name, archive.extractfile(member).read(LARGEST)  # type: ignore[union-attr]
