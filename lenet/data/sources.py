"""From the value of `--data` to a data set."""

import gzip
import os
import zlib
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from lenet.data.dataset import Dataset, Samples, source_of
from lenet.data.preprocessing import stacked
from lenet.errors import LenetError
from lenet.models import DIGITS
from lenet.wording import setting

MNIST = Path(__file__).parent / "mnist"


def open_dataset(
    source: str | os.PathLike[str] | torch.utils.data.Dataset, *, label_column: str | None = None
) -> Dataset:
    """A name such as "usps", a path or a torch Dataset. A folder with such a name is ./usps.

    The pictures have the values that their files hold. Those of mixed sizes are scaled to one.
    `label_column` says which column, array or level of folders holds the labels.
    """
    return stacked(read_dataset(source, label_column))


def read_dataset(data: Any, label_column: str | None = None) -> Dataset:
    """As `open_dataset`, but picture files are not decoded yet."""
    if isinstance(data, Dataset):
        return data
    if source_of(data) != "mnist":
        from lenet.data.readers.assembly import dataset_of, read_parts  # MNIST needs no reader

        return dataset_of(data, read_parts(data, label_column))
    if label_column is not None:
        raise LenetError(
            f"mnist has no columns to choose from; leave out {setting('label_column')}"
        )
    return Dataset("mnist", DIGITS, _mnist("train"), _mnist("t10k"), characters=True)


def _mnist(split: str) -> Samples:
    pictures = _bytes_of(MNIST / f"{split}-images-idx3-ubyte.gz", header=16)
    labels = _bytes_of(MNIST / f"{split}-labels-idx1-ubyte.gz", header=8)
    return Samples(pictures.view(-1, 1, 28, 28), labels.long())


def _bytes_of(file: Path, header: int) -> Tensor:
    """Those that follow a header of this many bytes."""
    try:
        content = bytearray(gzip.decompress(file.read_bytes()))
    except (OSError, EOFError, zlib.error) as error:
        raise LenetError(f"{file} is missing or damaged; install lenet again") from error
    return torch.frombuffer(content, dtype=torch.uint8, offset=header)
