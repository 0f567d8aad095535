"""Random distortions of a batch of pictures.

A distortion says where in the picture each pixel of the network's input is read from. That map is a
cubic B-spline over a small grid of control points. A spline reproduces a linear map exactly, so
moving the points together gives a shift, scale, squeeze, shear or rotation, and jittering each on
its own gives an elastic warp.
"""

import math
from dataclasses import replace

import torch
import torch.nn.functional as F
from torch import Tensor

from lenet import shipped
from lenet.data.distortion import Distortion
from lenet.data.retina import boxed, brighten, centred
from lenet.models import Retina

KNOTS = 8  # control points along each side; one lies beyond each edge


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


def _knots(side: int) -> Tensor:
    """Where the control points rest, in pixels from the centre."""
    return (torch.arange(KNOTS) - (KNOTS - 1) / 2) * max(1, side - 1) / (KNOTS - 3)


def _basis(side: int) -> Tensor:
    """(KNOTS, side): the spline's weight for each control point at each pixel."""
    knots, pixels = _knots(side), torch.arange(side) - (side - 1) / 2
    distance = (pixels - knots[:, None]).abs() / (knots[1] - knots[0])
    return ((2 - distance).clamp(min=0) ** 3 - 4 * (1 - distance).clamp(min=0) ** 3) / 6


shipped.watch(__name__)
