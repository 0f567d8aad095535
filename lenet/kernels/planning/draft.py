"""A stage as it is planned, and the lists by which a convolution or a pool finds its windows.

Entry t of window p is the vector that starts taps[t] + corners[p] numbers into the input. Size,
stride and dilation are all in these two lists, so the compiled code is the same for every layer.
"""

import ctypes
from dataclasses import dataclass, field
from math import prod
from typing import Any

import numpy as np
from torch import Tensor

from lenet.kernels.native.lanes import LANES
from lenet.kernels.native.stage import CONVOLUTION, IDENTITY, Group, Stage

Shape = tuple[int, ...]
Pair = tuple[int, int]

GROUP_TAPS = 200  # so that the windows of a tile stay in the first-level cache for all its readers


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


def list_windows(draft: Draft, stage: Stage) -> list[object]:
    """Points the stage at its lists, and returns them: it holds only their addresses."""
    maps, rows, columns = draft.shape
    (down, across), (u_step, v_step) = draft.stride, draft.dilation
    area = draft.window[0] * draft.window[1]
    dense = draft.kind == CONVOLUTION and draft.table is None
    together = min(maps, max(1, GROUP_TAPS // area)) if dense else 1
    corners = _offsets(draft.out_shape[1:], (down * columns, across))
    taps = _offsets((together, *draft.window), (rows * columns, u_step * columns, v_step))
    stage.corners, stage.taps, stage.tap_count = corners.ctypes.data, taps.ctypes.data, len(taps)
    if draft.kind != CONVOLUTION:
        return [corners, taps]

    # Each group as (first input map, input maps, readers, the numbers of their first kernels).
    all_maps = np.arange(draft.out_shape[0], dtype=np.int64)
    if draft.table is None:
        parts = np.array_split(np.arange(maps), -(-maps // together))
        found = [(part[0], len(part), all_maps, all_maps * maps + part[0]) for part in parts]
    else:
        table = draft.table.cpu().numpy()
        numbers = table.cumsum(dtype=np.int64).reshape(table.shape) - 1
        found = [(0, 0, all_maps, all_maps)]  # starts every sum at its bias
        found += [(i, 1, all_maps[read], numbers[read, i]) for i, read in enumerate(table.T)]
    lists: list[object] = [corners, taps]
    groups: ctypes.Array[Group] = (Group * len(found))()
    for g, (first, count, readers, kernels) in enumerate(found):
        starts = kernels * area
        addresses = readers.ctypes.data, starts.ctypes.data
        groups[g] = Group(first * rows * columns, count * area, len(readers), *addresses)
        lists += [readers, starts]
    stage.groups, stage.group_count = ctypes.addressof(groups), len(groups)
    return [*lists, groups]


def _offsets(counts: tuple[int, ...], steps: tuple[int, ...]) -> np.ndarray:
    """Of every point of a lattice whose steps are in vectors, row by row."""
    points = np.indices(counts, dtype=np.int64).reshape(len(counts), -1)
    return np.array(steps, dtype=np.int64) @ points * LANES
