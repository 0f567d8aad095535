"""Shapes that the pen does not invent: MNIST's digits, the characters of fonts, and solid things.

A glyph is a cloud of points, placed like a path of the pen. A thinned one has only the middles of
its strokes, so that any nib can follow it.
"""

from functools import cache
from importlib.resources import files

import numpy as np
from numpy.random import Generator
from PIL import Image, ImageDraw, ImageFont
from skimage.morphology import skeletonize

from lenet.data.sources import open_dataset
from lenet.pictures.marks import cropped
from lenet.pictures.paper import resized
from lenet.reading.synthetic import forms, pen

# Those that come with matplotlib; None is Pillow's own. Only the complete ones have every symbol.
SANS = ("DejaVuSans", "DejaVuSans-Oblique", "DejaVuSansMono")
COMPLETE = (
    *(*SANS, "DejaVuSans-Bold", "DejaVuSansMono-Bold"),
    *(f"DejaVuSerif{style}" for style in ("", "-Bold", "-Italic")),
    *(f"STIXGeneral{style}" for style in ("", "Bol", "Italic", "BolIta")),
)
FONTS = (*COMPLETE, *SANS, "cmr10", "cmss10", "cmss10", "cmtt10", "cmb10", *[None] * 3)


def from_mnist(digit: str, rng: Generator, thinned: bool) -> np.ndarray:
    """One of MNIST's training digits."""
    number = pen.pick(_places_of(digit), rng)
    if thinned:
        return pen.bent(_skeleton(number), rng) * (0.85, 1)
    return _points(_enlarged(number, 70) > rng.uniform(110, 190), 50)


@cache
def printed(character: str, font: str | None, thinned: bool = False) -> np.ndarray:
    face = _font(font)
    _, top, _, bottom = face.getbbox("1")
    mask, (_, drop) = face.getmask2(character, "L")
    ink = np.array(mask).reshape(mask.size[::-1]) > 150
    rows, columns = np.nonzero(skeletonize(ink) if thinned else ink)
    return np.stack([columns, rows + drop - top], 1) / (bottom - top)


def segments(lit: str, gap: float, rng: Generator) -> np.ndarray:
    """Of a seven-segment display. Each stops `gap` points short of its corners."""
    bars = (pen.traced(forms.SEGMENTS[name], 0, rng) for name in lit)
    return np.concatenate([bar[round(gap) : len(bar) - round(gap)] for bar in bars]) * (0.6, 9 / 8)


def patch(rng: Generator) -> np.ndarray:
    """Ink from 0 to 1 that is not made of strokes: a blot, a textured shape, or texture alone."""
    corners = rng.integers(3, 14)
    angles = (np.arange(corners) + rng.random(corners)) * 2 * np.pi / corners
    reach = rng.uniform(rng.uniform(0.1, 1), 1, (corners, 1))
    outline = reach * np.c_[np.cos(angles), np.sin(angles)]
    outline = pen.smoothed(outline) if rng.random() < 0.4 else outline
    picture = Image.new("L", (48, 48))
    ImageDraw.Draw(picture).polygon((24 + 23 * outline).ravel().tolist(), 1, 1)
    shape = cropped(np.asarray(picture))
    match rng.integers(5):
        case 0:
            shape = np.ones_like(shape)
        case 1 | 2:  # many things are symmetrical
            shape = np.maximum(shape, shape[:, ::-1])
    size = 40, 40 * np.exp(rng.uniform(-0.75, 0.9))
    texture = resized(rng.random(rng.integers(2, 24, size=2)), *size, "BICUBIC").clip(0, 1)
    return resized(shape, *size) * (1 - rng.random() * (1 - texture ** rng.uniform(0.5, 3)))


def blot(rng: Generator) -> np.ndarray:
    ink = resized(patch(rng), pen.DENSITY, pen.DENSITY * rng.uniform(0.6, 1.4))
    return _points(ink > 0.3 * ink.max(), pen.DENSITY)


def broadened(path: np.ndarray, radius: float) -> np.ndarray:
    """The ink that a round nib leaves along the path."""
    nib = np.mgrid[-1:1:5j, -1:1:5j].reshape(2, -1).T
    return (path[:, None] + radius * nib[np.hypot(*nib.T) < 1.2]).reshape(-1, 2)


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
    return resized(mnist()[0][number], side, side, "BICUBIC")


def _points(ink: np.ndarray, height: int) -> np.ndarray:
    rows, columns = np.nonzero(ink)
    return np.stack([columns, rows - (rows[0] + rows[-1] - height) / 2], 1) / height


@cache
def _font(name: str | None) -> ImageFont.FreeTypeFont:
    if name is None:
        return ImageFont.load_default(80)  # type: ignore[return-value]
    return ImageFont.truetype(str(files("matplotlib") / f"mpl-data/fonts/ttf/{name}.ttf"), 80)
