"""What a network was trained on: enough to open the data again, and to know its samples."""

from typing import Any, NotRequired, TypedDict

from torch import Tensor


class Provenance(TypedDict):
    source: str
    label_column: str | None
    compose: NotRequired[bool | None]  # as in the recipe of a swept network
    seen: Tensor  # a digest of each picture that it has trained on, in this run or an earlier one
    test: int | None  # the digest of the whole test split
    # Of training pictures whose ink was found: their most rows and columns, and the greatest width
    # of the ink for its height. A picture within all three is read as one character.
    largest: NotRequired[tuple[int, int, float]]
    blanks: NotRequired[bool]  # some training pictures were blank, so a blank is not rejected
    format1: dict[str, Any] | None  # what a run of format 1 needs to split its data again
    incomplete: NotRequired[bool]  # it was saved in format 1 or 2, without its preprocessing
