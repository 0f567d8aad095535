"""Lines put together from a set of single characters."""

from collections.abc import Sequence

import numpy as np
from PIL import Image

from lenet.data.dataset import Samples
from lenet.pictures.strip import strip_of

SIDE = 28  # rows that a character's picture is scaled to
LONGEST = 7


def compose(
    samples: Samples, classes: Sequence[str], count: int, seed: int
) -> tuple[list[np.ndarray], list[str]]:
    """Strips of up to seven characters, some of them touching, and their texts.

    The pictures are light on black. A text is its characters' class names, joined.
    """
    pictures, labels = samples.pictures.cpu().numpy(), samples.labels.tolist()
    strips, texts = [], []
    for number in range(count):
        rng = np.random.default_rng([seed, number])
        length = rng.integers(1, LONGEST + 1) if rng.random() > 0.01 else 0
        chosen = rng.integers(len(labels), size=length)
        line = _side_by_side([_trimmed(pictures[i]) for i in chosen], rng)
        strips.append(strip_of(Image.fromarray(255 - line)))
        texts.append("".join(classes[labels[i]] for i in chosen))
    return strips, texts


def _trimmed(picture: np.ndarray) -> np.ndarray:
    """Grey, SIDE rows high, and without the empty columns on either side."""
    grey = picture.reshape(-1, *picture.shape[-2:]).max(0)
    width = max(1, round(grey.shape[1] * SIDE / len(grey)))
    grey = np.asarray(Image.fromarray(grey).resize((width, SIDE), Image.Resampling.BILINEAR))
    inked = np.flatnonzero(grey.max(0) >= grey.max() / 4)
    return grey[:, inked[0] : inked[-1] + 1]


def _side_by_side(characters: list[np.ndarray], rng: np.random.Generator) -> np.ndarray:
    spacing, left = rng.uniform(-2, 7), int(rng.integers(1, 12))
    line = np.zeros((SIDE + 6, 24 + sum(c.shape[1] + 10 for c in characters)), np.uint8)
    right = left
    for character in characters:
        top, width = rng.integers(1, 6), character.shape[1]
        place = line[top : top + SIDE, left : left + width]
        np.maximum(place, character, out=place)
        right = max(right, left + width)
        left += max(width + round(spacing + rng.uniform(-3, 3)), min(width + 2, 7))
    return line[:, : right + rng.integers(1, 12)]
