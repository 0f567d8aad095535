"""A torch Dataset of (picture, label)."""

import random
import re
import zlib
from bisect import bisect_right
from collections.abc import Iterable, Sequence, Sized
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch.utils.data import ConcatDataset, IterableDataset, Subset
from tqdm import tqdm

from lenet.data.dataset import byte_limit, check_size, source_of
from lenet.data.picture_files import as_array, values_of
from lenet.data.readers.labels import as_written, with_class_names
from lenet.data.readers.part import Part, as_pictures, picture_list
from lenet.data.splits import LABEL_BITS
from lenet.errors import LenetError
from lenet.generators import keeping_all, seed_all

PROBED = 64  # samples that are read twice, to see whether they change


def read(data: Any, numbers: Sequence[int] | None = None, seed: int = 0) -> Part:
    """All the samples, always alike, or another draw of those with these numbers."""
    source = source_of(data)
    pictures, labels, size, most = [], [], 0, byte_limit()
    with keeping_all():
        items = _items(data, numbers, seed)
        for item in tqdm(items, "Reading samples", leave=False, disable=None, delay=1):
            picture, label = _sample(item, source)
            pictures.append(picture)
            labels.append(label)
            check_size(source, size := size + picture.nbytes, len(labels), most)
    if not pictures:
        raise LenetError(f"{source} is empty; give one with samples")
    is_alike = len({picture.shape for picture in pictures}) == 1
    found = as_pictures(np.stack(pictures), source) if is_alike else picture_list(pictures, source)
    while isinstance(data, Subset):
        data = data.dataset
    # torchvision's MNIST calls its classes "7 - seven".
    names = [re.sub(r"^(\d) - [a-z]+$", r"\1", str(n)) for n in getattr(data, "classes", ())]
    return with_class_names(Part(source, found, as_written(labels)), names)


def places(data: Any, labels: Sequence[str]) -> torch.Tensor:
    """What tells each sample whatever its transform: where it is in the whole, and its label."""
    codes = {label: zlib.crc32(label.encode()) % (1 << LABEL_BITS) for label in set(labels)}
    found = [_place(data, n) << LABEL_BITS | codes[label] for n, label in enumerate(labels)]
    return torch.from_numpy(np.array(found, np.int64))


def _place(data: Any, number: int) -> int:
    """The length of the Dataset that is behind any Subsets, and the sample's number there."""
    while isinstance(data, Subset):
        data, number = data.dataset, int(data.indices[number]) % len(data.dataset)  # type: ignore[arg-type]
    return hash((len(data) if isinstance(data, Sized) else 0, number)) % (1 << 63 - LABEL_BITS)


def is_random(data: Any) -> bool:
    """Whether reading a sample draws random numbers, or gives another picture each time."""
    if not _is_indexed(data):
        return False
    with keeping_all():
        before = _states()
        for number in range(0, len(data), max(1, len(data) // PROBED)):
            first, again = (_sample(data[number], source_of(data))[0] for _ in range(2))
            if not np.array_equal(first, again, equal_nan=True):
                return True
        return _states() != before


def _is_indexed(data: Any) -> bool:
    is_other = isinstance(data, dict | IterableDataset)
    return isinstance(data, Sized) and hasattr(data, "__getitem__") and not is_other


def _items(data: Any, numbers: Sequence[int] | None, seed: int) -> Iterable[Any]:
    seed_all(seed)
    if isinstance(data, IterableDataset):
        yield from data
    elif not _is_indexed(data):
        remedy = "its dataset" if hasattr(data, "dataset") else "a path or a torch Dataset"
        raise LenetError(f"a {type(data).__name__} is no data set; give {remedy}")
    elif numbers is not None:
        yield from (data[number] for number in numbers)
    else:
        is_seeded = is_random(data)
        for number in range(len(data)):
            if is_seeded:  # so that it has the same pixels within any Subset or ConcatDataset
                seed_all(_number_in_part(data, number) % 2**32)
            yield data[number]


def _number_in_part(data: Any, number: int) -> int:
    if isinstance(data, Subset):
        return _number_in_part(data.dataset, int(data.indices[number]))
    if isinstance(data, ConcatDataset):
        part = bisect_right(data.cumulative_sizes, number)
        return _number_in_part(data.datasets[part], number - [0, *data.cumulative_sizes][part])
    return number


def _sample(item: Any, source: str) -> tuple[np.ndarray, object]:
    if not isinstance(item, tuple | list) or len(item) != 2:
        raise LenetError(f"{source} gives a {type(item).__name__}; give (picture, label) pairs")
    picture, label = item
    if isinstance(picture, Image.Image):
        picture = values_of(picture)
    if (values := np.array(as_array(picture))).dtype.kind not in "buif":
        raise LenetError(f"{source} gives a {type(picture).__name__} as a picture; give pixels")
    found = np.ravel(label.tolist() if isinstance(label, torch.Tensor) else label)
    if len(found) != 1 or (found.dtype.kind == "f" and not found[0].is_integer()):
        raise LenetError(f"{source} gives the label {label}; give a whole number or a name")
    return values, int(found[0]) if found.dtype.kind in "buif" else str(found[0])


def _states() -> str:
    with np.printoptions(threshold=10_000):
        return repr((torch.get_rng_state().numpy(), np.random.get_state(), random.getstate()))
