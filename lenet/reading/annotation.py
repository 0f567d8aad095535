"""A picture of a reading: the page with a box round each line, and what the network made of it.

For a swept network that is the paper's Figure 25: the line, and under it the outputs along it.
"""

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from lenet.pictures.marks import Box
from lenet.pictures.typefaces import FOLDER
from lenet.reading.results import Character, Line, Reading, Sweep

WIDTH, TALLEST, MARGIN = 960, 540, 12  # of the page as it is shown
LABELS, ROW, CELL, SEEN = 48, 15, 120, 84  # the room for class names, a class, and a character
ACCEPTED, REJECTED, GREY, STRIPE = "#087f3f", "#d1242f", "#57606a", "#f1f3f5"
MOST_LINES, MOST_CELLS = 12, 32
FONT = FOLDER / "DejaVuSans.ttf"  # has many scripts
LARGE, SMALL = ImageFont.truetype(FONT, 20), ImageFont.truetype(FONT, 13)
NEAREST = Image.Resampling.NEAREST


def annotated(picture: Image.Image, reading: Reading) -> Image.Image:
    """`picture` is the upright one that `open_picture` gives."""
    panels = [_page(picture, reading)]
    for line in reading.lines[:MOST_LINES]:
        verdict = f"rejected, {line.reason}" if line.reason else "accepted"
        panels.append(_caption(f"{line.text}    {line.confidence:.1%}, {verdict}", _colour(line)))
        panels.append(_outputs(line.sweep) if line.sweep else _characters(line.characters))
    if not reading.lines:
        panels.append(_caption(f"rejected, {reading.reason}", REJECTED))
    sheet, _ = _blank(WIDTH + 2 * MARGIN, MARGIN + sum(p.height + MARGIN for p in panels))
    top = MARGIN
    for panel in panels:
        sheet.paste(panel, (MARGIN, top))
        top += panel.height + MARGIN
    return sheet


def _page(picture: Image.Image, reading: Reading) -> Image.Image:
    scale = min(WIDTH / picture.width, TALLEST / picture.height, 4)
    size = max(1, round(picture.width * scale)), max(1, round(picture.height * scale))
    page = picture.resize(size, reducing_gap=2).convert("RGB")
    draw = ImageDraw.Draw(page)

    def outline(box: Box, colour: str) -> None:
        corners = (scale * np.array(box) + [-3, -3, 3, 3]).clip(0, np.tile(size, 2) - 1)
        draw.rectangle(corners.tolist(), None, colour, 2)

    for line in reading.lines:
        outline(line.box, _colour(line))
    for box in reading.punctuation:
        outline(box, REJECTED)
    return page


def _caption(text: str, colour: str) -> Image.Image:
    panel, draw = _blank(WIDTH, 28)
    draw.text((0, 4), text, colour, LARGE)
    return panel


def _outputs(sweep: Sweep) -> Image.Image:
    """A row for each class that shows at all, darker where it is more probable."""
    rows, columns = sweep.strip.shape
    zoom = min(4, (WIDTH - LABELS) / columns)
    width, top = round(columns * zoom), round(rows * zoom) + 4
    names = [*sweep.classes, "blank"]
    shown = [c for c, p in enumerate(sweep.probabilities.max(0)) if p > 0.01 or len(names) <= 20]
    panel, draw = _blank(WIDTH, top + ROW * len(shown))
    panel.paste(Image.fromarray(255 - sweep.strip).resize((width, top - 4)), (LABELS, 0))
    for row, c in enumerate(shown):
        y = top + ROW * row
        draw.text((LABELS - 6, y + ROW / 2), names[c], GREY, SMALL, "rm")
        draw.rectangle((LABELS, y, LABELS + width - 1, y + ROW - 2), STRIPE)
        # The square root lets a doubt of a few percent be seen.
        shade = (255 * np.sqrt(sweep.probabilities[None, :, c])).astype(np.uint8)
        mask = Image.fromarray(shade).resize((width, ROW - 1), NEAREST)
        panel.paste("black" if c < len(sweep.classes) else "#9aa4ae", (LABELS, y), mask)
    return panel


def _characters(characters: tuple[Character, ...]) -> Image.Image:
    """Each as the network saw it, above its best classes and their penalties."""
    shown, across, height = characters[:MOST_CELLS], WIDTH // CELL, SEEN + 72
    panel, draw = _blank(WIDTH, -(-len(shown) // across) * height)
    for n, character in enumerate(shown):
        x, y = n % across * CELL, n // across * height
        panel.paste(Image.fromarray(character.seen).resize((SEEN, SEEN), NEAREST), (x, y))
        notes = [f"{text[:10]}: {penalty:.1f}" for text, penalty in character.candidates]
        for row, note in enumerate([*notes, character.reason or ""]):
            colour = GREY if 0 < row < len(notes) else _colour(character)
            draw.text((x, y + SEEN + 2 + ROW * row), note, colour, SMALL)
    return panel


def _blank(width: int, height: int) -> tuple[Image.Image, ImageDraw.ImageDraw]:
    panel = Image.new("RGB", (width, height), "white")
    return panel, ImageDraw.Draw(panel)


def _colour(read: Line | Character) -> str:
    return REJECTED if read.reason else ACCEPTED
