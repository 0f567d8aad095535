"""The pictures of a line that a network is shown, and the way back from them to the page."""

from dataclasses import dataclass, replace

import numpy as np
from PIL import Image
from scipy import ndimage
from skimage.morphology import skeletonize

from lenet.pictures.ink import Ink
from lenet.pictures.marks import Box, Mark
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
    page_size: tuple[int, int]

    @staticmethod
    def whole(picture: Image.Image) -> "Crop":
        return Crop(picture, 0, 1, np.zeros(0, complex), picture.size)

    def scaled(self, zoom: float) -> "Crop":
        width, height = (max(1, round(side * zoom)) for side in self.picture.size)
        grey = self.picture.convert("L").resize((width, height), Image.Resampling.BICUBIC)
        return replace(self, picture=grey, step=self.step * self.picture.width / width)

    def on_page(self, mark: Mark) -> np.ndarray:
        return self.corner + self.step * (mark.columns + 0.5 + 1j * (mark.rows + 0.5))

    def runs_through(self) -> bool:
        """Whether the line's ink is known to reach the page's top and bottom, but not its sides."""
        if not len(self.ink):
            return False
        across, down = np.ptp([self.ink.real, self.ink.imag], axis=1) / self.page_size
        return bool(down > 0.95 and across < 0.8)

    def margins(self, mark: Mark) -> np.ndarray:
        """From each pixel to the page's left, top, right and bottom edge, in the crop's pixels."""
        points, (width, height) = self.on_page(mark), self.page_size
        x, y = points.real, points.imag
        return np.array([x, y, width - x, height - y]) / abs(self.step)

    def edges_touched(self, mark: Mark) -> np.ndarray:
        return self.margins(mark) < max(1, 1.25 / abs(self.step))

    def holds(self, mark: Mark) -> bool:
        """Whether the mark is of this line, and not of a neighbour that reaches into the crop."""
        distances = abs(self.ink - self.on_page(mark)[0])
        return not len(distances) or distances.min() < 3 * max(1, abs(self.step))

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
    return Crop(_cut_out(picture, corner, step, size), corner, step, line.points, picture.size)


def as_ink(ink: Ink, line: Region, retrace: bool = True) -> Crop:
    """The line made level, black on white, without shadows or rules; retraced in a usual pen."""
    corner, step, size = _frame(line)

    def level(values: np.ndarray, left: int, top: int) -> np.ndarray:
        at, by = (corner - complex(left, top)) / ink.scale, step / ink.scale
        return np.asarray(_cut_out(Image.fromarray(values), at, by, size, paper=0))

    dark = level(ink.page, *ink.page_corner)  # with the specks, since one may be a decimal point
    dark = dark.clip(0) / max(dark.max(), 1e-6)
    if retrace:
        strokes = level(ink.cover, ink.left, ink.top)
        pen = max(1, round(LEAST_PEN * line.height / abs(step)))
        middles = skeletonize(strokes > 0.25 * strokes.max())
        dark = np.maximum(dark, ndimage.maximum_filter(middles, pen))
    black = Image.fromarray((255 - 255 * dark).astype(np.uint8))
    return Crop(black, corner, step, line.points, ink.page_size)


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
