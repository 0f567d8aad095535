"""What a network was trained on: enough to open the data again, and to know its samples."""

from typing import Any, NotRequired, TypedDict

from torch import Tensor


class Provenance(TypedDict):
    source: str
    label_column: str | None
    compose: NotRequired[bool | None]  # as in the recipe of a swept network
    shape: tuple[int, ...]  # of a training picture
    seen: Tensor  # a digest of each picture that it has trained on, in this run or an earlier one
    test: int | None  # the digest of the whole test split
    # A run of format 1 kept neither of those two, only what is needed to split its data again.
    format1: dict[str, Any] | None
