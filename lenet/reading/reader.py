"""From a picture to its text."""

from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np
from PIL import Image
from scipy import ndimage
from torch.nn import Module

from lenet.data.dataset import Samples
from lenet.data.picture_files import Source, open_picture, values_of
from lenet.data.preprocessing import ICON, prepared_one_by_one, prepared_picture, size_of
from lenet.models import Network, checkpoint
from lenet.models.swept import OTHER, Swept
from lenet.models.wrapper import trained
from lenet.pictures.ink import Ink, find_ink
from lenet.pictures.marks import EIGHT_WAYS, cropped
from lenet.reading import separate
from lenet.reading.crops import as_photographed
from lenet.reading.evidence import verified
from lenet.reading.grammar import Grammar
from lenet.reading.layout import Region
from lenet.reading.results import (
    CUT_OFF,
    NO_FIT,
    NO_INK,
    PASSED_OVER,
    SPACING,
    UNRECOGNISED,
    Line,
    Reading,
    gravest,
)
from lenet.reading.sweeping import Sweeper

MARGIN = 1.3  # by which a picture may exceed the largest training picture, and be one character


def read(
    picture: Source,
    model: Module | checkpoint.RunPath = None,
    single: bool = False,
    pattern: str | None = None,
) -> Reading:
    """Read the handwriting in a file, a PIL image or an array.

    `model` is a trained network or the folder of a run; by default, the bundled weights.
    `single` says that all the ink is one character.
    `pattern` is a regular expression. A line that does not match it as a whole is rejected.
    """
    grammar = None if pattern is None else Grammar(pattern)
    values = values_of(picture)
    if model is None:
        lines = _by_bundled(values, single, grammar)
    else:
        network = trained(model if isinstance(model, Module) else checkpoint.read(model)[0])
        if isinstance(network, Swept):
            lines = Sweeper(network, grammar).lines_in(open_picture(values))
        else:
            lines = _apart(values, network, single)
    if single and sum(len(line.characters) for line in lines) > 1:
        lines = [replace(line, reason=UNRECOGNISED) for line in lines]
    return Reading(tuple(_held_to(grammar, line) for line in lines))


def read_samples(
    samples: Samples, model: Network | None = None, pattern: str | None = None
) -> list[Reading]:
    """Each as one character, as `lenet eval` prepares it."""
    grammar, network = None if pattern is None else Grammar(pattern), model or _bundled("")
    shapes = samples.shapes()
    samples, changes = prepared_one_by_one(samples, network)
    boxes = [(0, 0, columns, rows) for _, rows, columns in shapes]
    lines = separate.each_alone(network, samples.pictures, boxes, changes)
    return [Reading((_held_to(grammar, line),)) for line in lines]


@cache
def _bundled(folder: str) -> Any:
    return checkpoint.load(checkpoint.BUNDLED / folder)


def _by_bundled(values: np.ndarray, single: bool, grammar: Grammar | None) -> list[Line]:
    """The line network reads, and LeNet-5 settles its doubt about a lone digit."""
    picture = open_picture(values)
    lines = Sweeper(_bundled("lines"), grammar).lines_in(picture)
    reading = Reading(tuple(lines))
    if single and (reading.rejected or len(reading.characters) > 1):
        return [line for line in _apart(values, _bundled(""), True) if line.reason != NO_INK]
    if reading.rejected and len(reading.characters) <= 2:
        for digit in _apart(values, _bundled(""), single=True):
            if not digit.rejected and _may_be(digit, lines, picture):
                digit = _verified(digit, picture)
                return lines if digit.rejected and lines else [digit]
    return lines


def _verified(digit: Line, picture: Image.Image) -> Line:
    left, top, right, bottom = digit.box
    corners = np.array([complex(left, top), complex(right - 1, bottom - 1)])
    crop = as_photographed(picture, Region(corners, 1))
    middle, rows = crop.picture.width / 2, (bottom - top) / abs(crop.step)
    return verified(digit, np.array([middle]), rows, crop)


def _may_be(digit: Line, lines: list[Line], picture: Image.Image) -> bool:
    """Whether what the line network read leaves room for one digit."""
    left, top, right, bottom = digit.box
    if any(line.reason in (PASSED_OVER, CUT_OFF, SPACING) for line in lines):
        return False
    if not lines:  # the line network takes a plain 1 for a frame, but no frame is in the middle
        return abs(left + right - picture.width) < 0.4 * picture.width and _marks_in(picture) <= 3
    if lines[1:]:  # the halves of a broken digit, unless they make a column
        return bottom - top < 2 * (right - left)
    (line,) = lines
    if line.text[1:] and (line.text[0] in ".,-" or OTHER in line.text):
        return False  # LeNet-5 is shown no specks, and neither .5 nor 5' is 5
    if line.reason == UNRECOGNISED and line.text.isdigit():
        return False  # a printed lookalike
    lost = len(line.text) == 1 and line.confidence < 0.5
    return lost or digit.text == line.text or dict(line.others).get(digit.text, 0) > 0.02


def _marks_in(picture: Image.Image) -> int:
    ink = find_ink(picture)
    return ndimage.label(ink.cover > 0, EIGHT_WAYS)[1] if ink else 0


def _apart(values: np.ndarray, network: Network, single: bool) -> list[Line]:
    """By a network of single characters."""
    _, rows, columns = values.shape
    has_size = (rows, columns) == size_of(network)[1:]
    if network.extent and not (has_size or _is_icon(values)):
        ink = find_ink(open_picture(values))
        is_sample = _is_like_a_sample(values, ink, network)
        words = any(len(name) != 1 for name in network.classes)  # those are not joined into a text
        if ink and (single or words or is_sample):
            return [separate.as_one(network, ink)]
        if not is_sample:
            return separate.lines_in(network, ink) if ink else []
    picture, changes = prepared_picture(values, network)
    return separate.each_alone(network, picture[None], [(0, 0, columns, rows)], [changes])


def _is_like_a_sample(values: np.ndarray, ink: Ink | None, network: Network) -> bool:
    """A character may have several strokes side by side, which are then no line of several."""
    if not (largest := network.provenance and network.provenance.get("largest")):
        return False
    high, wide = cropped(ink.cover).shape if ink else (1, 0)
    own = *values.shape[1:], wide / high
    return all(ours <= MARGIN * most for ours, most in zip(own, largest, strict=True))


def _held_to(grammar: Grammar | None, line: Line) -> Line:
    """A pattern comes last, so it can reject a reading but never get one accepted."""
    if grammar is None or grammar.fits(line.text):
        return line
    return replace(line.fitting or line, reason=gravest(line.reason, NO_FIT))


def _is_icon(values: np.ndarray) -> bool:
    return values.shape[1] == values.shape[2] <= ICON
