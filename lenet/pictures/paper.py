"""Telling the paper from what is on it: its colour, its outline, its polarity and its lighting."""

import numpy as np
from PIL import Image
from scipy import ndimage, spatial

THUMBNAIL = 160  # pixels along the longer side, for questions about the picture as a whole


def grey_of(picture: Image.Image) -> np.ndarray:
    """Brightness from 0 to 1, unless the ink shows far better in one colour, as yellow does."""
    grey = picture.convert("L")
    if picture.mode == "RGB":
        channels = [grey, *picture.split()]
        spreads = np.array([high - low for low, high in map(Image.Image.getextrema, channels)])  # type: ignore[operator]
        grey = channels[int((spreads * [2.5, 1, 1, 1]).argmax())]
    return np.asarray(grey, np.float32) / 255


def resized(values: np.ndarray, height: float, width: float, how: str = "BILINEAR") -> np.ndarray:
    size = max(1, round(width)), max(1, round(height))
    return np.array(Image.fromarray(values.astype(np.float32)).resize(size, Image.Resampling[how]))


def thumbnail(values: np.ndarray, side: int = THUMBNAIL) -> np.ndarray:
    scale = min(1.0, side / max(values.shape))
    return resized(values, len(values) * scale, values.shape[1] * scale, "BOX")


def sheet_of(grey: np.ndarray) -> np.ndarray | None:
    """The mask of a bright, convex, sharp-edged sheet on something darker, if there is one."""
    if min(grey.shape) < 100 or max(grey.shape) > 8 * min(grey.shape):
        return None
    small = ndimage.grey_closing(thumbnail(grey), 5)
    around, bright = np.median(_rim(small)), np.percentile(small, 95)
    if bright - around < 0.15:
        return None
    labels, _ = ndimage.label(small > around + 0.4 * (bright - around))
    sheet = ndimage.binary_fill_holes(labels == 1 + np.bincount(labels.ravel())[1:].argmax())
    if sheet.mean() < 0.06 or _rim(sheet).mean() > 0.3 or (labels[sheet] > 0).mean() < 0.8:
        return None  # a lit part of the page, or a bold white character
    if sheet.sum() < 0.95 * spatial.ConvexHull(np.argwhere(sheet), qhull_options="QJ").volume:
        return None
    inner = ndimage.binary_erosion(sheet, iterations=2, border_value=1)
    outer = ndimage.binary_dilation(sheet, iterations=2)
    spans = sheet.any(0).sum(), sheet.any(1).sum()
    if ndimage.distance_transform_edt(sheet).max() < max(spans) / 8 or outer.sum() == sheet.sum():
        return None  # a bar
    if small[sheet & ~inner].mean() - small[outer & ~sheet].mean() < 0.4 * (bright - around):
        return None  # a pool of light
    return resized(inner, *grey.shape) > 0.5


def flat_level(grey: np.ndarray) -> float | None:
    """The background's level if it has only one, as in a drawing, a scan or a data set."""
    rim = _rim(grey)
    level = float(np.median(rim))
    needed = 0.9
    if max(grey.shape) <= 64 and not np.percentile(rim, 30) > 0.02:  # icons are cropped tightly
        level, needed = 0.0, 0.3 if level < 0.9 else 1
    return level if (abs(rim - level) < 0.02).mean() >= needed else _two_tone_level(grey)


def _two_tone_level(grey: np.ndarray) -> float | None:
    """The background of a drawing that is cropped so tightly that ink covers much of the rim."""
    low, high = float(grey.min()), float(grey.max())
    dark, light = (grey < low + 0.02).mean(), (grey > high - 0.02).mean()
    icon = max(grey.shape) <= 32 and max(dark, light) > 0.2  # most of its pixels are edges
    if high - low < 0.5 or (dark + light < 0.7 and not icon):
        return None
    share = (grey > (low + high) / 2).mean()
    if abs(share - 0.5) < 0.25 or len(grey) > 2.5 * grey.shape[1]:  # ink may be the majority
        share = ((grey[[0, 0, -1, -1], [0, -1, 0, -1]] - low) / (high - low)).mean()
    return high if share > 0.45 else low


def ink_is_light(grey: np.ndarray) -> bool:
    """Strokes are a minority in their neighbourhood, so they skew it. A shadow's edge does not."""
    if (level := flat_level(grey)) is not None:
        return bool(((grey - level) ** 3).sum() > 0)
    values = thumbnail(grey, 400)
    skew = 0.0
    for window in (max(values.shape) // 12, max(values.shape) // 3):
        mean = ndimage.uniform_filter(values, max(3, window))
        high, low = (
            f(values, max(3, window)) for f in (ndimage.maximum_filter, ndimage.minimum_filter)
        )
        skew += float(
            ((high + low - 2 * mean) * (high - low)).sum() / (1e-6 + ((high - low) ** 2).sum())
        )
    return skew > 0.25 * (float(np.median(values)) - 0.3)  # in doubt, a bright picture is paper


def darkness(grey: np.ndarray, window: int, mirrored: bool) -> np.ndarray:
    """The share of the paper's light that each pixel lacks, which a shadow does not change.

    The paper is what remains when everything dark and narrower than `window` is closed over.
    What lies along the picture's edge is taken to go on beyond it, unless `mirrored`.
    """
    reach = window // 2
    smooth = ndimage.uniform_filter(grey, 3) if window > 12 else grey
    smooth = np.pad(smooth, reach, "symmetric") if mirrored else np.pad(smooth, reach, "edge")
    paper = ndimage.grey_closing(smooth, 2 * reach + 1)[reach:-reach, reach:-reach]
    paper = ndimage.minimum_filter(paper, 3)  # else the smoothing draws a line along sharp edges
    lack = (paper - grey) / np.maximum(paper, 0.4 * paper.max() + 1e-3)
    dim = paper < 0.6 * paper.max()
    grain = np.percentile(lack[~dim][::5], 35)  # the closing rides on the peaks of the noise
    if dim.any():  # a desk is rougher than shaded paper, and its grain must not count as ink
        lack[dim] -= 3 * max(0, np.median(lack[dim][::5]) - 3 * abs(grain))
    return lack - grain


def _rim(values: np.ndarray) -> np.ndarray:
    depth = max(1, min(values.shape) // 30)
    sides = values[:depth], values[-depth:], values[:, :depth], values[:, -depth:]
    return np.concatenate([side.ravel() for side in sides])
