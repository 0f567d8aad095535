"""What reading a picture gives."""

import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from lenet.pictures.marks import Box

NO_INK, UNRECOGNISED, CLOSE_CALL = "no ink", "no character", "close call"
PASSED_OVER, CUT_OFF, PUNCTUATION, NO_FIT = "passed over", "cut off", "punctuation", "pattern"
SPACING = "spacing"
BY_GRAVITY = NO_INK, PASSED_OVER, CUT_OFF, UNRECOGNISED, PUNCTUATION, SPACING, NO_FIT, CLOSE_CALL
CANDIDATES = 3  # classes for a character, and texts for a line


def gravest(*reasons: str | None) -> str | None:
    return next((reason for reason in BY_GRAVITY if reason in reasons), None)


def spaced(names: list[str], gaps: np.ndarray) -> str:
    """With a space where a gap, in heights of the line, is wide and much wider than the others."""
    narrow = np.sort(gaps)[: len(gaps) // 2]
    wide = max(1.2, 3.5 * np.median(narrow)) if len(narrow) else 3
    pairs = zip([0, *gaps], names, strict=False)
    return "".join(f" {name}" if gap > wide else name for gap, name in pairs)


@dataclass(frozen=True)
class Character:
    text: str
    candidates: tuple[tuple[str, float], ...]  # the best classes and their penalties, best first
    reason: str | None  # why it is rejected, if it is
    box: Box  # in the upright picture
    seen: np.ndarray = field(repr=False, compare=False)  # uint8: what the network was shown

    def as_dict(self) -> dict[str, Any]:
        return {
            "text": self.text,
            "reason": self.reason,
            "box": list(self.box),
            "candidates": [{"text": t, "penalty": round(p, 3)} for t, p in self.candidates],
        }


@dataclass(frozen=True)
class Sweep:
    """What a swept network saw of a line, and its outputs along it."""

    strip: np.ndarray  # uint8 (32, width)
    probabilities: np.ndarray  # (positions, classes + 1), with the blank last
    classes: tuple[str, ...]
    places: tuple[float, ...]  # of the characters that were read, from 0 to 1


@dataclass(frozen=True)
class Line:
    text: str  # the best reading, even when it is rejected
    confidence: float  # its probability
    reason: str | None
    box: Box
    characters: tuple[Character, ...] = field(repr=False)
    others: tuple[tuple[str, float], ...] = field(repr=False)  # the next texts, with probabilities
    punctuation: tuple[Box, ...] = field(default=(), repr=False)  # signs that `text` lacks
    sweep: Sweep | None = field(default=None, repr=False, compare=False)
    fitting: "Line | None" = field(default=None, repr=False)  # a less likely reading that matches
    adapted: tuple[str, ...] = field(default=(), repr=False)  # how the picture was changed

    @property
    def unspaced(self) -> str:
        return "".join(character.text for character in self.characters)

    @property
    def rejected(self) -> bool:
        return self.reason is not None

    @property
    def runners_up(self) -> list[str]:
        return [text for text, _ in self.others]

    def as_dict(self) -> dict[str, Any]:
        return _verdict(self) | {"box": list(self.box)}


@dataclass(frozen=True, repr=False)
class Reading:
    lines: tuple[Line, ...]  # from top to bottom; none on a blank page

    @property
    def text(self) -> str:
        return "\n".join(line.text for line in self.lines)

    @property
    def confidence(self) -> float:
        """The probability that every line is right."""
        return math.prod(line.confidence for line in self.lines) if self.lines else 0.0

    @property
    def reason(self) -> str | None:
        return gravest(*(line.reason for line in self.lines)) if self.lines else NO_INK

    @property
    def rejected(self) -> bool:
        return self.reason is not None

    @property
    def characters(self) -> tuple[Character, ...]:
        return tuple(character for line in self.lines for character in line.characters)

    @property
    def adapted(self) -> tuple[str, ...]:
        """How the picture was changed, where it is unlike those that the network learnt from."""
        return tuple(dict.fromkeys(change for line in self.lines for change in line.adapted))

    @property
    def punctuation(self) -> tuple[Box, ...]:
        return tuple(box for line in self.lines for box in line.punctuation)

    @property
    def runners_up(self) -> list[str]:
        """The two next likeliest texts that differ from the best in one line."""
        texts = [line.text for line in self.lines]
        changes = [
            (-probability / (line.confidence or 1), n, text)
            for n, line in enumerate(self.lines)
            for text, probability in line.others
        ]
        likeliest = sorted(changes, key=lambda change: change[0])[: CANDIDATES - 1]
        return ["\n".join([*texts[:n], text, *texts[n + 1 :]]) for _, n, text in likeliest]

    def as_dict(self) -> dict[str, Any]:
        return _verdict(self) | {
            "characters": [character.as_dict() for character in self.characters],
            "punctuation": [list(box) for box in self.punctuation],
            "adapted": list(self.adapted),
            "lines": [line.as_dict() for line in self.lines],
        }

    def __repr__(self) -> str:
        return f"Reading({self.text!r}, confidence={self.confidence:.3f}, reason={self.reason!r})"


def _verdict(read: Line | Reading) -> dict[str, Any]:
    return {
        "text": read.text,
        "rejected": read.rejected,
        "reason": read.reason,
        "confidence": round(read.confidence, 4),
        "runners_up": read.runners_up,
    }
