"""What a network is shown besides tidy characters: halves, merged pairs, scribbles and patches.

A network that never saw these reads half a 0 as a confident 1. Each is normalised as the reader
would do it, which leaves artefacts. Equally many real characters get the same treatment, so that
the network cannot tell the two apart by those artefacts.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch
from numpy.random import Generator

from lenet.data.dataset import Samples
from lenet.data.measures import ink_extent
from lenet.data.retina import as_ink, boxed, from_ink
from lenet.functional import NO_CHARACTER
from lenet.models import Network, Retina
from lenet.pictures.marks import cropped
from lenet.pictures.normalise import SIDE, normalised
from lenet.pictures.paper import resized
from lenet.reading.synthetic import forms, glyphs, pen
from lenet.reading.synthetic.lines import side_by_side
from lenet.reading.synthetic.page import UNIT


def with_non_characters(train: Samples, network: Network, count: int, seed: int) -> Samples:
    """Followed by `count` non-characters, and as many characters that are made alike."""
    real = replace(train, pictures=as_ink(train.pictures, network.retina))
    made = synthesise(real, network.classes, count, seed)
    pictures = torch.cat([train.pictures, from_ink(made.pictures, network.retina)])
    return Samples(pictures, torch.cat([train.labels, made.labels]))


def synthesise(real: Samples, classes: Sequence[str], count: int, seed: int) -> Samples:
    """`count` pictures labelled NO_CHARACTER, then `count` characters. The seed fixes them."""
    rng, extent = np.random.default_rng(seed), ink_extent(real.pictures)
    pictures = boxed(real.pictures, Retina(box=SIDE))[:, 0].numpy()

    def character(by_pen: float) -> tuple[np.ndarray, int]:
        index = rng.integers(len(real))
        ink, label = cropped(pictures[index] / np.float32(255)), int(real.labels[index])
        if classes[label] in forms.DIGITS and rng.random() < by_pen:
            ink = _drawn(pen.digit(classes[label], rng), rng)
        scale, squeeze = SIDE / max(ink.shape), np.exp(rng.normal(0.05, 0.14))
        return resized(ink, len(ink) * scale, ink.shape[1] * scale * squeeze), label

    made, labels = list[np.ndarray](), []
    while len(made) < count:
        size = extent
        match rng.integers(7):
            case 0 | 1:
                ink = _drawn(pen.scribble(rng), rng)
            case 2:
                # It may fill the frame. If strokes did too, large digits would be rejected.
                ink, size = glyphs.patch(rng), rng.choice([extent, rng.uniform(0.85, 1)])
            case 3:
                ink = _part(character(0.1)[0], rng)
            case _:
                ink = _merged(character(0.1)[0], character(0.1)[0], rng)
        if not _is_upright_bar(ink):
            made.append(normalised(ink, size))
    for ink, label in (character(0.5) for _ in range(count)):
        made.append(normalised(_worn(ink, rng), extent))
        labels.append(label)
    channels, rows, columns = real.pictures.shape[1:]
    return Samples(
        boxed(torch.from_numpy(np.stack(made)), Retina(box=(rows, columns), channels=channels)),
        torch.tensor([NO_CHARACTER] * count + labels),
    )


def _drawn(path: np.ndarray, rng: Generator) -> np.ndarray:
    path = path - path[:, 1:] * (rng.normal(0.05, 0.13), 0)  # the slant
    nib = UNIT * rng.uniform(0.04, np.clip(0.3 * np.ptp(path[:, 0]), 0.1, 0.2))
    points = UNIT * (path - path.min(0)) + nib
    columns, rows = (points.max(0) + nib + 1).astype(int)
    return cropped(pen.inked(points, np.ones(len(points)), np.full(2, nib), (rows, columns)))


def _worn(ink: np.ndarray, rng: Generator) -> np.ndarray:
    """Sometimes damaged, as by an erased rule, a dry pen or a coarse scan."""
    height, width = ink.shape
    match rng.integers(16):
        case 0 | 1 if height > 12:  # a rule was erased, and took a slice with it
            row = rng.integers(4, height - 6)
            ink[row : row + rng.integers(1, 4)] = 0
        case 2:  # the pen ran dry
            ink *= resized(rng.random((height // 2 + 1, width // 2 + 1)), height, width) > 0.33
        case 3:  # too few pixels
            scale = rng.uniform(8, 14) / max(height, width)
            ink = resized(ink, height * scale, width * scale, "BOX")
    return ink


def _part(ink: np.ndarray, rng: Generator) -> np.ndarray:
    """One side of a character, or its top or bottom."""
    turns = int(rng.integers(4))
    ink = np.rot90(ink, turns)
    return np.rot90(ink[: max(1, round(len(ink) * rng.uniform(0.25, 0.55)))], -turns)


def _merged(first: np.ndarray, second: np.ndarray, rng: Generator) -> np.ndarray:
    """Two characters as one: side by side, or one above the other."""
    if rng.random() < 0.15:
        return _merged(first.T, second.T, rng).T
    height = max(len(first), len(second)) + 4
    tops = [(ink, int(rng.integers(height - len(ink) + 1))) for ink in (first, second)]
    inks = [np.pad(ink, [(top, height - len(ink) - top), (0, 0)]) for ink, top in tops]
    return side_by_side(inks, [0, pen.pick((-2, -1, 0, 1, 3, 6), rng)])


def _is_upright_bar(ink: np.ndarray) -> bool:
    """Such ink is a fair 1, whatever it was made from."""
    rows, columns = np.nonzero(ink >= 0.5 * ink.max())
    rows, columns = rows - rows.mean(), columns - columns.mean()
    slant = rows @ columns / max(1, rows @ rows)
    return bool(abs(slant) < 0.8 and (columns - slant * rows).std() < 0.26 * rows.std())
