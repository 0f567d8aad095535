"""Sorting the marks on a page into lines of writing."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage
from scipy.sparse.csgraph import connected_components

from lenet.pictures.marks import EIGHT_WAYS, Box

MOST_MARKS = 1500  # with more, the picture is a texture or a scene, not writing


@dataclass(frozen=True)
class Line:
    cover: np.ndarray  # this line's ink alone
    left: int  # where it begins in the page's ink
    top: int
    height: float  # of its characters; less than the cover's when the line slopes

    @property
    def bottom(self) -> int:
        return self.top + len(self.cover)

    @property
    def right(self) -> int:
        return self.left + self.cover.shape[1]

    @property
    def length(self) -> float:
        """Roughly, how many characters it holds."""
        return float(self.cover.any(0).sum() / self.height)

    def with_(self, other: "Line") -> "Line":
        """The two as the upper and lower parts of one line."""
        left, top = min(self.left, other.left), min(self.top, other.top)
        shape = max(self.bottom, other.bottom) - top, max(self.right, other.right) - left
        cover = np.zeros(shape, np.float32)
        for p in (self, other):
            cover[p.top - top : p.bottom - top, p.left - left : p.right - left] += p.cover
        return Line(cover, left, top, len(cover))

    def on_page(self, box: Box) -> Box:
        return self.left + box[0], self.top + box[1], self.left + box[2], self.top + box[3]


def lines_of(cover: np.ndarray) -> list[Line]:
    """From top to bottom. Empty if the ink is not laid out as writing."""
    labels, count = ndimage.label(cover > 0, EIGHT_WAYS)
    if count > MOST_MARKS:
        return []
    slices = ndimage.find_objects(labels)
    boxes = np.array([(x.start, y.start, x.stop, y.stop) for y, x in slices])
    mass = np.bincount(labels.ravel(), cover.ravel())[1:]
    line_of = _with_fragments(boxes, _chained(boxes), mass)
    lines = []
    for number in np.unique(line_of[line_of >= 0]):
        mine = line_of == number
        (left, top), (right, bottom) = boxes[mine, :2].min(0), boxes[mine, 2:].max(0)
        here = np.s_[top:bottom, left:right]
        ink = cover[here] * np.r_[False, mine][labels[here]]
        lines.append(Line(ink, int(left), int(top), _character_height(ink)))
    return sorted(lines, key=lambda line: line.top + line.bottom)


def _gaps(boxes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The horizontal and the vertical gap between every two boxes; negative where they overlap."""
    starts, stops = boxes[:, :2].T, boxes[:, 2:].T
    gaps = np.maximum(starts[:, None], starts[..., None]) - np.minimum(
        stops[:, None], stops[..., None]
    )
    return gaps[0], gaps[1]


def _chained(boxes: np.ndarray) -> np.ndarray:
    """Link each mark to the nearest one level with it on either side, so that a line may slope."""
    across, down = _gaps(boxes)
    heights, middles = boxes[:, 3] - boxes[:, 1], boxes[:, 0] + boxes[:, 2]
    level = -down > 0.35 * np.minimum(heights, heights[:, None])
    np.fill_diagonal(level, False)
    links = level & (across < 0)
    for side in (middles < middles[:, None], middles > middles[:, None]):
        fits = level & side & (heights > 0.5 * heights[:, None])
        nearest = np.where(fits, across, np.inf).argmin(1)
        links[np.arange(len(boxes)), nearest] |= fits.any(1)
    return connected_components(links, directed=False)[1]


def _with_fragments(boxes: np.ndarray, line_of: np.ndarray, mass: np.ndarray) -> np.ndarray:
    """A low line beside a tall one is a loose stroke of it, like a 5's bar; or else dirt, -1."""
    across, down = _gaps(boxes)
    widths, heights = (boxes[:, 2:] - boxes[:, :2]).T
    tallest = np.zeros(line_of.max() + 1)
    np.maximum.at(tallest, line_of, heights)
    height = tallest[line_of]
    distance = np.hypot(across.clip(0), down.clip(0))
    owns = (height[:, None] < 0.45 * height) & (distance < 0.35 * height)
    beneath = (widths > 5 * heights)[:, None] & (boxes[:, 1, None] > boxes[:, 3] + 0.1 * height)
    owns &= ~beneath & (widths[:, None] < 1.3 * height)  # such strokes underline
    owner = np.where(owns, distance, np.inf).argmin(1)
    weight = np.bincount(line_of, mass)[line_of]
    dirt = (height < 0.3 * height.max()) & ((weight < 0.3 * mass.max()) | (widths > 4 * heights))
    dirt |= (widths > 6 * heights) & (height < 0.6 * height.max())
    alone = np.where(dirt, -1, line_of)
    return np.where(owns.any(1), alone[owner], alone)


def _character_height(ink: np.ndarray) -> float:
    """The usual span of the ink, in windows about as wide as the line is high."""
    inked = ink > 0
    columns = inked.any(0)
    tops = np.where(columns, inked.argmax(0), len(ink))
    bottoms = np.where(columns, len(ink) - inked[::-1].argmax(0), 0)
    height = float(len(ink))
    for _ in range(2):  # the first window is too wide if the line slopes
        window = max(1, round(height))
        spans = ndimage.maximum_filter1d(bottoms, window) - ndimage.minimum_filter1d(tops, window)
        height = float(np.median(spans[columns]))
    return height
