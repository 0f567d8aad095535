"""An epoch's batches of lines, each with a random distortion.

As for a picture, a distortion is a grid of control points. A line's are SPACING pixels apart and as
many as its batch is wide, so their grid also tells that width.
"""

import math
from collections.abc import Iterator

import torch
import torch.nn.functional as F
from torch import Tensor

from lenet import shipped
from lenet.data.distortion import Distortion
from lenet.data.retina import brighten
from lenet.models import Retina
from lenet.reading.strips import HEIGHT, Lines, Strips
from lenet.training.batches import CHUNK, Batch, chunks, cut, generator
from lenet.training.recipe import Recipe

SPACING = 8
STEEPEST = 3  # rows by which a rotation may lift the end of a line, which must stay in its strip


def every_line(recipe: Recipe, train: Lines, epoch: int) -> Iterator[Batch]:
    """A batch has lines of about one width, so that little of it is padding."""
    rng, size = generator(recipe.seed, epoch), recipe.batch_size
    widths = train.pictures.widths.cpu()
    for indices, limits in chunks(recipe, len(widths), CHUNK // 4, epoch, rng):
        batches = indices[(widths[indices] // SPACING).argsort(stable=True)].split(size)
        full = len(indices) // size  # a smaller batch has to stay last
        # The batches take their order from `indices`, so it changes only with `recipe.shuffle`.
        ready: list[Batch] = []  # all at once, since each copy to a GPU makes the host wait
        for some in (*(batches[n] for n in indices[:full].argsort().tolist()), *batches[full:]):
            warps = draw_line_warps(widths[some], limits or Distortion(), rng)
            ready += cut(some, warps, train.labels, size)
        yield from ready


def padded_width(width: int) -> int:
    """One of a few, since the kernels make and check a plan for each width that they meet."""
    step = max(2 * SPACING, 2 ** (width.bit_length() - 3))
    return math.ceil(width / step) * step


def draw_line_warps(widths: Tensor, limits: Distortion, rng: torch.Generator) -> Tensor:
    """(N, 2, rows, columns): each control point's column and row, for strips of these widths."""
    draws = torch.empty(7, len(widths), 1, 1).uniform_(-1, 1, generator=rng)
    scale, squeeze, shear, turn, right, down, side = draws
    wide = (limits.scale * scale + limits.squeeze * squeeze).exp()
    high = (limits.scale * scale - limits.squeeze * squeeze).exp()
    half = widths[:, None, None] / 2
    width = padded_width(math.ceil(2 * (half * wide.clamp(min=1)).max()))
    slope = turn * (STEEPEST / half).clamp(max=math.radians(limits.rotate))

    # A line is read without padding, so each of its ends must learn to lie at the edge.
    middle = torch.where(side < 0, half * wide, width - half * wide) + limits.shift * right
    x = torch.arange(0, width + 1, SPACING) + 0.5 - middle
    y = torch.arange(0, HEIGHT + 1, SPACING)[:, None] + 0.5 - HEIGHT / 2 - limits.shift * down
    column = half + (x + limits.shear * shear * y) / wide
    row = HEIGHT / 2 + (y + slope * x) / high
    warps = torch.stack([column, row], 1)
    return warps + limits.elastic * torch.empty_like(warps).uniform_(-1, 1, generator=rng)


class LineInputs:
    """Makes batches of network inputs from strips that stay on their device."""

    def __init__(self, strips: Strips, retina: Retina, dtype: torch.dtype) -> None:
        self.strips, self.retina, self.dtype = strips, retina, dtype

    def hold(self, strips: Strips) -> None:
        self.strips = strips

    def __call__(self, indices: Tensor, warps: Tensor | None) -> Tensor:
        assert warps is not None
        width = SPACING * (warps.shape[3] - 1)
        places = F.interpolate(warps, (HEIGHT + 1, width + 1), mode="bilinear", align_corners=True)
        column, row = places[:, :, :-1, :-1].unbind(1)
        grid = torch.stack([column * (2 / width) - 1, row * (2 / HEIGHT) - 1], 3)
        pictures = self.strips[indices].pictures(width).float()
        warped = F.grid_sample(pictures, grid, align_corners=False)
        return brighten(warped, self.retina).to(self.dtype)


shipped.watch(__name__)
