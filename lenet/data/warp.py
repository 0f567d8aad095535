"""Random distortions of a batch.

A distortion says where in the picture each pixel of the network's input is read from. That map is a
cubic B-spline over a small grid of control points. A spline reproduces a linear map exactly, so
moving the points together gives a shift, scale, squeeze, shear or rotation, and jittering each on
its own gives an elastic warp.
"""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

from lenet import kernels
from lenet.data.distortion import Distortion
from lenet.data.retina import brighten, present, resized
from lenet.models import Retina

KNOTS = 8  # control points along each side; one lies beyond each edge


def draw_control(count: int, limits: Distortion, retina: Retina, rng: torch.Generator) -> Tensor:
    """(count, 2, KNOTS, KNOTS): the column and the row in the picture of each control point."""
    scale, squeeze, shear, turn, right, down = torch.empty(6, count).uniform_(-1, 1, generator=rng)
    wide = (limits.scale * scale + limits.squeeze * squeeze).exp()
    high = (limits.scale * scale - limits.squeeze * squeeze).exp()
    shear, turn = limits.shear * shear, math.radians(limits.rotate) * turn
    cos, sin, centre = turn.cos(), turn.sin(), (retina.box - 1) / 2
    affine = torch.stack(
        [
            *(wide * cos, wide * (shear * cos - sin), centre + limits.shift * right),
            *(high * sin, high * (shear * sin + cos), centre + limits.shift * down),
        ],
        dim=1,
    )
    y, x = torch.meshgrid(_knots(retina), _knots(retina), indexing="ij")
    control = affine.view(-1, 3) @ torch.stack([x, y, torch.ones_like(x)]).flatten(1)
    if limits.elastic:
        # A byte is fine enough for a jitter, and one draw gives eight.
        bits = torch.empty(len(control), KNOTS**2 // 8, dtype=torch.int64)
        jitter = bits.random_(-(2**63), None, generator=rng).view(torch.int8)
        for points, part in zip(control.split(1024), jitter.split(1024), strict=True):
            points.add_(part, alpha=limits.elastic / 128)  # in parts that stay in cache
    return control.view(count, 2, KNOTS, KNOTS)


class Inputs:
    """Makes batches of network inputs from pictures that stay on their device."""

    def __init__(self, pictures: Tensor, retina: Retina, plain: bool = False) -> None:
        self.pictures, self.retina = resized(pictures, retina.box).contiguous(), retina
        self.basis = _spline_basis(retina).to(pictures.device)
        self.compiled = not plain and pictures.is_cpu and kernels.available()

    def __call__(self, indices: Tensor, control: Tensor | None = None) -> Tensor:
        retina = self.retina
        if control is None:
            return present(self.pictures.index_select(0, indices), retina)
        if self.compiled:
            from lenet.kernels.warp import warp

            return warp(self.pictures, indices, control, self.basis, retina.background, retina.ink)
        places = self.basis.T @ control @ self.basis
        grid = (2 * places.permute(0, 2, 3, 1) + 1) / retina.box - 1
        grey = self.pictures.index_select(0, indices)[:, None].float()
        return brighten(F.grid_sample(grey, grid, align_corners=False), retina)


def _knots(retina: Retina) -> Tensor:
    """Where the control points rest, in pixels from the centre."""
    return (torch.arange(KNOTS) - (KNOTS - 1) / 2) * (retina.plane - 1) / (KNOTS - 3)


def _spline_basis(retina: Retina) -> Tensor:
    """(KNOTS, plane): each control point's weight at each pixel."""
    knots, pixels = _knots(retina), torch.arange(retina.plane) - (retina.plane - 1) / 2
    distance = (pixels - knots[:, None]).abs() / (knots[1] - knots[0])
    return ((2 - distance).clamp(min=0) ** 3 - 4 * (1 - distance).clamp(min=0) ** 3) / 6
