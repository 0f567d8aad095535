"""One writer, or one machine, setting a text down along a line."""

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from lenet.reading.synthetic import forms, glyphs, pen
from lenet.reading.synthetic.pen import pick
from lenet.reading.synthetic.texts import BLOT, SCRIBBLE

LEVELS = 16  # at which two neighbours' outlines are compared


@dataclass(frozen=True)
class Writing:
    """Lengths are in heights of a digit."""

    points: np.ndarray  # (points, 2): x and y
    pressure: np.ndarray  # (points,): how dark the ink is there, about 1
    pen: float  # the width of the nib; 0 if the points are the ink itself
    pitch: float  # of the comb boxes that it was written in, the first from x = 0; else 0


class Hand:
    def __init__(self, rng: Generator) -> None:
        self.rng, self.pitch = rng, rng.uniform(1.05, 1.5) if rng.random() < 0.05 else 0
        self.nib = 0.04 * np.exp(rng.uniform(0, 1.45))
        self.width = min(np.exp(rng.normal(0.15, 0.27)), 1.1 if self.pitch else 2)
        self.nib = min(self.nib, 0.19 * self.width)  # a broader one would fill the loops
        self.slant, self.gap = rng.normal(0.16, 0.24), self.nib + rng.gamma(2, 0.09) - 0.01
        self.unsteady = rng.uniform(0.35, 1.5)
        self.borrowed = pick((0.05, 0.3, 0.8), rng)  # the share of digits traced from MNIST
        self.joins = rng.random() < 0.35
        self.zeros = rng.uniform(0.45, 0.9) if rng.random() < 0.3 else 1  # their size
        self.pen = self.nib
        if rng.random() < 0.08:  # MNIST's own ink, with signs in a nib like it
            self.pen, self.nib, self.borrowed, self.joins, self.zeros = 0, 0.09, 1, False, 1
            self.width, self.slant = rng.uniform(0.85, 1.15), rng.normal(0, 0.08)
            self.gap, self.unsteady = pick((0, 0.06, 0.15, 0.3), rng), 0.7 * self.unsteady

    def write(self, text: str, faintest: float = 1) -> Writing:
        """`faintest` is the least pressure of a sign."""
        rng, placed, pressures = self.rng, [np.empty((0, 2))], [np.empty(0)]
        reached, right, previous = np.full(LEVELS, -np.inf), 0.0, " "
        for place, character in enumerate(text):
            if character == " ":
                right, previous = right + rng.uniform(0.2, 0.9), character
                reached[:] = right
                continue
            glyph = self._shaped(character, previous, last=place == len(text) - 1)
            x, level = glyph[:, 0], (glyph[:, 1] * (LEVELS - 4) + 2).clip(0, LEVELS - 1).astype(int)
            if self.pitch:
                x += (place + 0.5 + rng.normal(0, 0.05)) * self.pitch - (x.min() + x.max()) / 2
            else:
                apart, touching = right - x.min(), (reached[level] - x).max()
                x += self._advance(apart, touching, previous + character)
            np.maximum.at(reached, level, x)
            if self.joins and previous.isalnum() and character.isalnum():
                placed.append(self._ligature(placed[-1], glyph, previous + character))
                pressures.append(np.full(len(placed[-1]), rng.uniform(0.3, 1)))
            placed.append(glyph)
            unsteady = self.unsteady if self.pen else 0.0
            pressures.append(_pressure(character, len(glyph), unsteady, faintest, rng))
            right, previous = max(right, x.max()), character
        points = np.concatenate(placed)
        if not self.pitch:
            points[:, 0] += self.slant * (0.5 - points[:, 1])
            points[:, 1] += rng.normal(0, 0.07 / max(1, right / 2)) * (points[:, 0] - right / 2)
        return Writing(points, np.concatenate(pressures), self.pen, self.pitch)

    def _shaped(self, character: str, previous: str, last: bool) -> np.ndarray:
        rng = self.rng
        glyph = self._glyph(character)
        size, width, slant, drop = rng.normal(0, (0.1, 0.11, 0.08, 0.06)) * self.unsteady
        size, width = np.exp(size), self.width * np.exp(size + width)
        if character == "0" and previous in "0123456789.," and self.zeros < 1:
            size, width = size * self.zeros, width * self.zeros**0.5
            drop += (1 - self.zeros) * rng.uniform(-0.3, 0.5)
        elif character == "1" and self.pen and rng.random() < 0.3:  # a hasty one leans, or towers
            slant, size = slant + rng.uniform(0, 0.3), size * rng.uniform(0.9, 1.2)
        elif character == "-" and last:  # an amount's closing dash
            width, drop = width * rng.uniform(0.7, 2.5), rng.uniform(-0.15, 0.45)
        elif character in "4579" and self.pen and rng.random() < 0.2:  # it leaves the line
            size, drop = size * 1.28, drop + (-0.14 if character == "5" else 0.14)
        x, y = glyph[:, 0], glyph[:, 1] - 0.5
        return np.array([width * x - slant * y, size * y + 0.5 + drop]).T

    def _glyph(self, character: str) -> np.ndarray:
        rng = self.rng
        if character == BLOT:
            return glyphs.blot(rng)
        if character in forms.DIGITS and rng.random() < self.borrowed:
            return glyphs.from_mnist(character, rng, thinned=bool(self.pen))
        if character in forms.DIGITS:
            path = pen.digit(character, rng)
        elif character in forms.SIGNS:
            path = pen.sign(character, rng)
        elif character in forms.SMALL_LETTERS:
            path = pen.small_letter(character, rng)
        elif character == SCRIBBLE:
            path = pen.scribble(rng)
        else:
            path = pen.bent(glyphs.printed(character, pick(glyphs.SANS, rng), thinned=True), rng)
        return path if self.pen else glyphs.broadened(path, self.nib / 2)

    def _advance(self, apart: float, touching: float, pair: str) -> float:
        """From the shifts at which the two boxes, and the two inks, would just meet."""
        rng = self.rng
        gap = self.gap + self.unsteady * rng.normal(0, 0.02 + 0.3 * abs(self.gap))
        if pair[0] in forms.SIGNS or pair[1] in forms.SIGNS:
            clear = max(touching, apart - rng.uniform(0, 0.2) * self.unsteady)
            if self.pen and rng.random() < 0.4:  # squeezed in
                return clear + self.pen * rng.uniform(0.7, 2)
            return clear + self.pen + max(gap, 0.04) + self.unsteady * rng.exponential(0.09)
        if pair == "11":
            gap = max(gap, self.pen + 0.06)  # or they would be one stroke
        nested = min(1, rng.uniform(0, 1.3 if self.pen else 8))  # into its neighbour's box
        return apart - nested * min(apart - touching, 0.6) + gap

    def _ligature(self, before: np.ndarray, glyph: np.ndarray, pair: str) -> np.ndarray:
        """The pen stays down: from top to top into a zero, and else from the end to the start."""
        rng, foot = self.rng, before[before.sum(1).argmax()]
        if pair[1] == "0" and pair[0] in "0568":  # or from the foot, as in a row of small a's
            start = foot if rng.random() < 0.3 else before[before[:, 1].argmin()]
            end = glyph[glyph[:, 1].argmin()]
        elif pair.islower() or (pair[0] in "12" and rng.random() < 0.3):
            start, end = foot, glyph[glyph[:, 0].argmin()]
        elif pair[0] in "024578" and rng.random() < 0.3:
            start, end = before[before[:, 0].argmax()], glyph[0]
        else:
            return np.empty((0, 2))
        share = np.linspace(0, 1, pen.DENSITY)[:, None]
        return start + share * (end - start) + np.sin(np.pi * share) * (0, rng.uniform(-0.08, 0.13))


class Machine:
    """A typeface, a receipt's matrix of dots, or a seven-segment display."""

    def __init__(self, rng: Generator, kind: str) -> None:
        self.rng, self.kind, self.font = rng, kind, pick(glyphs.FONTS, rng)
        self.width, self.gap = rng.uniform(0.6, 1.15), rng.uniform(0.04, 0.3)
        self.slant, self.pen = rng.normal(0, 0.04), 0.0
        self.cell = pick((0, 0.6), rng)  # the least room that a digit takes
        self.symbols = rng.uniform((0.7, 0.82), (1.2, 1.05))  # typefaces differ most in their size
        if kind == "dots":
            self.font = pick(("DejaVuSans", "DejaVuSansMono", "cmtt10", None), rng)
            self.rows = rng.integers(6, 11)
            self.pen, self.width = rng.uniform(0.7, 1.4) / self.rows, rng.uniform(0.8, 1.2)
        elif kind == "segments":
            self.pen, self.slant = rng.uniform(0.06, 0.19), pick((0, 0.08, 0.15), rng)
            self.width, self.cell = rng.uniform(0.75, 1.15), 0.53
            self.lit = [pick(ways.split(), rng) for ways in forms.LIT]
            self.parting = self.pen * pen.DENSITY * rng.uniform(0, 1.05)  # at the corners
        elif rng.random() < 0.15:  # strokes of one width, light or heavy
            self.font, self.pen = pick((*glyphs.SANS, "cmss10", None), rng), rng.uniform(0.05, 0.17)

    def write(self, text: str, faintest: float = 1) -> Writing:
        rng, placed, pressures, right = self.rng, [np.empty((0, 2))], [np.empty(0)], 0.0
        unlit = rng.uniform(0.04, 0.17) if self.kind == "segments" and rng.random() < 0.3 else 0
        for character in text:
            if character == " ":
                right += rng.uniform(0.3, 0.8)
                continue
            glyph = self._glyph(character)
            left, width = glyph[:, 0].min(), np.ptp(glyph[:, 0])
            has_a_cell = character in forms.DIGITS or self.kind != "segments"
            room = max(width, self.cell) if has_a_cell else width
            spare = (room - width) * (1 if self.kind == "segments" else 0.5)
            if unlit and character in forms.DIGITS:
                placed.append(glyphs.segments("abcdefg", self.parting, rng) + np.array([right, 0]))
                pressures.append(np.full(len(placed[-1]), unlit))
            placed.append(glyph + np.array([right + spare - left, 0]))
            pressures.append(_pressure(character, len(glyph), 0, faintest, rng))
            right += room + (self.gap + self.pen) / self.width
        x, y = np.concatenate(placed).T
        x, pressure = self.width * x + self.slant * (0.5 - y), np.concatenate(pressures)
        if rng.random() < 0.2:  # a worn head or ribbon leaves pale streaks
            pins = rng.uniform(0.4, 1.4, 64).clip(0, 1)
            pressure *= pins[(14 * pick((x, y), rng)).astype(int) % len(pins)]
        return Writing(np.array([x, y + rng.normal(0, 0.015) * x]).T, pressure, self.pen, 0)

    def _glyph(self, character: str) -> np.ndarray:
        rng = self.rng
        if self.kind == "segments" and character in forms.DIGITS:
            return glyphs.segments(self.lit[int(character)], self.parting, rng)
        in_every_font = character.isascii() and character not in '"<>\\^_`{}~'
        has_it = in_every_font or self.font in glyphs.COMPLETE
        font = self.font if has_it else pick(glyphs.SANS, rng)
        glyph = glyphs.printed(character, font, thinned=bool(self.pen))
        if character == "/" or not (character.isalnum() or character in forms.SIGNS):
            glyph = glyph * self.symbols
        if self.kind != "dots":
            return glyph
        dots = ((glyph - (glyph[:, 0].min(), 0.05)) * self.rows / 0.9).round()
        return dots / self.rows


def _pressure(
    character: str, points: int, unsteady: float, faintest: float, rng: Generator
) -> np.ndarray:
    """It swells and fades along a stroke. A point or a dash is often faint."""
    faint = character in ".,-" and rng.random() < (0.25 if unsteady else 0.4)
    level = faintest ** rng.uniform(0.15, 1) if faint else 1 + unsteady * rng.uniform(-0.15, 0.12)
    swell = np.sin(rng.uniform(0, 7) + rng.uniform(2, 12) / max(points, 60) * np.arange(points))
    return level * np.exp(0.3 * unsteady * rng.random() * swell).clip(0, 1.15)
