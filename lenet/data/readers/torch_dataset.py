"""A torch Dataset of (picture, label)."""

import random
import re
from collections.abc import Iterable, Iterator, Sequence, Sized
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from PIL import Image
from tqdm import tqdm

from lenet.data.dataset import Picture
from lenet.data.readers.labels import as_written, named
from lenet.data.readers.part import Part, as_pictures, check_size, room
from lenet.errors import LenetError

PROBED = 64  # samples that are read twice, to see whether they change


def source_of(data: Any) -> str:
    return f"<{type(data).__name__}, a torch Dataset>"


def read(data: Any, numbers: Sequence[int] | None = None, draw: int = 0) -> Part:
    """All the samples, or those of these numbers. `draw` seeds the random transforms."""
    source = source_of(data)
    pictures, labels, size, most = [], [], 0, room()
    with _own_random_numbers():
        items = _items(data, numbers, draw)
        for item in tqdm(items, "Reading samples", leave=False, disable=None, delay=1):
            picture, label = _sample(item, source)
            pictures.append(picture)
            labels.append(label)
            check_size(source, size := size + picture.nbytes, len(labels), most)
    if not pictures:
        raise LenetError(f"{source} is empty; give one with samples")
    if len({picture.shape for picture in pictures}) == 1:
        found: Any = as_pictures(np.stack(pictures), source)
    else:
        found = [
            Picture(f"{source}, sample {n}", as_pictures(picture[None], source)[0])
            for n, picture in enumerate(pictures)
        ]
    while isinstance(data, torch.utils.data.Subset):
        data = data.dataset
    # torchvision's MNIST calls its classes "7 - seven".
    names = [re.sub(r"^(\d) - [a-z]+$", r"\1", str(n)) for n in getattr(data, "classes", ())]
    return named(Part(source, found, as_written(labels)), names)


def is_random(data: Any) -> bool:
    """Whether reading a sample draws random numbers, or gives another picture each time."""
    if not _is_indexed(data):
        return False
    with _own_random_numbers():
        before = _states()
        for number in range(0, len(data), max(1, len(data) // PROBED)):
            first, again = (_sample(data[number], source_of(data))[0] for _ in range(2))
            if not np.array_equal(first, again, equal_nan=True):
                return True
        return _states() != before


def _is_indexed(data: Any) -> bool:
    is_other = isinstance(data, dict | torch.utils.data.IterableDataset)
    return isinstance(data, Sized) and hasattr(data, "__getitem__") and not is_other


def _items(data: Any, numbers: Sequence[int] | None, draw: int) -> Iterable[Any]:
    if isinstance(data, torch.utils.data.IterableDataset):
        _seed(draw)
        yield from data
        return
    if not _is_indexed(data):
        remedy = (
            "give its dataset" if hasattr(data, "dataset") else "give a path or a torch Dataset"
        )
        raise LenetError(f"a {type(data).__name__} is no data set; {remedy}")
    is_seeded = is_random(data)
    for number in range(len(data)) if numbers is None else numbers:
        if is_seeded:  # one by one, so that a sample is drawn alike within any Subset
            _seed(hash((draw, _number_in_whole(data, number))) % 2**32)
        yield data[number]


def _number_in_whole(data: Any, number: int) -> int:
    while isinstance(data, torch.utils.data.Subset):
        data, number = data.dataset, int(data.indices[number])
    return number


def _sample(item: Any, source: str) -> tuple[np.ndarray, object]:
    if not isinstance(item, tuple | list) or len(item) != 2:
        raise LenetError(f"{source} gives a {type(item).__name__}; give (picture, label) pairs")
    picture, label = item
    if isinstance(picture, Image.Image):
        from lenet.pictures.files import values_of

        picture = values_of(picture)
    if isinstance(picture, torch.Tensor):  # NumPy takes no gradient, GPU or bfloat16
        picture = (picture.float() if picture.dtype == torch.bfloat16 else picture).numpy(
            force=True
        )
    if (values := np.array(picture)).dtype.kind not in "buif":
        raise LenetError(f"{source} gives a {type(picture).__name__} as a picture; give pixels")
    found = np.ravel(label.tolist() if isinstance(label, torch.Tensor) else label)
    if len(found) != 1 or (found.dtype.kind == "f" and not found[0].is_integer()):
        raise LenetError(f"{source} gives the label {label}; give a whole number or a name")
    return values, int(found[0]) if found.dtype.kind in "buif" else str(found[0])


def _seed(seed: int) -> None:
    torch.default_generator.manual_seed(seed)
    np.random.seed(seed)
    random.seed(seed)


def _states() -> str:
    with np.printoptions(threshold=10_000):
        return repr((torch.get_rng_state().numpy(), np.random.get_state(), random.getstate()))


@contextmanager
def _own_random_numbers() -> Iterator[None]:
    """Afterwards the caller's generators are as they were."""
    states = np.random.get_state(), random.getstate()
    try:
        with torch.random.fork_rng(devices=[]):
            yield
    finally:
        np.random.set_state(states[0])
        random.setstate(states[1])
