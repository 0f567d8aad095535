"""Showing pictures to a network."""

import torch
import torch.nn.functional as F
from torch import Tensor

from lenet.functional._checks import Pair
from lenet.models import Retina

LUMA = (0.299, 0.587, 0.114)  # the shares of red, green and blue in grey, as Pillow has them


def present(pictures: Tensor, retina: Retina) -> Tensor:
    """uint8 (N, channels, rows, columns) → the input (N, *retina.shape) of a network.

    Grey pictures may lack the axis of channels.
    """
    return brighten(centred(boxed(pictures, retina), retina.shape[1:]).float(), retina)


def boxed(pictures: Tensor, retina: Retina) -> Tensor:
    """Still uint8, with the retina's channels, and scaled to fit its box without stretching."""
    pictures = pictures[:, None] if pictures.dim() == 3 else pictures
    if pictures.shape[1] > retina.channels:
        luma = torch.tensor(LUMA, device=pictures.device)[:, None, None]
        parts = ((part * luma).sum(1, keepdim=True) for part in pictures.split(1024))
        pictures = torch.cat([part.round().byte() for part in parts])
    (rows, columns), box = pictures.shape[2:], retina.box_size
    scale = min(box[0] / rows, box[1] / columns)
    size = max(1, round(rows * scale)), max(1, round(columns * scale))
    return centred(resized(pictures, size), box).expand(-1, retina.channels, -1, -1)


def resized(pictures: Tensor, size: Pair) -> Tensor:
    """uint8 (N, channels, any, any) → uint8 (N, channels, *size)."""
    if pictures.shape[2:] == size:
        return pictures
    parts = (
        F.interpolate(part.float(), size, mode="bilinear", antialias=True)
        for part in pictures.split(1024)
    )
    return torch.cat([part.round().byte() for part in parts])


def centred(pictures: Tensor, size: Pair) -> Tensor:
    """Padded with black, or cropped, to this size."""
    rows, columns = size[0] - pictures.shape[2], size[1] - pictures.shape[3]
    margins = columns // 2, columns - columns // 2, rows // 2, rows - rows // 2
    return F.pad(pictures, margins) if any(margins) else pictures


def brighten(pictures: Tensor, retina: Retina) -> Tensor:
    """0 → background and 255 → ink, in place."""
    return pictures.mul_((retina.ink - retina.background) / 255).add_(retina.background)
