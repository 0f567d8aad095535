"""Windows of a map, for pooling. Blocks are windows that lie side by side.

Rows and columns that fill no window are left out.
"""

import torch
import torch.nn.functional as F
from torch import Tensor

from lenet.functional._checks import Pair


def window_sum(x: Tensor, size: Pair, stride: Pair) -> Tensor:
    """The sum of each window."""
    (height, width), (down, across) = size, stride
    rows, columns = x.shape[-2] - height + 1, x.shape[-1] - width + 1  # where a window may start
    # Adding slices is several times faster than a reduction over such short axes.
    x = sum((x[..., i : i + rows : down, :] for i in range(1, height)), x[..., :rows:down, :])
    return sum((x[..., j : j + columns : across] for j in range(1, width)), x[..., :columns:across])


def block_sum(x: Tensor, size: Pair) -> Tensor:
    return window_sum(x, size, size)


def spread(δ: Tensor, size: Pair, map_size: Pair) -> Tensor:
    """Each entry copied over its block, in a map of `map_size`; zero outside the blocks."""
    height, width = size
    *maps, rows, columns = δ.shape
    δ = torch.stack([δ] * width, dim=-1).reshape(*maps, rows, columns * width)
    δ = torch.stack([δ] * height, dim=-2).reshape(*maps, rows * height, columns * width)
    rows_left, columns_left = map_size[0] % height, map_size[1] % width
    return F.pad(δ, (0, columns_left, 0, rows_left)) if rows_left or columns_left else δ
