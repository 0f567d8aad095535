"""Single characters as clouds of points, which any pen can then follow.

A glyph is (points, 2), x and then y. A digit reaches from y = 0 down to y = 1.
"""

from collections.abc import Sequence
from functools import cache
from importlib.resources import files
from typing import TypeVar

import numpy as np
from numpy.random import Generator
from PIL import Image, ImageFont
from skimage.morphology import skeletonize

from lenet.data.lines import forms
from lenet.data.pen import smoothed
from lenet.data.sources import open_dataset

DENSITY = 60  # points along a stroke as long as a digit is high

# Those that come with matplotlib; None is Pillow's own.
FONTS = (
    *(f"DejaVuSans{style}" for style in ("", "-Bold", "-Oblique", "Mono", "Mono-Bold")),
    *(f"DejaVuSerif{style}" for style in ("", "-Bold", "-Italic")),
    *(f"STIXGeneral{style}" for style in ("", "Bol", "Italic", "BolIta")),
    *("cmr10", "cmss10", "cmss10", "cmtt10", "cmb10", "cmti10", None, None),
)

T = TypeVar("T")


def pick(options: Sequence[T], rng: Generator) -> T:
    return options[int(rng.random() * len(options))]


def penned(character: str, rng: Generator) -> np.ndarray:
    """One of the character's forms, by an unsteady hand. The points are in the order written."""
    if character in forms.SIGNS:
        shapes, *ranges = forms.SIGNS[character]
        width, height, middle = (rng.uniform(*bounds) for bounds in ranges)
        unsteady = 0.1 if character == ":" else 0.4
        return (_traced(pick(shapes, rng), unsteady, rng) - 0.5) * (width, height) + (0, middle)
    if character in forms.SMALL_LETTERS:
        glyph = _traced(pick(forms.SMALL_LETTERS[character], rng), 0.25, rng)
        return glyph * (rng.uniform(0.4, 0.7) * (1.5 if character in "mw" else 1), 1.3)
    shapes = forms.DIGITS.get(character) or forms.CAPITALS[character]
    glyph = _bent(_traced(pick(shapes, rng), rng.uniform(0.15, 0.45), rng), rng)
    width = rng.uniform(0.3, 0.7) if character == "1" else rng.uniform(0.52, 0.85)
    return (glyph - glyph.min(0)) * (width, 1 / np.ptp(glyph[:, 1]))


def from_mnist(digit: str, rng: Generator, thinned: bool) -> np.ndarray:
    """One of MNIST's training digits: all its ink, or the line along the middle of its strokes."""
    number = pick(_places_of(digit), rng)
    if thinned:
        return _bent(_skeleton(number), rng)
    return _points(_enlarged(number, 70) > rng.uniform(110, 190), 50)


@cache
def printed(character: str, font: str | None) -> np.ndarray:
    face = _font(font)
    _, top, _, bottom = face.getbbox("1")
    mask, (_, drop) = face.getmask2(character, "L")
    rows, columns = np.nonzero(np.array(mask).reshape(mask.size[::-1]) > 150)
    return np.stack([columns, rows + drop - top], 1) / (bottom - top)


def scribbled(rng: Generator) -> np.ndarray:
    """A tangle, a zigzag or a row of loops."""
    count, width = rng.integers(9, 22), rng.uniform(0.8, 2.5)
    corners = rng.random((count, 2))
    if rng.random() < 0.6:
        corners[:, 0] = np.linspace(0, 1, count) + rng.normal(0, rng.uniform(0, 0.15), count)
        corners[:, 1] = 0.5 * corners[:, 1] + 0.6 * (np.arange(count) % 2)
    path = smoothed(corners * (width, 1))
    return _resampled(path, path)


def blot(rng: Generator) -> np.ndarray:
    """A solid shape, such as a stain or a thing in a photograph."""
    width = rng.uniform(0.6, 1.6)
    coarse = rng.random((4, 4)).astype(np.float32)
    coarse[1:3, 1:3] += 0.6
    size = round(width * DENSITY), DENSITY
    field = Image.fromarray(coarse).resize(size, Image.Resampling.BICUBIC)
    return _points(np.asarray(field) > rng.uniform(0.3, 0.6), DENSITY)


def broadened(glyph: np.ndarray, radius: float) -> np.ndarray:
    """The ink that a round nib leaves along the glyph."""
    nib = np.mgrid[-1:1:5j, -1:1:5j].reshape(2, -1).T
    return (glyph[:, None] + radius * nib[np.hypot(*nib.T) < 1.2]).reshape(-1, 2)


def _resampled(values: np.ndarray, path: np.ndarray) -> np.ndarray:
    """The values at equal steps along the path."""
    along = np.concatenate([[0], np.hypot(*np.diff(path, axis=0).T).cumsum()])
    steps = np.linspace(0, along[-1], int(along[-1] * DENSITY) + 2)
    return np.stack([np.interp(steps, along, column) for column in values.T], 1)


def _traced(form: str, unsteady: float, rng: Generator) -> np.ndarray:
    corners, blend = _curve(form)
    return blend @ (corners + rng.normal(0, unsteady / 9, corners.shape))


@cache
def _curve(form: str) -> tuple[np.ndarray, np.ndarray]:
    """The form's corners, and the matrix that blends them into the points of its strokes.

    Strokes that name the same corner share it, so they still meet when it moves.
    """
    names = sorted(set(form.replace(",", "").split()))
    corners = np.array([[int(x), int(y)] for x, y in map(tuple, names)]) / 9
    strokes = (
        smoothed(np.eye(len(names))[[names.index(name) for name in stroke.split()]])
        for stroke in form.split(",")
    )
    return corners, np.concatenate([_resampled(blend, blend @ corners) for blend in strokes])


def _bent(glyph: np.ndarray, rng: Generator) -> np.ndarray:
    """With its waist moved, its back curved, and its top wider or narrower than its foot."""
    waist, back, taper, tilt = rng.normal(0, (0.055, 0.045, 0.2, 0.09))
    x, y = glyph[:, 0] - glyph[:, 0].mean(), glyph[:, 1]
    bulge = np.sin(np.pi * y)
    return np.array([x * (1 + taper * (y - 0.5)) + back * bulge, y + waist * bulge + tilt * x]).T


@cache
def mnist() -> tuple[np.ndarray, np.ndarray]:
    """The pictures and labels of the training split."""
    samples = open_dataset("mnist").train
    return samples.pictures.numpy().reshape(-1, 28, 28), samples.labels.numpy()


@cache
def _places_of(digit: str) -> list[int]:
    return np.flatnonzero(mnist()[1] == int(digit)).tolist()


@cache
def _skeleton(number: int) -> np.ndarray:
    ink = _enlarged(number, 64)
    return _points(skeletonize(ink > 0.6 * ink.max()), 40).astype(np.float32)


def _enlarged(number: int, side: int) -> np.ndarray:
    picture = Image.fromarray(mnist()[0][number])
    return np.asarray(picture.resize((side, side), Image.Resampling.BICUBIC))


def _points(ink: np.ndarray, height: int) -> np.ndarray:
    rows, columns = np.nonzero(ink)
    return np.stack([columns, rows - (rows[0] + rows[-1] - height) / 2], 1) / height


@cache
def _font(name: str | None) -> ImageFont.FreeTypeFont:
    if name is None:
        return ImageFont.load_default(80)  # type: ignore[return-value]
    return ImageFont.truetype(str(files("matplotlib") / f"mpl-data/fonts/ttf/{name}.ttf"), 80)
