"""The RBF centres: for each class a bitmap 7 wide and 12 high, with ink +1 and background −1."""

from collections.abc import Sequence
from functools import cache
from importlib.resources import files

import torch
from torch import Tensor

ROWS, COLUMNS = 12, 7


def codes_for(classes: Sequence[str]) -> Tensor:
    """(classes, 84): each class's picture if all are single ASCII characters, else random codes.

    Random bitmaps differ in about half their pixels, which is all that classes with no shape need.
    """
    drawn = glyphs()
    if all(name in drawn for name in classes):
        return torch.stack([drawn[name] for name in classes])
    generator = torch.Generator().manual_seed(0)
    return torch.randint(2, (len(classes), ROWS * COLUMNS), generator=generator) * 2.0 - 1


@cache
def glyphs() -> dict[str, Tensor]:
    """The codes of printable ASCII, from the sheet `codes.txt`."""
    _, *bands = files(__package__).joinpath("codes.txt").read_text("ascii").split("\n\n")
    codes = {}
    for band in bands:
        heading, *rows = band.splitlines()
        for left in range(0, len(rows[0]), COLUMNS + 1):
            pixels = "".join(row[left : left + COLUMNS] for row in rows)
            codes[heading[left + 3]] = torch.tensor([1.0 if p == "#" else -1.0 for p in pixels])
    return codes
