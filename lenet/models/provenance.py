"""What a network was trained on: enough to open the data again, and to know its samples."""

from typing import NotRequired, TypedDict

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
    # A run that has one of these keeps it when it is resumed. New runs have none.
    split: NotRequired[tuple[Tensor, Tensor]]  # the rows that it trains on, and validates on
    counts_repeats: NotRequired[bool]  # its test samples count even if they repeat training ones
    always_finds_ink: NotRequired[bool]  # even in a picture that has MNIST's form already
