"""Whole lines: composed of any set of single characters, or as they come on forms and pages."""

from collections.abc import Sequence

import numpy as np
from numpy.random import Generator
from PIL import Image

from lenet.models.swept import OTHER
from lenet.reading.synthetic import glyphs
from lenet.reading.synthetic.camera import photographed
from lenet.reading.synthetic.forms import SIGNS
from lenet.reading.synthetic.hand import Hand, Machine
from lenet.reading.synthetic.page import Page
from lenet.reading.synthetic.pen import pick
from lenet.reading.synthetic.texts import any_text, label_of

SIDE = 28  # rows that a character's picture is scaled to
DROP = 4  # rows by which it may lie lower than another
LONGEST = 7  # characters in a composed line
MACHINES = ["type"] * 15 + ["dots", "segments"] * 2 + ["segments"]
KINDS = ["hand"] * 53 + ["mnist"] * 26 + MACHINES + ["thing"]  # of every 100 lines


def any_line(rng: Generator) -> tuple[Image.Image, str]:
    """A picture in dark ink, and its text."""
    kind = pick(KINDS, rng)
    if kind == "mnist":
        pictures, digits = glyphs.mnist()
        picture, chosen = composed(pictures, rng)
        return picture, "".join(map(str, digits[chosen]))
    if kind == "thing":
        ink = glyphs.patch(rng)
        ink = np.pad(ink / ink.max(), rng.integers(1, 12, (2, 2)))
        return Image.fromarray((255 - 255 * ink).astype(np.uint8)), OTHER
    text = any_text(rng, kind != "hand", {"hand": 0.11, "segments": 0}.get(kind, 0.42))
    return picture_of(text, Hand(rng) if kind == "hand" else Machine(rng, kind)), label_of(text)


def lettered(known: Sequence[str], rng: Generator) -> tuple[Image.Image, str]:
    """A line with a letter or a symbol. Those that are `known` are labelled as themselves."""
    writer = Hand(rng) if rng.random() < 0.6 else Machine(rng, "type")
    text = any_text(rng, isinstance(writer, Machine), others=1)
    text = "".join(c for c in text if c in known or c not in SIGNS)  # such labels may omit signs
    return picture_of(text, writer), label_of(text, known)


def picture_of(text: str, writer: Hand | Machine) -> Image.Image:
    rng = writer.rng
    dirt = rng.uniform(0.1, 1.3)
    if rng.random() <= (0.12 if isinstance(writer, Hand) else 0.4):  # a clean page
        dirt = 0.0
    writing = writer.write(text, faintest=0.08 + 0.2 * dirt)  # a fainter sign would be lost in it
    page = Page(writing, rng)
    if writing.pitch:
        page.add_comb()
    elif rng.random() < 0.25:
        page.add_rules()
    if page.room > 0.2 and rng.random() < 0.4:
        page.add_frame()
    if page.room > 0.2 and rng.random() < 0.1:
        page.add_edge()
    if rng.random() < 0.25:
        page.add_specks()
    ink = page.inked(writing)
    if len(text) > 1 and page.room > 0.2 and rng.random() < 0.13:
        ink = np.maximum(ink, page.stray(writer.write(str(rng.integers(100)))))
    return photographed(np.maximum(ink, np.asarray(page.picture)), writing.pen, dirt, rng)


def composed(pictures: np.ndarray, rng: Generator) -> tuple[Image.Image, np.ndarray]:
    """Some of these light-on-black pictures side by side in dark ink, and their numbers."""
    length, is_empty = rng.integers(1, LONGEST + 1), rng.random() <= 0.01
    chosen = rng.integers(len(pictures), size=0 if is_empty else length)
    touching, widest = rng.choice([0, 0.4, 0.8, 1]), rng.integers(5, 13)
    margin, inks, gaps = int(rng.integers(1, 12)), [], []
    for number in chosen:
        top = int(rng.integers(DROP + 1))
        inks.append(np.pad(_trimmed(pictures[number]), [(top, DROP - top), (0, 0)]))
        gaps.append(int(rng.integers(*(-1, 1) if rng.random() < touching else (1, widest))))
    line = side_by_side(inks, gaps) if inks else np.zeros((SIDE + DROP, 0), np.uint8)
    margins = margin, int(rng.integers(1, 12))
    return Image.fromarray(255 - np.pad(line, [(0, 0), margins])), chosen


def side_by_side(inks: Sequence[np.ndarray], gaps: Sequence[int]) -> np.ndarray:
    """Light inks of one height in a row, each its gap after the one before.

    A gap is measured where two inks come closest, so one character can lean over the next.
    """
    room = sum(ink.shape[1] + abs(gap) for ink, gap in zip(inks, gaps, strict=True))
    line = np.zeros((len(inks[0]), room), inks[0].dtype)
    reached, left, right = np.full(len(line), -np.inf), 0, 0  # where the ink so far ends, by row
    for ink, gap in zip(inks, gaps, strict=True):
        width, solid = ink.shape[1], ink > ink.max() / 2
        meets = (reached - solid.argmax(1))[solid.any(1)].max(initial=-np.inf)
        left = max(left, int(meets + gap) if np.isfinite(meets) else right)
        place = line[:, left : left + width]
        np.maximum(place, ink, out=place)
        ends = np.where(solid.any(1), left + width - solid[:, ::-1].argmax(1), -np.inf)
        reached, right = np.maximum(reached, ends), max(right, left + width)
    return line[:, :right]


def _trimmed(picture: np.ndarray) -> np.ndarray:
    """Grey, SIDE rows high, and without the empty columns on either side."""
    grey = picture.reshape(-1, *picture.shape[-2:]).max(0)
    if len(grey) != SIDE:
        width = max(1, round(grey.shape[1] * SIDE / len(grey)))
        grey = np.asarray(Image.fromarray(grey).resize((width, SIDE), Image.Resampling.BILINEAR))
    inked = np.flatnonzero(grey.max(0) >= grey.max() / 8)
    return grey[:, inked[0] : inked[-1] + 1]
