"""A stage: one layer with the activation after it, as it is planned and as the kernels see it."""

import ctypes
from dataclasses import dataclass, field
from math import prod
from typing import Any

from torch import Tensor

from lenet.kernels.memory import integers, record_reader

Shape = tuple[int, ...]
Pair = tuple[int, int]

CONVOLUTION, WINOGRAD, AVERAGE, MAXIMUM, PAD, REPEAT, DROPOUT, DENSE, RBF = range(9)
BATCH_NORM, FIXED_NORM, SUM, LEAKY_RELU, ELU, SILU, GELU = range(9, 16)
IDENTITY, SQUASH, TANH, SIGMOID, RELU = range(5)


@dataclass
class Draft:
    """A stage as it is planned. Its shapes are (maps, rows, columns)."""

    kind: int
    shape: Shape
    out_shape: Shape
    w: str = ""  # the names of the layer's tensors, if it has them
    b: str = ""
    constants: tuple[str, ...] = ()  # and of those that get no gradient
    activation: int = IDENTITY
    window: Pair = (1, 1)
    stride: Pair = (1, 1)
    dilation: Pair = (1, 1)
    table: Tensor | None = None  # of a sparse convolution
    corner: Pair = (0, 0)  # of x within its padding
    value: float = 0.0  # that padding, a normalisation's ε, or an activation's parameter

    # What the plan adds. Value 0 is the input of a run, and value s + 1 the output of stage s.
    position: int = 0  # of its layer in the run
    weights: int = 0  # how many numbers w has
    reads: tuple[int, ...] = ()  # values
    tensors: dict[str, int] = field(default_factory=dict)  # by name, their numbers in the plan
    record: Any = None  # its Stage
    lists: list[object] = field(default_factory=list)  # of which the Stage holds only addresses

    @property
    def size(self) -> int:
        return prod(self.shape)

    @property
    def out_size(self) -> int:
        return prod(self.out_shape)

    @property
    def extent(self) -> Shape:
        """The rows and columns that a window stretches over."""
        return tuple((s - 1) * d + 1 for s, d in zip(self.window, self.dilation, strict=True))


class Stage(ctypes.Structure):
    _fields_ = (
        *integers("kind", "activation", "has_w", "has_b", "weights"),
        # The shapes of x and of the output. A vector has that many maps of 1x1.
        *integers("maps", "rows", "columns", "size"),
        *integers("out_maps", "out_rows", "out_columns", "out_size"),
        # Convolution and pooling: the addresses and lengths of the lists in windows.py.
        *integers("corners", "taps", "tap_count", "groups", "group_count"),
        *integers("top", "left"),  # where x starts within its padding
        ("value", ctypes.c_double),
    )


class Group(ctypes.Structure):
    """Some neighbouring input maps of a convolution, and the output maps that read all of them."""

    _fields_ = integers(
        "x_at",  # where the first input map starts, in vectors
        "tap_count",
        "reader_count",
        "readers",  # the address of a list of those output maps
        "kernels",  # and of a list of where in w each one's weights for these taps start
    )


group_at = record_reader(Group)
