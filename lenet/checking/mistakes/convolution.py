"""Mistakes in convolution. They call nothing in `convolution.py`, which may be what is wrong."""

from typing import Any

import torch.nn.functional as F
from torch import Tensor

from lenet.functional.convolution import Conv2d
from lenet.functional.sparse_convolution import SparseConv2d, lay_out

BOTH = (Conv2d, SparseConv2d)


def pad(x: Tensor, rows: int, columns: int) -> Tensor:
    return F.pad(x, (columns, columns, rows, rows))


def crop(x: Tensor, rows: int, columns: int) -> Tensor:
    return x[:, :, rows : -rows or None, columns : -columns or None]


def kernels(c: Any) -> Tensor:
    return lay_out(c.w, c.numbers) if hasattr(c, "numbers") else c.w


def unskipped(c: Any, size: list[int] | None = None) -> Tensor:
    size = size or [c.x.shape[i] + 2 * c.padding[i] - c.w.shape[i] + 1 for i in (-2, -1)]
    δ = c.δ.new_zeros(*c.δ.shape[:2], *size)
    δ[:, :, :: c.stride[0], :: c.stride[1]] = c.δ
    return δ


def only_between(c: Any) -> Tensor:
    return unskipped(c, [(c.δ.shape[i] - 1) * c.stride[i] + 1 for i in (-2, -1)])


def after_each(c: Any) -> Tensor:
    return unskipped(c, [c.δ.shape[i] * c.stride[i] for i in (-2, -1)])


def dx(c: Any, δ: Any = None, w: Any = None, border: Any = None, padding: Any = None) -> Tensor:
    """The right rule, but for the parts that are given."""
    δ = unskipped(c) if δ is None else δ
    w = kernels(c).flip(2, 3).transpose(0, 1) if w is None else w
    border = border or (w.shape[2] - 1, w.shape[3] - 1)
    return crop(F.conv2d(pad(δ, *border), w), *(padding or c.padding))


def whole_grid(c: Any, δ: Any = None, x: Any = None) -> Tensor:
    δ = unskipped(c) if δ is None else δ
    x = pad(c.x, *c.padding) if x is None else x
    return F.conv2d(x.transpose(0, 1), δ.transpose(0, 1)).transpose(0, 1)


def dw(c: Any, δ: Any = None, x: Any = None) -> Tensor:
    grid = whole_grid(c, δ, x)
    return grid[c.numbers > 0] if hasattr(c, "numbers") else grid


def last_window_only(c: Any) -> Tensor:
    (down, across), (height, width) = c.stride, c.w.shape[-2:]
    padded = pad(c.x.new_zeros(c.x.shape), *c.padding)
    for i in range(c.δ.shape[2]):
        for j in range(c.δ.shape[3]):
            window = padded[:, :, i * down :, j * across :][:, :, :height, :width]
            window.copy_((c.δ[:, :, i, j] @ kernels(c).flatten(1)).view(window.shape))
    return crop(padded, *c.padding)


UNSKIPPING = {
    "delta is not un-skipped: put k - 1 zeros between its entries, for the windows that the "
    "stride left out": lambda c: c.δ,
    "un-skipping only inserts zeros: also append (H + 2p - s) mod k rows and columns, for the "
    "windows after the last one taken": only_between,
    "un-skipping puts k - 1 zeros after the last entry too: there it needs only the remainder, "
    "(H + 2p - s) mod k": after_each,
}

MISTAKES: list[tuple[Any, ...]] = [
    (
        BOTH,
        "dx",
        "the kernel is not rotated: dx correlates the padded delta with rot180(w)",
        lambda c: dx(c, w=kernels(c).transpose(0, 1)),
    ),
    *(
        (
            BOTH,
            "dx",
            "the kernel is mirrored along one axis only: rot180 flips both rows and columns",
            lambda c, axis=axis: dx(c, w=kernels(c).flip(axis).transpose(0, 1)),
        )
        for axis in (2, 3)
    ),
    (
        BOTH,
        "dx",
        "the kernel is transposed, which is no rotation: rot180 is w.flip(-2, -1)",
        lambda c: dx(c, w=kernels(c).transpose(2, 3).transpose(0, 1)),
    ),
    (
        BOTH,
        "dx",
        "the map axes of w are not swapped: dx sums over the output maps, so they must be axis 1",
        lambda c: dx(c, w=kernels(c).flip(2, 3)),
    ),
    (
        BOTH,
        "dx",
        "delta is not padded: it needs s - 1 zeros on every side, to reach the edges of x",
        lambda c: dx(c, border=(0, 0)),
    ),
    *(
        (
            BOTH,
            "dx",
            "the kernel's height and width are mixed up: pad the rows of delta by kh - 1 and its "
            "columns by kw - 1. F.pad takes the columns first",
            lambda c, axes=axes: dx(c, border=[c.w.shape[axis] - 1 for axis in axes]),
        )
        for axes in ((-2, -2), (-1, -1), (-1, -2))
    ),
    (
        BOTH,
        "dx",
        "dx is not cropped: this is the gradient at the padded input, so cut p off every side",
        lambda c: dx(c, padding=(0, 0)),
    ),
    (  # after the crop, as with a padding of 1 the two give the same
        BOTH,
        "dx",
        "delta is padded by one too many: a kernel of size s reaches s - 1 entries past its edge",
        lambda c: dx(c, border=c.w.shape[-2:]),
    ),
    (
        BOTH,
        "dx",
        "each window overwrites dx: where windows overlap, their gradients add up",
        last_window_only,
    ),
    (
        BOTH,
        "dw",
        "dw is rotated: only dx needs a rotation, and dw is the plain correlation of x with delta",
        lambda c: c.right.flip(-2, -1),
    ),
    (
        BOTH,
        "dw",
        "delta is rotated for dw: only w is ever rotated, and only for dx",
        lambda c: dw(c, δ=unskipped(c).flip(2, 3)),
    ),
    (
        BOTH,
        "dw",
        "the batch axis is not swapped with the maps: the correlation sums over axis 1, and dw "
        "needs the sum over the batch",
        lambda c: F.conv2d(pad(c.x, *c.padding), unskipped(c)),
    ),
    (
        (Conv2d,),
        "dw",
        "dw comes out as (in, out, ...): swap its first two axes back",
        lambda c: c.right.transpose(0, 1),
    ),
    (
        BOTH,
        "dw",
        "dw uses the input without its padding: the kernel saw pad(x, p)",
        lambda c: dw(c, x=c.x),
    ),
    (
        BOTH,
        "dw",
        "dw uses the cropped input: it needs the padded one, and it is dx that is cropped",
        lambda c: dw(c, x=crop(c.x, *c.padding)),
    ),
    (
        BOTH,
        "dw",
        "dw holds only the last sample's part: every sample shares w, so add them up",
        lambda c: dw(c, δ=unskipped(c)[-1:], x=pad(c.x, *c.padding)[-1:]),
    ),
    *(
        (BOTH, rule.__name__, cause, lambda c, rule=rule, how=how: rule(c, δ=how(c)))
        for cause, how in UNSKIPPING.items()
        for rule in (dx, dw)
    ),
    (
        (SparseConv2d,),
        "dw",
        "dw is the whole grid of kernels: keep only the connected cells, as w does",
        whole_grid,
    ),
    (
        (SparseConv2d,),
        "dw",
        "the kernels of dw are in the order of the input maps: w lists them by output map",
        lambda c: whole_grid(c).transpose(0, 1)[c.numbers.T > 0],
    ),
]
