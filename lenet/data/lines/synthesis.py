"""Lines as they come on forms, cheques and pages, from MNIST's training digits, a pen and fonts."""

import numpy as np
from numpy.random import Generator
from PIL import Image

from lenet.data.lines.camera import photographed
from lenet.data.lines.composition import any_line
from lenet.data.lines.glyphs import mnist
from lenet.data.lines.hand import Hand
from lenet.data.lines.page import Page
from lenet.data.lines.texts import any_text, label_of
from lenet.pictures.strip import strip_of

PLAIN = 0.38  # the share of lines that are MNIST's digits as they are, on clean paper


def synthesise(count: int, seed: int) -> tuple[list[np.ndarray], list[str]]:
    """Strips and their texts, a few of them empty. The seed decides them all."""
    strips, labels = [], []
    for number in range(count):
        rng = np.random.default_rng([seed, number])
        if rng.random() < PLAIN:
            pictures, digits = mnist()
            picture, chosen = any_line(pictures, rng)
            text = "".join(map(str, digits[chosen]))
        else:
            text = any_text(rng)
            picture = picture_of(text, rng)
        strips.append(strip_of(picture))
        labels.append(label_of(text))
    return strips, labels


def picture_of(text: str, rng: Generator) -> Image.Image:
    hand = Hand(rng)
    writing = hand.write(text)
    page = Page(writing, rng)
    if writing.pitch:
        page.add_comb()
    elif rng.random() < 0.22:
        page.add_rules()
    if page.room > 0.2 and rng.random() < 0.4:
        page.add_frame()
    if page.room > 0.2 and rng.random() < 0.1:
        page.add_edge()
    if rng.random() < 0.25:
        page.add_specks()
    ink = page.inked(writing)
    if len(text) > 1 and page.room > 0.2 and rng.random() < 0.13:
        ink = np.maximum(ink, page.stray(hand.write(str(rng.integers(100)))))
    return photographed(np.maximum(ink, np.asarray(page.picture)), writing.pen, rng)
