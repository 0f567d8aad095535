"""Reading with a network that knows single characters. Each must stand apart from the next."""

import math
from collections.abc import Sequence

import numpy as np
import torch
from scipy import ndimage
from torch import Tensor

from lenet.data.preprocessing import INK, drawn, extent_to_draw
from lenet.data.retina import visible
from lenet.models import Network
from lenet.models.network import RBF_TEMPERATURE
from lenet.pictures.ink import Ink
from lenet.pictures.marks import EIGHT_WAYS, Box, stroke_width
from lenet.pictures.normalise import normalised
from lenet.reading.crops import as_ink
from lenet.reading.evidence import verified
from lenet.reading.layout import Region, lines_of
from lenet.reading.passed_over import with_passed_over
from lenet.reading.results import (
    CANDIDATES,
    CLOSE_CALL,
    NO_INK,
    PUNCTUATION,
    UNRECOGNISED,
    Character,
    Line,
    gravest,
    spaced,
)
from lenet.scoring import penalties_of


def is_blank(network: Network, picture: Tensor) -> bool:
    """Of one tone, unless some of the network's training pictures were too."""
    knows_blanks = network.provenance and network.provenance.get("blanks")
    return bool(picture.min() == picture.max() and not knows_blanks)


def doubt_about(network: Network, best: float, second: float) -> str | None:
    """Why the network's thresholds reject an answer with these two smallest penalties."""
    if best > network.thresholds.get("distance", math.inf):
        return UNRECOGNISED
    return CLOSE_CALL if second - best < network.thresholds.get("gap", 0.0) else None


def each_alone(
    network: Network, pictures: Tensor, boxes: Sequence[Box], changes: Sequence[Sequence[str]]
) -> list[Line]:
    """A line of one character for each prepared picture. Without thresholds, only blanks reject."""
    penalties = penalties_of(network, pictures)
    chances = (-penalties / (RBF_TEMPERATURE if network.smallest_wins else 1)).softmax(1)
    values, indices = penalties.topk(min(CANDIDATES, len(network.classes)), largest=False)
    ranked = values.tolist(), indices.tolist(), chances.gather(1, indices).tolist()
    lines = []
    for picture, box, own, best, classes, chance in zip(
        pictures, boxes, changes, *ranked, strict=True
    ):
        seen = visible(picture).numpy()
        reason = NO_INK if is_blank(network, picture) else doubt_about(network, best[0], best[1])
        names = [network.classes[c] for c in classes]
        seen = seen[0] if len(seen) == 1 else seen.transpose(1, 2, 0)
        character = Character(names[0], tuple(zip(names, best, strict=True)), reason, box, seen)
        others = tuple(zip(names[1:], chance[1:], strict=True))
        lines.append(Line(names[0], chance[0], reason, box, (character,), others, adapted=(*own,)))
    return lines


def _each_ink(network: Network, covers: Sequence[np.ndarray], boxes: Sequence[Box]) -> list[Line]:
    inks = (torch.from_numpy(normalised(cover, extent_to_draw(network))) for cover in covers)
    changes = [] if network.retina.keeps == "nothing" else [INK]
    pictures = torch.stack([drawn(ink, network) for ink in inks])
    return each_alone(network, pictures, boxes, [changes] * len(boxes))


def as_one(network: Network, ink: Ink) -> Line:
    """All the ink as one character."""
    box = ink.in_picture((0, 0, ink.cover.shape[1], len(ink.cover)))
    return _each_ink(network, [ink.cover], [box])[0]


def lines_in(network: Network, ink: Ink) -> list[Line]:
    regions = lines_of(ink)
    lines = _lines_at(network, ink, regions)
    return with_passed_over(lines, regions, ink, lambda at, marks: _line_in(network, marks, at))


def _lines_at(network: Network, ink: Ink, regions: list[Region]) -> list[Line]:
    whole = as_one(network, ink)
    lines = [line for region in regions if (line := _line_in(network, ink, region))]
    pieces = [character for line in lines for character in line.characters]
    # The parts of ÷ or of a broken 8 lie above one another, or are no characters by themselves.
    # But a column of digits shrinks to a fine 1, so a narrow whole proves nothing.
    height, width = ink.cover.shape
    if len(pieces) > 1 and width > height / 2:
        better = whole.characters[0].candidates[0][1] < max(p.candidates[0][1] for p in pieces)
        stacked = len(lines) == len(pieces) and (better or not whole.rejected)
        if stacked or (better and width < 1.3 * height and lines[0].rejected):
            return [whole]
    return lines if len(pieces) > 1 or (lines and lines[0].punctuation) else [whole]


def _line_in(network: Network, ink: Ink, region: Region) -> Line | None:
    crop = as_ink(ink, region)
    cover, height = 1 - np.asarray(crop.picture) / np.float32(255), region.height / abs(crop.step)
    pieces, boxes, signs, sides = [], [], [], []
    knows_signs = not all(name.isalnum() for name in network.classes)
    for piece, (rows, columns) in _pieces(cover, height):
        box = crop.box(columns.start, columns.stop)
        if knows_signs or rows.stop - rows.start > 0.35 * height:
            pieces.append(piece)
            boxes.append(box)
            sides.append((columns.start, columns.stop))
        else:  # 3.14 is not 314
            signs.append(box)
    if not pieces:
        return None
    alone = _each_ink(network, pieces, boxes)
    gaps = (np.array(sides)[1:, 0] - np.array(sides)[:-1, 1]) / height
    names, confidence = [one.text for one in alone], math.prod(one.confidence for one in alone)
    others = [
        (spaced([*names[:n], name, *names[n + 1 :]], gaps), confidence * chance / one.confidence)
        for n, one in enumerate(alone)
        for name, chance in one.others
    ]
    line = Line(
        text=spaced(names, gaps),
        confidence=confidence,
        reason=gravest(*(one.reason for one in alone), PUNCTUATION if signs else None),
        box=crop.box(0, crop.picture.width),
        characters=tuple(one.characters[0] for one in alone),
        others=tuple(sorted(others, key=lambda other: -other[1])[: CANDIDATES - 1]),
        punctuation=tuple(signs),
        adapted=alone[0].adapted,
    )
    if signs:
        return line
    return verified(line, np.mean(sides, axis=1), height, as_ink(ink, region, retrace=False))


def _pieces(cover: np.ndarray, height: float) -> list[tuple[np.ndarray, tuple[slice, slice]]]:
    """From left to right: the marks of the line, with those above one another as one piece."""
    labels, _ = ndimage.label(cover > 0.25, EIGHT_WAYS)
    speck = 0.5 * stroke_width(labels > 0) ** 2 if labels.any() else 0
    marks = sorted(enumerate(ndimage.find_objects(labels), 1), key=lambda mark: mark[1][1].start)
    piece_of, count, left, right = np.zeros(labels.max() + 1, int), 0, 0, 0
    for label, (rows, columns) in marks:
        off_the_line = abs(rows.start + rows.stop - len(cover)) > 1.2 * height
        if off_the_line or (labels[rows, columns] == label).sum() < speck:
            continue
        narrower = min(right - left, columns.stop - columns.start)
        if min(right, columns.stop) - columns.start <= 0.4 * narrower:
            count, left = count + 1, columns.start
        piece_of[label], right = count, max(right, columns.stop)
    grown = ndimage.maximum_filter(piece_of[labels], 3)  # takes in the strokes' soft edges
    return [
        (cover[box] * (grown[box] == number), box)
        for number, box in enumerate(ndimage.find_objects(grown), 1)
        if box
    ]
