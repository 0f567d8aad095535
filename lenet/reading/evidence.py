"""Holding a reading against the ink, for what a network cannot see or was never taught.

It has no class for a space, knows nothing of the picture's edges, and learnt to pass over clutter.
Lengths are in heights of the line's digits, unless they are rows or columns.
"""

from dataclasses import replace
from itertools import pairwise

import numpy as np
from scipy import ndimage

from lenet.models.swept import OTHER
from lenet.pictures.marks import EIGHT_WAYS, Mark, bounds, stroke_width, strongest, thickness
from lenet.pictures.strip import ink_of
from lenet.pictures.typefaces import distances_to_print
from lenet.reading.crops import Crop
from lenet.reading.results import CUT_OFF, PASSED_OVER, SPACING, UNRECOGNISED, Line, gravest

ROWS = 32  # that the writing is scaled to, roughly
LOW_SIGNS = ".,-:+="
MOST_STRAYS = 8  # more are the grain of the paper
FAINTEST_STRAY = 0.1  # by this fraction, writing is darker than the paper
COARSE = 12  # pixels; lower print is too blurred to tell l from 1
# Distances to print, as `distances_to_print` gives them.
SURELY_PRINT = 0.065  # even a neat hand rarely comes within it
LEVEL_PRINT, UNEVEN_PRINT = 0.085, 0.05  # print is within these, if its digits are level or not


def verified(line: Line, middles: np.ndarray, rows: float, *crops: Crop) -> Line:
    """The line with its spaces, and rejected unless it accounts for the ink.

    `middles` are the characters' columns in the crops, and `rows` is about their height there.
    The last crop is the cleanest. It is the one that counts, unless another shows a form's boxes.
    """
    names, (width, height) = [one.text for one in line.characters], crops[0].page_size
    if not names or OTHER in names or width == height <= ROWS:  # an icon has no room for margins
        return line
    zoom = min(ROWS / rows, 4096 / crops[0].picture.width)
    for crop in crops:
        writing = Writing(crop.scaled(zoom), names, middles * zoom)
        if is_boxed := writing.is_boxed():
            break
    if not writing.digits:
        return line
    spaces, may_be_more = (set(), False) if is_boxed else writing.spaces()
    spaces.update(np.cumsum([len(word) for word in line.text.split(" ")]))  # those that it had
    reason = gravest(
        line.reason,
        PASSED_OVER if any(map(writing.is_unread, writing.strays)) else None,
        CUT_OFF if writing.is_cut() else None,
        UNRECOGNISED if writing.has_a_lookalike() else None,
        SPACING if may_be_more else None,
    )
    text = "".join(f" {name}" if n in spaces else name for n, name in enumerate(names))
    return replace(line, text=text, reason=reason)


class Writing:
    """The ink of a line: each character's glyph, by its number, and the stray marks."""

    def __init__(self, crop: Crop, names: list[str], middles: np.ndarray) -> None:
        ink = ink_of(crop.picture, window=ROWS - 7)
        ink -= ndimage.grey_opening(ink, (1, 2 * ROWS + 1), mode="constant")  # without rules
        self.crop, self.ink, self.names = crop, ink, names
        self.glyphs, self.strays = _shared_out(crop, ink, names, middles)
        self.digits = {n: glyph for n, glyph in self.glyphs.items() if names[n].isdigit()}
        self.gaps: dict[int, float] = {}  # before each character
        if not self.digits:
            return
        spans = np.array([(digit.top, digit.bottom) for digit in self.digits.values()])
        self.top, self.bottom = np.median(spans, axis=0)
        self.height = np.quantile(spans[:, 1] - spans[:, 0], 0.75)
        self.pixel = 1 / (self.height * abs(crop.step))  # of the page
        self.is_coarse = self.pixel > 1 / COARSE

        # Tilted print has neither its shapes nor level digits until the slope is taken out.
        columns = np.array([digit.columns.mean() for digit in self.digits.values()])
        slope = np.polyfit(columns, spans.mean(1), 1)[0] if len(spans) > 2 else 0
        slope = slope if abs(slope) > 0.07 else 0  # 4°, which changes no shape much
        self.steps = np.diff(spans - slope * columns[:, None], axis=0)  # of tops and of bottoms
        self.is_level = len(spans) > 1 and np.median(abs(self.steps).sum(1)) <= 2
        shapes = [ink[d.box] * ndimage.maximum_filter(d.mask, 3) for d in self.digits.values()]
        slope = slope if self.is_level else 0  # a hand's digits are left as they stand
        if slope:
            shapes = [_turned(shape, np.degrees(np.arctan(slope))) for shape in shapes]
        self.to_digit, self.to_lookalike = distances_to_print(shapes)
        self.to_print = self.distance_to_print()
        self.is_printed = self.to_print < (LEVEL_PRINT if self.is_level else UNEVEN_PRINT)

        # Widths and gaps are measured without the slant that leaves the digits narrowest.
        slants = np.arange(-0.1, 0.45, 0.05)[:, None] + slope
        sheared = {n: glyph.columns + slants * glyph.rows for n, glyph in self.glyphs.items()}
        best = np.argmin(sum(np.ptp(sheared[n], axis=1) for n in self.digits))
        self.widths = {n: (np.ptp(sheared[n][best]) + 1) / self.height for n in sheared}
        for n in [after for before, after in pairwise(sheared) if after == before + 1]:
            self.gaps[n] = (sheared[n][best].min() - sheared[n - 1][best].max() - 1) / self.height
            for side in (n - 1, n):
                if self.is_printed and names[side] == "1":  # it may have the room of any digit
                    self.gaps[n] -= 0.4 * max(0, self.width_of_others(side) - self.widths[side])

    def distance_to_print(self) -> float:
        """Of the whole line. Any hand may draw 0 and 1 as print has them, so others say more."""
        distances = np.minimum(self.to_digit, self.to_lookalike)
        if len(telling := distances[[self.names[n] not in "01" for n in self.digits]]):
            return max(np.median(telling), np.median(distances))
        if all(self.names[n] == "0" or _is_straight(digit) for n, digit in self.digits.items()):
            return 1.7 * distances.mean()  # bare rings and strokes must be that much closer
        # A flag or a serif says more. This puts the limit near SURELY_PRINT, level or not.
        return (1.2 if self.is_level else 0.8) * distances.mean()

    def width_of_others(self, digit: int, unlike: str = "1") -> float:
        """Of the other digits, but those in `unlike`; or else of a usual font's."""
        widths = [self.widths[n] for n in self.digits if n != digit and self.names[n] not in unlike]
        return float(np.median(widths)) if widths else 0.68

    def usual_gap(self) -> float:
        narrow = sorted(self.gaps.values())[: len(self.gaps) // 2]
        return float(np.median(narrow)) if narrow else np.inf

    def is_boxed(self) -> bool:
        """Whether the characters stand apart, with the partitions of a form between them."""
        return self.usual_gap() > 0.3 and any(
            self.glyphs[n - 1].right <= stray.left < self.glyphs[n].left
            for n in self.gaps
            for stray in self.strays
            if stray.height > 2 * stray.width
        )

    def room_beside(self, sign: int) -> tuple[float, float]:
        """The gap that fixed-width type may leave on each side of a sign: at least, and at most."""
        gaps = [g for n, g in self.gaps.items() if {n - 1, n} <= self.digits.keys() and g < 0.45]
        name, width = self.names[sign], self.width_of_others(sign)
        room = float(np.median(gaps or [0.25])) + (width - self.widths[sign]) / 2
        # It draws / + = as broad as a digit. Few such fonts have a narrow 1, and those a broad -.
        ones = [self.widths[n] for n in self.digits if self.names[n] == "1"]
        has_narrow_one = min(ones, default=1) < 0.75 * width - self.pixel
        if name in "/+=" or (has_narrow_one and name == "-"):
            return 0, 0
        return 0 if has_narrow_one and name == ":" else room, room

    def spaces(self) -> tuple[set[int], bool]:
        """The characters that follow a space, and whether another gap may be one."""
        usual, spaces, doubt = self.usual_gap(), set(), False
        alike = [gap for gap in self.gaps.values() if gap < usual + 0.18]
        for n, gap in self.gaps.items():
            by_a_sign = not (n in self.digits and n - 1 in self.digits)
            if self.is_printed and by_a_sign:  # fixed-width type leaves equal room on both sides
                sign, other = (n - 1, n - 1) if n in self.digits else (n, n + 1)
                opposite = self.gaps.get(other, np.inf)
                gap = (gap + opposite) / 2 if abs(gap - opposite) < 0.2 else gap
                room = np.add(self.room_beside(sign), [0.04, 0.11]) + 1.5 * self.pixel
                maybe, sure = np.minimum(room, [opposite + 0.22, opposite + 0.28]).clip(0.34, 0.7)
            elif self.is_printed:  # in most fonts, digits are up to 0.3 apart and words from 0.4
                maybe, sure = 0.35 if self.is_coarse else 0.32, 0.38
                if gap in alike:  # type is set evenly, so their mean is the better measure
                    gap = float(np.mean(alike))
            else:
                maybe, sure = np.clip(2.2 * usual, 0.55, 1.3), np.clip(2.5 * usual, 0.75, 2)
                if "1" in self.names[n - 1 : n + 1] and self.strays and not self.is_level:
                    maybe += 0.1  # a 1 gets more room, and a framed cell seldom holds two numbers
                gap *= 0.6 if by_a_sign else 1  # a hand leaves more room after a point
            if self.to_print > SURELY_PRINT:
                sure = max(sure, 0.75)
            if gap > sure:
                spaces.add(n)
            doubt |= maybe < gap <= sure
        return spaces, doubt

    def has_a_lookalike(self) -> bool:
        """Whether a printed digit is too round for a 0, or has a letter's shape or place."""
        is_round = any(
            self.widths[n] * self.height / digit.height
            > min(0.88, np.inf if self.is_coarse else 1.22 * self.width_of_others(n, unlike="10"))
            for n, digit in self.digits.items()
            if self.names[n] == "0"
        )
        if self.is_coarse or self.to_print >= SURELY_PRINT:
            return is_round and self.is_printed
        # An o is lower than its neighbour, and a g hangs beneath it.
        tops, bottoms = self.steps[[self.gaps.get(n, 1) < 0.3 for n in self.digits][1:]].T
        is_uneven = any(np.maximum(abs(tops - bottoms), 0.6 * abs(bottoms)) > 0.14 * self.height)
        # A serif l is much like a 1, but lacks the room that a 1 has beside another digit.
        is_cramped = any(
            self.names[n] == "1" != self.names[beside] and self.gaps.get(max(n, beside), 1) < 0.05
            for n in np.array([*self.digits])[self.to_lookalike < self.to_digit]
            for beside in self.digits.keys() & {n - 1, n + 1}
        )
        is_unlike = any(self.to_digit > np.minimum(1.15 * self.to_lookalike + 0.01, 0.17))
        if not self.is_printed:  # which may be the very letter's doing
            return is_uneven and self.to_digit.max() < SURELY_PRINT
        return is_round or is_uneven or is_cramped or is_unlike

    def contact(self, mark: Mark) -> tuple[float, bool]:
        """How far the mark lies along the picture's sides, and whether it touches top or bottom."""
        left, top, right, bottom = self.crop.edges_touched(mark)
        return len(set(mark.rows[left | right])) / self.height, any(top | bottom)

    def is_cut(self) -> bool:
        """Whether a character may go on beyond the picture.

        To touch an edge is not enough, since many fields are cropped to their ink.
        """
        margins = np.hstack([self.crop.margins(glyph) for glyph in self.glyphs.values()])
        left, top, right, bottom = margins.min(1) / self.height
        is_tight, touching = top + bottom < 0.4, 0
        # The network takes the rest of a digit for clutter. Frames and patterns leave other marks.
        only_scraps = all(
            self.contact(s)[0] > 0 and self.is_beside(s, 0.7, 0.15) for s in self.strays
        )
        is_plain = np.quantile(self.ink, 0.7) < 0.08 * self.ink.max()
        if self.strays and only_scraps and is_plain and not is_tight:
            return True
        is_cell = not only_scraps and not self.is_printed  # a hand often fills one to its edges
        others = [digit.height for n, digit in self.digits.items() if self.names[n] != "1"]
        for n, digit in self.digits.items():
            (at_side, at_end), is_one = self.contact(digit), self.names[n] == "1"
            touching += at_end
            by_hand = 0.7 if at_side > 0.3 and not is_tight else 0.45
            narrowest = 0.85 * self.width_of_others(n) if self.is_printed else by_hand
            # The rest of another digit may be joined to it. A frame's line is thinner.
            is_joined = self.widths[n] > 1.1 and at_side > 0.15 and not is_tight
            is_spared = is_cell or (is_one and is_tight)
            if at_side and (is_joined or self.widths[n] < narrowest) and not is_spared:
                return True
            # A rule or the page's edge dwarfs the writing, or is all that there is.
            is_rule = digit.height > 2 * max(others) if others else left + right > 0.15
            if is_one and is_rule and (at_end or digit.height == len(self.ink)):
                return True
        if not others and self.crop.runs_through():
            return True
        # Print that has lost its top or bottom is still level, but squat and like no digit.
        is_squat = np.median([self.widths[n] for n in self.digits]) > 0.8
        is_stump = self.is_level and is_squat and self.to_digit.max() > 0.19
        is_whole = (is_tight and not is_stump) or (self.is_printed and self.to_digit.max() < 0.04)
        return touching > 0.6 * len(self.digits) and not (is_whole or is_cell)

    def is_beside(self, mark: Mark, across: float, down: float) -> bool:
        """Whether a stray mark is bold, and lies within these distances of the line."""
        gap = min(max(mark.left - g.right, g.left - mark.right) for g in self.glyphs.values())
        beyond = max(self.top - mark.top, mark.bottom - self.bottom)
        is_dark = self.ink[mark.box].max() > 0.5 * self.ink.max()
        return is_dark and gap < across * self.height and beyond < down * self.height

    def is_unread(self, mark: Mark) -> bool:
        """Whether a stray mark is writing, and no frame, speck or scrap of another line."""
        sides, ends = self.crop.margins(mark).min(1).reshape(2, 2).min(0) / ROWS
        is_frame = sides < 0.25 or (sides < 0.55 and ends < 0.25 and mark.height < 0.5 * ROWS)
        is_level = self.top < mark.rows.mean() < self.bottom
        reaches_in = ends < 0.1 or mark.top == 0 or mark.bottom == len(self.ink)
        if is_frame or (not is_level and (reaches_in or not self.crop.holds(mark))):
            return False
        # A digit that is lower than the network saw it has faded, and this may be a piece of it.
        adjoins = self.is_beside(mark, 0, 0.6) and mark.top <= self.bottom and not self.is_printed
        is_piece = self.height < 0.63 * ROWS and (mark.height > 0.6 * self.height or adjoins)
        if is_piece or self.ink[mark.box].max() < FAINTEST_STRAY:
            return False
        is_upright = mark.height > 0.9 * self.height and mark.width < 0.15 * mark.height
        is_underline = mark.width > 3 * mark.height and any(
            mark.left < digit.columns.mean() < mark.right and mark.top >= digit.bottom
            for digit in self.digits.values()
        )
        if self.is_printed and self.is_beside(mark, 0.4, 0.45) and not (is_upright or is_underline):
            return True  # such as ' or _ or ]
        if not (0.25 < mark.height / self.height < 1.5 and 0.45 < mark.width / mark.height < 3):
            return False
        return not _is_straight(mark) and stroke_width(mark.mask) < mark.height / 2.6


def _turned(shape: np.ndarray, degrees: float) -> np.ndarray:
    turned = ndimage.rotate(np.pad(shape, 2), degrees, order=1)
    return turned[bounds(turned >= 0.45 * turned.max())]


def _is_straight(mark: Mark) -> bool:
    return thickness(mark.mask) < 1.4 * stroke_width(mark.mask)


def _shared_out(
    crop: Crop, ink: np.ndarray, names: list[str], middles: np.ndarray
) -> tuple[dict[int, Mark], list[Mark]]:
    """The glyph of each character that has ink, by its number; and the marks that are left."""
    # Each patch of ink is cut at half its own darkness, so that a paler pen counts too.
    floor = min(max(0.07 * ink.max(), 3 * np.quantile(ink, 0.6), 0.03), 0.4 * ink.max())
    patches, count = ndimage.label(ink > floor, EIGHT_WAYS)
    peaks = strongest(patches, count, ink)[patches]
    labels, _ = ndimage.label((peaks > 1.5 * floor) & (ink > 0.45 * peaks), EIGHT_WAYS)
    rows, columns = np.nonzero(labels)
    label, patch = labels[rows, columns], patches[rows, columns]

    # Each tall character takes the mark that has most ink round its middle. Some share one.
    away = abs(columns - middles[:, None]) / ROWS
    pulls = ink[rows, columns] * (1 - 2 * away).clip(0)
    tall = [n for n, name in enumerate(names) if name not in LOW_SIGNS and pulls[n].any()]
    if not tall:
        return {}, []
    main = np.array([np.bincount(label, pulls[n]).argmax() for n in tall])
    nearest = np.where(label == main[:, None], away[tall], np.inf).argmin(0)
    owner = np.where(np.isin(label, main), np.array(tall)[nearest], -1)

    # The other marks are signs, loose strokes, or strays.
    middle, is_attached = np.median(rows[owner >= 0]), np.isin(patch, patch[owner >= 0])
    others = ndimage.value_indices(np.where(owner < 0, label, 0), ignore_value=0).values()
    tallest, strays = min(ROWS, int(np.ptp(rows[owner >= 0])) + 1), []
    for own in [pixels for (pixels,) in others if len(pixels) >= 4]:
        mark, across = Mark(rows[own], columns[own]), away[:, own].mean(1)
        is_sign = across.argmin() not in tall
        down = abs(mark.rows.mean() - middle) / max(tallest, 0.75 * ROWS)
        is_near = across.min() < 0.55 and down < (0.9 if is_sign else 0.65)
        if crop.edges_touched(mark)[::2].any() and not is_attached[own[0]]:
            strays.append(mark)
        elif len(own) < 16 and not is_sign:
            continue  # dust
        elif is_near and mark.height < 1.1 * tallest:
            owner[own] = across.argmin()
        elif mark.height > tallest or not is_attached[own[0]]:
            strays.append(mark)
    numbers = np.unique(owner[owner >= 0]).tolist()
    glyphs = {n: Mark(rows[owner == n], columns[owner == n]) for n in numbers}
    return glyphs, strays if len(strays) <= MOST_STRAYS else []
