"""Mistakes in convolution. They call nothing in `convolution.py`, which may be what is wrong."""

from functools import partial
from itertools import product
from math import prod
from typing import Any

import torch.nn.functional as F
from torch import Tensor

from lenet.functional.sparse_convolution import lay_out


def pad(x: Tensor, rows: int, columns: int) -> Tensor:
    return F.pad(x, (columns, columns, rows, rows))


def crop(x: Tensor, rows: int, columns: int) -> Tensor:
    return x[:, :, rows : -rows or None, columns : -columns or None]


def kernels(c: Any) -> Tensor:
    return lay_out(c.w, c.numbers) if hasattr(c, "numbers") else c.w


def windows(c: Any, padding: Any = None) -> list[int]:
    padding = padding or c.padding
    return [c.x.shape[i] + 2 * padding[i] - c.w.shape[i] + 1 for i in (-2, -1)]


def unskipped(c: Any, stride: Any = None, size: Any = None) -> Tensor:
    δ, (down, across) = c.δ.new_zeros(*c.δ.shape[:2], *size or windows(c)), stride or c.stride
    δ[:, :, ::down, ::across] = c.δ
    return δ


def spaced(c: Any, stride: Any, after: Any = (0, 0)) -> Tensor:
    """δ with its entries `stride` apart, and then `after` rows and columns of zeros."""
    size = [(c.δ.shape[i] - 1) * stride[i] + 1 for i in (-2, -1)]
    return F.pad(unskipped(c, stride, size), (0, after[1], 0, after[0]))


def remainders(c: Any) -> list[int]:
    return [(n - 1) % k for n, k in zip(windows(c), c.stride, strict=True)]


def dx(
    c: Any, δ: Any = None, w: Any = None, border: Any = None, padding: Any = None, **options: Any
) -> Tensor:
    """The right rule, but for the parts that are given."""
    δ = unskipped(c) if δ is None else δ
    w = kernels(c).flip(2, 3).transpose(0, 1) if w is None else w
    border = border or (w.shape[2] - 1, w.shape[3] - 1)
    return crop(F.conv2d(pad(δ, *border), w, **options), *(padding or c.padding))


def whole_grid(c: Any, δ: Any = None, x: Any = None, stride: Any = 1) -> Tensor:
    δ = unskipped(c) if δ is None else δ
    x = pad(c.x, *c.padding) if x is None else x
    return F.conv2d(x.transpose(0, 1), δ.transpose(0, 1), stride=stride).transpose(0, 1)


def dw(c: Any, δ: Any = None, x: Any = None, stride: Any = 1) -> Tensor:
    grid = whole_grid(c, δ, x, stride)
    return grid[c.numbers > 0] if hasattr(c, "numbers") else grid


def either(c: Any, unskip: Any, resized: bool = False, stride: Any = 1) -> Tensor:
    """With this δ′ as it is, or cut or filled up to the right size."""
    δ, (rows, columns) = unskip(c), windows(c)
    if resized:
        δ = F.pad(δ, (0, columns - δ.shape[3], 0, rows - δ.shape[2]))
    return (dx if c.result == "dx" else dw)(c, δ=δ, stride=stride)


def last_window_only(c: Any) -> Tensor:
    (down, across), (height, width) = c.stride, c.w.shape[-2:]
    padded = pad(c.x.new_zeros(c.x.shape), *c.padding)
    for i in range(c.δ.shape[2]):
        for j in range(c.δ.shape[3]):
            window = padded[:, :, i * down :, j * across :][:, :, :height, :width]
            window.copy_((c.δ[:, :, i, j] @ kernels(c).flatten(1)).view(window.shape))
    return crop(padded, *c.padding)


# Each cause, and the ways in which it makes δ′.
UNSKIPPING: dict[str, list[Any]] = {
    "delta is not un-skipped: put k - 1 zeros between its entries, for the windows that the "
    "stride left out": [lambda c: c.δ],
    "un-skipping only inserts zeros: also append (H + 2p - s) mod k rows and columns, for the "
    "windows after the last one taken (or crop a dw that uses a dilation)": [
        lambda c: spaced(c, c.stride)
    ],
    "un-skipping puts k - 1 zeros after the last entry too: there it needs only the remainder, "
    "(H + 2p - s) mod k": [lambda c: spaced(c, c.stride, [k - 1 for k in c.stride])],
    "the slice that delta is written to has more or fewer places than delta: it starts at 0 and "
    "steps by k, in zeros that have an entry for each window of stride 1": [
        lambda c, off=off: unskipped(c, stride=[max(1, k + off) for k in c.stride])
        for off in (-1, 1)
    ],
    "each entry of delta is repeated, as in pooling: a window that was left out gets 0": [
        lambda c: c.δ.repeat_interleave(c.stride[0], 2).repeat_interleave(c.stride[1], 3)
    ],
    "there are k zeros between the entries of delta: entries that are k apart have k - 1": [
        lambda c: spaced(c, [k + 1 for k in c.stride]),
        lambda c: spaced(c, [k + 1 for k in c.stride], remainders(c)),
    ],
    "zeros come before the first entry of delta: the first window is always taken, so they belong "
    "below and to the right": [
        lambda c: unskipped(c).roll(remainders(c), (2, 3)),
        lambda c: pad(spaced(c, c.stride), *remainders(c)),
        lambda c: F.pad(spaced(c, c.stride), (c.stride[1] - 1, 0, c.stride[0] - 1, 0)),
    ],
    "delta is un-skipped along one axis only: the stride skips rows and columns": [
        lambda c: spaced(c, (c.stride[0], 1)),
        lambda c: spaced(c, (1, c.stride[1])),
    ],
    "the two strides are mixed up: ctx.stride is (down, across), and they may differ": [
        lambda c, way=way, axes=axes: way(c, [c.stride[axis] for axis in axes])
        for way, axes in product([unskipped, spaced], [(0, 0), (1, 1), (1, 0)])
    ],
    "the two remainders are swapped: F.pad takes the columns first": [
        lambda c: spaced(c, c.stride, remainders(c)[::-1])
    ],
    "the un-skipped delta has the wrong size: it needs an entry for each window of stride 1, "
    "which is H + 2p - s + 1 along each axis": [
        lambda c: unskipped(c, size=windows(c, padding=(0, 0))),
        *(lambda c, n=n: spaced(c, c.stride, n) for n in product(range(4), repeat=2)),
    ],
}

TABLE: dict[str, dict[str, Any]] = {
    "Conv2d SparseConv2d: dx": {
        "the kernel is not rotated: dx correlates the padded delta with rot180(w)": [
            lambda c: dx(c, w=kernels(c).transpose(0, 1))
        ],
        "the kernel is mirrored along one axis only: rot180 flips both rows and columns": [
            lambda c, axis=axis: dx(c, w=kernels(c).flip(axis).transpose(0, 1)) for axis in (2, 3)
        ],
        "the kernel is transposed, which is no rotation: rot180 is w.flip(-2, -1)": [
            lambda c: dx(c, w=kernels(c).transpose(2, 3).transpose(0, 1))
        ],
        "the map axes of w are not swapped: dx sums over the output maps, so they must be axis 1": [
            lambda c: dx(c, w=kernels(c).flip(2, 3))
        ],
        "delta is not padded: it needs s - 1 zeros on every side, to reach the edges of x": [
            lambda c: dx(c, border=(0, 0))
        ],
        "the kernel's height and width are mixed up: pad the rows of delta by kh - 1 and its "
        "columns by kw - 1. F.pad takes the columns first": [
            lambda c, axes=axes: dx(c, border=[c.w.shape[axis] - 1 for axis in axes])
            for axes in ((-2, -2), (-1, -1), (-1, -2))
        ],
        "dx is not cropped: this is the gradient at the padded input, so cut p off every side": [
            lambda c: dx(c, padding=(0, 0))
        ],
        # After the crop, as with a padding of 1 the two give the same.
        "delta is padded by one too many: a kernel of size s reaches s - 1 entries past its edge": [
            lambda c: dx(c, border=c.w.shape[-2:])
        ],
        "each window overwrites dx: where windows overlap, their gradients add up": [
            last_window_only
        ],
        "the kernel is dilated: the stride spreads the windows apart, and so it is delta that gets "
        "the zeros": [lambda c: dx(c, δ=c.δ, padding=(0, 0), dilation=c.stride)],
        "delta is padded by k - 1: its border comes from the kernel's size, and is s - 1": [
            lambda c: dx(c, border=[k - 1 for k in c.stride])
        ],
    },
    "Conv2d SparseConv2d: dw": {
        "dw is rotated: only dx needs a rotation, and dw is the plain correlation of x with "
        "delta": [lambda c: c.right.flip(-2, -1)],
        "delta is rotated for dw: only w is ever rotated, and only for dx": [
            lambda c: dw(c, δ=unskipped(c).flip(2, 3))
        ],
        "the batch axis is not swapped with the maps: the correlation sums over axis 1, and dw "
        "needs the sum over the batch": [lambda c: F.conv2d(pad(c.x, *c.padding), unskipped(c))],
        "dw uses the input without its padding: the kernel saw pad(x, p)": [lambda c: dw(c, x=c.x)],
        "dw uses the cropped input: it needs the padded one, and it is dx that is cropped": [
            lambda c: dw(c, x=crop(c.x, *c.padding))
        ],
        "dw holds only the last sample's part: every sample shares w, so add them up": [
            lambda c: dw(c, δ=unskipped(c)[-1:], x=pad(c.x, *c.padding)[-1:])
        ],
    },
    "Conv2d: dw": {
        "dw comes out as (in, out, ...): swap its first two axes back": [
            lambda c: c.right.transpose(0, 1)
        ],
    },
    "SparseConv2d: dw": {
        "dw is the whole grid of kernels: keep only the connected cells, as w does": [whole_grid],
        "the kernels of dw are in the order of the input maps: w lists them by output map": [
            lambda c: whole_grid(c).transpose(0, 1)[c.numbers.T > 0]
        ],
    },
    "Conv2d SparseConv2d: dx dw": {
        "the entries of delta stay side by side: entry i belongs to the window that starts at "
        "i * k": [lambda c: either(c, lambda c: c.δ, resized=True)],
        **{
            cause: [partial(either, unskip=way, resized=r) for way in ways for r in (False, True)]
            for cause, ways in UNSKIPPING.items()
        },
        "the backward correlation has a stride too, which skips entries of the gradient: "
        "un-skip delta, and then correlate at stride 1": [
            lambda c: either(c, lambda c: c.δ, stride=c.stride),
            lambda c: either(c, unskipped, stride=c.stride),
        ],
    },
    "Conv2d SparseConv2d: dx dw db": {
        "{} is divided by the stride: the zeros of un-skipping already allow for it": [
            lambda c, axes=axes: c.right / prod(c.stride[:axes]) for axes in (1, 2)
        ],
    },
}
