"""The pictures of a line that a network is shown, and the way back from them to the page."""

from dataclasses import dataclass

import numpy as np
from PIL import Image
from scipy import ndimage
from skimage.morphology import skeletonize

from lenet.pictures.ink import Ink
from lenet.pictures.marks import Box
from lenet.pictures.paper import grey_of
from lenet.reading.layout import Region, box_round

ABOVE, BESIDE = 0.25, 0.8  # margins, in heights of the line; a point may lie beside the marks
ROWS, MOST_COLUMNS = 96, 6144  # of a crop
LEAST_PEN = 0.06  # of the line's height; a finer stroke is thickened to this


@dataclass(frozen=True)
class Crop:
    picture: Image.Image
    corner: complex  # where its top left is on the page
    step: complex  # and how far one of its pixels to the right leads there
    ink: np.ndarray  # the line's points on the page, where they are known

    @staticmethod
    def whole(picture: Image.Image) -> "Crop":
        return Crop(picture, 0, 1, np.zeros(0, complex))

    def box(self, left: float, right: float) -> Box:
        """On the page: round the ink between two of the crop's columns, or else round those."""
        columns = ((self.ink - self.corner) / self.step).real
        between = self.ink[(left <= columns) & (columns < right)]
        sides = np.clip([left, right], 0.5, self.picture.width - 0.5)
        corners = sides + 1j * np.array([[0.5], [self.picture.height - 0.5]])
        return box_round(between if len(between) else self.corner + self.step * corners)


def as_photographed(picture: Image.Image, line: Region) -> Crop:
    """The line made level, with its paper, rules and frames, which the network knows."""
    corner, step, size = _frame(line)
    return Crop(_cut_out(picture, corner, step, size), corner, step, line.points)


def as_ink(ink: Ink, line: Region) -> Crop:
    """The line made level, black on white, in an ordinary pen and without shadows or rules."""
    corner, step, size = _frame(line)

    def level(values: np.ndarray, left: int, top: int) -> np.ndarray:
        at, by = (corner - complex(left, top)) / ink.scale, step / ink.scale
        return np.asarray(_cut_out(Image.fromarray(values), at, by, size, paper=0))

    dark, strokes = level(ink.page, *ink.page_corner), level(ink.cover, ink.left, ink.top)
    pen = max(1, round(LEAST_PEN * line.height / abs(step)))
    retraced = ndimage.maximum_filter(skeletonize(strokes > 0.25 * strokes.max()), pen)
    # The strokes lack the specks, and a speck may be a decimal point.
    dark = np.maximum(dark / max(dark.max(), 1e-6), retraced)
    black = Image.fromarray((255 - 255 * dark).astype(np.uint8))
    return Crop(black, corner, step, line.points)


def _frame(line: Region) -> tuple[complex, complex, tuple[int, int]]:
    left, top, *_ = line.level_box
    margin = complex(BESIDE, ABOVE) * line.height
    size = complex(line.width, line.height) + 2 * margin
    zoom = max(size.imag / ROWS, size.real / MOST_COLUMNS, 1)
    pixels = round(size.real / zoom), max(1, round(size.imag / zoom))
    return (complex(left, top) - margin) * line.turn, zoom * line.turn, pixels


def _cut_out(
    source: Image.Image,
    corner: complex,
    step: complex,
    size: tuple[int, int],
    paper: int | None = None,
) -> Image.Image:
    """In grey. Beyond the source's edge, the paper goes on."""
    left, top, right, bottom = box_round(
        corner + step * np.array([0, size[0], 1j * size[1], complex(*size)])
    )
    box = max(0, left), max(0, top), min(source.width, right), min(source.height, bottom)
    shrink = max(1, round(abs(step)))  # a transform alone would miss fine strokes
    part = source.reduce(shrink, box)
    part = part if part.mode == "F" else Image.fromarray((255 * grey_of(part)).astype(np.uint8))
    at, by = (corner - complex(*box[:2])) / shrink, step / shrink
    matrix = by.real, -by.imag, at.real, by.imag, by.real, at.imag
    paper = int(np.median(np.asarray(part))) if paper is None else paper
    return part.transform(
        size, Image.Transform.AFFINE, matrix, Image.Resampling.BILINEAR, fillcolor=paper
    )
