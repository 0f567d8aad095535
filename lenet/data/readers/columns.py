"""What the columns of a table hold: the pixels or names of files, the label and the split."""

import math
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path, PurePath
from typing import NamedTuple

import numpy as np

from lenet.data.dataset import Picture
from lenet.data.picture_files import SUFFIXES, pictures_in
from lenet.data.readers.labels import LABEL, as_written
from lenet.data.readers.part import (
    SMALLEST,
    NoSamples,
    Part,
    Request,
    bad_row,
    is_picture,
    split_of,
)
from lenet.errors import LenetError
from lenet.wording import setting

ROW_NUMBER = re.compile(r"|(image|img|sample|row)?id|index(level0)?|row|unnamed\d+|no|nr")
SPLIT = re.compile(r"split|set|subset|usage|partition|phase")
COLUMN_FIRST = re.compile(r"[^#]*(x|c|col|column)[\W_]*#[\W_]*(y|r|row)[\W_]*#")  # such as x3_y0


class Columns(NamedTuple):
    """All are counted from 0."""

    pictures: Sequence[int]  # one column, or the pixels in reading order
    label: int | None = None
    split: int | None = None
    ends: tuple[int, ...] = ()  # the label is one of these, and the other is a pixel
    shape: tuple[int, ...] = ()  # of a picture, if the names tell it
    one_hot: int = 0  # the label is a single 1 in so many of the last columns


def bare_name(name: str) -> str:
    return re.sub(r"[\W_]", "", name.lower())


def find_pixels(names: Sequence[str], wanted: str | None, origin: str) -> Columns:
    """The pixels' names differ only in their numbers: pixel0, 1x1 or 0."""
    patterns = [re.sub(r"\d+", "#", name.lower()) for name in names]
    common = {pattern for pattern, n in Counter(patterns).items() if n >= SMALLEST**2} - {""}
    pixels = [column for column, pattern in enumerate(patterns) if pattern in common]
    places = {column: [int(n) for n in re.findall(r"\d{1,9}", names[column])] for column in pixels}
    if any(map(COLUMN_FIRST.fullmatch, common)):
        places = {column: place[::-1] for column, place in places.items()}
    # A repeated name keeps the file's order: pandas may call both the label and a pixel 0.
    if len(common) == 1 and len({names[column] for column in pixels}) == len(pixels):
        pixels.sort(key=places.__getitem__)
    if not common:  # such as A, B, C
        special = "|".join(role.pattern for role in (LABEL, ROW_NUMBER, SPLIT))
        pixels = [c for c, name in enumerate(names) if not re.fullmatch(special, bare_name(name))]
    if is_picture(len(pixels)) and len(pixels) == len(names):
        return Columns(pixels)  # unlabelled, as the test file of a competition is
    columns = find_label(names, pixels, wanted, origin)
    pixels = [column for column in pixels if column != columns.label]
    if len(common) == 1 and all(len(places[column]) == 2 for column in pixels):
        height, width = (len({places[column][axis] for column in pixels}) for axis in (0, 1))
        if height * width == len(pixels):
            return columns._replace(pictures=pixels, shape=(height, width))
    if columns.label is None and is_picture(len(pixels) - 1):
        return columns._replace(pictures=pixels[1:-1], ends=(pixels[0], pixels[-1]))
    if not is_picture(len(pixels)):
        raise NoSamples(
            f"{origin}: {len(pixels):,} columns make no square picture; "
            "give a label and then the pixels, 785 columns for 28x28"
        )
    return columns._replace(pictures=pixels)


def find_label(
    names: Sequence[str], pictures: list[int], wanted: str | None, origin: str
) -> Columns:
    """With the label and the split, from among the other columns."""
    taken = set(pictures)
    others = {c: bare_name(name) for c, name in enumerate(names) if c not in taken}
    split = next((c for c, name in others.items() if SPLIT.fullmatch(name)), None)
    free = [c for c, name in others.items() if c != split and not ROW_NUMBER.fullmatch(name)]
    if wanted is not None:
        places = {"first": 0, "last": len(names) - 1} | {str(c + 1): c for c in range(len(names))}
        places |= {name.casefold(): column for column, name in enumerate(names)}
        label = names.index(wanted) if wanted in names else places.get(wanted.casefold())
        if label is None and (free or len(taken) == len(names) > 1):
            choices = [names[c][:40] for c in free[:3]] or ["first", "last"]
            raise LenetError(f"{origin} has no column {wanted!r}; give {_one_of(choices)}")
        return Columns(pictures, label, None if split == label else split)
    labels = [c for c in free if LABEL.fullmatch(others[c])] or free
    if len(labels) > 1:
        first, second = (names[column][:40] for column in labels[:2])
        raise LenetError(
            f"{origin}: both {first!r} and {second!r} could be the label; "
            f"say which with {setting('label_column')}"
        )
    return Columns(pictures, labels[0] if labels else None, split)


def _one_of(columns: Iterable[str]) -> str:
    return " or ".join(setting("label_column", column) for column in columns)


def label_is_last(first: np.ndarray, pixels: np.ndarray, last: np.ndarray, origin: str) -> bool:
    """A corner pixel takes much the same values as its neighbour, and a label does not."""
    front, back = _unlikeness(first, pixels[:, 0]), _unlikeness(last, pixels[:, -1])
    chance = min(0.5, 3 / math.sqrt(len(pixels))) if min(front, back) else 0
    if back - front > max(chance, front, 0.02) or back - front > 0.5:
        return True
    if front - back > min(0.5, max(chance, back)) or len(pixels) < 20 or (first == first[0]).all():
        return False
    raise LenetError(
        f"{origin}: the label could be in the first column or in the last; "
        f"give {_one_of(['first', 'last'])}"
    )


def _unlikeness(ours: np.ndarray, theirs: np.ndarray) -> float:
    """The Kolmogorov-Smirnov distance: 0 for the same values, and 1 for two separate ranges."""
    ours, theirs = np.sort(np.nan_to_num(ours, nan=np.inf)), np.sort(theirs)
    steps = np.union1d(ours, theirs)
    gaps = ours.searchsorted(steps, "right") - theirs.searchsorted(steps, "right")
    return float(abs(gaps).max()) / len(ours)


class Listing:
    """The pictures that a table can mean: by a path, or by a name with or without its suffix."""

    def __init__(self, table: Path, request: Request) -> None:
        self.table, self.root = table, request.root or table.parent
        self.wanted = request.label_column
        self.files: list[Path] = []  # that it has named, in its order

    def has(self, cell: str) -> bool:
        return cell.lower().endswith(SUFFIXES) or len(self._find(cell)) == 1

    def column_among(self, columns: list[list[str]], by_id: bool) -> int | None:
        """The one that names pictures. Labels such as 5 may match 5.png too, but fewer of them."""
        with_suffix = [sum(c.lower().endswith(SUFFIXES) for c in set(own)) for own in columns]
        if any(with_suffix):
            return with_suffix.index(max(with_suffix))
        if not by_id:
            return None
        found = [sum(map(self.has, set(own))) for own in columns]
        return found.index(max(found)) if 2 * max(found) >= len(columns[0]) else None

    def picture(self, cell: object, origin: str, row: int) -> Picture:
        """The cell holds the bytes of a file, or names one."""
        if isinstance(cell, bytes):
            return Picture(f"{origin}, row {row}", cell)
        match self._find(name := as_written([cell])[0]):
            case [file]:
                self.files.append(file)
                return Picture(str(file), file)
            case [first, second, *_]:
                raise bad_row(origin, row, f"{name!r} could be {first} or {second}")
        raise bad_row(origin, row, f"there is no picture {name[:200]!r} in {self.root}")

    def completed(self, parts: list[Part], is_label_named: bool) -> list[Part]:
        """The table's parts, with what the folders of its files add."""
        if not self.files:
            return parts
        parts = [replace(part, files=tuple(self.files)) for part in parts]
        if parts[0].split:
            return parts
        if parts[0].labels and not is_label_named:
            self._check_against_folders(parts[0])
        splits = [self._split(file.parent) for file in self.files]  # one table for train/ and test/
        return parts[0].by_split(splits) if all(splits) and not self._split(self.table) else parts

    def _check_against_folders(self, part: Part) -> None:
        """A table beside a folder for each class may only say who wrote each picture, or when."""
        folders = [file.parent.name for file in self.files]
        pairs = {p for p in zip(folders, part.labels or (), strict=True) if not split_of(p[0])}
        if 1 < len({folder for folder, _ in pairs}) < len(pairs):
            raise LenetError(
                f"the classes could be column {part.label_column} of {part.origin}, or the "
                f"pictures' folders; give {setting('label_column', part.label_column)} or "
                f"{setting('label_column', 'folder')}"
            )

    @cached_property
    def _by_name(self) -> dict[str, list[Path]]:
        index = defaultdict(list)
        for path in pictures_in(self.root):
            index[_key(path.name)].append(path)
            index[_key(path.stem)].append(path)
        # A spreadsheet turns the id 007 into 7.
        return {name.lstrip("0") or "0": index[name] for name in index if name.isdecimal()} | index

    def _find(self, cell: str) -> list[Path]:
        """The best matches: in the folders that the cell gives, then in the table's split."""
        name = PurePath(cell.replace("\\", "/"))
        with suppress(OSError):  # a cell may be longer than any name
            if name.suffix.lower() in SUFFIXES and (path := self.table.parent / name).is_file():
                return [path]

        def fit(path: Path) -> tuple[int, bool]:
            pairs = zip(path.parent.parts[::-1], name.parent.parts[::-1], strict=False)
            shared = sum(_key(ours) == _key(theirs) for ours, theirs in pairs)
            return shared, self._split(path) == (self._split(self.table) or "train")

        found = self._by_name.get(_key(name.name), [])
        best = max(map(fit, found)) if len(found) > 1 else None
        return [path for path in found if best is None or fit(path) == best]

    def _split(self, path: Path) -> str:
        return split_of(path.relative_to(self.root)) if path.is_relative_to(self.root) else ""


def _key(name: str) -> str:
    """macOS spells an accented name in another way than a table does."""
    return unicodedata.normalize("NFC", name).lower()
