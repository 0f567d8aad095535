"""What reading a picture gives."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from lenet.pictures.marks import Box

NO_INK, UNRECOGNISED, CLOSE_CALL = "no ink", "no character", "close call"
PUNCTUATION = "punctuation"


@dataclass(frozen=True)
class Character:
    candidates: tuple[tuple[str, float], ...]  # the best classes and their penalties, best first
    reason: str | None  # why it is rejected, if it is
    box: Box  # in the upright picture
    seen: np.ndarray = field(repr=False, compare=False)  # uint8: what the network was shown

    @property
    def text(self) -> str:
        return self.candidates[0][0]

    def as_dict(self) -> dict[str, Any]:
        return {
            "text": self.text,
            "reason": self.reason,
            "box": list(self.box),
            "candidates": [{"text": t, "penalty": round(p, 3)} for t, p in self.candidates],
        }


@dataclass(frozen=True)
class Reading:
    text: str  # the best reading even when it is rejected, with a line for each line of writing
    characters: tuple[Character, ...] = field(repr=False)
    reason: str | None  # the gravest of the reasons to reject it
    punctuation: tuple[Box, ...] = field(default=(), repr=False)  # signs that `text` lacks

    @staticmethod
    def of(text: str, characters: list[Character], punctuation: Sequence[Box] = ()) -> "Reading":
        reasons = {character.reason for character in characters} or {NO_INK}
        if punctuation:
            reasons.add(PUNCTUATION)
        by_gravity = NO_INK, UNRECOGNISED, PUNCTUATION, CLOSE_CALL
        gravest = next((reason for reason in by_gravity if reason in reasons), None)
        return Reading(text, tuple(characters), gravest, tuple(punctuation))

    @property
    def rejected(self) -> bool:
        return self.reason is not None

    @property
    def runners_up(self) -> list[str]:
        """The two next best texts that differ from the best in one character."""
        others, end = [], 0
        for character in self.characters:
            start = self.text.index(character.text, end)
            end, ((_, best), *rest) = start + len(character.text), character.candidates
            others += [(p - best, self.text[:start] + t + self.text[end:]) for t, p in rest]
        return [text for _, text in sorted(others)[:2]]

    def as_dict(self) -> dict[str, Any]:
        return {
            "text": self.text,
            "rejected": self.rejected,
            "reason": self.reason,
            "runners_up": self.runners_up,
            "characters": [character.as_dict() for character in self.characters],
            "punctuation": [list(box) for box in self.punctuation],
        }
