"""Random distortions of a batch of pictures or of lines.

A distortion says where in the picture each pixel of the network's input is read from. That map is a
cubic B-spline over a small grid of control points. A spline reproduces a linear map exactly, so
moving the points together gives a shift, scale, squeeze, shear or rotation, and jittering each on
its own gives an elastic warp. A line's points are SPACING pixels apart and as many as its batch is
wide, so their grid also tells that width.
"""

import math
from dataclasses import replace

import torch
import torch.nn.functional as F
from torch import Tensor

from lenet import shipped
from lenet.data.distortion import Distortion
from lenet.data.retina import boxed, brighten, centred
from lenet.data.strips import HEIGHT, Strips
from lenet.models import Retina

KNOTS = 8  # control points along each side; one lies beyond each edge
SPACING = 8
STEEPEST = 3  # rows by which a rotation may lift the end of a line, which must stay in its strip


def draw_warps(count: int, limits: Distortion, retina: Retina, rng: torch.Generator) -> Tensor:
    """(count, 2, KNOTS, KNOTS): the column and the row in the picture of each control point."""
    scale, squeeze, shear, turn, right, down = torch.empty(6, count).uniform_(-1, 1, generator=rng)
    wide = (limits.scale * scale + limits.squeeze * squeeze).exp()
    high = (limits.scale * scale - limits.squeeze * squeeze).exp()
    if limits.mirror:
        wide[torch.rand(count, generator=rng) < limits.mirror] *= -1
    shear, turn = limits.shear * shear, math.radians(limits.rotate) * turn
    cos, sin = turn.cos(), turn.sin()
    middle_row, middle_column = ((side - 1) / 2 for side in retina.box_size)
    affine = torch.stack(
        [
            *(wide * cos, wide * (shear * cos - sin), middle_column + limits.shift * right),
            *(high * sin, high * (shear * sin + cos), middle_row + limits.shift * down),
        ],
        dim=1,
    )
    y, x = torch.meshgrid(*map(_knots, retina.shape[1:]), indexing="ij")
    warps = affine.view(-1, 3) @ torch.stack([x, y, torch.ones_like(x)]).flatten(1)
    if limits.elastic:
        # A byte is fine enough for a jitter, and one draw gives eight.
        bits = torch.empty(len(warps), KNOTS**2 // 8, dtype=torch.int64)
        jitter = bits.random_(-(2**63), None, generator=rng).view(torch.int8)
        for points, part in zip(warps.split(1024), jitter.split(1024), strict=True):
            points.add_(part, alpha=limits.elastic / 128)  # in parts that stay in cache
    return warps.view(count, 2, KNOTS, KNOTS)


class Inputs:
    """Makes batches of network inputs from pictures that stay on their device."""

    def __init__(
        self, pictures: Tensor, retina: Retina, dtype: torch.dtype = torch.float32
    ) -> None:
        self.recorded, self.dtype = retina, dtype
        self.hold(pictures)
        self.down, self.across = (_basis(side).to(pictures.device) for side in retina.shape[1:])
        self.box = torch.tensor(retina.box_size[::-1], device=pictures.device)

    def hold(self, pictures: Tensor) -> None:
        pictures, retina = boxed(pictures, self.recorded), self.recorded
        if pictures.dtype != torch.uint8:  # mapped once, while they have all their precision
            pictures, padding = (
                brighten(pictures, retina).to(self.dtype),
                map(retina.value, retina.padding),
            )
            retina = replace(retina, levels=(0, 1), background=0, ink=1, padding=tuple(padding))
        self.pictures, self.retina = pictures.contiguous(), retina
        self.padding = torch.tensor(retina.padding, device=pictures.device)[:, None, None].float()

    def __call__(self, indices: Tensor, warps: Tensor | None = None) -> Tensor:
        pictures = self.pictures.index_select(0, indices)
        if warps is None:
            x = centred(pictures, self.retina.shape[1:], self.retina.padding)
            return brighten(x, self.retina).to(self.dtype)
        places = self.down.T @ warps @ self.across
        grid = (2 * places.permute(0, 2, 3, 1) + 1) / self.box - 1
        warped = F.grid_sample(pictures.float() - self.padding, grid, align_corners=False)
        return brighten(warped.add_(self.padding), self.retina).to(self.dtype)

    def draw(self, count: int, limits: Distortion, rng: torch.Generator) -> tuple[Tensor, Tensor]:
        """The indices and the warps of a random batch."""
        indices = torch.randint(len(self.pictures), (count,), generator=rng)
        return indices, draw_warps(count, limits, self.retina, rng)


def _knots(side: int) -> Tensor:
    """Where the control points rest, in pixels from the centre."""
    return (torch.arange(KNOTS) - (KNOTS - 1) / 2) * max(1, side - 1) / (KNOTS - 3)


def _basis(side: int) -> Tensor:
    """(KNOTS, side): the spline's weight for each control point at each pixel."""
    knots, pixels = _knots(side), torch.arange(side) - (side - 1) / 2
    distance = (pixels - knots[:, None]).abs() / (knots[1] - knots[0])
    return ((2 - distance).clamp(min=0) ** 3 - 4 * (1 - distance).clamp(min=0) ** 3) / 6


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

    def draw(self, count: int, limits: Distortion, rng: torch.Generator) -> tuple[Tensor, Tensor]:
        """The indices and the warps of a random batch."""
        indices = torch.randint(len(self.strips), (count,), generator=rng)
        return indices, draw_line_warps(self.strips.widths[indices], limits, rng)


shipped.watch(__name__)
