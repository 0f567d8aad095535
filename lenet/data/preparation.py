"""From samples as their files have them to upright bytes. Every format and command comes here."""

from dataclasses import replace

import numpy as np
import torch

from lenet.data.arrays import as_bytes, levels_of
from lenet.data.known_sets import recognise
from lenet.data.part import Part
from lenet.data.polarity import BLOCK, GRAIN, is_writing, spread, to_light_on_black
from lenet.errors import LenetError


def prepared(parts: list[Part], find_ink: bool | None, keep_size: bool) -> tuple[list[Part], bool]:
    """The parts, and whether their pictures are characters: light on black, as in MNIST."""
    files = [part for part in parts if isinstance(part.pictures, list)]
    if len(files) == len(parts):
        from lenet.data.decoding import decoded  # SciPy is slow to import

        return decoded(parts, find_ink, keep_size)
    if files:
        table = next(part for part in parts if isinstance(part.pictures, np.ndarray))
        raise LenetError(
            f"{files[0].origin} has picture files and {table.origin} has pixels; give one of them"
        )
    known = recognise(parts[0])
    parts = [_in_bytes(known.upright_and_named(part) if known else part) for part in parts]
    writing = bool(find_ink) or (known.characters if known else shows_writing(parts[0]))
    return parts, writing and made_light_on_black(parts, may_change=find_ink is not False)


def made_light_on_black(parts: list[Part], may_change: bool) -> bool:
    """Changes grey writing in place, if it may. Returns whether it is now light on black."""
    if any(part.array.shape[1] == 3 for part in parts):
        return False
    if not may_change:
        return bool(np.median(parts[0].array[:BLOCK, 0, 0]) <= GRAIN)  # the top row is black
    for part in parts:
        to_light_on_black(torch.from_numpy(part.array)[:, 0])
    return True


def shows_writing(part: Part) -> bool:
    judged = torch.from_numpy(part.array[spread(len(part))])
    return judged.shape[1] == 1 and is_writing(list(judged[:, 0]))


def _in_bytes(part: Part) -> Part:
    black, white = levels_of(part)
    notes = part.notes
    if black:
        notes += (f"In {part.origin}, {black:.4g} is taken as black and {white:.4g} as white",)
    return replace(part, pictures=as_bytes(part.array, black, white), notes=notes)
