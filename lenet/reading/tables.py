"""Reading each row of a table or an array, whether it is a sample or a whole line."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

import torch

from lenet.data.preprocessing import ICON
from lenet.data.readers.assembly import read_rows, samples_of
from lenet.data.readers.labels import class_names
from lenet.data.readers.part import Part
from lenet.models import Network, Swept
from lenet.reading.reader import read, read_samples
from lenet.reading.results import Reading


class SplitReadings(NamedTuple):
    split: str
    # Each with its label, or "". They are read on demand, so an unwanted split costs nothing.
    readings: Iterable[tuple[Reading, str]]


def read_table(
    path: Path, label_column: str | None, model: Network | None, single: bool, pattern: str | None
) -> list[SplitReadings]:
    """The parts of the file, in its order."""

    def readings(part: Part) -> Iterator[tuple[Reading, str]]:
        samples, labels = samples_of(part), part.labels or [""] * len(part)
        are_lines = torch.tensor([_is_line(shape, model) for shape in samples.shapes()])
        lines = (read(values, model, single, pattern) for values in samples[are_lines].as_read())
        others = iter(() if are_lines.all() else read_samples(samples[~are_lines], model, pattern))
        for is_line, text, name in zip(
            are_lines.tolist(), labels, class_names(labels), strict=True
        ):
            yield (next(lines), text) if is_line else (next(others), name)

    parts = read_rows(path, label_column)
    return [SplitReadings(part.split, readings(part)) for part in parts]


def _is_line(shape: tuple[int, ...], model: Network | None) -> bool:
    _, rows, columns = shape
    return isinstance(model, Swept) if model else rows != columns and max(rows, columns) > ICON
