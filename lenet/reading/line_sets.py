"""Sets of lines: pictures with their texts, lines composed of characters, or synthetic ones."""

import math
import unicodedata
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import chain
from statistics import fmean, median
from typing import Any

import numpy as np
import torch
from numpy.random import Generator
from PIL import Image
from torch import Tensor
from tqdm import tqdm, trange

from lenet.data.dataset import NAMES, Dataset, Samples, digests, joined, source_of
from lenet.data.measures import compared, tones_of
from lenet.data.preprocessing import ink_of
from lenet.data.readers.assembly import assembled, dataset_of, read_parts, samples_of
from lenet.data.readers.labels import MISSING, in_order
from lenet.data.readers.part import Part
from lenet.data.retina import as_ink
from lenet.data.sources import read_dataset
from lenet.data.splits import TEST_SHARE, ids_of, split, unseen, with_test_split
from lenet.errors import LenetError
from lenet.models import LINE_CLASSES, Retina, Swept
from lenet.models.swept import OTHER
from lenet.reading.strips import Line, Lines
from lenet.wording import setting

SYNTHETIC = "synthetic-lines"
TEST_LINES = 2000
MOST_HELD_OUT = 5000  # labelled lines to test on, of data without a test split
BLOCK = 500  # made-up lines that share the first number of their seed
MEASURED = 40  # pictures that are measured to judge a whole set
TRAIN, VALIDATION, TEST = range(3)

Maker = Callable[[Generator], tuple[Image.Image, Sequence[str]]]  # of a line in dark ink


def open_lines(data: Any, label_column: str | None, compose: bool | None) -> "LineSet":
    """`compose` says whether the pictures are single characters; by default the data decide."""
    if isinstance(data, str) and data == SYNTHETIC:
        return Synthetic()
    if _has_classes(data):
        if compose is False:
            raise LenetError(f"these data have classes, not texts; leave {setting('compose')} out")
        return Composed(read_dataset(data, label_column))
    parts = read_parts(data, label_column)
    is_labelled = compose is False or (compose is None and _are_lines(parts))
    return Labelled(data, parts) if is_labelled else Composed(dataset_of(data, parts))


def holds_lines(data: Any, label_column: str | None) -> bool:
    if isinstance(data, str) and data == SYNTHETIC:
        return True
    return not _has_classes(data) and _are_lines(read_parts(data, label_column))


def _has_classes(data: Any) -> bool:
    return isinstance(data, Dataset) or source_of(data) in NAMES


class LineSet(ABC):
    """Makes or reads only the lines that are asked for, and always the same ones."""

    dataset: Dataset  # that the lines are, or are made from
    classes: tuple[str, ...]  # the characters
    about: str  # how the data were understood
    width = 90.0  # roughly the columns of an average strip

    def available(self, share: float) -> float:
        """The lines to train on, once this share is held out for validation."""
        return math.inf

    @abstractmethod
    def to_learn(self, count: int, share: float, classes: Sequence[str]) -> tuple[Lines, Lines]:
        """At most `count` lines to train on, and those to validate on."""

    @abstractmethod
    def to_test(self, seen: Tensor, whole: bool, classes: Sequence[str]) -> Lines:
        """`seen` has what the network has trained on. With `whole`, every split counts."""

    def learnt(self, train: Lines) -> Samples:
        """The samples that are behind these training lines."""
        return self.dataset.train

    def with_non_characters(self, train: Lines, share: float, classes: Sequence[str]) -> Lines:
        """Followed by `share` as many lines with letters and symbols, which stay to be rejected.

        That is for a network which has learnt the class OTHER, from data that lack it.
        """
        if not share or OTHER not in classes or OTHER in self.classes:
            return train
        from lenet.reading.synthetic.lines import lettered  # SciPy is slow to import

        texts = ([classes[c] for c in text] for text in train.texts())
        own = zip((strip.T for strip in train.pictures), texts, strict=True)
        more = made_up(lambda rng: lettered(self.classes, rng), round(share * len(train)), TRAIN)
        return Lines.of(chain(own, more), classes)


class Synthetic(LineSet):
    classes, about = LINE_CLASSES, "lines that are made up, with their paper"

    def __init__(self) -> None:
        nothing = Samples(torch.empty(0), torch.empty(0, dtype=torch.int64))
        self.dataset = Dataset(SYNTHETIC, LINE_CLASSES, nothing, nothing)

    def to_learn(self, count: int, share: float, classes: Sequence[str]) -> tuple[Lines, Lines]:
        validation = self._made(round(share * count), VALIDATION, classes)
        return self._made(count, TRAIN, classes), validation

    def to_test(self, seen: Tensor, whole: bool, classes: Sequence[str]) -> Lines:
        return self._made(TEST_LINES, TEST, classes)

    def _made(self, count: int, part: int, classes: Sequence[str]) -> Lines:
        from lenet.reading.synthetic.lines import any_line  # SciPy is slow to import

        return Lines.of(made_up(any_line, count, part), classes)


class Composed(LineSet):
    about = "single characters, from which lines are composed within each split"

    def __init__(self, dataset: Dataset) -> None:
        if dataset.train.files is None:
            tones = tones_of(dataset.train.pictures, 1)
            are_characters, retina = tones.has_paper, Retina(levels=tones.levels)
        else:
            found = compared(dataset.train)
            are_characters, retina = found.ink_helps or found.ink_suffices, None
        if dataset.characters is False or not are_characters:
            raise LenetError(
                f"{dataset.source} shows neither single characters nor lines with their texts; "
                "give one of those, or choose another recipe"
            )

        def light_on_black(samples: Samples) -> Samples:
            if retina or not samples:
                inks = as_ink(samples.pictures, retina or Retina())
            else:
                inks = torch.stack(list(map(ink_of, samples.as_read())))[:, None]
            return replace(samples, pictures=inks, files=None, ids=ids_of(samples))

        self.classes, self.dataset = dataset.classes, dataset.map(light_on_black)

    def to_learn(self, count: int, share: float, classes: Sequence[str]) -> tuple[Lines, Lines]:
        splits = split(self.dataset, None, share)
        held = unseen(splits.validation, ids_of(splits.train))
        validation = self._made(held, round(share * count) if len(held) else 0, VALIDATION, classes)
        return self._made(splits.train, count, TRAIN, classes), validation

    def to_test(self, seen: Tensor, whole: bool, classes: Sequence[str]) -> Lines:
        train, test = self.dataset.train, self.dataset.test
        if not len(new := unseen(joined(train, test) if whole else test, seen)):
            raise LenetError(
                f"every character that {self.dataset.source} offers for testing is a training "
                "sample; give a data set with others"
            )
        return self._made(new, TEST_LINES, TEST, classes)

    def _made(self, samples: Samples, count: int, part: int, classes: Sequence[str]) -> Lines:
        from lenet.reading.synthetic.lines import composed  # SciPy is slow to import

        pictures, labels = samples.pictures.cpu().numpy(), samples.labels.cpu().numpy()

        def line(rng: Generator) -> tuple[Image.Image, list[str]]:
            picture, chosen = composed(pictures, rng)
            return picture, [self.classes[label] for label in labels[chosen]]

        return Lines.of(made_up(line, count, part), classes)


class Labelled(LineSet):
    about = "lines labelled with their texts"

    def __init__(self, data: Any, parts: list[Part]) -> None:
        for part in parts:
            for index, text in enumerate(map(_text, part.labels or ())):
                if text and MISSING.fullmatch(text):
                    raise part.refusal(index, f"the label is missing ({text!r})")
        dataset = with_test_split(_shuffled(assembled(data, parts)), _first_fifth)
        labels, notes = [label for part in parts for label in part.labels or ()], dataset.notes
        if count := sum(not _text(label) for label in labels):
            notes += (f"Empty labels: {count:,}, taken to mean that nothing is written",)
        if count := sum(len(label.split()) > 1 for label in labels):
            notes += (f"Spaces are not learnt, and are dropped from {count:,} labels",)
        self.dataset, self.texts = replace(dataset, notes=notes), [*map(_text, dataset.classes)]
        trained = dataset.train.labels.unique().tolist()
        self.classes = tuple(in_order({name for label in trained for name in self.texts[label]}))

    def available(self, share: float) -> float:
        return len(self.dataset.train) - self._held(share)

    def _held(self, share: float) -> int:
        """How many lines to validate on: the first, since texts are no classes to draw from."""
        return 0 if self.dataset.validation else round(share * len(self.dataset.train))

    @cached_property
    def width(self) -> float:  # type: ignore[override]
        some = self.dataset.train[:MEASURED]  # they are shuffled
        return fmean(_strip(values).shape[1] for values in some.as_read())

    def to_learn(self, count: int, share: float, classes: Sequence[str]) -> tuple[Lines, Lines]:
        held = self._held(share)
        train = self.dataset.train[held : held + count]
        validation = self.dataset.validation or self.dataset.train[:held]
        if not train:
            raise LenetError(f"{self.dataset.source} has no line left to train on; give more lines")
        return self._read(train, classes), self._read(validation, classes)

    def to_test(self, seen: Tensor, whole: bool, classes: Sequence[str]) -> Lines:
        train, test = self.dataset.train, self.dataset.test
        return self._read(joined(train, test) if whole else test, classes)

    def learnt(self, train: Lines) -> Samples:
        return train

    def redrawn(self, train: Lines, seed: int, classes: Sequence[str]) -> Lines:
        """Another draw of a torch Dataset's lines. One that is now too narrow is padded."""
        assert self.dataset.redraw
        return self._read(self.dataset.redraw(train, seed), classes, room=2 * Swept.stride)

    def _read(self, samples: Samples, classes: Sequence[str], room: int = 0) -> Lines:
        """`room` is the fewest columns for each character."""
        ids = []

        def lines() -> Iterator[Line]:
            pairs = zip(samples.as_read(), samples.labels.tolist(), strict=True)
            for values, label in tqdm(pairs, "Reading", len(samples), False, disable=None, delay=1):
                ids.extend(digests([values]).tolist())
                strip, text = _strip(values), self.texts[label]
                yield np.pad(strip, [(0, 0), (0, max(0, room * len(text) - strip.shape[1]))]), text

        found = Lines.of(lines(), classes)
        return replace(found, ids=torch.tensor(ids, dtype=torch.int64), places=samples.places)


def _shuffled(dataset: Dataset) -> Dataset:
    """Always alike: each split takes the order that its lines have in one permutation of all."""
    train, validation, test = dataset.train, dataset.validation, dataset.test
    sizes = [len(train), len(validation or ()), len(test)]
    places = torch.from_numpy(np.random.default_rng(0).permutation(sum(sizes))).argsort()
    first, second, third = (own.argsort() for own in places.split(sizes))
    validation = validation and validation[second]
    return replace(dataset, train=train[first], validation=validation, test=test[third])


def _first_fifth(labels: Tensor) -> Tensor:
    return torch.arange(len(labels)) < min(max(1, round(TEST_SHARE * len(labels))), MOST_HELD_OUT)


def _are_lines(parts: list[Part]) -> bool:
    """Whether the labels are texts, and not names of classes such as 37 or plus.

    They are texts if many occur only once, or if the writing is wide enough to spell them.
    """
    first = parts[0]
    if isinstance(first.pictures, np.ndarray) and len(set(first.pictures.shape[2:])) == 1:
        return False
    texts = [_text(label) for part in parts for label in part.labels or ()]
    counts = Counter(text for text in texts if len(text) > 1)
    if not counts or sum(count == 1 for count in counts.values()) > 0.1 * len(texts):
        return bool(counts)
    long = [n for n, text in enumerate(texts[: len(first)]) if len(text) > 1]
    some = first.only(long[:: max(1, len(long) // MEASURED)])
    rooms = list(map(_room, samples_of(some).as_read(), map(_text, some.labels or ())))
    return bool(rooms) and median(rooms) > 1


def _room(values: np.ndarray, text: str) -> float:
    """The width of the writing, over the least that its label would take as a text."""
    rows, columns = np.nonzero(_strip(values) > 128)
    width = float(np.ptp(columns) + 1) / float(np.ptp(rows) + 1) if len(rows) else 0.0
    if text.isalpha():  # a flat sign, such as "minus", has wide ink in a square picture
        width = min(width, values.shape[2] / values.shape[1])
    return width / max(1.15, 0.35 * len(text))


def _text(label: str) -> str:
    """Without its spaces, which the network does not learn."""
    return "".join(unicodedata.normalize("NFC", label).split())


def _strip(values: np.ndarray) -> np.ndarray:
    """By the same steps as a field in `lenet predict`."""
    from lenet.data.picture_files import open_picture
    from lenet.pictures.strip import strip_of

    return strip_of(open_picture(values))


def made_up(make: Maker, count: int, part: int) -> Iterator[Line]:
    """Always the same lines. No two of them share a seed, in any split."""
    from lenet.pictures.strip import strip_of

    for n in trange(count, desc="Making lines", leave=False, disable=None, delay=1):
        picture, text = make(np.random.default_rng([3 * (n // BLOCK) + part, n % BLOCK]))
        yield strip_of(picture, dark_ink=True), text
