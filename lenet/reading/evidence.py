"""Holding a reading against the ink, for what a network cannot see or was never taught.

It has no class for a space, knows nothing of the picture's edges, and learnt to pass over clutter.
Lengths are in heights of the line's digits, unless they are rows or columns.
"""

from dataclasses import replace
from itertools import pairwise

import numpy as np
from scipy import ndimage

from lenet.models.swept import OTHER
from lenet.pictures.marks import EIGHT_WAYS, Mark, stroke_width, strongest, thickness
from lenet.pictures.strip import ink_of
from lenet.pictures.typefaces import distances_to_print
from lenet.reading.crops import Crop
from lenet.reading.results import CUT_OFF, PASSED_OVER, SPACING, UNRECOGNISED, Line, gravest

ROWS = 32  # that the writing is scaled to, roughly
LOW_SIGNS = ".,-:+="
MOST_STRAYS = 8  # more are the grain of the paper
SURELY_PRINT = 0.065  # the distance to print that even a neat hand rarely comes within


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
        UNRECOGNISED if writing.is_printed and writing.has_a_lookalike() else None,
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

        self.to_digit, self.to_lookalike = distances_to_print(
            [ink[d.box] * ndimage.maximum_filter(d.mask, 3) for d in self.digits.values()]
        )
        distances = np.minimum(self.to_digit, self.to_lookalike)
        # Any hand may draw a stroke or a ring as print has them, so the other digits say more.
        telling = distances[[names[n] not in "01" for n in self.digits]]
        is_level = len(spans) > 1 and np.median(abs(np.diff(spans, axis=0)).sum(1)) <= 2
        if len(telling):
            self.to_print = max(np.median(telling), np.median(distances))
        elif all(names[n] == "0" or _is_straight(digit) for n, digit in self.digits.items()):
            self.to_print = 1.7 * distances.mean()
        else:
            self.to_print = (1.2 if is_level else 0.8) * distances.mean()
        self.is_printed = self.to_print < (0.085 if is_level else 0.05)

        # Widths and gaps are measured without the slant that leaves the digits narrowest.
        slants = np.arange(-0.1, 0.45, 0.05)[:, None]
        sheared = {n: glyph.columns + slants * glyph.rows for n, glyph in self.glyphs.items()}
        best = np.argmin(sum(np.ptp(sheared[n], axis=1) for n in self.digits))
        self.widths = {n: (np.ptp(sheared[n][best]) + 1) / self.height for n in self.digits}
        for n in [after for before, after in pairwise(sheared) if after == before + 1]:
            self.gaps[n] = (sheared[n][best].min() - sheared[n - 1][best].max() - 1) / self.height
            for side in (n - 1, n):
                if self.is_printed and names[side] == "1":  # it may have the room of any digit
                    self.gaps[n] -= 0.4 * max(0, self.width_of_others(side) - self.widths[side])

    def width_of_others(self, digit: int, unlike: str = "1") -> float:
        """Of the other digits, but those in `unlike`; or else of a usual font's."""
        widths = [w for n, w in self.widths.items() if n != digit and self.names[n] not in unlike]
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

    def spaces(self) -> tuple[set[int], bool]:
        """The characters that follow a space, and whether another gap may be one."""
        usual, spaces, doubt = self.usual_gap(), set(), False
        alike = [gap for gap in self.gaps.values() if gap < usual + 0.18]
        for n, gap in self.gaps.items():
            by_a_sign = not (n in self.digits and n - 1 in self.digits)
            if self.is_printed and by_a_sign:  # fixed-width type leaves room on both its sides
                opposite = self.gaps.get(n - 1 if n in self.digits else n + 1, np.inf)
                maybe, sure = np.clip([opposite + 0.22, opposite + 0.28], 0.34, 0.7)
            elif self.is_printed:  # in most fonts, digits are up to 0.3 apart and words from 0.4
                maybe, sure = 0.32, 0.38
                if gap in alike:  # type is set evenly, so their mean is the better measure
                    gap = float(np.mean(alike))
            else:
                maybe, sure = np.clip(2.2 * usual, 0.55, 1.3), np.clip(2.5 * usual, 0.75, 2)
                gap *= 0.6 if by_a_sign else 1  # a hand leaves more room after a point
            if self.to_print > SURELY_PRINT:
                sure = max(sure, 0.75)
            if gap > sure:
                spaces.add(n)
            doubt |= maybe < gap <= sure
        return spaces, doubt

    def has_a_lookalike(self) -> bool:
        """Whether a printed digit is too round for a 0, more like a letter, or like nothing."""
        is_round = any(
            self.widths[n] * self.height / digit.height
            > min(0.88, 1.22 * self.width_of_others(n, unlike="10"))
            for n, digit in self.digits.items()
            if self.names[n] == "0"
        )
        is_unlike = any(self.to_digit > np.minimum(1.15 * self.to_lookalike + 0.01, 0.17))
        return is_round or (is_unlike and self.to_print < SURELY_PRINT)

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
        scraps = [self.contact(s)[0] and self.is_beside(s, 0.7, 0.15) for s in self.strays]
        is_plain = np.quantile(self.ink, 0.7) < 0.08 * self.ink.max()
        if scraps and all(scraps) and is_plain and not is_tight:
            return True
        is_cell = not all(scraps) and not self.is_printed  # a hand often fills one to its edges
        others = [digit.height for n, digit in self.digits.items() if self.names[n] != "1"]
        for n, digit in self.digits.items():
            (at_side, at_end), is_one = self.contact(digit), self.names[n] == "1"
            touching += at_end
            by_hand = 0.7 if at_side > 0.3 and not is_tight else 0.45
            narrowest = 0.85 * self.width_of_others(n) if self.is_printed else by_hand
            is_joined = self.widths[n] > 1.1 and not is_tight  # by the rest of another digit
            is_spared = is_cell or (is_one and is_tight)
            if at_side and (is_joined or self.widths[n] < narrowest) and not is_spared:
                return True
            # A rule or the page's edge dwarfs the writing, or is all that there is.
            is_rule = digit.height > 2 * max(others) if others else left + right > 0.15
            if is_one and is_rule and (at_end or digit.height == len(self.ink)):
                return True
        if not others and self.crop.runs_through():
            return True
        is_whole = is_tight or (self.is_printed and self.to_digit.max() < 0.04)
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
        if (
            self.height < 0.63 * ROWS and mark.height > 0.6 * self.height
        ):  # a piece of a faded digit
            return False
        is_rule = mark.height > 0.9 * self.height and mark.width < 0.15 * mark.height
        if self.is_printed and self.is_beside(mark, 0.4, 0.45) and not is_rule:
            return True  # such as ' or _ or ]
        if not (0.25 < mark.height / self.height < 1.5 and 0.45 < mark.width / mark.height < 3):
            return False
        return not _is_straight(mark) and stroke_width(mark.mask) < mark.height / 2.6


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
