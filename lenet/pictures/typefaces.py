"""Comparing a mark with printed characters. Only in print does its shape tell l from 1."""

from functools import cache
from pathlib import Path

import matplotlib
import numpy as np
from PIL import Image, ImageDraw, ImageFont
from scipy import ndimage

from lenet.pictures.marks import bounds

FOLDER = Path(matplotlib.get_data_path(), "fonts", "ttf")
FONTS = (
    *("DejaVuSans", "DejaVuSans-Bold", "DejaVuSans-Oblique", "DejaVuSansMono", "DejaVuSerif"),
    *("DejaVuSerif-Bold", "STIXGeneral", "STIXGeneralBol", "STIXGeneralItalic", "cmss10", "cmtt10"),
)
# An O has the shape of another font's 0, so only its width can tell.
GENUINE = "0123456789O"
LOOKALIKES = "DQlI|!i[](){}TJZzSsbGBgq±÷•"
SIDE = 28


def distances_to_print(marks: list[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """From each mark to the nearest genuine character, and to the nearest lookalike; 0 to 1."""
    shapes = _shapes(marks)
    genuine, lookalikes = (shapes @ _printed(some).T for some in (GENUINE, LOOKALIKES))
    return 1 - genuine.max(1), 1 - lookalikes.max(1)


@cache
def _printed(characters: str) -> np.ndarray:
    files = [FOLDER / f"{name}.ttf" for name in FONTS]
    fonts = [*(ImageFont.truetype(file, 48) for file in files), ImageFont.load_default(48)]
    marks = []
    # None is light, so the first and the last are also made thinner.
    for font, thinning in [*((font, 1) for font in fonts), (fonts[0], 3), (fonts[-1], 3)]:
        for character in characters:
            picture = Image.new("L", (72, 72))
            ImageDraw.Draw(picture).text((12, 6), character, 255, font)
            if (ink := ndimage.minimum_filter(picture, thinning)).any():
                marks.append(ink[bounds(ink > 0.45 * ink.max())])
    return _shapes(marks)


def _shapes(marks: list[np.ndarray]) -> np.ndarray:
    """Unit vectors of how much outline faces each of eight ways, place by place."""
    planes = np.zeros((len(marks), SIDE, SIDE), np.float32)
    for plane, mark in zip(planes, marks, strict=True):
        # Fonts differ in width, so most of that is evened out.
        half = min(13, round(9 * (mark.shape[1] / len(mark)) ** 0.4))
        scaled = Image.fromarray(mark.astype(np.float32)).resize(
            (2 * half, 20), Image.Resampling.BILINEAR
        )
        plane[4:-4, SIDE // 2 - half : SIDE // 2 + half] = np.asarray(scaled)
    down, right = np.gradient(planes[:, None], axis=(2, 3))
    ways = np.arange(8, dtype=np.float32)[:, None, None] * np.pi / 4
    facing = np.hypot(down, right) * np.cos(np.arctan2(down, right) - ways).clip(0) ** 4
    pooled = ndimage.gaussian_filter(facing, (0, 0, 1.2, 1.2))[..., ::2, ::2]
    shapes = np.sqrt(pooled).reshape(len(marks), -1)
    return shapes / np.linalg.norm(shapes, axis=1, keepdims=True)
