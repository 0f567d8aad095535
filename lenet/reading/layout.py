"""Where the writing is: all over a field, or in lines on a page.

A point of the picture is the complex number column + row·i, so dividing by `turn` levels it.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from PIL import Image
from scipy import ndimage
from scipy.sparse.csgraph import connected_components

from lenet.pictures.ink import Ink
from lenet.pictures.margins import at_a_black_edge
from lenet.pictures.marks import EIGHT_WAYS, Box
from lenet.pictures.paper import grey_of

MOST_MARKS = 2000  # with more, the picture is a texture or a scene, not writing
MOST_TILT, MOST_SLOPE = 35, 8  # degrees: of a page, and of a line against its page
SMALLEST = 6  # pixels in the height of a character
CUT = 0.35  # of a line's height; a scrap at the edge that is lower belongs to the next field
VOTERS = 100  # the tallest marks, which settle the tilt


@dataclass(frozen=True)
class Region:
    """The ink of one line."""

    points: np.ndarray  # the middles of its pixels, in the picture
    turn: complex  # the direction of writing, of length 1

    @cached_property
    def level_box(self) -> Box:
        return box_round(self.points / self.turn)

    @property
    def height(self) -> int:
        return self.level_box[3] - self.level_box[1]

    @property
    def width(self) -> int:
        return self.level_box[2] - self.level_box[0]

    def holds(self, mark: "Region") -> bool:
        """Whether the mark lies within this line, other than as a character in a gap of it."""
        (left, top, right, bottom), middle = self.level_box, (mark.points / self.turn).mean()
        if not (left < middle.real < right and top < middle.imag < bottom):
            return False
        nearest = abs((self.points / self.turn).real - middle.real).min()
        return mark.height < 0.6 * self.height or nearest < mark.width / 4

    def is_an_edge_of(self, picture: Image.Image) -> bool:
        """A lone stroke that is finer than a 1 and at the side, or is at a scan's black edge."""
        if self.height < 3 * self.width:
            return False
        column = min(int(self.points.real.mean()), picture.width - 1)
        is_fine = self.height > 15 * self.width and abs(column / picture.width - 0.5) > 0.3
        return is_fine or bool(at_a_black_edge(grey_of(picture))[column])


def box_round(points: np.ndarray) -> Box:
    x, y = np.floor(points.real), np.floor(points.imag)
    return int(x.min()), int(y.min()), int(x.max()) + 1, int(y.max()) + 1


def bands_of(picture: Image.Image) -> tuple[float, bool]:
    """A quick look for bands of rows with writing in them.

    Returns the share of the height that the band takes (0 unless there is just one), and whether
    there may be another that is fainter, smaller or cut off.

    This is far quicker than finding the ink. Writing changes along a row, and a rule does not.
    """
    rows = min(picture.height, 64)
    size = max(3, min(1024, picture.width * rows // picture.height)), rows
    grey = np.asarray(picture.convert("L").resize(size, reducing_gap=2), np.float32)
    change = abs(grey[:, 2:] - grey[:, :-2])
    edges = np.sort(ndimage.maximum_filter1d(change, 3), axis=0)[rows // 8]  # upright frame lines
    change = (change - edges).max(1)

    def bands(level: float, inside: float, at_edge: float) -> np.ndarray:
        """The heights of the runs of rows that change by more than `level`.

        A run must reach the share `inside` of the tallest, or `at_edge` if it touches an edge.
        """
        starts, stops = np.flatnonzero(np.diff(np.r_[0, change > level, 0])).reshape(-1, 2).T
        heights, share = stops - starts, np.where((starts > 0) & (stops < rows), inside, at_edge)
        return heights[heights > share * heights.max(initial=0)]

    plain = bands(max(0.25 * change.max(), 2), 0.3, 0.7)
    faint = bands(max(10, 3 * np.quantile(change, 0.15)), 0.15, CUT) * picture.height / rows
    return plain[0] / rows if len(plain) == 1 else 0, bool((faint > SMALLEST).sum() > 1)


def lines_of(ink: Ink) -> list[Region]:
    """From top to bottom. Empty if the ink is not laid out as writing."""
    labels, count = ndimage.label(ink.cover > 0, EIGHT_WAYS)
    if count > MOST_MARKS:
        return []
    marks = points_of(labels, complex(ink.left, ink.top), ink.scale)
    turn = _tilt(np.array([box_round(mark) for mark in marks]))
    boxes, mass = np.array([box_round(mark / turn) for mark in marks]), np.array([*map(len, marks)])
    lines = grouped(marks, _with_fragments(boxes, chained(boxes), mass))
    lines.sort(key=lambda line: (line / turn).imag.mean())
    return [Region(line, _straightest(line, turn)) for line in lines]


def points_of(labels: np.ndarray, corner: complex, scale: int) -> list[np.ndarray]:
    """The middles of each mark's pixels, in the picture."""
    places = ndimage.value_indices(labels.astype(np.int32), ignore_value=0).values()
    return [corner + scale * (columns + 0.5 + 1j * (rows + 0.5)) for rows, columns in places]


def grouped(marks: list[np.ndarray], line_of: np.ndarray) -> list[np.ndarray]:
    """The points of each line. The marks of line -1 are left out."""
    numbers = np.unique(line_of[line_of >= 0])
    return [np.concatenate([marks[n] for n in np.flatnonzero(line_of == k)]) for k in numbers]


def _tilt(boxes: np.ndarray) -> complex:
    """The direction along which the marks' middles line up best, if it is plainly the best."""
    heights = boxes[:, 3] - boxes[:, 1]
    large = np.argsort(-heights)[: min(VOTERS, (heights > 0.5 * heights.max()).sum())]
    if len(large) < 3:
        return 1
    middles = (boxes[large, :2] + boxes[large, 2:]) @ [0.5, 0.5j]
    first, second = np.triu_indices(len(large), 1)
    turns = np.exp(1j * np.radians(np.arange(-MOST_TILT, MOST_TILT + 1)))
    off = ((middles[first] - middles[second]) / turns[:, None]).imag
    votes = np.exp(-((off / (0.3 * np.median(heights[large]))) ** 2)).sum(1)
    plain = votes.max() > max(0.7 * len(large), 1.4 * votes[MOST_TILT])
    return complex(turns[votes.argmax()]) if plain else 1


def _straightest(points: np.ndarray, turn: complex) -> complex:
    """A line may slope against the page. It is turned further where that makes it clearly lower."""
    turns = turn * np.exp(1j * np.radians(np.arange(-MOST_SLOPE, MOST_SLOPE + 1)))
    some = points[:: 1 + len(points) // 2000]
    heights = np.ptp((some / turns[:, None]).imag, axis=1)
    is_lower = heights.min() < 0.85 * heights[MOST_SLOPE]  # which is the height as it lies
    return complex(turns[heights.argmin()]) if is_lower else turn


def _gaps(boxes: np.ndarray) -> np.ndarray:
    """The horizontal and the vertical gap between every two boxes; negative where they overlap."""
    starts, stops = boxes.T.astype(np.int32).reshape(2, 2, -1)
    return np.maximum(starts[:, None], starts[..., None]) - np.minimum(
        stops[:, None], stops[..., None]
    )


def chained(boxes: np.ndarray) -> np.ndarray:
    """Link each mark to the nearest one level with it on either side, so that a line may bend."""
    across, down = _gaps(boxes)
    heights, middles = boxes[:, 3] - boxes[:, 1], boxes[:, 0] + boxes[:, 2]
    shorter = np.minimum(heights, heights[:, None])
    level = -down > 0.35 * shorter
    np.fill_diagonal(level, False)
    # An upright bar that nearly meets another mark is part of it, like a display's segment.
    bar = 2.5 * (boxes[:, 2] - boxes[:, 0]) < heights
    meets = (bar | bar[:, None]) & (down < 0.3 * shorter)
    links = (level | meets) & (across < 0)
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
