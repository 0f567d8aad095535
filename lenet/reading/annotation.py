"""A picture of a reading: the page with a box round each character, and what the network saw."""

from pathlib import Path

import matplotlib
from PIL import Image, ImageDraw, ImageFont

from lenet.pictures.marks import Box
from lenet.reading.results import Character, Reading

WIDTH, TALLEST = 960, 720  # of the page as it is shown
CELL, SEEN, MARGIN = 120, 84, 12
ACCEPTED, REJECTED, GREY = "#087f3f", "#d1242f", "#57606a"
MOST_CELLS = 96
FONT = Path(matplotlib.get_data_path(), "fonts", "ttf", "DejaVuSans.ttf")  # has many scripts


def annotated(picture: Image.Image, reading: Reading) -> Image.Image:
    """`picture` is the upright one that `open_picture` gives."""
    scale = min(WIDTH / picture.width, TALLEST / picture.height, 12)
    size = max(1, round(picture.width * scale)), max(1, round(picture.height * scale))
    shown, across = reading.characters[:MOST_CELLS], WIDTH // CELL
    page_top, cell_height = 3 * MARGIN, SEEN + 72
    cells_top = page_top + size[1] + MARGIN
    rows = -(-len(shown) // across)
    sheet = Image.new("RGB", (WIDTH + 2 * MARGIN, cells_top + rows * cell_height), "white")
    sheet.paste(picture.resize(size, reducing_gap=2), (MARGIN, page_top))
    draw, large, small = (
        ImageDraw.Draw(sheet),
        ImageFont.truetype(FONT, 22),
        ImageFont.truetype(FONT, 13),
    )
    if not shown:
        draw.text((MARGIN, MARGIN // 2), reading.reason or "", REJECTED, large)

    def outline(box: Box, colour: str) -> tuple[float, float]:
        left, top, right, bottom = (scale * edge for edge in box)
        corner = MARGIN + left - 2, page_top + top - 2
        draw.rectangle((*corner, MARGIN + right + 2, page_top + bottom + 2), None, colour, 2)
        return corner

    for character in reading.characters:
        draw.text(
            outline(character.box, _colour(character)),
            character.text,
            _colour(character),
            large,
            "ld",
            stroke_width=2,
            stroke_fill="white",
        )
    for box in reading.punctuation:
        outline(box, REJECTED)

    for i, character in enumerate(shown):
        x, y = MARGIN + i % across * CELL, cells_top + i // across * cell_height
        seen = Image.fromarray(character.seen).resize((SEEN, SEEN), Image.Resampling.NEAREST)
        sheet.paste(seen, (x, y))
        lines = [f"{text[:10]}: {penalty:.1f}" for text, penalty in character.candidates]
        for row, line in enumerate([*lines, character.reason or ""]):
            colour = GREY if 0 < row < len(lines) else _colour(character)
            draw.text((x, y + SEEN + 2 + 15 * row), line, colour, small)
    return sheet


def _colour(character: Character) -> str:
    return REJECTED if character.reason else ACCEPTED
