"""A stage: one layer with the activation after it, in draft and as the kernels see it."""

import ctypes
from dataclasses import dataclass
from typing import Any

from torch import Tensor

from lenet.kernels.memory import integers, record_reader

Shape = tuple[int, ...]
Pair = tuple[int, int]

CONVOLUTION, AVERAGE, MAXIMUM, PAD, REPEAT, DROPOUT, DENSE, RBF = range(8)
IDENTITY, SQUASH, TANH, SIGMOID, RELU = range(5)


@dataclass
class Draft:
    """A stage before it has a place in memory. Its shapes are (maps, rows, columns)."""

    kind: int
    shape: Shape
    out_shape: Shape
    layer: Any = None
    w: str = ""  # the names of the layer's tensors, if it has them
    b: str = ""
    activation: int = IDENTITY
    window: Pair = (1, 1)
    stride: Pair = (1, 1)
    dilation: Pair = (1, 1)
    table: Tensor | None = None  # of a sparse convolution
    corner: Pair = (0, 0)  # of x within its padding
    value: float = 0.0  # of that padding

    @property
    def extent(self) -> Shape:
        """The rows and columns that a window stretches over."""
        return tuple((s - 1) * d + 1 for s, d in zip(self.window, self.dilation, strict=True))

    @property
    def weights(self) -> int:
        return getattr(self.layer, self.w).numel() if self.w else 0


class Stage(ctypes.Structure):
    _fields_ = (
        *integers("kind", "activation"),
        # The shapes of x and of the output. A vector has that many maps of 1x1.
        *integers("maps", "rows", "columns", "size"),
        *integers("out_maps", "out_rows", "out_columns", "out_size"),
        # Where x and the output lie in a block's maps, in vectors; −1 if backward has no use for
        # them. The memo is what else it needs: a pool's winners or sums, or a dropout's noise.
        *integers("x_at", "out_at", "memo_at"),
        # Which of the job's tensors are the weights and the bias; −1 for none.
        *integers("w", "b"),
        # Where a block leaves its share of dw and db, and how many numbers each has.
        *integers("dw_at", "dw_size", "db_at", "db_size"),
        # Dense: where x and δ lie in a sample's row, for dw = δᵀ x.
        *integers("x_column", "δ_column"),
        # Convolution and pooling: the addresses and lengths of the lists in windows.py.
        *integers("corners", "taps", "tap_count", "groups", "group_count"),
        # Padding: where x starts in the output, and what surrounds it.
        *integers("top", "left"),
        ("value", ctypes.c_double),
        # Dropout: the number of its noise among the job's.
        *integers("noise"),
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


stage_at, group_at = record_reader(Stage), record_reader(Group)
