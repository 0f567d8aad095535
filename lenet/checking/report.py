"""What a check found, as a value for an assertion and as text."""

import re
import textwrap
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from lenet.checking.vectors import FLOAT64, Precision
from lenet.errors import LenetError

# Only FAILED fails a report. WRONG and NONE are for what a Function need not have. ABSENT is for
# what it does not claim to have, and SKIPPED for a value that was left out.
OK, FAILED, WRONG, NONE, ABSENT, SKIPPED = "ok", "FAILED", "wrong", "none", "absent", "-"

SECOND_ORDER = "second order"
ENDINGS = {  # the worst first
    WRONG: ("wrong", "but its second derivatives are wrong"),
    NONE: ("refused", "but it has no second derivatives"),
    SKIPPED: ("unchecked", "but its second derivatives could not be checked"),
    OK: ("right", "and so do its second derivatives"),
}


@dataclass(frozen=True)
class Verdict:
    label: str
    result: str
    finding: str = ""
    cause: str = ""
    position: int = -1  # of the input whose gradient it is about
    error: float = np.inf  # the largest
    resolution: float = 0  # the relative error that would have shown
    no_gradient: bool = False  # backward raised, or returned something that is no tensor
    undecided: bool = False  # it fails only because a kink or rounding hides the true gradient


@dataclass(frozen=True, repr=False)
class Report:
    """True if it passed. `str` gives all of it, and `repr` of a failure its first cause."""

    name: str
    examples: list[list[Verdict]]
    precision: Precision = FLOAT64
    error: str = ""  # why there was no gradient to judge
    tolerance: float = 0

    def __bool__(self) -> bool:
        return self.passed

    @property
    def passed(self) -> bool:
        return not (self.error or failures(self.rows))

    @property
    def rows(self) -> list[Verdict]:
        return [row for rows in self.examples for row in rows]

    @property
    def second_derivatives(self) -> str | None:
        """One of "right", "wrong", "refused" and "unchecked"; None unless the first pass."""
        return self._ending()[0] if self else None

    @property
    def resolution(self) -> float:
        return max((row.resolution for row in self.rows), default=0)

    @property
    def text(self) -> str:
        lines = []
        for number, rows in enumerate(self.examples, 1):
            if len(self.examples) > 1:
                lines.append(f"example {number} of {len(self.examples)}")
            lines += table(rows)
        verdict = f"{self.name} {'passes' if self else 'fails'}, in {self.precision.name}"
        if self.tolerance:
            verdict += f", with a tolerance of {percent(self.tolerance)}"
        if self and self.precision.name != FLOAT64.name and self.resolution:
            verdict += f", where an error of {percent(self.resolution)} would have shown"
        verdict += f", {self._ending()[1]}" if self else ""
        return self.error or "\n".join([*lines, verdict])

    def _ending(self) -> tuple[str, str]:
        results = {row.result for row in self.rows if row.label == SECOND_ORDER}
        return next(words for result, words in ENDINGS.items() if result in results)

    def __str__(self) -> str:
        return self.text

    def __repr__(self) -> str:
        """pytest shows this in a failed assertion, and cuts out the middle past 240 characters."""
        if failed := failures(self.rows):
            words = ". ".join(filter(None, [failed[0].cause, failed[0].finding]))
            return textwrap.shorten(f"{self.name} fails, {failed[0].label}: {words}", 240)
        return self.text

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        printer.text(self.text)  # in a notebook


def failures(rows: Sequence[Verdict]) -> list[Verdict]:
    return [row for row in rows if row.result == FAILED]


def table(rows: Sequence[Verdict]) -> list[str]:
    """Of the rows that have something to say."""
    rows = [row for row in rows if row.finding and row.result != ABSENT]
    lines, width = [], max((len(row.label) for row in rows), default=0)
    for row in rows:
        lines.append(f"{row.label:{width}}  {row.result:6}  {row.finding}")
        if row.cause:
            lines.append(f"{'':{width + 10}}{row.cause}")
    return lines


def in_brief(error: LenetError) -> str:
    """The pass that raised, and the first sentence, since some of torch's errors fill a page."""
    inner = error.__cause__ if isinstance(error.__cause__, LenetError) else error
    return re.sub(r"\. .*(?=; see )", "", str(inner))


def percent(fraction: float) -> str:
    return f"{np.format_float_positional(100 * fraction, 2, fractional=False, trim='-')}%"
