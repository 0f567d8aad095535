"""CSV files with a picture in each row: Kaggle's form, or the same without a header."""

import csv
import gzip
import re
import unicodedata
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from lenet.data.columns import DELIMITERS, Columns, cells_of, find_columns, number
from lenet.data.polarity import to_light_on_black
from lenet.errors import LenetError

BLOCK = 1000  # rows parsed at a time, so that only their bytes pile up, and not their text
SCALES = (1, 16)  # full ink, where it is not 255; scikit-learn's digits have 16

Row = tuple[int, str]  # its number, as a spreadsheet shows it, and its text


@dataclass(frozen=True)
class Table:
    pictures: Tensor  # uint8 (N, side, side), light ink on black
    labels: list[str] | None  # None if there is no label column


class BadRow(Exception):
    def __init__(self, row: int, problem: str) -> None:
        super().__init__(f"row {row}: {problem}")


def is_table(path: Path) -> bool:
    return path.name.lower().removesuffix(".gz").endswith((".csv", ".tsv"))


def read_table(path: str | Path) -> Table:
    opener = gzip.open if str(path).lower().endswith(".gz") else open
    try:
        with opener(path, "rt", encoding="utf-8-sig") as file:
            rows = (row for row in enumerate(file, 1) if row[1].strip(DELIMITERS + '" \n'))
            return _read(rows)
    except BadRow as error:
        raise LenetError(f"{path}, {error}") from None
    except (UnicodeDecodeError, csv.Error):
        raise LenetError(f"{path} is not a table in UTF-8 text; save it as CSV UTF-8") from None
    except (EOFError, gzip.BadGzipFile, zlib.error):
        raise LenetError(f"{path} is truncated or damaged; get a new copy") from None
    except StopIteration:
        raise LenetError(
            f"{path} has no row of pixels; give a label and 784 pixels in each, between commas"
        ) from None


def _read(rows: Iterator[Row]) -> Table:
    columns, first = _first_row(rows)
    rows = chain([next(rows) if columns.has_header else first], rows)
    pixels, full = bytearray(), 0
    labels: list[tuple[int, str]] = []
    while block := list(islice(rows, BLOCK)):
        values, names = _parse(block, columns)
        full = full or next((top for top in SCALES if 0 < values.max() <= top), 255)
        _check_range(block, values, full, columns)
        pixels += np.rint(values * (255 / full)).astype(np.uint8).tobytes()
        labels += zip((row for row, _ in block), names, strict=False)
    pictures = torch.frombuffer(pixels, dtype=torch.uint8).view(-1, columns.side, columns.side)
    to_light_on_black(pictures)
    if not any(name for _, name in labels):
        corner, beside = pictures[:, 0, 0], pictures[:, 0, 1]
        if not columns.has_header and corner.median() > 0 and not beside.any():
            raise BadRow(first[0], "it seems to have a label, and to lack a pixel; add that column")
        return Table(pictures, None)
    for row, name in labels:
        if not name:
            raise BadRow(row, "the label is missing; fill it in or delete the row")
    names = [name for _, name in labels]
    if set(names) == {"0"} and pictures[:, -1, -1].median() > 0:
        raise BadRow(first[0], "the label seems to be in the last column; move it to the first")
    return Table(pictures, names)


def _first_row(rows: Iterator[Row]) -> tuple[Columns, Row]:
    """The first that is long enough for a picture. Above it may stand titles, but no numbers."""
    while True:
        row, line = next(rows)
        try:
            if columns := find_columns(line):
                return columns, (row, line)
        except ValueError as error:
            raise BadRow(row, str(error)) from None
        if re.fullmatch(rf"\d+([{DELIMITERS}]\d*)+\s*", line):
            raise BadRow(row, "too few columns for a picture; give a label and 784 pixels")


def _parse(block: list[Row], columns: Columns) -> tuple[np.ndarray, list[str]]:
    """The pixels, (rows, side²), and the labels. NumPy takes tidy rows far faster."""
    labels: list[str] = []

    def keep_label(cell: str) -> int:
        labels.append(_label(cell))
        return 0

    others = set(range(columns.count)) - set(columns.pixels)  # `len` makes a number of any text
    try:
        values = np.loadtxt(
            [line.rstrip(columns.delimiter + " \n") for _, line in block],
            np.float32,
            comments=None,
            delimiter=columns.delimiter,
            quotechar='"',
            converters={c: keep_label if c == columns.label else len for c in others},
            ndmin=2,
        )
        if values.shape == (len(block), columns.count):
            return values[:, columns.pixels], labels
    except ValueError:
        pass
    parsed = [_parse_row(row, line, columns) for row, line in block]
    return np.array([pixels for pixels, _ in parsed]), [label for _, label in parsed]


def _parse_row(row: int, line: str, columns: Columns) -> tuple[list[float], str]:
    cells = cells_of(line, columns.delimiter)
    if columns.label == len(cells) == columns.count - 1:
        cells.append("")
    if len(cells) != columns.count:
        problem = f"it ends at column {len(cells)}, and the first row at {columns.count}"
        raise BadRow(row, f"{problem}; mend or delete the row")
    pixels = [number(cells[column]) for column in columns.pixels]
    return pixels, "" if columns.label is None else _label(cells[columns.label])


def _check_range(block: list[Row], values: np.ndarray, full: int, columns: Columns) -> None:
    good = (values >= 0) & (values <= full)
    if not good.all():
        index, pixel = np.argwhere(~good)[0]
        (row, line), column = block[index], columns.pixels[pixel]
        cell = cells_of(line, columns.delimiter)[column]
        problem = f"column {column + 1} holds {cell[:20]!r}, not a pixel from 0 to {full}"
        raise BadRow(row, f"{problem}; mend or delete the row")


def _label(cell: str) -> str:
    """7.0 and 7.000e+00, from a table that was all floats, name the class 7."""
    cell = cell.strip()
    is_float = re.fullmatch(r"\d+([.,]\d+|([.,]\d*)?[eE][+-]\d+)", cell)
    if is_float and number(cell).is_integer():
        return str(int(number(cell)))
    return unicodedata.normalize("NFKC", cell) if cell.isdecimal() else cell  # full-width digits
