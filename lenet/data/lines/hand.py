"""One writer, or one typeface, setting a text down along a line."""

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from lenet.data.lines import glyphs
from lenet.data.lines.forms import SIGNS
from lenet.data.lines.texts import BLOT, SCRIBBLE

# The range of how far a character leans into its neighbour's box, where 1 or more is all the way.
NESTING = {"pen": (0, 1.3), "mnist": (0.5, 8), "print": (0, 0)}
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
        self.rng = rng
        self.source = glyphs.pick(("print",) * 2 + ("mnist",) * 2 + ("pen",) * 18, rng)
        self.font = glyphs.pick(glyphs.FONTS, rng)
        self.unsteady = 0 if self.source == "print" else rng.uniform(0.4, 1.4)
        self.pen = 0.05 * np.exp(rng.uniform(0, 1.25)) if self.source == "pen" else 0
        self.borrowed = glyphs.pick((0.1, 0.3, 0.8), rng)  # the share of digits traced from MNIST
        self.joins = self.source == "pen" and rng.random() < 0.3
        self.zeros = rng.uniform(0.4, 0.9) if self.source == "pen" and rng.random() < 0.3 else 1
        self.pitch = rng.uniform(1.05, 1.5) if rng.random() < 0.05 else 0
        if self.source == "pen":
            self.width = min(np.exp(rng.normal(0.12, 0.25)), 1.1 if self.pitch else 2)
            self.slant, self.gap = rng.normal(0.14, 0.22), self.pen + rng.gamma(2, 0.085)
            self.pen = min(self.pen, 0.19 * self.width)  # a broader one would fill the loops
        elif self.source == "mnist":
            self.width, self.slant = rng.uniform(0.88, 1.12), rng.normal(0, 0.06)
            self.gap = glyphs.pick((-0.02, 0.06, 0.15, 0.3), rng)
            self.unsteady *= 0.7
        else:
            self.width, self.slant = rng.uniform(0.65, 1.15), rng.normal(0, 0.04)
            self.gap = rng.uniform(0.06, 0.3)

    def write(self, text: str) -> Writing:
        rng, placed, pressures = self.rng, [np.empty((0, 2))], [1.0]
        reached, right, previous = np.full(LEVELS, -np.inf), 0.0, " "
        for place, character in enumerate(text):
            if character == " ":
                right, previous = right + rng.uniform(0.2, 0.9), character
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
                pressures.append(rng.uniform(0.5, 1))
            placed.append(glyph)
            lightest = 0.45 if character in ".," else 0.8
            pressures.append(rng.uniform(lightest, 1.15) if self.pen else 1)
            right, previous = max(right, x.max()), character
        points = np.concatenate(placed)
        if not self.pitch:
            points[:, 0] += self.slant * (0.5 - points[:, 1])
            points[:, 1] += rng.normal(0, 0.06 / max(1, right / 2)) * (points[:, 0] - right / 2)
        return Writing(points, np.repeat(pressures, list(map(len, placed))), self.pen, self.pitch)

    def _shaped(self, character: str, previous: str, last: bool) -> np.ndarray:
        rng = self.rng
        glyph = self._glyph(character)
        size, width, slant, drop = rng.normal(0, (0.09, 0.1, 0.08, 0.055)) * self.unsteady
        size, width = np.exp(size), self.width * np.exp(size + width)
        if character == "0" and previous in "0123456789.," and self.zeros < 1:
            size, width = size * self.zeros, width * self.zeros**0.5
            drop += (1 - self.zeros) * rng.uniform(-0.1, 0.5)
        elif character == "1" and self.pen and rng.random() < 0.2:  # a hasty one leans more
            slant += rng.uniform(0, 0.3)
        elif character == "-" and last and self.unsteady:  # an amount's closing dash
            width, drop = width * rng.uniform(0.7, 2.5), rng.uniform(-0.15, 0.45)
        elif character in "79" and self.pen and rng.random() < 0.15:  # a tail below the line
            size, drop = size * 1.25, drop + 0.15
        x, y = glyph[:, 0], glyph[:, 1] - 0.5
        return np.array([width * x - slant * y, size * y + 0.5 + drop]).T

    def _glyph(self, character: str) -> np.ndarray:
        rng = self.rng
        if character == BLOT:
            return glyphs.blot(rng)
        if self.source == "print" and character not in f"{SCRIBBLE}€£":
            return glyphs.printed(character, self.font)
        if character.isdigit() and (not self.pen or rng.random() < self.borrowed):
            glyph = glyphs.from_mnist(character, rng, thinned=bool(self.pen))
            return glyph * (0.85, 1) if self.pen else glyph
        glyph = glyphs.scribbled(rng) if character == SCRIBBLE else glyphs.penned(character, rng)
        return glyph if self.pen else glyphs.broadened(glyph, rng.uniform(0.03, 0.06))

    def _advance(self, apart: float, touching: float, pair: str) -> float:
        """From the shifts at which the two boxes, and the two inks, would just meet."""
        rng = self.rng
        gap = self.gap + self.unsteady * rng.normal(0, 0.02 + 0.3 * abs(self.gap))
        if pair[0] in SIGNS or pair[1] in SIGNS:
            clear = max(touching, apart - rng.uniform(0, 0.2) * self.unsteady)
            if self.pen and rng.random() < 0.3:  # squeezed in
                return clear + self.pen * rng.uniform(0.8, 2)
            return clear + self.pen + max(gap, 0.04) + self.unsteady * rng.exponential(0.09)
        if pair == "11":
            gap = max(gap, self.pen + 0.06)  # or they would be one stroke
        nested = min(1, rng.uniform(*NESTING[self.source]))
        return apart - nested * min(apart - touching, 0.6) + gap

    def _ligature(self, before: np.ndarray, glyph: np.ndarray, pair: str) -> np.ndarray:
        """The pen stays down: from top to top into a zero, and else from the end to the start."""
        if pair[1] == "0" and pair[0] in "0568":
            start, end = before[before[:, 1].argmin()], glyph[glyph[:, 1].argmin()]
            if self.rng.random() < 0.3:  # or from the foot, as in a row of small a's
                start = before[before.sum(1).argmax()]
        elif pair.islower() or (pair[0] in "12" and self.rng.random() < 0.3):
            start, end = before[before.sum(1).argmax()], glyph[glyph[:, 0].argmin()]
        else:
            return np.empty((0, 2))
        share = np.linspace(0, 1, glyphs.DENSITY)[:, None]
        sag = np.sin(np.pi * share) * (0, self.rng.uniform(-0.08, 0.13))
        return start + share * (end - start) + sag
