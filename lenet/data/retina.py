"""Showing pictures to a network."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor

from lenet import shipped
from lenet.functional._checks import Pair
from lenet.models import Retina

LUMA = (0.299, 0.587, 0.114)  # the shares of red, green and blue in grey, as Pillow has them


def present(pictures: Tensor, retina: Retina) -> Tensor:
    """Pictures like the training ones, (N, channels, rows, columns) → the input (N, *retina.shape).

    Grey pictures may lack the axis of channels.
    """
    x = centred(boxed(without_paper(pictures, retina), retina), retina.shape[1:], retina.padding)
    return brighten(x, retina).float()


def brighten(pictures: Tensor, retina: Retina) -> Tensor:
    """The data's values → the network's."""
    return (pictures * retina.gain).add_(retina.value(0))


def boxed(pictures: Tensor, retina: Retina) -> Tensor:
    """With the retina's channels, and scaled to fit its box without stretching."""
    pictures = in_channels(pictures[:, None] if pictures.dim() == 3 else pictures, retina.channels)
    (rows, columns), box = pictures.shape[2:], retina.box_size
    scale = min(box[0] / rows, box[1] / columns)
    size = max(1, round(rows * scale)), max(1, round(columns * scale))
    return centred(resized(pictures, size), box, retina.padding)


def in_channels(pictures: Tensor, channels: int) -> Tensor:
    """Bytes stay bytes, and other integers become floats."""
    pictures = pictures.float() if pictures.dtype == torch.int32 else pictures
    if pictures.shape[1] <= channels:
        return pictures.expand(-1, channels, -1, -1)
    luma = torch.tensor(LUMA, device=pictures.device)[:, None, None]
    return torch.cat([_like(p, (p * luma).sum(1, keepdim=True)) for p in pictures.split(1024)])


def resized(pictures: Tensor, size: Pair) -> Tensor:
    if pictures.shape[2:] == size:
        return pictures
    parts = pictures.split(1024)
    scaled = (F.interpolate(p * 1.0, size, mode="bilinear", antialias=True) for p in parts)
    return torch.cat([_like(pictures, part) for part in scaled])


def centred(pictures: Tensor, size: Sequence[int], padding: Sequence[float]) -> Tensor:
    """Padded to this size, with one value or with one for each channel."""
    rows, columns = size[0] - pictures.shape[2], size[1] - pictures.shape[3]
    margins = columns // 2, columns - columns // 2, rows // 2, rows - rows // 2
    if not any(margins):
        return pictures
    if len(set(padding)) == 1:
        return F.pad(pictures, margins, value=padding[0])
    planes = zip(pictures.split(1, 1), padding, strict=True)
    return torch.cat([F.pad(plane, margins, value=value) for plane, value in planes], 1)


def as_ink(pictures: Tensor, retina: Retina) -> Tensor:
    """uint8, with 0 for the data's paper and 255 for their ink."""
    if pictures.dtype == torch.uint8 and retina.levels == (0, 255):
        return pictures
    paper, ink = retina.levels
    parts = ((part.double() - paper) * (255 / (ink - paper)) for part in pictures.split(1024))
    return torch.cat([part.round().clamp(0, 255).byte() for part in parts])


def from_ink(pictures: Tensor, retina: Retina) -> Tensor:
    """The reverse of `as_ink`."""
    paper, ink = retina.levels
    values = paper + pictures * ((ink - paper) / 255)
    return values.round().clamp(0, 255).byte() if retina.bytes else values


def border(pictures: Tensor) -> Tensor:
    """(..., rows, columns) → (..., the pixels round the edge)"""
    sides = pictures[..., 0, :], pictures[..., -1, :], pictures[..., 0], pictures[..., -1]
    return torch.cat(sides, -1)


def without_paper(pictures: Tensor, retina: Retina) -> Tensor:
    """Dark ink on paper of any tone → light ink on black, if the retina asks for that."""
    if retina.faintest_ink is None:
        return pictures
    grey, each = as_ink(pictures, retina).float(), (-2, -1)
    paper = border(grey).median(-1).values[..., None, None]
    ink = (paper - grey).clamp(min=0)
    ink = 255 * ink / ink.amax(each, keepdim=True).clamp(min=retina.faintest_ink)
    is_on_black = paper <= (grey.amax(each, keepdim=True) / 2).clamp(min=1)
    return pictures.where(is_on_black, from_ink(ink.round(), retina))


def visible(pictures: Tensor) -> Tensor:
    """For a person to look at: bytes as they are, and other values from black to white."""
    if pictures.dtype == torch.uint8 or not pictures.numel():
        return pictures.byte()
    low, high = pictures.double().aminmax()
    return ((pictures - low) * (255 / (high - low))).nan_to_num().round().byte()


def _like(pictures: Tensor, values: Tensor) -> Tensor:
    return values.round().byte() if pictures.dtype == torch.uint8 else values


shipped.watch(__name__)
