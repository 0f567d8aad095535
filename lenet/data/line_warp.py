"""Random distortions of a batch of lines.

As in warp.py, a grid of control points says where in the picture each pixel is read from. Here the
points are SPACING pixels apart and as many as the batch is wide, so the grid also tells that width.
"""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

from lenet.data.distortion import Distortion
from lenet.data.retina import brighten
from lenet.data.strips import HEIGHT, Strips
from lenet.models import Retina

SPACING = 8
STEEPEST = 3  # rows by which a rotation may lift the end of a line, which must stay in its strip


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

    def __call__(self, indices: Tensor, warps: Tensor | None) -> Tensor:
        assert warps is not None
        width = SPACING * (warps.shape[3] - 1)
        places = F.interpolate(warps, (HEIGHT + 1, width + 1), mode="bilinear", align_corners=True)
        column, row = places[:, :, :-1, :-1].unbind(1)
        grid = torch.stack([column * (2 / width) - 1, row * (2 / HEIGHT) - 1], 3)
        pictures = self.strips[indices].pictures(width).float()
        warped = F.grid_sample(pictures, grid, align_corners=False)
        return brighten(warped, self.retina).to(self.dtype)

    def draw(self, count: int, limits: Distortion, rng: torch.Generator) -> tuple[Tensor, Tensor]:
        """The indices and the warps of a random batch."""
        indices = torch.randint(len(self.strips), (count,), generator=rng)
        return indices, draw_line_warps(self.strips.widths[indices], limits, rng)
