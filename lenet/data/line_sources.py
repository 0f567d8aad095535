"""From the value of `--data` to a set of lines."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from lenet.data.dataset import Dataset
from lenet.data.line_sets import SYNTHETIC, Composed, LineSet, Synthetic
from lenet.data.sources import open_dataset


@contextmanager
def open_lines(data: Any, label_column: str | None) -> Iterator[LineSet]:
    if isinstance(data, str) and data == SYNTHETIC:
        yield Synthetic()
    elif isinstance(data, Dataset):
        yield Composed(data)
    else:
        yield Composed(open_dataset(data, label_column=label_column))
