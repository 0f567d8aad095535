"""A crop that holds one line of writing → the strip that a swept network reads.

Only the light, the contrast and the size are evened out. Frames, rules and patterned paper stay
in the strip, and the network learns to pass over them.
"""

import numpy as np
from PIL import Image
from scipy import ndimage

from lenet.pictures.paper import ink_is_light

HEIGHT = 32
MIN_WIDTH, MAX_WIDTH = 16, 2048  # a longer line is squeezed, and a shorter one padded
MAX_ZOOM = 6  # the strip shows at least a sixth of the crop's height
FAINTEST = 0.08  # ink that darkens the paper less than this is not brought up to white


def strip_of(picture: Image.Image, dark_ink: bool = False) -> np.ndarray:
    """uint8 (32, width), light ink on black, whichever way round the picture has them.

    `dark_ink` saves the time that it takes to find that out.
    """
    grey = picture.convert("L")
    shrink = max(grey.height / (HEIGHT * MAX_ZOOM), grey.width / (2 * MAX_WIDTH))
    if shrink > 1:
        size = max(1, round(grey.width / shrink)), max(1, round(grey.height / shrink))
        grey = grey.resize(size, Image.Resampling.BILINEAR, reducing_gap=2)
    ink = ink_of(grey, max(3, grey.height // 2) | 1, dark_ink)
    top, bottom = _band(ink)
    width = min(MAX_WIDTH, max(1, round(grey.width * HEIGHT / (bottom - top))))
    box = 0, top, grey.width, bottom
    ink = np.asarray(Image.fromarray(ink).resize((width, HEIGHT), Image.Resampling.BILINEAR, box))
    strip = np.zeros((HEIGHT, max(MIN_WIDTH, width)), np.uint8)
    strip[:, :width] = 255 * _stretched(ink)
    return strip


def ink_of(picture: Image.Image, window: int, dark_ink: bool = False) -> np.ndarray:
    """By what fraction each pixel is darker than the paper. `window` is broader than any stroke."""
    grey = np.asarray(picture)
    if not dark_ink and ink_is_light(grey / np.float32(255)):
        grey = 255 - grey
    paper = ndimage.grey_closing(grey, window)  # which follows the edge of a shadow
    return (paper - grey) / np.maximum(paper, 48, dtype=np.float32)


def _band(ink: np.ndarray) -> tuple[float, float]:
    """The top and bottom of the writing, with a margin.

    Writing changes from column to column. A rule does not, and an upright edge does so equally in
    every row, which is taken off.
    """
    rows, columns = ink.shape
    change = np.abs(np.diff(np.maximum(_stretched(ink), 0.25), axis=1))
    inward = np.minimum(np.arange(1, columns), np.arange(columns - 1, 0, -1))
    sides = min(max((columns - rows) / 3, 1), rows / 3)  # where a field has its frame
    activity = change @ np.minimum(inward / sides, 1) ** 2
    activity = np.sqrt(np.maximum(activity - 0.6 * _quantile(activity, 0.15), 0))
    # The run of rows with the greatest total above a threshold.
    total = np.concatenate([[0], (activity - 0.38 * _quantile(activity, 0.95)).cumsum()])
    last = int((total - np.minimum.accumulate(total)).argmax()) or rows
    first = int(total[:last].argmin())
    reach = max(0.7 * (last - first), rows / MAX_ZOOM / 2, HEIGHT / 3.5)
    return max(0, (first + last) / 2 - reach), min(rows, (first + last) / 2 + reach)


def _stretched(ink: np.ndarray) -> np.ndarray:
    """From 0 for paper to 1 for the strokes, even beside a frame or an edge that is darker."""
    ink = ink - _quantile(ink, 0.4)
    writing = ink - np.maximum(ink.min(0), ink.min(1, keepdims=True)).clip(0)
    peaks = writing.max(0)
    level = max(_quantile(peaks, 0.9), 0.75 * peaks.max(), 0.4 * ink.max(), FAINTEST)
    return (ink / level).clip(0, 1)


def _quantile(values: np.ndarray, share: float) -> float:
    """np.quantile without interpolation, which on so few values takes most of its time."""
    place = int(share * values.size)
    return float(np.partition(values, place, axis=None)[place])
