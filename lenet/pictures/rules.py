"""Erasing the lines of ruled and squared paper, but not the strokes that cross them."""

import numpy as np
from scipy import ndimage

TILT = 0.3  # the steepest slope of a rule
MOST_RULES = 200
COLUMNS = 128  # the columns that vote for lines

Line = tuple[float, float]  # its row at the middle column, and its slope


def without_rules(dark: np.ndarray, faint: float) -> np.ndarray:
    """`dark` is 0 on paper, and anything above `faint` is more than noise."""
    if max(dark.shape) < 100 or min(dark.shape) < 16 or len(dark) > 5 * dark.shape[1]:
        return dark
    thickest = max(4, max(dark.shape) // 90)
    across, down = _lines(dark, faint, thickest), _lines(dark.T, faint, thickest)
    height, width = dark.shape
    # A few may be the strokes of a tightly cropped 1 or 7, and a cropped line may have many 1s.
    if len(across) + len(down) < 3 or (not across and width > 2 * height):
        peak = dark.max()
        across = [a for a in across if width > 1.5 * height or _level(dark, a) < 0.7 * peak]
        down = [d for d in down if _level(dark.T, d) < 0.7 * peak]
    if not across and not down:
        return dark
    ruled = np.zeros_like(dark)
    for line in across:
        _paint(ruled, dark, line, thickest)
    crossing = np.zeros_like(dark)
    for line in down:
        _paint(crossing.T, dark.T, line, thickest)
    erased = dark < 1.25 * (ruled + crossing) + faint * (ruled + crossing > 0)
    erased &= ruled + crossing > 0
    rest = np.where(erased, 0, dark)
    # A stroke no darker than the rule has lost a slice: put back what joins its two ends.
    gap = 2 * int(np.ceil(erased.sum() / (len(across) * width + len(down) * height) / 2)) + 3
    return np.maximum(rest, np.minimum(dark, _bridges(rest, gap)))


def _lines(dark: np.ndarray, faint: float, thickest: int) -> list[Line]:
    """A Hough transform of the thin ridges, for lines that run nearly from side to side."""
    height, width = dark.shape
    columns = np.linspace(0, width - 1, min(width, COLUMNS)).astype(int)
    some = dark[:, columns]
    ridge = some - ndimage.grey_opening(some, (thickest + 1, 1), mode="constant") > faint
    rows, which = np.nonzero(ridge & (some >= ndimage.maximum_filter1d(some, 5, axis=0)))
    if len(rows) < len(columns) / 2:
        return []
    x, band = columns - width / 2, max(1.0, width / 400)
    slopes = np.arange(-TILT, TILT, 2 * band / width)
    margin = TILT * width / 2 + 2 * band
    cells = int((height + 2 * margin) / band) + 1
    votes = np.zeros((len(slopes), cells))
    for i, slope in enumerate(slopes):
        hit = np.zeros((cells, len(columns)), bool)
        hit[((rows - slope * x[which] + margin) / band).astype(int), which] = True
        votes[i, 1:-1] = (hit[:-2] | hit[1:-1] | hit[2:]).sum(1)
    middles = (np.arange(cells) + 0.5) * band - margin
    ends = (np.array([0, height])[:, None, None] - middles) / (slopes[:, None] + 1e-9)
    chord = np.ptp(ends.clip(-width / 2, width / 2), axis=0) / width  # the share in the picture
    score = votes / len(columns) / np.maximum(chord, 0.2)
    lines: list[Line] = []
    while len(lines) < MOST_RULES:
        if len(lines) < 2:
            plausible = (score > 0.85) & (chord > 0.8)
        else:  # the paper is ruled, so trust a line that writing hides or that cuts a corner
            plausible = (score > 0.6) & (abs(slopes - lines[0][1]) < 0.08)[:, None]
        if not plausible.any():
            break
        i, cell = np.unravel_index((votes * plausible).argmax(), score.shape)
        lines.append((float(middles[cell]), float(slopes[i])))
        apart = abs(middles - middles[cell]) - abs(slopes[:, None] - slopes[i]) * width / 2
        score[apart < thickest] = 0  # rules do not cross each other
    return lines


def _band(dark: np.ndarray, line: Line, reach: int) -> tuple[np.ndarray, np.ndarray]:
    """The rows and columns of the pixels within `reach` of a line, each (2·reach + 1, length)."""
    height, width = dark.shape
    rows = np.round(line[0] + line[1] * (np.arange(width) - width / 2)).astype(int)
    (columns,) = np.nonzero((rows >= -2) & (rows < height + 2))
    rows = (rows[columns] + np.arange(-reach, reach + 1)[:, None]).clip(0, height - 1)
    return rows, np.broadcast_to(columns, rows.shape)


def _level(dark: np.ndarray, line: Line) -> float:
    return float(np.median(dark[_band(dark, line, 2)].max(0)))


def _paint(ruled: np.ndarray, dark: np.ndarray, line: Line, thickest: int) -> None:
    """Enter how dark the rule alone is. A running median follows a rule that bends or fades."""
    band = _band(dark, line, thickest // 2 + 3)
    values = dark[band]
    step = max(1, values.shape[1] // 64)
    profile = ndimage.median_filter(values[:, ::step], (1, 21)).repeat(step, 1)
    level = np.percentile(values.max(0), 40)
    near = ndimage.maximum_filter(profile[:, : values.shape[1]], (3, 4 * step + 1)) > 0.3 * level
    ruled[band] = np.maximum(ruled[band], near * level)


def _bridges(rest: np.ndarray, gap: int) -> np.ndarray:
    """Ink wherever there is ink on both sides within `gap`, upright, level or aslant."""
    padded, (height, width) = np.pad(rest, gap), rest.shape

    def ray(down: int, right: int) -> np.ndarray:
        starts = ((gap + i * down, gap + i * right) for i in range(1, gap))
        return np.maximum.reduce([padded[y : y + height, x : x + width] for y, x in starts])

    ways = (1, 0), (0, 1), (1, 1), (1, -1)
    return np.maximum.reduce([np.minimum(ray(y, x), ray(-y, -x)) for y, x in ways])
