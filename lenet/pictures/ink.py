"""Finding the strokes in a picture."""

import math
from dataclasses import dataclass

import numpy as np
from PIL import Image
from scipy import ndimage

from lenet.pictures.paper import darkness, flat_level, grey_of, ink_is_light, sheet_of, thumbnail
from lenet.pictures.rules import without_rules

WORKING_PIXELS = 1_400_000  # a larger picture is shrunk to this, and looked at again in detail
FAINTEST = 0.07  # the least contrast that can be ink
EIGHT_WAYS = np.ones((3, 3), bool)

Box = tuple[int, int, int, int]  # left, top, right and bottom, as in Pillow


@dataclass(frozen=True)
class Ink:
    """The inked part of a picture."""

    cover: np.ndarray  # float32 (height, width): 0 on paper, 1 in the middle of a stroke
    left: int  # where `cover` begins in the picture
    top: int
    scale: int  # pixels of the picture along the side of one of its own

    def in_picture(self, box: Box) -> Box:
        left, top, right, bottom = (self.scale * edge for edge in box)
        return self.left + left, self.top + top, self.left + right, self.top + bottom


def find_ink(picture: Image.Image) -> Ink | None:
    """None for a blank page. `picture` comes from `open_picture`."""
    ink = _ink_within(picture, (0, 0, *picture.size))
    if ink and ink.scale > 1 and max(ink.cover.shape) < 120:  # small writing on a large page
        height, width = ink.cover.shape
        left, top, right, bottom = ink.in_picture((-60, -60, width + 60, height + 60))
        box = max(0, left), max(0, top), min(picture.width, right), min(picture.height, bottom)
        return _ink_within(picture, box) or ink
    return ink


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


def _ink_within(picture: Image.Image, box: Box) -> Ink | None:
    left, top, right, bottom = box
    scale = math.ceil(math.sqrt((right - left) * (bottom - top) / WORKING_PIXELS))
    grey = grey_of(picture.reduce(scale, box))
    if np.ptp(grey) < FAINTEST / 2:
        return None
    sheet = sheet_of(grey)
    if sheet is not None:
        rows, columns = bounds(sheet)
        grey, sheet = grey[rows, columns], sheet[rows, columns]
        left, top = left + scale * columns.start, top + scale * rows.start
    dark = _contrast(grey, sheet)
    cover = _cover(dark, np.ones(grey.shape, bool) if sheet is None else sheet)
    if not cover.any():
        return None
    rows, columns = bounds(cover > 0)
    return Ink(cover[rows, columns], left + scale * columns.start, top + scale * rows.start, scale)


def _contrast(grey: np.ndarray, sheet: np.ndarray | None) -> np.ndarray:
    """0 on paper, lit or shaded, ruled or plain, and up to 1 on ink of either polarity."""
    level = flat_level(grey) if sheet is None else None
    if level is not None:
        light = ((grey - level) ** 3).sum() > 0
        dark = (grey - level if light else level - grey).clip(0)
        return without_rules(dark, _faint(dark))
    if sheet is None and ink_is_light(grey):
        grey = 1 - grey
    if _noise(grey) > 0.015 and min(grey.shape) > 64:
        grey = ndimage.gaussian_filter(grey, 0.8)

    def measure(window: float) -> np.ndarray:
        dark = darkness(grey, max(3, round(window))) * (1 if sheet is None else sheet)
        return without_rules(dark, _faint(dark))

    # A window must be wider than the strokes, but the wider it is the more shadows it lets in.
    widest = max(min(grey.shape) / 2, min(max(grey.shape) / 12, min(grey.shape)))
    dark = measure(widest)
    window = max(_window_for_strokes(dark), max(grey.shape) / 30)
    return measure(window) if window < widest else dark


def _window_for_strokes(dark: np.ndarray) -> float:
    """Well above the width of the marks that have most of the sharp edges. Shadows have few."""
    small = thumbnail((dark - _faint(dark)).clip(0), 500)

    def sharpness(values: np.ndarray) -> float:
        return sum(float((abs(np.diff(values, axis=axis)) ** 3).sum()) for axis in (0, 1))

    width, whole = 3, sharpness(small)
    while width < max(small.shape):
        broad = ndimage.grey_opening(small, width, mode="constant")
        if sharpness(small - broad) >= 0.7 * whole:
            break
        width = round(1.5 * width)
    return 3 * width * max(dark.shape) / max(small.shape)


def _noise(values: np.ndarray) -> float:
    """The standard deviation of the grain, from the differences between nearby pixels."""
    if min(values.shape) < 8:
        return 0.0
    return float(np.median(abs(values[::3, 3:] - values[::3, :-3])))


def _faint(dark: np.ndarray) -> float:
    return max(FAINTEST / 2, 2.5 * _noise(dark))


def _peak(dark: np.ndarray) -> float:
    """The contrast in the middle of a good stroke."""
    top = float(ndimage.uniform_filter(dark, 2).max())
    return float(np.percentile(dark[dark >= 0.5 * top], 85))


def _cover(dark: np.ndarray, page: np.ndarray) -> np.ndarray:
    """Keep what is clearly ink and the fainter ink that hangs on to it, each at full strength."""
    floor = max(FAINTEST, 6 * _noise(dark))
    dark = _without_intruders(dark, page, floor)
    if dark.max() <= floor:
        return np.zeros_like(dark)
    peak = _peak(dark)
    labels, count = ndimage.label(dark > max(0.6 * floor, 0.28 * peak), EIGHT_WAYS)
    inked = labels > 0
    strongest = np.zeros(count + 1, np.float32)
    np.maximum.at(strongest, labels[inked], dark[inked])
    kept = strongest > max(floor, 0.42 * peak)
    sizes = np.array([0, *(_size(box) for box in ndimage.find_objects(labels))]) * kept
    if sizes.max() < min(8, max(dark.shape) / 3):
        return np.zeros_like(dark)
    kept &= ~_specks(labels, sizes)
    full = np.minimum(strongest, peak) * kept
    rows, columns = bounds(kept[labels])
    box = np.s_[
        max(0, rows.start - 1) : rows.stop + 1, max(0, columns.start - 1) : columns.stop + 1
    ]
    nearby = ndimage.maximum_filter(full[labels[box]], 3)  # takes in the strokes' soft edges
    cover = np.zeros_like(dark)
    cover[box] = np.divide(dark[box], nearby, out=cover[box], where=nearby > 0).clip(0, 1)
    return cover


def _size(box: tuple[slice, slice]) -> int:
    return max(side.stop - side.start for side in box)


def _specks(labels: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Which marks are small, and not part of a larger one as the dashes of a dry pen are."""
    largest = sizes.max()
    marks = sizes[labels] > 0
    groups, count = ndimage.label(ndimage.maximum_filter(marks, 1 + 2 * round(largest / 16)))
    mass = np.bincount(groups[marks], minlength=count + 1)
    spans = np.array([0, *(_size(box) for box in ndimage.find_objects(groups))]) - largest / 8
    small = (
        (spans < 0.2 * largest) & (mass < 0.1 * mass.max()) & (spans < 0.04 * max(labels.shape) + 4)
    )
    specks = np.zeros(len(sizes), bool)
    specks[labels[marks]] = small[groups[marks]]
    return specks


def _without_intruders(dark: np.ndarray, page: np.ndarray, floor: float) -> np.ndarray:
    """Remove what reaches in from outside, such as a desk's edge, a frame or a finger.

    Writing may touch the edge too, but it does not cling to it.
    """
    if dark.max() <= floor or max(dark.shape) <= 64:
        return dark
    labels, count = ndimage.label(dark > max(0.6 * floor, 0.2 * _peak(dark)), EIGHT_WAYS)
    depth = max(2, min(dark.shape) // 60)
    edge = ~ndimage.minimum_filter(page, 2 * depth + 1, mode="constant")
    middle = ndimage.minimum_filter(page, 2 * (min(dark.shape) // 5) + 1, mode="constant")
    area, at_edge, in_middle = (
        np.bincount(some, minlength=count + 1)
        for some in (labels.ravel(), labels[edge], labels[middle])
    )
    intruder = (at_edge > 0) & ((in_middle < 0.05 * area) | (at_edge > 0.35 * area))
    for label in np.flatnonzero(~intruder & (at_edge > 0) & (area > 0.03 * dark.size)):
        mark = labels == label  # the shadow of an arm is broad, and paler than bold ink
        intruder[label] = dark[mark].max() < 0.6 and stroke_width(mark) > max(dark.shape) / 10
    intruder[0] = False
    if not intruder.any():
        return dark
    return np.where(ndimage.maximum_filter(intruder[labels], 3), 0, dark)
