"""A page's margin: a scan's black edge, the edges of the pages beneath, and ruled borders.

Beside a small number they are the darkest and largest marks, which would make the number a speck.
"""

import numpy as np
from scipy import ndimage

from lenet.pictures.marks import EIGHT_WAYS

SLIVER = 5  # a mark that is so many times taller than wide may be part of an edge


def without_margins(dark: np.ndarray, grey: np.ndarray, floor: float) -> np.ndarray:
    """Erase the straight lines that dwarf the writing. Anything above `floor` is a mark."""
    rows, columns = dark.shape
    if min(rows, columns) < 100:
        return dark
    marks = dark > floor
    bars, at_edge = _bars(marks, rows // 5), at_a_black_edge(grey)
    middle = (bars & ~at_edge)[:, 3 * columns // 10 : -3 * columns // 10]
    if middle.mean() > 0.4 or 0 < middle.any(1).mean() < 0.95:
        return dark  # a dark panel, or the strokes of large characters: a rule would run through
    _, heights, widths = _measured(marks & ~bars & ~_bars(marks.T, columns // 2).T)
    written = (heights < SLIVER * widths) & (widths < 2 * SLIVER * heights)
    height = heights[written].max(initial=0)
    if height < 8:  # nothing is written, unless it is a plain 1
        return np.where(at_edge, 0, dark)
    if height >= rows / 4 or (bars.any() and bars.any(1).sum() < 4 * height):
        return dark
    straight = _bars(marks, 5 * height // 2) | _bars(marks.T, max(6 * height, columns // 2)).T

    # An edge that fades in and out leaves slivers. Only their position tells them from 1s.
    labels, heights, widths = _measured(marks & ~straight)
    slivers = heights >= SLIVER * widths
    writing = (~slivers & (heights > height / 2))[labels]
    near = ndimage.maximum_filter(writing, (1, 4 * height))
    near |= ndimage.maximum_filter(writing, (4 * height, 1))  # in a list
    inner = abs(np.arange(columns) / columns - 0.5) < 0.3
    near[:, inner & ~at_edge] = True
    slivers[labels[near]] = False
    return np.where(straight | ndimage.maximum_filter(slivers[labels], 3), 0, dark)


def at_a_black_edge(grey: np.ndarray) -> np.ndarray:
    """Which columns lie in one, or just inside it."""
    levels = np.median(grey[::8], axis=0)
    black = levels < 0.25 * np.median(levels)
    edges = np.minimum.accumulate(black) | np.minimum.accumulate(black[::-1])[::-1]
    return ndimage.maximum_filter1d(edges, max(1, len(edges) // 5))


def _bars(marks: np.ndarray, length: int) -> np.ndarray:
    """The upright runs of at least that length, and their fringes. A run may lean or waver."""
    widened = ndimage.maximum_filter1d(marks, 3 + 2 * (length // 60), axis=1)
    runs = ndimage.minimum_filter1d(widened, length, axis=0, mode="constant")
    return ndimage.maximum_filter(runs, (5 * length // 4, 3)) if runs.any() else runs


def _measured(marks: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The labels, and each label's height and width."""
    labels, _ = ndimage.label(marks, EIGHT_WAYS)
    sizes = [(y.stop - y.start, x.stop - x.start) for y, x in ndimage.find_objects(labels)]
    heights, widths = np.array([(0, 1), *sizes]).T
    return labels, heights, widths
