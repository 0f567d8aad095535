"""Making a table's pictures light ink on black, whatever paper they were written on."""

import torch
from torch import Tensor

BLOCK = 1000  # pictures that are judged, and then changed at a time
GRAIN = 24  # how far a pixel of paper may be from the paper's level
WHITE = 250


def to_light_on_black(pictures: Tensor) -> None:
    """Changes uint8 (N, side, side) in place. Photographs of things have no paper to remove."""
    first = pictures[:BLOCK]
    ink = _from_paper(first)
    darker, lighter = int((ink < -GRAIN).sum()), int((ink > GRAIN).sum())
    is_grey = GRAIN < _paper(first).median() < WHITE
    is_writing = darker + lighter < 0.4 * ink.numel() and lighter < 0.1 * darker
    if is_grey and is_writing:
        faintest = float(-ink.amin((1, 2)).median()) / 2  # so a blank's grain stays faint
        for block in pictures.split(BLOCK):
            ink = -_from_paper(block).clamp(max=0)
            full = ink.amax((1, 2), keepdim=True).clamp(min=max(faintest, GRAIN))
            block.copy_((255 * ink / full).round())
    elif first[:, 0].median() > 200:  # the top row is white
        pictures.bitwise_not_()


def _paper(pictures: Tensor) -> Tensor:
    """Each picture's own level, as the light differs from one to the next."""
    sides = pictures[:, 0], pictures[:, -1], pictures[:, :, 0], pictures[:, :, -1]
    return torch.cat(sides, dim=1).median(dim=1).values


def _from_paper(pictures: Tensor) -> Tensor:
    return pictures.float() - _paper(pictures)[:, None, None]
