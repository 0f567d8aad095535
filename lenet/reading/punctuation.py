"""Finding the points, commas, colons, dashes and slashes in a line that has been read.

A network that knows only digits passes them over or takes them for 1s, and 3.14 is not 314.
Its shape cannot tell a point from dirt, but its pen and its place among the characters can.
"""

from collections.abc import Iterator, Sequence

import numpy as np
from scipy import ndimage

from lenet.pictures import Ink
from lenet.pictures.marks import EIGHT_WAYS, Box, Shape, stroke_width
from lenet.reading.results import Character

# Lengths are in character heights. A level is 0 at the top of the line and 1 at its foot.
REACH = 1.3  # from a sign to the character after it
SMALL = 0.65  # a taller mark is a character, or most of one
CLEARANCE = 0.06  # a mark nearer than this to other ink may have broken off it
DUSTY = 6  # with so many marks like it away from the writing, a mark is dust too

Place = tuple[slice, slice]


def punctuation_in(ink: Ink, rows: Sequence[Sequence[Character]]) -> list[Box]:
    """The boxes in the picture of the signs that would change what these lines say."""
    lines = (Surroundings(ink, row) for row in rows)
    return [line.in_picture(sign) for line in lines for sign in (*line.marks(), *line.slashes())]


class Surroundings:
    """A line with all the ink near it, including what the reader dropped as specks."""

    def __init__(self, ink: Ink, row: Sequence[Character]) -> None:
        corner = np.tile(ink.page_corner, 2)
        boxes = (np.array([character.box for character in row]) - corner) // ink.scale
        self.height = float(np.percentile(boxes[:, 3] - boxes[:, 1], 70))
        margin = round(2.5 * self.height)
        start, stop = (boxes[:, :2].min(0) - margin).clip(0), boxes[:, 2:].max(0) + margin
        self.corner, self.scale = corner + ink.scale * np.tile(start, 2), ink.scale
        dark = ink.page[start[1] : stop[1], start[0] : stop[0]]
        places = [np.s_[top:foot, a:b] for a, top, b, foot in boxes - np.tile(start, 2)]
        self.places = list(zip(row, places, strict=True))
        self.dark = dark / max(1e-6, np.median([dark[place].max(initial=0) for place in places]))
        self.labels, _ = ndimage.label(self.dark > 0.35, EIGHT_WAYS)
        self.boxes, self.areas = ndimage.find_objects(self.labels), np.bincount(self.labels.ravel())
        heights = np.array([0, *(rows.stop - rows.start for rows, _ in self.boxes)])
        self.tall = heights > SMALL * self.height

        found = [(c, body, place) for c, place in self.places if (body := self._body(place)).any()]
        self.bodies = [(character, Shape.of(body, place)) for character, body, place in found]
        pens = [stroke_width(body) for _, body, _ in found] or [0]
        self.fine_pen, self.pen = np.percentile(pens, [10, 50])  # a hand presses unevenly
        self.edges = np.array([body.box for _, body in self.bodies]).reshape(-1, 4)
        self.middles = self.edges[:, ::2].mean(1)
        self.slope = 0.0
        if len(found) > 1 and np.ptp(self.middles) > self.height / 2:
            self.slope = np.polyfit(self.middles, self.edges[:, 1::2].mean(1), 1)[0]

    def in_picture(self, sign: Shape) -> Box:
        left, top, right, bottom = (self.corner + self.scale * np.array(sign.box)).tolist()
        return left, top, right, bottom

    def _body(self, place: Place) -> np.ndarray:
        """A character's ink without small marks and its neighbours'. A colon or comma has none."""
        labels = self.labels[place]
        own = np.bincount(labels.ravel(), minlength=len(self.areas)) > 0.8 * self.areas
        for body in ((self.tall & own)[labels], self.tall[labels], labels > 0):  # touching; broken
            if body.any(1).sum() > SMALL * self.height:
                return body
        return np.zeros(labels.shape, bool)

    def marks(self) -> Iterator[Shape]:
        """Points, commas, dashes and the lower dots of colons."""
        if not self.bodies:
            return
        least = max(3, 0.5 * self.fine_pen**2, (0.025 * self.height) ** 2)  # the area of a dot
        small = {
            label: Shape.of(self.labels[box] == label, box)
            for label, box in enumerate(self.boxes, 1)
            if not self.tall[label] and self.areas[label] >= least / 2
        }
        levels = {label: self._level(mark) for label, mark in small.items()}
        for label, mark in small.items():
            area = self.areas[label]
            in_same_pen = area >= least and self.dark[mark.rows, mark.columns].max() > 0.55
            if in_same_pen and self._is_sign(mark, levels[label]) and self._is_apart(label, mark):
                like_it = [other for other in small if 0.5 < self.areas[other] / area < 3]
                astray = [other for other in like_it if abs(levels[other] - 0.5) > 0.9]
                dust = [o for o in astray if not self.tall[self._near(o, 0.6 * self.height)].any()]
                if len(dust) < DUSTY:
                    yield mark

    def _level(self, mark: Shape) -> float:
        x = mark.columns.mean()
        beyond = self.slope * (x - np.clip(x, self.middles.min(), self.middles.max()))
        top, foot = (np.interp(x, self.middles, self.edges[:, side]) + beyond for side in (1, 3))
        return float((mark.rows.mean() + 0.5 - top) / (foot - top))

    def _is_sign(self, mark: Shape, level: float) -> bool:
        """By its shape and its place. One after the last character changes nothing."""
        after = self.edges[self.middles > mark.columns.mean()]
        gap = (after[:, 0].min() - mark.box[2]) / self.height if len(after) else np.inf
        leads = len(after) == len(self.edges)
        thickness, length = mark.sides / self.height
        if gap > REACH or thickness < 0.55 * self.fine_pen / self.height or length > 1.3:
            return False
        if length < min(2.2 * thickness, 0.4):  # a point, low or raised
            return (0.7 < level < 1.2 and gap < 0.7) if leads else 0.4 < level < 1.25
        if thickness > min(0.35, max(2 * self.pen / self.height, 0.18)):  # a squat digit
            return False
        if abs(np.sin(mark.angle - np.arctan(self.slope))) < 0.5:  # a dash, or a hasty point
            highest = 0.05 if leads and gap > 0.1 else 0.3  # a 5's bar is higher, and never leads
            return highest < level < (1.2 if length < 0.25 else 0.8)
        return (gap < 0.7 or not leads) and 0.7 + 0.3 * length < level < 1.35  # a comma

    def _is_apart(self, label: int, mark: Shape) -> bool:
        """Whether it is no piece of a character, as the end of a broken stroke is."""
        x, y = mark.columns.mean(), mark.rows.mean()
        if (abs(x - self.middles) < 0.3 * (self.edges[:, 2] - self.edges[:, 0])).any():
            return False
        for character, (rows, columns) in self.places:
            if rows.start <= y < rows.stop and columns.start <= x < columns.stop:
                has_a_class = not character.text.isalnum()
                beside = self.areas[self._near(label, CLEARANCE * self.height)]
                return not has_a_class and not (beside > 0.2 * self.areas[label]).any()
        return True

    def _near(self, label: int, distance: float) -> np.ndarray:
        """The other marks within that distance, or a pixel away."""
        reach = int(distance) + 3
        box = tuple(slice(max(0, s.start - reach), s.stop + reach) for s in self.boxes[label - 1])
        gaps = ndimage.distance_transform_edt(self.labels[box] != label) - 1
        return np.setdiff1d(self.labels[box][gaps < max(1.5, distance)], [0, label])

    def slashes(self) -> Iterator[Shape]:
        """Straight strokes between characters that are too tall or slanted for this hand's 1."""
        shapes = [body for _, body in self.bodies]
        straight = [s.sides[0] < max(1.6 * self.pen, 0.14 * s.sides[1]) for s in shapes]
        hand = [s for s, is_straight in zip(shapes, straight, strict=True) if not is_straight]
        for i, (character, stroke) in enumerate(self.bodies[1:-1], 1):
            if not (straight[i] and character.text.isdigit() and stroke.slant > 0.15):
                continue
            others = hand if len(hand) > 1 else shapes[:i] + shapes[i + 1 :]
            taller = stroke.height / max(shapes[i - 1].height, shapes[i + 1].height) - 1
            leans = stroke.slant - np.median([other.slant for other in others])
            uneven = np.ptp([other.height for other in others]) / self.height
            both = leans > 0.2 and taller > np.clip(uneven, 0.05, 0.2)  # an even hand tells sooner
            if taller > 0.35 or min(leans, stroke.slant) > 0.9 or both:
                yield stroke
