"""Making strokes look like MNIST's: the same size, the same weight of pen, centred by mass."""

import numpy as np
from PIL import Image
from scipy import ndimage

from lenet.pictures.ink import find_ink
from lenet.pictures.marks import cropped, stroke_width
from lenet.pictures.paper import resized

SIDE = 28
FINE = 60  # the size at which the pen is changed
# Widths of stroke over the character's size. 98% of MNIST's are above the first.
THINNEST, USUAL = 0.085, 0.115


def character(picture: Image.Image, extent: float = 20 / 28) -> np.ndarray | None:
    """All the ink of a picture in mode L or RGB as one character, uint8 (28, 28), or else None."""
    ink = find_ink(picture)
    return None if ink is None else normalised(ink.cover, extent)


def normalised(cover: np.ndarray, extent: float) -> np.ndarray:
    """Ink from 0 to 1, of any size → uint8 (28, 28), of whose side it spans `extent`."""
    cover = cropped(cover)
    if not cover.any():
        return np.zeros((SIDE, SIDE), np.uint8)
    width = stroke_width(cover) / max(cover.shape)
    if width < THINNEST:
        cover = _thickened(cover, width)
    scale = max(1, round(extent * SIDE)) / max(cover.shape)
    small = resized(
        cover, len(cover) * scale, cover.shape[1] * scale, "BOX" if scale < 0.5 else "BICUBIC"
    )
    small = small.clip(0, 1)
    small /= max(small.max(), 1e-6)
    top, left = (_offset(small.sum(axis)) for axis in (1, 0))
    plane = np.zeros((SIDE, SIDE), np.uint8)
    plane[top : top + len(small), left : left + small.shape[1]] = (255 * small).round()
    return plane


def _thickened(cover: np.ndarray, width: float) -> np.ndarray:
    scale = FINE / max(cover.shape)
    fine = resized(cover, len(cover) * scale, cover.shape[1] * scale)
    strokes = fine > 0.4 * min(1, width * FINE, fine.max())  # a hairline is faint once shrunk
    reach = max(0, USUAL * FINE - stroke_width(strokes)) / (2 - 2 * USUAL)
    distance = ndimage.distance_transform_edt(~np.pad(strokes, int(reach) + 1))
    thick = (reach + 1 - distance).clip(0, 1)
    return cropped(thick)


def _offset(mass: np.ndarray) -> int:
    """Where to begin so that the centre of mass is MNIST's, as far as the plane has room."""
    centre = mass @ np.arange(len(mass)) / max(mass.sum(), 1e-6)
    return min(max(0, round(SIDE / 2 - centre)), SIDE - len(mass))
