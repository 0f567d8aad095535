"""What a reader is asked, and what it finds: named splits of pictures and their labels."""

import math
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path, PurePath
from typing import Any, NamedTuple

import numpy as np

from lenet.data.dataset import Picture
from lenet.data.picture_files import narrowed
from lenet.errors import LenetError

SMALLEST = 4  # pixels along a side
BY_ROWS = "Read row by row"  # begins the note on flat pictures that may be stored by columns

SPLITS = {
    "train": r"train(ing)?|(?<=\.)tra$",
    "validation": "val(id|idation)?|dev|eval(uation)?",
    "test": r"test(ing)?|t10k|(?<=\.)tes$",
}
SPLIT_WORDS = {
    split: re.compile(rf"(?<![a-z])[xy]?({words})(set|data|images|labels|[xy])?(?![a-z])")
    for split, words in SPLITS.items()
}


class NoSamples(LenetError):
    """The file holds something else, such as notes. Beside a data set, it is only left out."""


class Request(NamedTuple):
    label_column: str | None = None
    root: Path | None = None  # the folder that is being read; a table's pictures lie under it


@dataclass(frozen=True)
class Part:
    """The samples of one split of one file, in the file's order."""

    origin: str  # for messages
    pictures: np.ndarray | list[Picture]  # an array is (N, channels, rows, columns)
    labels: list[str] | None  # just as they are written
    split: str = ""  # a key of SPLITS, if the data say
    classes: tuple[str, ...] = ()  # in the file's own order, if it lists them
    rows: Sequence[int] | None = None  # each sample's number in its table or array
    label_column: str | None = None  # where the labels were, if there could be a choice
    hints: tuple[str, ...] = ()  # the names of its file and folders, which may tell a published set
    files: tuple[Path, ...] = ()  # all that were read
    notes: tuple[str, ...] = ()

    def __len__(self) -> int:
        return len(self.pictures)

    def refusal(self, index: int, problem: str) -> LenetError:
        return bad_row(self.origin, self.rows[index] if self.rows else index + 1, problem)

    def only(self, kept: Sequence[int]) -> "Part":
        def pick(values: Any) -> Any:
            if isinstance(values, np.ndarray):
                return values[list(kept)]
            return values and [values[index] for index in kept]

        pictures, labels, rows = map(pick, (self.pictures, self.labels, self.rows))
        return replace(self, pictures=pictures, labels=labels, rows=rows)

    def by_split(self, splits: Sequence[str]) -> list["Part"]:
        """`splits` has a key of SPLITS for each sample."""
        members = {split: [n for n, own in enumerate(splits) if own == split] for split in SPLITS}
        return [replace(self.only(own), split=split) for split, own in members.items() if own]

    def noting(self, *notes: str) -> "Part":
        return replace(self, notes=self.notes + notes)


def bad_row(origin: object, row: int, problem: str) -> LenetError:
    return LenetError(f"{origin}, row {row}: {problem}; mend or delete the row")


def split_of(name: str | PurePath) -> str:
    """The split that a name speaks of, or "". In a path, the last name that speaks of one."""
    for piece in reversed(name.parts) if isinstance(name, PurePath) else [name]:
        words = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", piece).lower()
        found = [split for split, word in SPLIT_WORDS.items() if word.search(words)]
        if len(found) == 1 or found == ["train", "validation"]:  # "trainval" is trained on
            return found[0]
    return ""


def in_brief(things: Sequence[object]) -> str:
    return f"{things[0]}" + (f" and {len(things) - 1:,} more" if len(things) > 1 else "")


def is_picture(count: int) -> bool:
    """Whether so many values make a square, in grey or in colour."""
    grey, colour = math.isqrt(max(count, 0)), math.isqrt(max(count, 0) // 3)
    return (count == grey**2 and grey >= SMALLEST) or (count == 3 * colour**2 and colour >= 8)


def as_pictures(values: np.ndarray, origin: object) -> np.ndarray:
    """(N, channels, rows, columns), from rows of pixels or with the channels first or last."""
    pictures = values[:, None] if values.ndim == 3 else values
    if values.ndim == 2 and is_picture(values.shape[1]):
        pictures = _squares(values)
    if pictures.ndim == 4 and pictures.shape[1] not in (1, 3) and pictures.shape[3] in (1, 3, 4):
        pictures = pictures.transpose(0, 3, 1, 2)
    if pictures.ndim == 4 and pictures.shape[1] == 4 and pictures.size:
        is_opaque = pictures[:, 3].min() == pictures[:, 3].max()
        pictures = pictures[:, :3] if is_opaque else pictures
    if pictures.ndim != 4 or pictures.shape[1] not in (1, 3) or not pictures.size:
        raise NoSamples(
            f"{origin} holds an array of shape {values.shape}; "
            "give (samples, rows, columns), with 1 or 3 channels if any"
        )
    return np.require(narrowed(pictures), requirements=["C", "W"])


def picture_list(arrays: Iterable[np.ndarray], origin: str) -> list[Picture]:
    """As `as_pictures`, for pictures that may differ in size."""
    pictures = (as_pictures(values[None], origin)[0] for values in arrays)
    return [Picture(f"{origin}, sample {n}", values) for n, values in enumerate(pictures)]


def _squares(rows: np.ndarray) -> np.ndarray:
    """Colour comes plane by plane, or pixel by pixel. The right reading is the smoother one."""
    side = math.isqrt(rows.shape[1])
    if side**2 == rows.shape[1]:
        return rows.reshape(-1, 1, side, side)
    side = math.isqrt(rows.shape[1] // 3)
    readings = rows.reshape(-1, 3, side, side), np.moveaxis(rows.reshape(-1, side, side, 3), 3, 1)

    def roughness(pictures: np.ndarray) -> float:
        first = pictures[:100].astype(np.float32)
        return sum(float(np.nansum(abs(np.diff(first, axis=axis)))) for axis in (2, 3))

    return min(readings, key=roughness)
