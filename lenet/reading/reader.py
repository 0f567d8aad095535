"""From a picture to its text."""

from functools import cache
from itertools import pairwise

import numpy as np
from PIL import Image

from lenet.models import Network
from lenet.pictures import Ink, Source, find_ink, normalised, open_picture
from lenet.reading.graph import Arc, cheapest_reading
from lenet.reading.lines import Line, lines_of
from lenet.reading.results import NO_CHARACTER, Character, Reading
from lenet.reading.scoring import scores_of
from lenet.training.checkpoint import Run, load

MOST_CHARACTERS = 1000  # roughly; it bounds the time that a picture of no writing can take


def read(picture: Source, model: Network | Run = None) -> Reading:
    """Read the handwriting in a file, a PIL image or an array.

    `model` is a trained network or the folder of a run; by default, the bundled LeNet-5.
    """
    if not isinstance(model, Network):
        model = _bundled() if model is None else load(model)
    upright = open_picture(picture)
    ink = find_ink(upright)
    if ink is None:
        return Reading.of("", [])
    if any(len(name) != 1 for name in model.classes):  # such classes do not make up a text
        return _as_one(ink, model, _as_sample(upright))
    lines = lines_of(ink.cover)
    if not 0 < sum(line.cover.any(0).sum() / line.height for line in lines) < MOST_CHARACTERS:
        return _as_one(ink, model)
    rows = [
        [arc.score.character(ink.in_picture(line.on_page(arc.box))) for arc in arcs if arc.score]
        for line, arcs in _read_lines(lines, model)
    ]
    if not any(rows):
        return _as_one(ink, model)
    return Reading.of("\n".join(_spaced(row) for row in rows if row), [c for r in rows for c in r])


def read_samples(pictures: np.ndarray, model: Network) -> list[Reading]:
    """uint8 (N, side, side), already like the training pictures, as the rows of a table are."""
    side = pictures.shape[1]
    found = [score.character((0, 0, side, side)) for score in scores_of(model, pictures)]
    return [Reading.of(character.text, [character]) for character in found]


@cache
def _bundled() -> Network:
    return load()


def _as_sample(picture: Image.Image) -> np.ndarray | None:
    """A data set's own small, square picture on black needs no normalising, and may suffer by it."""
    if picture.width != picture.height or picture.width > 32:
        return None
    pixels = np.array(picture.convert("L"))
    return pixels if np.median(pixels[[0, 0, -1, -1], [0, -1, 0, -1]]) < 16 else None


def _as_one(ink: Ink, model: Network, sample: np.ndarray | None = None) -> Reading:
    (score,) = scores_of(model, (normalised(ink.cover, model.extent) if sample is None else sample)[None])
    character = score.character(ink.in_picture((0, 0, ink.cover.shape[1], len(ink.cover))))
    return Reading.of(character.text, [character])


def _read_lines(lines: list[Line], model: Network) -> list[tuple[Line, list[Arc]]]:
    """Two close lines may be the halves of one, split by a gap in the strokes. Cost decides."""
    done: list[tuple[Line, list[Arc]]] = []
    for line in lines:
        arcs = cheapest_reading(line, model)
        if done and _close(above := done[-1][0], line):
            apart = [*done[-1][1], *arcs]
            if _cost(apart) > 0.4 * len(apart) or len(apart) == 2:
                together = cheapest_reading(both := above.with_(line), model)
                legible = all(a.score.reason != NO_CHARACTER for a in together if a.score)
                if legible and _cost(together) < _cost(apart):
                    done[-1] = both, together
                    continue
        done.append((line, arcs))
    return done


def _close(above: Line, below: Line) -> bool:
    reach = 0.25 * (above.height + below.height)
    return max(below.top - above.bottom, below.left - above.right, above.left - below.right) < reach


def _cost(arcs: list[Arc]) -> float:
    return sum(arc.cost for arc in arcs)


def _spaced(row: list[Character]) -> str:
    """A space stands where a gap is wide, and much wider than the line's narrower gaps."""
    gaps = [right.box[0] - left.box[2] for left, right in pairwise(row)]
    height = np.median([character.box[3] - character.box[1] for character in row])
    wide = max(1.2 * height, 3.5 * np.median(sorted(gaps)[: (len(gaps) + 1) // 2] or 0))
    return "".join(" " * int(gap > wide) + c.text for gap, c in zip([0, *gaps], row, strict=True))
