"""A stage: one layer with the activation after it, as the compiled kernels see it."""

import ctypes

from lenet.kernels.memory import integers, record_reader

CONVOLUTION, SUBSAMPLE, AVERAGE, MAXIMUM, REPEAT, DENSE, RBF = range(7)
IDENTITY, SQUASH, SIGMOID, RELU = range(4)

TAPS = 5  # the side of a convolution's kernel: every LeNet has 5x5
STRIP = 10  # the rows of a matrix product that are summed at once, one register each


class Stage(ctypes.Structure):
    _fields_ = integers(
        "kind",
        "activation",
        # The shapes of x and of the output. A vector has that many maps of 1x1.
        *("maps", "rows", "columns", "size"),
        *("out_maps", "out_rows", "out_columns", "out_size"),
        # Where x and the output lie in a block's maps, in vectors.
        *("x_at", "out_at"),
        # Which of the job's tensors are the weights and the bias; −1 for none.
        *("w", "b"),
        # Where a block leaves its share of dw and db, and how many numbers each has.
        *("dw_at", "dw_size", "db_at", "db_size"),
        # Dense only: where x and δ lie in a sample's row, for dw = δᵀ x.
        *("x_column", "δ_column"),
        # Convolution only: the address of a table (out_maps, maps) of kernel numbers; −1 for none.
        "table",
    )


stage_at = record_reader(Stage)
