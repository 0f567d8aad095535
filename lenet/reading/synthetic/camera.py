"""From how dark a page is to a picture of it: paper, light, blur, grain and compression."""

import io
from functools import cache

import numpy as np
from numpy.random import Generator
from PIL import Image, ImageFilter
from scipy import ndimage

from lenet.reading.synthetic.page import INK, UNIT

FIELD = 192, 2048  # larger than any picture


def photographed(darkness: np.ndarray, pen: float, dirt: float, rng: Generator) -> Image.Image:
    """`darkness` is uint8, with the writing at the level INK and `pen` digits wide.

    `dirt` is about 1 for a rough photo, and 0 for what was drawn on a screen or scanned well.
    """
    clean = not dirt
    coarse = not clean and rng.random() < (0.45 if pen else 0.15)
    digit = rng.uniform(9, 16) if coarse else rng.uniform(16, 30)  # in pixels
    picture = Image.fromarray(darkness)
    if not clean and rng.random() < (0.55 if pen else 0.3):
        picture = picture.filter(ImageFilter.GaussianBlur(rng.uniform(0.5, 2.7 - 5 * pen)))
    size = [max(2, round(side * digit / UNIT)) for side in picture.size]
    dark = np.asarray(picture.resize((size[0], size[1]), Image.Resampling.BILINEAR), np.float32)
    dark /= INK
    if clean:
        if digit > 18 and pen > 0.07 and rng.random() < 0.3:  # black and white, but for faint signs
            dark = np.where(ndimage.maximum_filter(dark, 3) > 0.5, dark > 0.4, dark)
        return Image.fromarray((255 - 255 * dark.clip(0, 1)).astype(np.uint8))

    def noise(scale: float) -> np.ndarray:
        return _noise(scale, dark.shape, rng)

    strength = dirt * float(np.clip(dark.max(), 0.5, 1))
    dark *= np.exp(rng.uniform(0, 0.25) * noise(5) + rng.uniform(0, 0.18) * noise(1))  # pressure
    if rng.random() < 0.33:
        dark += strength * rng.uniform(0.15, 0.4) * _pattern(noise(30), digit, rng) * (dark < 0.7)
    dark += strength * (rng.uniform(0, 0.07) * noise(5) + rng.exponential(0.027) * noise(0.6))
    contrast = rng.uniform(0.13, 0.9)
    light = rng.uniform(110, 245) * (1 + rng.uniform(0, 0.05) * noise(30))
    picture = Image.fromarray((light * (1 - contrast * dark)).clip(0, 255).astype(np.uint8))
    if rng.random() < 0.3:
        file = io.BytesIO()
        picture.save(file, "JPEG", quality=int(rng.integers(45, 90)))
        return Image.open(file)
    return picture


def _pattern(swell: np.ndarray, digit: float, rng: Generator) -> np.ndarray:
    """The waves, hatching or dots of security paper, from 0 to 1."""
    y, x = (np.arange(side, dtype=np.float32) for side in swell.shape)
    waves = []
    for _ in range(rng.integers(1, 3)):
        angle = rng.normal(0, 0.3) if rng.random() < 0.6 else rng.uniform(0, np.pi)
        across = y[:, None] * float(np.cos(angle)) + x * float(np.sin(angle))
        period = max(2.5, digit * rng.uniform(0.12, 0.4))
        waves.append(0.5 + 0.5 * np.sin((across + rng.uniform(0, 4) * swell) * (6.28 / period)))
    return waves[0] * waves[-1] if rng.random() < 0.4 else np.maximum(waves[0], waves[-1]) ** 2


def _noise(scale: float, shape: tuple[int, ...], rng: Generator) -> np.ndarray:
    """Smooth over about `scale` pixels, with variance 1."""
    top, left = (int(rng.integers(side - part)) for side, part in zip(FIELD, shape, strict=True))
    return _field(scale)[top : top + shape[0], left : left + shape[1]]


@cache
def _field(scale: float) -> np.ndarray:
    white = np.random.default_rng(0).standard_normal(FIELD, np.float32)
    field = ndimage.gaussian_filter(white, scale, mode="wrap")
    return (field - field.mean()) / field.std()
