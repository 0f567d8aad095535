"""A data set as it was opened, whatever file it came from: its name, samples and limits."""

import difflib
import os
import sys
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from hashlib import sha256
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

from lenet.data.picture_files import pages_of, values_of
from lenet.errors import LenetError

NAMES = ("mnist", "fashion-mnist", "kmnist", "emnist", "qmnist", "usps", "cifar10", "svhn")
MOST_BYTES = 4_000_000_000  # EMNIST ByClass has 640 MB
MOST_SAMPLES = 10_000_000
MOST_CLASSES = 10_000


class Picture(NamedTuple):
    """One that is not part of an array: a file, the bytes of one, or values of their own size."""

    name: str  # for messages
    content: Path | bytes | np.ndarray
    page: int | None = None
    header: tuple[int, ...] | None = None  # the shape, once it is known

    def values(self) -> np.ndarray:
        """(channels, rows, columns), as the file holds them."""
        return values_of(self.content, self.page, self.name)

    def shape(self) -> tuple[int, ...]:
        """Of the values, from the header alone."""
        if isinstance(self.content, np.ndarray):
            return self.content.shape
        return self.header or pages_of(self.content, self.name)[0].shape


@dataclass(frozen=True)
class Samples:
    pictures: Tensor  # (N, 1 or 3 channels, rows, columns): uint8, int32, float32 or float64
    labels: Tensor  # int64 (N,), numbering the data set's classes
    files: Sequence[Picture] | None = None  # what is prepared in place of `pictures`, if given
    ids: Tensor | None = None  # int64 (N,): digests of the pictures as read, once they are changed
    places: Tensor | None = None  # int64 (N,): digests of the places in a torch Dataset, and labels

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, which: Any) -> Self:
        pictures = self.pictures
        if isinstance(which, Tensor) and which.dtype == torch.bool and torch.is_tensor(pictures):
            pictures = pictures.index_select(0, which.nonzero()[:, 0].to(pictures.device))  # faster
        else:
            pictures = pictures[which]
        files = self.files
        if files is not None:
            files = [files[n] for n in torch.arange(len(self))[which].view(-1).tolist()]
        ids, places = (None if t is None else t[which] for t in (self.ids, self.places))
        return type(self)(pictures, self.labels[which], files, ids, places)

    def to(self, device: torch.device) -> Self:
        """All that is indexed together moves together."""
        movable = {name: value for name, value in vars(self).items() if hasattr(value, "to")}
        return replace(self, **{name: value.to(device) for name, value in movable.items()})

    def shapes(self) -> list[tuple[int, ...]]:
        """Of each picture as it was read."""
        if self.files is None:
            return [tuple(self.pictures.shape[1:])] * len(self)
        return [file.shape() for file in self.files]

    def as_read(self) -> Iterable[np.ndarray]:
        return self.pictures.numpy() if self.files is None else map(Picture.values, self.files)


@dataclass(frozen=True)
class Dataset:
    source: str  # a name or an absolute path that opens it again, or "<a description>"
    classes: tuple[str, ...]
    train: Samples
    test: Samples
    notes: tuple[str, ...] = ()  # what the user should be told, such as files that were left out
    held_out: bool = False  # the source has no test split, so `test` was cut from its samples
    validation: Samples | None = None  # the source's own; it is `test` too if there is no other
    characters: bool | None = None  # whether each picture is one, if that needs no measuring
    ordered: bool = True  # the source lists or numbers its classes, and does not just name them
    # Of a torch Dataset with a random transform: samples and a seed → another draw of them.
    redraw: Callable[[Samples, int], Samples] | None = None

    def splits(self) -> list[Samples]:
        return [samples for samples in (self.train, self.validation, self.test) if samples]

    def map(self, change: Callable[[Samples], Samples]) -> "Dataset":
        test = change(self.test)
        own = test if self.validation is self.test else self.validation and change(self.validation)
        return replace(self, train=change(self.train), validation=own, test=test)


def source_of(data: Any) -> str:
    """What `Dataset.source` will be: the name, the absolute path, or a description."""
    if isinstance(data, Dataset):
        return data.source
    if not isinstance(data, str | os.PathLike):
        return f"<{type(data).__name__}, a torch Dataset>"
    if isinstance(data, str) and data in NAMES:
        return data
    source = os.fspath(data)
    path = Path(source).expanduser().resolve()
    if source and path.exists():
        return str(path)
    if source.lower() in NAMES:
        return source.lower()
    close = difflib.get_close_matches(source.lower(), NAMES, n=1)
    remedy = f"did you mean {close[0]}?" if close else f"the names are {', '.join(NAMES)}"
    raise LenetError(f"there is no data set, file or folder called {source!r}; {remedy}")


def joined(*parts: Samples) -> Samples:
    """What only some of the parts have, such as ids, is dropped."""

    def together(name: str) -> Any:
        values = [getattr(part, name) for part in parts]
        if any(value is None for value in values):
            return None
        return torch.cat(values) if isinstance(values[0], Tensor) else [*chain(*values)]

    return Samples(*map(together, vars(parts[0])))


def digest(values: np.ndarray) -> int:
    """Equal for equal pictures, in float32 as in float64."""
    values = np.ascontiguousarray(values, np.uint8 if values.dtype == np.uint8 else np.float32)
    return int.from_bytes(sha256(values.data).digest()[:8], "little", signed=True)


def digests(pictures: Iterable[np.ndarray] | Tensor) -> Tensor:
    arrays = pictures.cpu().numpy() if isinstance(pictures, Tensor) else pictures
    return torch.from_numpy(np.fromiter(map(digest, arrays), np.int64))


def byte_limit() -> int:
    """Bytes of pictures. Splitting copies them, so they may take a third of the memory."""
    limits = [3 * MOST_BYTES]
    if sys.platform != "win32":
        import resource

        limits.append(os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"))
        limits += [resource.getrlimit(cap)[0] for cap in (resource.RLIMIT_AS, resource.RLIMIT_DATA)]
        with suppress(OSError, ValueError):  # a container's limit
            limits.append(int(Path("/sys/fs/cgroup/memory.max").read_text()))
    return min(limit for limit in limits if limit > 0) // 3


def check_size(origin: object, size: float, samples: int = 0, most: int | None = None) -> None:
    """A small compressed file can unpack to more than any memory holds."""
    most = most or byte_limit()
    if size > most:
        raise LenetError(
            f"{origin} unpacks to {size / 1e9:,.1f} GB or more, and the limit here is "
            f"{most / 1e9:.1f} GB; give fewer or smaller pictures"
        )
    if samples > MOST_SAMPLES:
        raise LenetError(f"{origin} has more than {MOST_SAMPLES:,} rows; give fewer")
