"""From samples as their files have them to upright bytes. Every format and command comes here."""

from dataclasses import replace

import numpy as np
import torch

from lenet.data.arrays import WHITES, as_bytes, levels_of
from lenet.data.known_sets import recognise
from lenet.data.part import Part
from lenet.data.polarity import is_on_black, is_writing, spread, to_light_on_black
from lenet.data.seen import digest
from lenet.errors import LenetError

ICON = 32  # pixels along a side
USUAL_LEVELS = [(0, white) for white in WHITES]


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
    parts = [known.upright_and_named(part) if known else part for part in parts]
    if all(_is_grey_in_colour(part.array) for part in parts):
        parts = [replace(part, pictures=part.array[:, :1]) for part in parts]
    if not all(part.array.dtype == np.uint8 and is_on_black(part.array) for part in parts):
        parts = [replace(part, originals=list(map(digest, part.array))) for part in parts]
    parts = _in_bytes(parts)
    characters = bool(find_ink or known) or shows_characters(parts[0])
    return parts, characters and made_light_on_black(parts, may_change=find_ink is not False)


def made_light_on_black(parts: list[Part], may_change: bool) -> bool:
    """Changes grey writing in place, if it may. Returns whether it is now light on black."""
    if any(part.array.shape[1] == 3 for part in parts):
        return False
    if not may_change:
        return is_on_black(parts[0].array)
    for part in parts:
        to_light_on_black(torch.from_numpy(part.array)[:, 0])
    return True


def shows_characters(part: Part) -> bool:
    """Grey writing, or small things on black, such as Fashion-MNIST's clothes."""
    judged = part.array[spread(len(part))]
    if judged.shape[1] != 1:
        return False
    is_icon = max(judged.shape[2:]) <= ICON and is_on_black(judged)
    return is_icon or is_writing(list(torch.from_numpy(judged[:, 0])))


def _is_grey_in_colour(pictures: np.ndarray) -> bool:
    return pictures.shape[1] == 3 and all((picture == picture[0]).all() for picture in pictures)


def _in_bytes(parts: list[Part]) -> list[Part]:
    """Splits of one unusual range, such as standardised values, share the first one's scale."""
    levels = [levels_of(part) for part in parts]
    results, span = [], levels[0][1] - levels[0][0]
    for part, own in zip(parts, levels, strict=True):
        is_shared = own not in USUAL_LEVELS and np.allclose(own, levels[0], 0, span / 2)
        black, white = levels[0] if is_shared else own
        note = f"In {part.origin}, {black:.4g} is taken as black and {white:.4g} as white"
        notes = part.notes if (black, white) in USUAL_LEVELS else (*part.notes, note)
        results.append(replace(part, pictures=as_bytes(part.array, black, white), notes=notes))
    return results
