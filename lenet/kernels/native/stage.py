"""A stage: one layer with the activation after it, as the kernels see it."""

import ctypes
from typing import Any

import numba
import numpy as np

from lenet.kernels.native.memory import integers, operation

CONVOLUTION, WINOGRAD, AVERAGE, MAXIMUM, PAD, REPEAT, DROPOUT, DENSE, RBF = range(9)
BATCH_NORM, FIXED_NORM, SUM, LEAKY_RELU, ELU, SILU, GELU = range(9, 16)
IDENTITY, SQUASH, TANH, SIGMOID, RELU = range(5)


class Stage(ctypes.Structure):
    _fields_ = (
        *integers("kind", "activation", "has_w", "has_b", "weights"),
        # The shapes of x and of the output. A vector has that many maps of 1x1.
        *integers("maps", "rows", "columns", "size"),
        *integers("out_maps", "out_rows", "out_columns", "out_size"),
        # Convolution and pooling: the addresses and lengths of the lists in planning/draft.py.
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


@operation
def group_at(address: Any, index: Any) -> Any:
    record = numba.from_dtype(np.dtype(Group))

    def emit(builder: Any, context: Any, p: Any, i: Any) -> Any:
        return builder.gep(builder.inttoptr(p, context.get_value_type(record)), [i])

    return record, emit
