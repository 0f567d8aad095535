"""Which columns of a CSV file hold the label and the pixels, judged from its first row."""

import csv
import math
import re
from dataclasses import dataclass
from itertools import pairwise

DELIMITERS = ",;\t|"
SMALLEST = 4  # pixels along a side; a row with fewer cells than such a picture is a title
LABEL_NAMES = ("label", "labels", "class", "target", "digit", "y")
ROW_NUMBER_NAMES = ("", "id", "imageid", "index", "row", "unnamed0")


@dataclass(frozen=True)
class Columns:
    delimiter: str
    has_header: bool
    count: int  # up to the last one that is not empty
    label: int | None
    pixels: list[int]  # in reading order

    @property
    def side(self) -> int:
        return math.isqrt(len(self.pixels))


def cells_of(line: str, delimiter: str) -> list[str]:
    """Without the empty cells that spreadsheets leave at the end."""
    cells = [cell.strip() for cell in next(csv.reader([line], delimiter=delimiter), [])]
    while cells and not cells[-1]:
        cells.pop()
    return cells


def number(cell: str) -> float:
    """NaN if the cell holds none. No pixel reaches a thousand, so a comma is a decimal comma."""
    try:
        return float(cell.replace(",", "."))
    except ValueError:
        return math.nan


def find_columns(line: str) -> Columns | None:
    """None if the line is only a title. Raises ValueError if its columns make no picture."""
    # Commas count for half, as a row of decimal commas has one more of them than of its delimiter.
    delimiter = max(DELIMITERS, key=lambda mark: line.count(mark) / (2 if mark == "," else 1))
    cells = cells_of(line, delimiter)
    if len(cells) < SMALLEST**2:
        return None
    has_header = _is_header(cells)
    label, pixels = _by_name(cells) if has_header else (None, list(range(len(cells))))
    if label is None and _is_square(len(pixels) - 1):
        label, pixels = min(pixels), [column for column in pixels if column != min(pixels)]
    if not _is_square(len(pixels)):
        raise ValueError(
            f"{len(pixels)} columns make no square picture; "
            "give a label and then the pixels, 785 columns for 28x28"
        )
    return Columns(delimiter, has_header, len(cells), label, pixels)


def _is_header(cells: list[str]) -> bool:
    """Mostly words, or the 0, 1, 2, ... that pandas gives to columns without names."""
    values = [number(cell) for cell in cells]
    words = sum(bool(cell) and math.isnan(v) for cell, v in zip(cells, values, strict=True))
    return words > len(cells) / 2 or sum(b - a != 1 for a, b in pairwise(values)) <= 2


def _by_name(header: list[str]) -> tuple[int | None, list[int]]:
    """A pixel's column has its place in its name: pixel0, 1x1 or 0."""
    names = [re.sub(r"[\W_]", "", name.lower()) for name in header]
    used = [column for column, name in enumerate(names) if name not in ROW_NUMBER_NAMES]
    places = {column: [int(n) for n in re.findall(r"\d+", header[column])] for column in used}
    others = [column for column in used if not places[column]]
    labels = [column for column in others if names[column] in LABEL_NAMES] or others
    if len(labels) > 1:
        raise ValueError(
            f"both {header[labels[0]]!r} and {header[labels[1]]!r} could be the label; "
            "name that column, and no other, 'label'"
        )
    pixels = sorted((column for column in used if places[column]), key=places.__getitem__)
    return labels[0] if labels else None, pixels


def _is_square(count: int) -> bool:
    return count >= SMALLEST**2 and math.isqrt(count) ** 2 == count
