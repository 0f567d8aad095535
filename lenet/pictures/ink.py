"""Finding the strokes in a picture."""

import math
from dataclasses import dataclass, replace

import numpy as np
from PIL import Image
from scipy import ndimage

from lenet.pictures.clutter import intruders, specks, without_frames
from lenet.pictures.margins import without_margins
from lenet.pictures.marks import EIGHT_WAYS, Box, bounds, size_of, stroke_width, strongest
from lenet.pictures.paper import darkness, flat_level, grey_of, ink_is_light, sheet_of, thumbnail
from lenet.pictures.rules import without_rules

WORKING_PIXELS = 1_400_000  # a larger picture is shrunk to this, and looked at again in detail
FAINTEST = 0.07  # the least contrast that can be ink
PALEST = 0.2  # the least beside darker ink; paler marks may show through from the back


@dataclass(frozen=True)
class Ink:
    """The inked part of a picture."""

    cover: np.ndarray  # float32 (height, width): 0 on paper, 1 in the middle of a stroke
    left: int  # where `cover` begins in the picture
    top: int
    scale: int  # pixels of the picture along the side of one of its own
    page: np.ndarray  # the contrast all round, at that scale, with the specks still in it
    page_corner: tuple[int, int]  # where that begins in the picture: left and top
    page_size: tuple[int, int]  # of the whole picture
    overview: "Ink | None" = None  # of the whole picture, if this is a closer look at a part

    def everything(self) -> "Ink":
        """With all that stands out from the paper as its `cover`, whether that is ink or not."""
        whole = self.overview or self
        (left, top), page = whole.page_corner, whole.page
        return replace(whole, cover=page * (page > _floor(page)), left=left, top=top)

    def in_picture(self, box: Box) -> Box:
        left, top, right, bottom = (self.scale * edge for edge in box)
        return self.left + left, self.top + top, self.left + right, self.top + bottom


def find_ink(picture: Image.Image, margins: bool = False) -> Ink | None:
    """None for a blank page. `picture` comes from `open_picture`.

    `margins` says that it may be part of a page, with the page's edge in it.
    """
    ink = _ink_within(picture, (0, 0, *picture.size), margins)
    if ink and (panel := _panel(ink.cover)):
        return _ink_within(picture, ink.in_picture(panel), margins) or ink
    if ink and ink.scale > 1 and max(ink.cover.shape) < 120:  # small writing on a large page
        height, width = ink.cover.shape
        left, top, right, bottom = ink.in_picture((-60, -60, width + 60, height + 60))
        box = max(0, left), max(0, top), min(picture.width, right), min(picture.height, bottom)
        if closer := _ink_within(picture, box, margins):
            return replace(closer, overview=ink)
    return ink


def _panel(cover: np.ndarray) -> Box | None:
    """The inside of a solid rectangle, such as a plotted sample: the writing is its holes."""
    solid = cover > 0.5
    if not solid.any():
        return None
    full = [solid.sum(axis) > 0.9 * solid.sum(axis).max() for axis in (1, 0)]
    rows, columns = bounds(np.outer(*full))
    inside = solid[rows, columns]
    if inside.size < 0.5 * solid.size or min(inside.shape) < 48 or inside.mean() < 0.65:
        return None
    if min(side.mean() for side in (inside[2], inside[-3], inside[:, 2], inside[:, -3])) < 0.98:
        return None
    return columns.start + 2, rows.start + 2, columns.stop - 2, rows.stop - 2


def _ink_within(picture: Image.Image, box: Box, margins: bool) -> Ink | None:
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
    dark, page = _contrast(grey, sheet), np.ones(grey.shape, bool) if sheet is None else sheet
    if margins:
        dark = without_margins(dark, grey, 2 * _faint(dark))
    cover = _cover(dark, page)
    if sheet is None and cover.any() and flat_level(grey) is None:
        lost = _strokes_along_the_edge(grey, dark, cover)
        if lost.any():
            cover = _cover(dark := np.maximum(dark, lost), page)
    if not cover.any():
        return None
    rows, columns = bounds(cover > 0)
    corner = left + scale * columns.start, top + scale * rows.start
    return Ink(cover[rows, columns], *corner, scale, dark, (left, top), picture.size)


def _strokes_along_the_edge(grey: np.ndarray, dark: np.ndarray, cover: np.ndarray) -> np.ndarray:
    """The contrast of edge strokes that join the writing. Lost as shadows, they make a 7 a 1."""
    near, level = _round_writing_at_the_edge(cover), 0.3 * _peak(dark)
    writing = near & (cover > 0.5) & (dark > level)  # and not the fringe of a shadow
    if not writing.any():
        return np.zeros_like(dark)
    again = near * _contrast(grey, None, mirrored=True)
    strokes = ndimage.binary_propagation(writing, mask=again > level)
    return again * ndimage.maximum_filter(strokes, 3)


def _round_writing_at_the_edge(cover: np.ndarray) -> np.ndarray:
    """The mask of the room that marks within a stroke or two of the edge might take up."""
    near, reach = np.zeros(cover.shape, bool), round(2 * stroke_width(cover)) + 2
    if np.count_nonzero(cover[reach:-reach, reach:-reach]) < np.count_nonzero(cover):
        for box in ndimage.find_objects(ndimage.label(cover > 0, EIGHT_WAYS)[0]):
            sides = zip(box, cover.shape, strict=True)
            if any(min(side.start, end - side.stop) < reach for side, end in sides):
                room = round(0.7 * size_of(box))
                near[tuple(slice(max(0, s.start - room), s.stop + room) for s in box)] = True
    return near


def _contrast(grey: np.ndarray, sheet: np.ndarray | None, mirrored: bool = False) -> np.ndarray:
    """0 on paper, lit or shaded, ruled or plain, and up to 1 on ink of either polarity."""
    level = flat_level(grey) if sheet is None else None
    light = sheet is None and ink_is_light(grey)
    if level is not None:
        return _unprinted((grey - level if light else level - grey).clip(0))
    if light:
        grey = 1 - grey
    if _noise(grey) > 0.015 and min(grey.shape) > 64:
        grey = ndimage.gaussian_filter(grey, 0.8)

    def measure(window: float) -> np.ndarray:
        lack = darkness(grey, max(3, round(window)), mirrored)
        return _unprinted(lack if sheet is None else lack * sheet)

    # A window must be wider than the strokes, but the wider it is the more shadows it lets in.
    widest = max(min(grey.shape) / 2, min(max(grey.shape) / 12, min(grey.shape)))
    dark = measure(widest)
    window = max(_window_for_strokes(dark), max(grey.shape) / 30)
    return measure(window) if window < widest else dark


def _unprinted(dark: np.ndarray) -> np.ndarray:
    """Without what was on the paper before the writing."""
    faint = _faint(dark)
    return without_rules(without_frames(dark, faint), faint)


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
    if min(values.shape) <= 16:
        return 0.0
    grain = float(np.median(abs(values[::3, 3:] - values[::3, :-3])))
    return grain if min(values.shape) > 48 else min(grain, 0.03)  # a small one is all edges


def _faint(dark: np.ndarray) -> float:
    return max(FAINTEST / 2, 2.5 * _noise(dark))


def _floor(dark: np.ndarray) -> float:
    return max(FAINTEST, 6 * _noise(dark))


def _peak(dark: np.ndarray) -> float:
    """The contrast in the middle of a good stroke."""
    top = float(ndimage.uniform_filter(dark, 2).max())
    return float(np.percentile(dark[dark >= 0.5 * top], 85))


def _evened(dark: np.ndarray, peak: float, floor: float) -> np.ndarray:
    """Characters in a paler pen, such as pencil beside ink, made as dark as the others."""
    labels, count = ndimage.label(dark > max(floor, PALEST / 2), EIGHT_WAYS)
    peaks, boxes = strongest(labels, count, dark), ndimage.find_objects(labels)
    heights = np.array([0, *(rows.stop - rows.start for rows, _ in boxes)])
    tallest = heights[peaks > 0.5 * peak].max(initial=0)
    pale = (peaks > max(PALEST, 2 * floor)) & (peaks <= 0.5 * peak)
    gain = np.ones(count + 1, np.float32)
    for label in np.flatnonzero(pale & (heights > 0.5 * tallest) & (heights < 2 * tallest)):
        mark = labels[boxes[label - 1]] == label
        if stroke_width(mark) < len(mark) / 5:  # not a stain or a shadow
            gain[label] = peak / peaks[label]
    return dark * gain[labels]


def _cover(dark: np.ndarray, page: np.ndarray) -> np.ndarray:
    """Keep what is clearly ink and the fainter ink that hangs on to it, each at full strength."""
    floor = _floor(dark)
    if dark.max() > floor and max(dark.shape) > 64:
        marks = dark > max(0.6 * floor, 0.2 * _peak(dark))
        dark = np.where(intruders(marks, dark, page), 0, dark)
    if dark.max() <= floor:
        return np.zeros_like(dark)
    peak = _peak(dark)
    if max(dark.shape) > 64:
        dark = _evened(dark, peak, floor)
    labels, count = ndimage.label(dark > max(0.6 * floor, 0.28 * peak), EIGHT_WAYS)
    peaks = strongest(labels, count, dark)
    kept = peaks > max(floor, 0.42 * peak)
    sizes = np.array([0, *(size_of(box) for box in ndimage.find_objects(labels))]) * kept
    if sizes.max() < min(8, max(dark.shape) / 3):
        return np.zeros_like(dark)
    kept &= ~specks(labels, sizes)
    full = np.minimum(peaks, peak) * kept
    rows, columns = bounds(kept[labels])
    box = np.s_[
        max(0, rows.start - 1) : rows.stop + 1, max(0, columns.start - 1) : columns.stop + 1
    ]
    nearby = ndimage.maximum_filter(full[labels[box]], 3)  # takes in the strokes' soft edges
    cover = np.zeros_like(dark)
    cover[box] = np.divide(dark[box], nearby, out=cover[box], where=nearby > 0).clip(0, 1)
    return cover
