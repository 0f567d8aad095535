"""Pictures of writing, and the things that happen to them on the way to a file."""

from pathlib import Path

import matplotlib
import numpy as np
from PIL import Image, ImageDraw, ImageFilter, ImageFont
from scipy import ndimage

FONTS = Path(matplotlib.get_data_path()) / "fonts" / "ttf"


def writing(text, size=(480, 360), height=110, font="DejaVuSans", at=(0.5, 0.5)):
    """Ink from 0 to 1. `height` is the font's size and `at` the text's centre."""
    picture = Image.new("L", size)
    face = ImageFont.truetype(FONTS / f"{font}.ttf", height)
    centre = at[0] * size[0], at[1] * size[1]
    ImageDraw.Draw(picture).text(centre, text, 255, face, "mm", height / 4)
    return np.asarray(picture) / np.float32(255)


def hairline(ink):
    from skimage.morphology import skeletonize

    return skeletonize(ink > 0.5).astype(np.float32)


def rules(shape, pitch=45, width=2, tilt=0.0, squared=False):
    rows, columns = np.indices(shape)
    places = [rows + tilt * columns]
    if squared:
        places.append(columns - tilt * rows)
    return np.max([(width / 2 + 0.5 - abs(p % pitch - pitch / 2)).clip(0, 1) for p in places], 0)


def on_paper(ink, pen=(20, 20, 30), paper=(255, 255, 255)):
    """`paper` is a colour or an earlier result."""
    return np.asarray(paper) * (1 - ink[..., None]) + np.asarray(pen) * ink[..., None]


def shaded(page, where, depth=0.5, softness=2):
    """`where(x, y)` says what lies in the shadow, with both running from 0 to 1."""
    y, x = np.indices(page.shape[:2]) / np.array(page.shape[:2])[:, None, None]
    return page * (1 - depth * ndimage.gaussian_filter(1.0 * where(x, y), softness))[..., None]


def on_desk(page, corners):
    """Only what is inside the corners, given from 0 to 1, is paper; the rest is grainy wood."""
    height, width = page.shape[:2]
    sheet = Image.new("L", (width, height))
    ImageDraw.Draw(sheet).polygon([(x * width, y * height) for x, y in corners], 1)
    grain = ndimage.gaussian_filter(np.random.default_rng(0).normal(size=(height, width)), (1, 12))
    wood = (1 + 0.15 * grain / grain.std())[..., None] * [110, 75, 45]
    return np.where(np.asarray(sheet)[..., None], page, wood)


def photo(page, grain=0.0, blur=0.0):
    picture = Image.fromarray(page.clip(0, 255).astype(np.uint8))
    pixels = np.asarray(picture.filter(ImageFilter.GaussianBlur(blur)))
    noise = np.random.default_rng(0).normal(0, grain, page.shape[:2])[..., None]
    return Image.fromarray((pixels + noise).clip(0, 255).astype(np.uint8))


def _ruled(ink, pen, colour=(120, 150, 210), **how):
    return on_paper(ink, pen, on_paper(rules(ink.shape, **how), colour, (240, 238, 225)))


SHEET = [(0.12, 0.1), (0.9, 0.16), (0.86, 0.93), (0.07, 0.85)]
PENCIL, BLUE, CREAM = (125, 125, 130), (30, 50, 150), (225, 215, 180)

# Each takes ink and gives a picture.
CONDITIONS = {
    "scan": lambda ink: photo(on_paper(ink)),
    "white on black": lambda ink: photo(on_paper(ink, (255,) * 3, (0,) * 3)),
    "chalk": lambda ink: photo(shaded(on_paper(ink, (220,) * 3, (40, 80, 60)), lambda x, y: x), 5),
    "yellow": lambda ink: photo(on_paper(ink, (255, 250, 60)), 2),
    "hairline": lambda ink: photo(on_paper(hairline(ink))),
    "faint pencil": lambda ink: photo(on_paper(ink, (165,) * 3, (200,) * 3), 3, 1),
    "dim and grainy": lambda ink: photo(on_paper(ink, (25,) * 3, (85, 75, 60)), 9, 1),
    "hard shadow": lambda ink: photo(
        shaded(on_paper(ink, BLUE, CREAM), lambda x, y: x + y / 3 > 0.68), 3
    ),
    "shadow in a corner": lambda ink: photo(shaded(on_paper(ink), lambda x, y: x + y > 1.75)),
    "shadow of an arm": lambda ink: photo(
        shaded(on_paper(ink, PENCIL, CREAM), lambda x, y: abs(x - 0.4 - y / 5) < 0.12, 0.45, 6), 3
    ),
    "vignette": lambda ink: photo(
        shaded(on_paper(ink, BLUE), lambda x, y: 2 * ((x - 0.5) ** 2 + (y - 0.5) ** 2), 0.8), 3
    ),
    "ruled": lambda ink: photo(_ruled(ink, BLUE, tilt=0.03), 3, 0.6),
    "pencil on ruled": lambda ink: photo(_ruled(ink, PENCIL, tilt=-0.08), 3, 0.6),
    "black rules": lambda ink: photo(_ruled(ink, (20,) * 3, (20,) * 3, pitch=70)),
    "squared": lambda ink: photo(_ruled(ink, BLUE, pitch=28, tilt=0.05, squared=True), 3, 0.6),
    "pencil on squared": lambda ink: photo(_ruled(ink, PENCIL, pitch=36, squared=True), 2, 0.6),
    "sheet on a desk": lambda ink: photo(on_desk(on_paper(ink, PENCIL, CREAM), SHEET), 3, 0.6),
    "ruled sheet on a desk": lambda ink: photo(
        on_desk(_ruled(ink, BLUE, tilt=-0.06), SHEET), 3, 0.6
    ),
    "edge of a desk": lambda ink: photo(
        on_desk(on_paper(ink, BLUE, CREAM), [(0, 0), (0.95, 0), (0.85, 1), (0, 1)]), 3, 0.6
    ),
    "dust": lambda ink: photo(
        on_paper(np.maximum(ink, np.random.default_rng(0).random(ink.shape) < 0.001))
    ),
    "framed": lambda ink: photo(np.pad(on_paper(ink), ((2, 2), (2, 2), (0, 0)))),
}
