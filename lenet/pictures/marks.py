"""Measuring marks: connected patches of ink."""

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


def strongest(labels: np.ndarray, count: int, dark: np.ndarray) -> np.ndarray:
    """The greatest value under each label, and 0 for the background."""
    peaks, inked = np.zeros(count + 1, np.float32), labels > 0
    np.maximum.at(peaks, labels[inked], dark[inked])
    return peaks


def size_of(box: tuple[slice, slice]) -> int:
    return max(side.stop - side.start for side in box)


def thickness(mask: np.ndarray) -> float:
    """The width of a straight bar whose pixels have the same covariance as the mask's."""
    spread = np.cov(np.nonzero(mask), bias=True) + np.eye(2) / 12  # 1/12 is a pixel's variance
    return float(np.sqrt(12 * np.linalg.eigvalsh(spread)[0]))


class Mark:
    """Some pixels of a picture, by their rows and columns."""

    def __init__(self, rows: np.ndarray, columns: np.ndarray) -> None:
        self.rows, self.columns = rows, columns
        self.top, self.bottom = int(rows.min()), int(rows.max()) + 1
        self.left, self.right = int(columns.min()), int(columns.max()) + 1
        self.height, self.width = self.bottom - self.top, self.right - self.left
        self.box = np.s_[self.top : self.bottom, self.left : self.right]
        self.mask = np.zeros((self.height, self.width), bool)  # within the box
        self.mask[rows - self.top, columns - self.left] = True
