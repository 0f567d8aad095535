"""What the training pictures show: whether their ink is worth finding, and their tones."""

import math
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from lenet.data.dataset import Samples
from lenet.data.preprocessing import SIDE, ink_of, scaled
from lenet.data.retina import border, in_channels
from lenet.data.splits import place_in_class, shuffled

COMPARED, PER_CLASS = 300, 10  # pictures that are prepared both ways, and the fewest of a class
WORKING_SIDE = 400  # that a larger picture is shrunk to for the comparison
CLEAR = 2  # the lead, in standard deviations, from which the ink helps or harms
MEASURED = 1 << 22  # values, at most, that the levels are taken from


class Comparison(NamedTuple):
    """How well each picture's nearest neighbour tells its label, by the ink and whole."""

    ink_helps: bool
    ink_harms: bool
    ink_suffices: bool  # it tells the labels by itself


def compared(train: Samples) -> Comparison:
    """Finding the ink helps on drawings, and destroys a label such as size, place or darkness."""
    order = shuffled(len(train))
    labels = train.labels[order]
    place = place_in_class(labels)
    classes = labels[place == 0][: COMPARED // PER_CLASS]
    some = train[order[torch.isin(labels, classes) & (place < COMPARED // len(classes))]]
    inks, wholes = [], []
    for values in some.as_read():
        picture, shrink = torch.from_numpy(values), max(values.shape) / WORKING_SIDE
        if shrink > 1:
            rows, columns = (math.ceil(side / shrink) for side in values.shape[1:])
            picture = scaled(picture, (len(values), rows, columns))
        inks.append(ink_of(picture.numpy()))
        wholes.append(scaled(picture, (len(values), SIDE, SIDE)).expand(3, -1, -1))
    ways, chance = (torch.stack(inks)[:, None], torch.stack(wholes)), 1 / len(classes)
    ink, whole = (_told_by_neighbour(pictures, some.labels) for pictures in ways)
    lead = _lead(ink, whole)
    skill = (float(ink.float().mean()) - chance) / (1 - chance or 1)  # 0 by chance, and 1 at best
    # A neighbour can match exact pixels, which a network cannot under the shifts of training. So
    # the ink also leads if it does much better on shifted pictures.
    ink, whole = (_told_by_neighbour(_shifted(pictures), some.labels) for pictures in ways)
    if lead >= 0 and ink.sum() - whole.sum() > len(some) / 10:
        lead = max(lead, _lead(ink, whole))
    # Under 100 samples are too few to show skill, so it suffices that the ink does no harm.
    suffices = lead >= -CLEAR and (skill > 0.25 or len(some) < 100)
    return Comparison(ink_helps=lead > CLEAR, ink_harms=lead < -CLEAR, ink_suffices=suffices)


def _told_by_neighbour(pictures: Tensor, labels: Tensor) -> Tensor:
    values = pictures.flatten(1).double()
    values -= values.mean(0)
    return labels[torch.cdist(values, values).fill_diagonal_(math.inf).argmin(1)] == labels


def _lead(ink: Tensor, whole: Tensor) -> float:
    """Of the ink, in standard deviations, over the samples that only one way gets right."""
    won, lost = int((ink & ~whole).sum()), int((whole & ~ink).sum())
    return (won - lost) / math.sqrt(won + lost or 1)


def _shifted(pictures: Tensor) -> Tensor:
    """By up to two pixels, as in training."""
    shifts = (divmod(n % 25, 5) for n in shuffled(len(pictures)).tolist())
    pairs = zip(F.pad(pictures.double(), (2,) * 4, "replicate"), shifts, strict=True)
    return torch.stack([picture[:, y : y + SIDE, x : x + SIDE] for picture, (y, x) in pairs])


class Tones(NamedTuple):
    levels: tuple[float, float]  # the paper and the ink, or else the darkest and the lightest
    padding: tuple[float, ...]  # the usual value at the edge, in each channel
    has_paper: bool


def tones_of(pictures: Tensor, channels: int) -> Tones:
    """A few stray pixels in a picture, or a few stray pictures, do not count."""
    count = min(1000, max(50, MEASURED // pictures[0].numel()))
    some = in_channels(pictures[shuffled(len(pictures))[:count]], channels)
    values = np.sort(some.flatten(1).numpy(), kind="stable")
    strays = max(1, values.shape[1] // 200) % values.shape[1]
    low, high = np.quantile(values[:, strays], 0.01), np.quantile(values[:, -1 - strays], 0.99)
    low, high = map(float, (low, high) if low < high else (pictures.min(), pictures.max()))
    edge = border(some).transpose(0, 1).flatten(1).double()
    padding = edge.median(1).values
    near = (high - low) / 10
    has_paper = float(((edge - padding[:, None]).abs() <= near).double().mean()) > 0.5
    if pictures.dtype == torch.uint8:  # nearly black and nearly white are black and white
        low, high = 0 if low < near else low, 255 if 255 - high < near else high
    if has_paper:
        paper = float(padding.mean())
        low, high = paper, low if paper - low > high - paper else high
    return Tones((low, high if high != low else low + 1), tuple(padding.tolist()), has_paper)


def ink_extent(pictures: Tensor) -> float:
    """How much of a picture's longer side a typical character spans: 20/28 in MNIST, 1 in USPS.

    The pictures are bytes, light on black.
    """
    ink = pictures[:1000].amax(1) > 32
    spans = torch.maximum(ink.any(1).sum(1), ink.any(2).sum(1))
    return max(1, int(spans.median())) / max(pictures.shape[2:])
