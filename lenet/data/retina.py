"""Showing pictures to a network."""

import torch
import torch.nn.functional as F
from torch import Tensor

from lenet.models import Retina


def resized(pictures: Tensor, side: int) -> Tensor:
    """uint8 (N, any, any) → uint8 (N, side, side)."""
    if pictures.shape[1] == side:
        return pictures
    parts = (
        F.interpolate(part[:, None].float(), side, mode="bilinear", antialias=True)
        for part in pictures.split(4096)
    )
    return torch.cat([part[:, 0].round().byte() for part in parts])


def present(pictures: Tensor, retina: Retina) -> Tensor:
    """uint8 (N, side, side) → the input (N, 1, plane, plane) of a network with this retina."""
    margin = (retina.plane - retina.box) // 2
    return brighten(F.pad(resized(pictures, retina.box), (margin,) * 4)[:, None].float(), retina)


def brighten(grey: Tensor, retina: Retina) -> Tensor:
    """0 → background and 255 → ink, in place."""
    return grey.mul_((retina.ink - retina.background) / 255).add_(retina.background)
