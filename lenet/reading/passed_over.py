"""Writing on a page that is in none of the lines that were found."""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np
from scipy import ndimage

from lenet.models.swept import OTHER
from lenet.pictures.ink import Ink
from lenet.pictures.marks import EIGHT_WAYS, stroke_width, thickness
from lenet.reading import layout
from lenet.reading.layout import CUT, MOST_MARKS, SMALLEST, Region, box_round
from lenet.reading.results import PASSED_OVER, Line


def with_passed_over(
    lines: list[Line], regions: list[Region], ink: Ink, read: Callable[[Region, Ink], Line | None]
) -> list[Line]:
    """The lines of these regions, and as rejected lines any writing that is in none of them.

    That is too faint, too small or cut off. Unless it is cut off, it counts as dirt if `read` finds
    neither two characters in it nor a sure one.
    """
    ink, more = ink.everything(), []
    for region, is_cut in _left_over(ink, regions) if regions else ():
        if line := read(region, ink):
            characters = sum(character.text.isalnum() for character in line.characters)
            if is_cut or characters >= (2 if line.rejected else 1):
                more.append(replace(line, text=line.text or OTHER, reason=PASSED_OVER))

    def row(line: Line) -> float:
        middle = (complex(*line.box[:2]) + complex(*line.box[2:])) / 2
        return (middle / regions[0].turn).imag

    return sorted(lines + more, key=row) if more else lines


def _left_over(ink: Ink, regions: list[Region]) -> Iterator[tuple[Region, bool]]:
    """Lines of strokes outside the regions, and whether the top or bottom edge cuts several."""
    labels, corner = ndimage.label(ink.cover > 0, EIGHT_WAYS)[0], complex(ink.left, ink.top)
    points = (np.concatenate([region.points for region in regions]) - corner) / ink.scale
    taken = set(ndimage.map_coordinates(labels, [points.imag - 0.5, points.real - 0.5], order=0))
    turn, tallest = regions[0].turn, max(region.height for region in regions) / ink.scale
    marks, curved, cut = [], [], []
    for label, (rows, columns) in enumerate(ndimage.find_objects(labels), 1):
        height, is_cut = rows.stop - rows.start, rows.start == 0 or rows.stop == len(labels)
        if label in taken or height < SMALLEST or (is_cut and height < CUT * tallest):
            continue
        values = ink.cover[rows, columns] * (labels[rows, columns] == label)
        mark = values > 0.5 * values.max()
        if (pen := stroke_width(mark)) > height / 3 or mark.shape[1] > 4 * height:
            continue
        start = corner + ink.scale * complex(columns.start, rows.start)
        (own,) = layout.points_of(mark, start, ink.scale)
        if not any(region.holds(Region(own, region.turn)) for region in regions):
            marks.append(own)
            curved.append(thickness(mark) > 2 * pen)
            cut.append(is_cut)
    if 0 < len(marks) <= MOST_MARKS:
        line_of = layout.chained(np.array([box_round(mark / turn) for mark in marks]))
        counts = (np.bincount(line_of, weights) for weights in (None, curved, cut))
        for line, count, bends, cuts in zip(layout.grouped(marks, line_of), *counts, strict=True):
            if count > 1 or bends:  # one straight stroke may be a crease, or a piece of a rule
                yield Region(line, turn), cuts > 1
