"""Measuring marks: connected patches of ink."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

EIGHT_WAYS = np.ones((3, 3), bool)

Box = tuple[int, int, int, int]  # left, top, right and bottom, as in Pillow


def stroke_width(cover: np.ndarray) -> float:
    """A stroke's area is its length times its width, and its outline is twice its length."""
    padded = np.zeros((len(cover) + 2, cover.shape[1] + 2), np.float32)
    padded[1:-1, 1:-1] = cover
    down, right = padded[1:] - padded[:-1], padded[:, 1:] - padded[:, :-1]
    outline = np.hypot(down[:, 1:] + down[:, :-1], right[1:] + right[:-1]).sum() / 2
    return float(2 * cover.sum() / outline)


def bounds(mask: np.ndarray) -> tuple[slice, slice]:
    rows, columns = np.flatnonzero(mask.any(1)), np.flatnonzero(mask.any(0))
    return slice(int(rows[0]), int(rows[-1]) + 1), slice(int(columns[0]), int(columns[-1]) + 1)


def cropped(cover: np.ndarray) -> np.ndarray:
    return cover[bounds(cover >= 0.2 * cover.max())]


def size_of(box: tuple[slice, slice]) -> int:
    return max(side.stop - side.start for side in box)


@dataclass(frozen=True)
class Shape:
    """The pixels of some ink, measured by their moments."""

    rows: np.ndarray
    columns: np.ndarray

    @staticmethod
    def of(mask: np.ndarray, place: tuple[slice, slice]) -> "Shape":
        rows, columns = np.nonzero(mask)
        return Shape(rows + place[0].start, columns + place[1].start)

    @property
    def box(self) -> Box:
        x, y = self.columns, self.rows
        return int(x.min()), int(y.min()), int(x.max()) + 1, int(y.max()) + 1

    @property
    def height(self) -> int:
        return int(np.ptp(self.rows)) + 1

    @cached_property
    def spread(self) -> np.ndarray:
        return np.cov(self.columns, self.rows, bias=True) + np.eye(2) / 12  # and a pixel's own

    @property
    def sides(self) -> np.ndarray:
        """The thickness and the length of a bar with the same spread."""
        return np.sqrt(12 * np.linalg.eigvalsh(self.spread))

    @property
    def angle(self) -> float:
        """Of that bar, in radians clockwise from level."""
        (across, both), (_, down) = self.spread
        return float(np.arctan2(2 * both, across - down) / 2)

    @property
    def slant(self) -> float:
        """Columns to the right for each row up."""
        return float(-self.spread[0, 1] / self.spread[1, 1])
