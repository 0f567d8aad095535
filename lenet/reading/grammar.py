"""The grammar that a line is held to: a regular expression."""

import math
import time
from collections.abc import Sequence
from functools import cache

import numpy as np
import regex

from lenet.errors import LenetError
from lenet.reading.decoding import Text, likeliest, spelled

FAR_FETCHED = 1e-3  # a text that fits a pattern but is less probable than this is no reading
MOST_COPIES = 100_000  # of a part of a pattern; compiling writes out each one that must be there
PATIENCE, QUICK = 0.5, 1e-3  # seconds for all of a picture's matches, not counting the quick ones


class Grammar:
    """A regular expression that the whole of a line must match."""

    def __init__(self, pattern: str) -> None:
        if not isinstance(pattern, str):
            raise LenetError(rf"the pattern {pattern!r} is no string; give one such as '\d{{5}}'")
        repeats = regex.findall(r"(\)?)\s*\{(\d{1,12})", pattern)
        groups = [max(1, int(count)) for group, count in repeats if group]  # these may be nested
        singles = [int(count) for group, count in repeats if not group]
        if math.prod(groups) * max([1, *singles]) > MOST_COPIES:
            raise LenetError(f"the pattern {pattern!r} repeats too often; use + or *")
        self.patience = PATIENCE
        try:
            self.expression = regex.compile(pattern)
        except (regex.error, RecursionError) as error:
            raise LenetError(
                f"the pattern {pattern!r} is no regular expression ({error}); "
                r"give one such as '\d{5}'"
            ) from error

    def fits(self, text: str, partial: bool = False) -> bool:
        """With `partial`, whether a text that begins so may fit."""
        began = time.process_time()
        try:
            match = self.expression.fullmatch(text, partial=partial, timeout=self.patience)
        except TimeoutError as error:
            cause = f"the pattern {self.expression.pattern!r} takes too long to match"
            raise LenetError(f"{cause}; write it without one repeat inside another") from error
        if (spent := time.process_time() - began) > QUICK:
            self.patience = max(QUICK, self.patience - spent)
        return bool(match)

    def best_fit(self, sweeps: Sequence[np.ndarray], classes: Sequence[str]) -> Text | None:
        """The likeliest text that fits, unless that is far-fetched.

        Its probability stays what it is among all texts, so no pattern makes a guess look sure.
        """
        may_fit = cache(lambda spelling: self.fits(spelled(spelling, classes), partial=True))
        for text in likeliest(sweeps, may_fit):
            if text.probability > FAR_FETCHED and self.fits(spelled(text.spelling, classes)):
                return text
        return None
