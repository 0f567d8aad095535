"""What the reader of a format is asked, and what it finds."""

import re
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from pathlib import Path, PurePath
from typing import NamedTuple

import numpy as np

from lenet.errors import LenetError

SPLITS = {
    "train": "train(ing)?",
    "validation": "val(id|idation)?|dev|eval(uation)?",
    "test": "test(ing)?|t10k",
}
SPLIT_WORDS = {
    split: re.compile(rf"(?<![a-z])[xy]?({words})(set|data|images|labels|[xy])?(?![a-z])")
    for split, words in SPLITS.items()
}
PARTNERS = {  # a word in the name of a file of pictures, and what its labels have in that place
    r"ima?ge?s?|pictures|data|features": ("labels", "label", "targets", "Labels"),
    r"(?<![a-z])x|x(?![a-z])": ("y", "Y"),
    r"(?=\.)": ("_labels", "-labels", "Labels"),
}


class NoSamples(LenetError):
    """The file holds something else, such as notes. Beside a data set, it is only left out."""


class Encoded(NamedTuple):
    """A picture that is still a PNG, a JPEG or the like."""

    name: str
    content: Path | bytes


@dataclass(frozen=True)
class Part:
    """Samples as their file has them: in its range of values, its polarity and its order."""

    origin: str  # for messages
    pictures: np.ndarray | list[Encoded]  # an array is (N, channels, rows, columns)
    labels: list[str] | None
    split: str = ""  # a key of SPLITS, if the data say
    classes: tuple[str, ...] = ()  # in the file's own order, if it lists them
    rows: Sequence[int] | None = None  # each sample's number in its table or array
    columns: np.ndarray | None = None  # each pixel's column in its table, counted from 1
    label_column: str | None = None  # where the labels were, if there could be a choice
    hints: tuple[str, ...] = ()  # names that may tell a known data set, the nearest first
    files: tuple[Path, ...] = ()  # all that were read
    blank: tuple[int, ...] = ()  # the samples in which a search found no ink
    notes: tuple[str, ...] = ()
    written: list[str] | None = None  # the labels as texts, where 7.0 is not 7
    originals: list[int] | None = None  # as in Samples; set when the pictures are prepared

    def __len__(self) -> int:
        return len(self.pictures)

    @property
    def array(self) -> np.ndarray:
        """The pictures, once they are decoded."""
        assert isinstance(self.pictures, np.ndarray)
        return self.pictures

    def place(self, index: int) -> str:
        return f"{self.origin}, row {self.rows[index] if self.rows else index + 1}"

    def only(self, kept: Sequence[int]) -> "Part":
        def pick(values: Sequence | None) -> list | None:
            return None if values is None else [values[index] for index in kept]

        whole = self.pictures
        pictures = whole[list(kept)] if isinstance(whole, np.ndarray) else [whole[i] for i in kept]
        labels, rows, written = map(pick, (self.labels, self.rows, self.written))
        return replace(self, pictures=pictures, labels=labels, rows=rows, written=written)


@dataclass(frozen=True)
class Request:
    label_column: str | None = None
    root: Path | None = None  # the folder that is being read; a table's pictures lie under it
    scratch: ExitStack = field(default_factory=ExitStack)  # ends once the pictures are decoded
    unpacked: dict[Path, Path] = field(default_factory=dict)  # temporary folder → its archive

    def shown(self, text: str) -> str:
        """With the archives in place of the temporary folders."""
        for folder, archive in self.unpacked.items():
            text = text.replace(str(folder), str(archive))
        return text


def split_of(name: str | PurePath) -> str:
    """The split that a name speaks of, or "". In a path, the last name that speaks of one."""
    for piece in reversed(name.parts) if isinstance(name, PurePath) else [name]:
        words = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", piece).lower()
        found = [split for split, word in SPLIT_WORDS.items() if word.search(words)]
        if len(found) == 1 or found == ["train", "validation"]:  # "trainval" is trained on
            return found[0]
    return ""


def labels_beside(path: Path) -> Path | None:
    """y_train.csv for X_train.csv, or train-labels.npz for train-imgs.npz."""
    names = (
        path.name[: found.start()] + word + path.name[found.end() :]
        for pattern, words in PARTNERS.items()
        for found in re.finditer(pattern, path.name, re.IGNORECASE)
        for word in words
    )
    return next((other for name in names if (other := path.with_name(name)).is_file()), None)


def by_split(part: Part, splits: Sequence[str]) -> Iterator[Part]:
    """`splits` has a key of SPLITS for each sample."""
    for split in SPLITS:
        if members := [index for index, own in enumerate(splits) if own == split]:
            yield replace(part.only(members), split=split)


def some(things: Sequence[object]) -> str:
    return f"{things[0]}" + (f" and {len(things) - 1:,} more" if len(things) > 1 else "")
