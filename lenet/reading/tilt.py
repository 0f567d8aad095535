"""Levelling writing that runs uphill or downhill, as it does in a photo taken askew."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from lenet.pictures.marks import EIGHT_WAYS, Box

LEAST, MOST = 6, 35  # degrees; the network copes with less by itself
VOTERS = 100  # the largest marks


@dataclass(frozen=True)
class View:
    cover: np.ndarray  # the ink, turned anticlockwise about its middle
    degrees: float
    original: tuple[int, ...]  # its shape before

    def in_ink(self, box: Box) -> Box:
        """The box in the original round the ink that this box holds."""
        left, top, right, bottom = box
        rows, columns = np.nonzero(self.cover[top:bottom, left:right])
        if not self.degrees or not len(rows):
            return box
        points = columns + left + 1j * (rows + top) - _middle(self.cover.shape)
        points = points * np.exp(1j * np.radians(self.degrees)) + _middle(self.original)
        x = points.real.round().clip(0, self.original[1] - 1)
        y = points.imag.round().clip(0, self.original[0] - 1)
        return int(x.min()), int(y.min()), int(x.max()) + 1, int(y.max()) + 1


def views_of(cover: np.ndarray) -> Iterator[View]:
    """The ink with its lines made level, if they are not, and then as it is."""
    degrees = _tilt(cover)
    if abs(degrees) >= LEAST:
        level = ndimage.rotate(np.pad(cover, 1), degrees, order=1)
        yield View(level * (level > 0.1), degrees, cover.shape)
    yield View(cover, 0, cover.shape)


def _tilt(cover: np.ndarray) -> float:
    """The slope along which the middles of the marks line up best, if it is plainly the best."""
    boxes = ndimage.find_objects(ndimage.label(cover > 0, EIGHT_WAYS)[0])
    spans = np.array([(y.start, y.stop, x.start, x.stop) for y, x in boxes])
    heights = spans[:, 1] - spans[:, 0]
    large = np.argsort(-heights)[: min(VOTERS, (heights > 0.5 * heights.max()).sum())]
    if len(large) < 3:
        return 0
    y, x = spans[large, :2].mean(1), spans[large, 2:].mean(1)
    degrees = np.arange(-MOST, MOST + 1)
    first, second = np.triu_indices(len(large), 1)
    angles = np.radians(degrees)[:, None]
    off = (y[first] - y[second]) * np.cos(angles) - (x[first] - x[second]) * np.sin(angles)
    votes = np.exp(-((off / (0.3 * np.median(heights[large]))) ** 2)).sum(1)
    plain = votes.max() > max(0.7 * len(large), 1.4 * votes[MOST])
    return float(degrees[votes.argmax()]) if plain else 0


def _middle(shape: tuple[int, ...]) -> complex:
    return complex(shape[1] - 1, shape[0] - 1) / 2
