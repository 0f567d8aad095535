"""Folders of IDX files, the format of MNIST."""

import gzip
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from lenet.data.dataset import Dataset, Samples


def read_idx(path: Path) -> Tensor:
    content = gzip.decompress(path.read_bytes())
    shape = np.frombuffer(content, ">u4", count=content[3], offset=4)
    return torch.tensor(np.frombuffer(content, np.uint8, offset=4 + 4 * len(shape)).reshape(shape))


def read_idx_folder(folder: Path, source: str) -> Dataset:
    def part(*names: str) -> Samples:
        found = [path for name in names for path in folder.rglob(f"*{name}-images*")]
        pictures = read_idx(found[0])
        labels = read_idx(found[0].with_name(found[0].name.replace("images-idx3", "labels-idx1")))
        return Samples(pictures.mT.contiguous() if emnist else pictures, labels.long())

    emnist = next(folder.rglob("emnist-*-mapping.txt"), None)
    train, test = part("train"), part("t10k", "test")
    if emnist:
        classes = [chr(int(line.split()[1])) for line in emnist.read_text().splitlines()]
    else:
        classes = [str(label) for label in range(int(train.labels.max()) + 1)]
    return Dataset(source, tuple(classes), train, test)
