"""What a reader is shown besides tidy characters: halves, merged pairs, scribbles and patches.

A network that never saw these reads half a 0 as a confident 1. Each is normalised as the reader
would do it, which leaves artefacts. Equally many real characters get the same treatment, so that
the network cannot tell the two apart by those artefacts.
"""

from collections.abc import Sequence

import numpy as np
import torch

from lenet.data import pen
from lenet.data.dataset import Samples
from lenet.data.measures import ink_extent
from lenet.data.offcuts import is_upright_bar, offcuts, side_by_side
from lenet.data.retina import boxed
from lenet.functional import NO_CHARACTER
from lenet.models import Retina
from lenet.pictures.marks import cropped
from lenet.pictures.normalise import SIDE, normalised
from lenet.pictures.paper import resized

Rng = np.random.Generator
SIZE = 28  # of a character while it is worked on, in pixels


def synthesise(real: Samples, classes: Sequence[str], count: int, seed: int) -> Samples:
    """`count` pictures labelled NO_CHARACTER, then `count` characters. The seed fixes them."""
    rng, extent = np.random.default_rng(seed), ink_extent(real.pictures)
    pictures = boxed(real.pictures, Retina(box=SIDE))[:, 0].numpy()

    def draw(by_pen: float) -> tuple[np.ndarray, int]:
        index = rng.integers(len(real))
        ink, label = pictures[index] / np.float32(255), int(real.labels[index])
        if classes[label] in pen.FORMS and rng.random() < by_pen:
            ink = pen.written(classes[label], rng)
        return _reshaped(cropped(ink), rng), label

    good: list[tuple[np.ndarray, int]] = []
    bad: list[np.ndarray] = []
    while len(good) < count or len(bad) < count:
        inks, labels = zip(*(draw(by_pen=0.12) for _ in range(3)), strict=True)
        fair, wrong = offcuts(inks, rng)
        loose = [draw(by_pen=0.7) for _ in range(3)]
        good += [(normalised(ink, extent), labels[place]) for place, ink in fair.items()]
        good += [(normalised(_worn(ink, rng), extent), label) for ink, label in loose]
        other = _scribble(rng) if rng.random() < 0.65 else _misaligned(inks, rng)
        bad += [normalised(ink, extent) for ink in (*wrong[:4], other)]
        # The rows of a table are not normalised, and what they show may fill the frame.
        bad.append(normalised(_patch(rng), rng.choice([extent, rng.uniform(0.85, 1)])))
    channels, rows, columns = real.pictures.shape[1:]
    made = [*bad[:count], *(picture for picture, _ in good[:count])]
    return Samples(
        boxed(torch.from_numpy(np.stack(made)), Retina(box=(rows, columns), channels=channels)),
        torch.tensor([NO_CHARACTER] * count + [label for _, label in good[:count]]),
    )


def _reshaped(ink: np.ndarray, rng: Rng) -> np.ndarray:
    scale, squeeze = SIZE * rng.uniform(0.9, 1.1) / max(ink.shape), np.exp(rng.normal(0, 0.12))
    return resized(ink, len(ink) * scale, ink.shape[1] * scale * squeeze, "BICUBIC").clip(0, 1)


def _worn(ink: np.ndarray, rng: Rng) -> np.ndarray:
    """Sometimes damaged, as by an erased rule, a dry pen or a coarse scan."""
    height, width = ink.shape
    match rng.integers(12):
        case 0 | 1 if height > 12:  # a rule was erased, and took a slice with it
            row = rng.integers(4, height - 6)
            ink[row : row + rng.integers(1, 4)] = 0
        case 2:  # the pen ran dry
            ink *= resized(rng.random((height // 2 + 1, width // 2 + 1)), height, width) > 0.33
        case 3:  # too few pixels
            scale = rng.uniform(8, 14) / max(height, width)
            ink = resized(ink, height * scale, width * scale, "BOX")
    return ink


def _misaligned(inks: Sequence[np.ndarray], rng: Rng) -> np.ndarray:
    """What a wrong split into lines gives: a character's top or bottom, or one above another."""
    if rng.random() < 0.5:
        kept = max(1, round(len(inks[0]) * rng.uniform(0.25, 0.55)))
        ink = cropped(inks[0][:kept] if rng.random() < 0.5 else inks[0][-kept:])
    else:
        ink = side_by_side([inks[0].T, inks[1].T], [int(rng.integers(8))], [0, 0]).max(0).T
    return _scribble(rng) if is_upright_bar(ink) else ink


def _scribble(rng: Rng) -> np.ndarray:
    shape = rng.uniform(0.7, 1.5), 1
    match rng.integers(4):
        case 0:  # a tangle
            strokes = [pen.smoothed(rng.random((rng.integers(8, 24), 2)))]
        case 1:  # a zigzag
            points = rng.integers(4, 10)
            strokes = [np.stack([np.linspace(0, 1, points), np.arange(points) % 2], axis=1)]
            strokes[0] += rng.normal(0, 0.08, (points, 2))
        case 2:  # crosses, stars and capitals: straight lines between corners and midpoints
            places = np.array(list(np.ndindex(3, 3))) / 2 + rng.normal(0, 0.04, (9, 2))
            strokes = [places[rng.permutation(9)[:2]] for _ in range(rng.integers(2, 7))]
        case _:
            strokes = [
                pen.smoothed(rng.random((rng.integers(2, 6), 2))) for _ in range(rng.integers(3, 6))
            ]
    ink = pen.drawn([stroke * shape for stroke in strokes], rng.uniform(0.05, 0.15))
    return ink.T if is_upright_bar(ink) else ink


def _patch(rng: Rng) -> np.ndarray:
    """Something that is not made of strokes: a solid or textured shape, or texture alone."""
    corners = rng.integers(3, 14)
    angles = (np.arange(corners) + rng.random(corners)) * 2 * np.pi / corners
    outline = (
        rng.uniform(rng.uniform(0.1, 1), 1, (corners, 1)) * np.c_[np.cos(angles), np.sin(angles)]
    )
    outline = pen.smoothed(outline) if rng.random() < 0.3 else outline
    shape = cropped(pen.drawn([outline * (np.exp(rng.uniform(-0.7, 0.9)), 1)], 0.04, filled=True))
    match rng.integers(5):
        case 0:
            shape = np.ones_like(shape)
        case 1 | 2:  # many things are symmetrical
            shape = np.maximum(shape, shape[:, ::-1])
    if is_upright_bar(shape) or len(shape) > 3 * shape.shape[1]:
        shape = shape.T
    grain = rng.random(rng.integers(2, 24, size=2))
    texture = resized(grain, len(shape), shape.shape[1], "BICUBIC").clip(0, 1)
    return shape * (1 - rng.random() ** 0.7 * (1 - texture ** rng.uniform(0.5, 3)))
