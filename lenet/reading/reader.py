"""From a picture to its text."""

import math
from functools import cache
from itertools import pairwise

import numpy as np
import torch
from PIL import Image
from torch.nn import Module

from lenet.data.dataset import ink_extent
from lenet.models import Network, checkpoint
from lenet.models.wrapper import trained
from lenet.pictures import Ink, Source, find_ink, normalised, open_picture, pixels_of
from lenet.reading.graph import Arc, cheapest_reading
from lenet.reading.lines import Line, lines_of
from lenet.reading.punctuation import punctuation_in
from lenet.reading.results import UNRECOGNISED, Character, Reading
from lenet.reading.scoring import scores_of
from lenet.reading.tilt import views_of

MOST_CHARACTERS = 1000  # roughly; more ink than that is taken for a texture
ICON = 32  # a square picture no larger shows one character, as a data set's do
EFFORT = 1500  # pieces scored before the reader stops cutting through ink
LEAST_EFFORT = 60  # for each character of a long text


def read(
    picture: Source, model: Module | checkpoint.RunPath = None, single: bool = False
) -> Reading:
    """Read the handwriting in a file, a PIL image or an array.

    `model` is a trained network or the folder of a run; by default, the bundled LeNet-5.
    `single` says that all the ink is one character.
    """
    if not isinstance(model, Module):
        model = _bundled() if model is None else checkpoint.load(model)
    model = trained(model)
    if isinstance(picture, torch.Tensor):  # NumPy takes no gradient, GPU or bfloat16
        picture = (picture.float() if picture.is_floating_point() else picture).numpy(force=True)
    upright = open_picture(picture)
    if model.extent is None:  # it learnt from whole pictures, so there is no ink to search for
        shape = model.provenance["shape"] if model.provenance else model.retina.shape
        (score,) = scores_of(model, pixels_of(upright, shape)[None])
        character = score.character((0, 0, *upright.size))
        return Reading.of(character.text, [character])
    if (sample := _as_sample(upright, model.extent)) is not None:
        return read_samples(sample[None], model)[0]
    ink = find_ink(upright)
    if ink is None:
        return Reading.of("", [])
    (score,) = scores_of(model, normalised(ink.cover, model.extent)[None])
    height, width = ink.cover.shape
    character = score.character(ink.in_picture((0, 0, width, height)))
    whole = Reading.of(character.text, [character])
    single |= upright.width == upright.height <= ICON
    if single or any(len(name) != 1 for name in model.classes):  # words do not make up a text
        return whole
    text, worst = _as_text(ink, model)
    # A character of many parts, such as ÷, falls to pieces that look worse than the whole.
    # A narrow whole proves nothing: a column of digits shrinks to a fine 1.
    stacked = "\n" in text.text or (width < 1.3 * height and text.reason == UNRECOGNISED)
    best_piece = min((piece.candidates[0][1] for piece in text.characters), default=math.inf)
    better = score.strangeness < min(worst, 0.7) or score.candidates[0][1] < best_piece
    scattered = stacked and width > height / 2 and better
    # And what seems to be dirt within a lone character's box is more likely a dotted stroke.
    dotted = len(text.characters) == 1 and _area(text) > 0.75 * _area(whole) and not whole.rejected
    dotted &= not text.punctuation
    return whole if scattered or dotted or not text.characters else text


def read_samples(pictures: np.ndarray, model: Network) -> list[Reading]:
    """uint8 pictures that are already like the training ones, as the rows of a table are."""
    rows, columns = pictures.shape[-2:]
    found = [score.character((0, 0, columns, rows)) for score in scores_of(model, pictures)]
    return [Reading.of(character.text, [character]) for character in found]


@cache
def _bundled() -> Network:
    return checkpoint.read(None)[0]


def _as_sample(picture: Image.Image, extent: float) -> np.ndarray | None:
    """Networks trained on full-frame pictures, such as clothes, get small ones unscaled."""
    if extent < 0.8 or picture.width != picture.height or picture.width > ICON:
        return None
    pixels = np.array(picture.convert("L"))
    on_black = np.median(pixels[[0, 0, -1, -1], [0, -1, 0, -1]]) < 16
    fills = ink_extent(torch.from_numpy(pixels[None, None])) > extent - 0.15
    return pixels if on_black and fills else None


def _as_text(ink: Ink, model: Network) -> tuple[Reading, float]:
    """The reading, and the cost of its worst piece.

    On a sloping line the characters may be turned with it, or upright. Cost decides.
    """
    tries = []
    for view in views_of(ink.cover):
        found = _read_lines(lines_of(view.cover), model)
        rows = [
            [
                arc.score.character(ink.in_picture(view.in_ink(line.on_page(arc.box))))
                for arc in arcs
                if arc.score
            ]
            for line, arcs in found
        ]
        costs = [arc.cost for _, arcs in found for arc in arcs] if any(rows) else [math.inf]
        tries.append((costs, [row for row in rows if row]))
        if np.mean(costs) < 0.25:
            break
    costs, rows = min(tries, key=lambda tried: sum(tried[0]))
    text, characters = "\n".join(map(_spaced, rows)), [c for row in rows for c in row]
    return Reading.of(text, characters, punctuation_in(ink, rows)), max(costs)


def _read_lines(lines: list[Line], model: Network) -> list[tuple[Line, list[Arc]]]:
    """Two close lines may be the halves of one, split by a gap in the strokes. Cost decides."""
    length = sum(line.length for line in lines)
    if length > MOST_CHARACTERS:
        return []

    def cheapest(line: Line) -> list[Arc]:
        return cheapest_reading(line, model, line.length * max(LEAST_EFFORT, EFFORT / length))

    done: list[tuple[Line, list[Arc]]] = []
    for line in lines:
        arcs = cheapest(line)
        if done and _close(above := done[-1][0], line):
            apart = [*done[-1][1], *arcs]
            if _cost(apart) > 0.4 * len(apart) or len(apart) == 2:
                together = cheapest(both := above.with_(line))
                legible = all(a.score.reason != UNRECOGNISED for a in together if a.score)
                if legible and _cost(together) < _cost(apart):
                    done[-1] = both, together
                    continue
        done.append((line, arcs))
    return done


def _close(above: Line, below: Line) -> bool:
    lengthy = min(above.length, below.length) > 4  # then no lifted pen explains a wide gap
    reach = (0.1 if lengthy else 0.25) * (above.height + below.height)
    return max(below.top - above.bottom, below.left - above.right, above.left - below.right) < reach


def _area(reading: Reading) -> int:
    left, top, right, bottom = reading.characters[0].box
    return (right - left) * (bottom - top)


def _cost(arcs: list[Arc]) -> float:
    return sum(arc.cost for arc in arcs)


def _spaced(row: list[Character]) -> str:
    """A space stands where a gap is wide, and much wider than the line's narrower gaps."""
    gaps = [right.box[0] - left.box[2] for left, right in pairwise(row)]
    height = np.median([character.box[3] - character.box[1] for character in row])
    wide = max(1.2 * height, 3.5 * np.median(sorted(gaps)[: (len(gaps) + 1) // 2] or 0))
    return "".join(" " * int(gap > wide) + c.text for gap, c in zip([0, *gaps], row, strict=True))
