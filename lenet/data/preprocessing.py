"""Bringing any picture into the form of a network's training pictures, as its Retina records it.

Every command comes here, and each picture is judged alone. The record is fitted so that no sample
of the run itself is adapted.
"""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from statistics import median_low

import numpy as np
import torch
from PIL import Image
from torch import Tensor
from tqdm import tqdm

from lenet.data.dataset import Dataset, Samples, digest
from lenet.data.limits import check_size, room
from lenet.data.retina import centred, from_ink, in_channels, resized
from lenet.models import Network, Retina
from lenet.pictures.files import open_picture

SIDE, SPAN = 28, 20  # of MNIST's pictures, and of the characters in them
ICON = 32  # pixels along a side; a picture no larger shows one character and no clutter
LARGEST = 512  # pixels along a side; larger pictures are scaled down even if all have one size
COMMON = 256  # the longest side that pictures are scaled to
FAINT = 1 / 12  # of the training contrast; a picture with less is on another scale
BLOCK = 4096  # pictures that are judged at a time

UNITS = "the values were brought to the scale of the training pictures"
TONES = "the paper and the ink were given the tones of the training pictures"
INK = "the character was found, centred and scaled as in training"
SIZE = "the size was changed to that of the training pictures"

Shape = tuple[int, ...]  # channels, rows and columns


def prepared(samples: Samples, network: Network) -> tuple[Samples, list[str]]:
    """The samples as `present` takes them, and what was adapted."""
    pictures, changes = prepared_one_by_one(samples, network)
    counts = Counter(change for own in changes for change in own)
    total = len(samples)
    return pictures, [f"In {n:,} of {total:,} pictures, {change}" for change, n in counts.items()]


def prepared_one_by_one(samples: Samples, network: Network) -> tuple[Samples, list[list[str]]]:
    """The same, with what was adapted in each sample."""
    retina, size = network.retina, size_of(network)
    changes: list[list[str]] = [[] for _ in range(len(samples))]
    fits = samples.files is None and samples.pictures.shape[1:] == size and len(samples)
    has_type = samples.pictures.dtype == torch.uint8 or not retina.bytes
    if fits and has_type and retina.keeps != "nothing":
        strange = _in_other_units(samples.pictures, retina)
        if network.extent and retina.keeps != "size":
            strange |= in_other_tones(samples.pictures, retina)
        if not strange.any():
            return samples, changes
    floats = torch.promote_types(samples.pictures.dtype, torch.float32)
    kind = torch.uint8 if retina.bytes else floats
    check_size("the data set", len(samples) * math.prod(size) * kind.itemsize)
    pictures, ids = torch.empty(len(samples), *size, dtype=kind), []
    found = tqdm(samples.as_read(), "Reading", len(samples), leave=False, disable=None, delay=1)
    for n, values in enumerate(found):
        ids.append(digest(values))
        pictures[n], changes[n] = prepared_picture(values, network, samples.files is not None)
    ids_as_read = torch.tensor(ids, dtype=torch.int64) if samples.ids is None else samples.ids
    return replace(samples, pictures=pictures, files=None, ids=ids_as_read), changes


def prepared_picture(
    values: np.ndarray, network: Network, is_file: bool = True
) -> tuple[Tensor, list[str]]:
    """(channels, rows, columns) of any size and range → one like the training pictures."""
    retina, size = network.retina, size_of(network)
    picture, changes = torch.from_numpy(values)[None], []
    has_size = values.shape[1:] == size[1:]
    if network.extent and retina.keeps == "nothing":
        always = bool(network.provenance and network.provenance["format1"])  # as it was trained
        return ink_of(values, always=always)[None], []
    if network.extent and not has_size:
        return drawn(ink_of(values, extent_to_draw(network)), network), [INK]
    if _in_other_units(picture, retina):
        picture, changes = _in_units(picture, retina), [UNITS]
    if network.extent:
        is_foreign = retina.keeps != "size" and bool(in_other_tones(picture, retina))
        toned = plain_ink(values) if is_foreign else picture[0, 0]
        is_loose = is_file and retina.keeps == "form"
        if toned is None or (is_loose and not in_mnist_form(_bytes(toned)[None])):
            return drawn(ink_of(values, extent_to_draw(network)), network), [INK]
        if is_foreign:
            return from_ink(toned, retina).expand(size), [TONES]
    picture = _bytes(picture) if retina.bytes else picture
    return scaled(picture[0], size), changes + [SIZE] * (not has_size)


def size_of(network: Network) -> Shape:
    return network.retina.size or ((1, SIDE, SIDE) if network.extent else network.retina.shape)


def byte_range(retina: Retina) -> tuple[float, float]:
    """What the bytes 0 and 255 are among the values of the training pictures."""
    low, high = sorted(retina.levels)
    return (0, 255) if retina.bytes else (0, 1) if low >= 0 and high <= 1 else (low, high)


def _in_other_units(pictures: Tensor, retina: Retina) -> Tensor:
    """(N,): whether the values cannot be meant as they stand.

    For a network that learnt bytes, those are floats from 0 to 1 and whatever no byte can hold. For
    any other, they are bytes that lie far above all that it has learnt.
    """
    beyond = 10 * max(map(abs, byte_range(retina)))
    if pictures.dtype == torch.uint8 if retina.bytes else beyond >= 255:
        return torch.zeros(len(pictures), dtype=torch.bool)
    values = pictures.flatten(1)
    least, most = values.amin(1), values.amax(1)
    if retina.bytes:
        return (least <= -0.5) | (most >= 255.5) | ((most <= 1) & (most > 0))
    far = (least >= 0) & (most.double() > beyond) & (most <= 255)
    return far.masked_scatter(far, (values[far] % 1 == 0).all(1))


def _in_units(picture: Tensor, retina: Retina) -> Tensor:
    """Floats run from 0 to 1, as in torch. Nothing says what white is in any other range."""
    if not retina.bytes:
        black, white = byte_range(retina)
        return black + picture * ((white - black) / 255)
    low, high = min(0, float(picture.min())), max(1, float(picture.max()))
    return (picture - low) * (255 / (high - low))


def in_other_tones(pictures: Tensor, retina: Retina) -> Tensor:
    """(N,): whether the paper is not that of the training pictures, or the scale is another."""
    paper, ink = retina.levels
    found, contrast = [], abs(ink - paper)
    for block in pictures.split(BLOCK):
        grey = in_channels(block, 1)[:, 0]
        edge, span = border(grey).float(), grey.amax((1, 2)) - grey.amin((1, 2))
        off_paper = ((edge - paper).abs() > contrast / 4).float().mean(1) > 0.75
        strong = span.float() > 4 * contrast
        strong[strong.clone()] = (grey[strong].float() - paper).abs().mean((1, 2)) > contrast
        found.append(off_paper | strong | ((span > 0) & (span.float() < FAINT * contrast)))
    return torch.cat(found)


def border(pictures: Tensor) -> Tensor:
    """(..., rows, columns) → (..., the pixels round the edge)"""
    sides = pictures[..., 0, :], pictures[..., -1, :], pictures[..., 0], pictures[..., -1]
    return torch.cat(sides, -1)


def in_mnist_form(pictures: Tensor) -> Tensor:
    """(N,): whether these uint8 (N, rows, columns) have MNIST's size of character and centre."""
    fits = torch.full((len(pictures),), pictures.shape[1:] == (SIDE, SIDE))
    if fits.any():
        values = pictures.numpy()
        masses = np.stack([np.einsum(f"nrc->n{axis}", values, dtype=np.uint16) for axis in "rc"])
        spans = SIDE - (masses > 0).argmax(2) - (masses[..., ::-1] > 0).argmax(2)
        sums = np.stack([np.arange(SIDE) - SIDE / 2, np.ones(SIDE)], 1, dtype=np.float32)
        moments, totals = np.moveaxis(masses.astype(np.float32) @ sums, 2, 0)
        is_centred = (abs(moments) <= 0.6 * totals.astype(float)).all(0)
        fits &= torch.from_numpy(np.isin(spans.max(0), (19, 20)) & is_centred)
    return fits


def plain_ink(values: np.ndarray) -> Tensor | None:
    """uint8 (rows, columns), light on black, of a picture whose paper has one tone."""
    grey = in_channels(torch.from_numpy(values)[None], 1)[0, 0].double()
    edge = border(grey)
    ink = grey - (paper := edge.median())
    ink = ink if ink.max() >= -ink.min() else -ink
    full = float(ink.max())
    if ((edge - paper).abs() <= full / 10).double().mean() < 0.5:
        return None
    if values.dtype == np.uint8 and (full > 229 or 1 < full < 255 * FAINT):
        full = 255  # black and white need no stretching, and the grain of a blank must get none
    return _bytes(ink * (255 / (full or 1)))


def ink_of(values: np.ndarray, extent: float = SPAN / SIDE, always: bool = False) -> Tensor:
    """A picture's ink as one character: uint8 (28, 28), light on black, and blank without ink.

    A picture that is in MNIST's form already keeps its pixels, unless the search is `always` made.
    """
    ink = plain_ink(values) if max(values.shape[1:]) <= ICON and not always else None
    if ink is not None and round(extent * SIDE) == SPAN and in_mnist_form(ink[None]):
        return ink
    from lenet.pictures.normalise import character  # SciPy is slow to import

    found = character(open_picture(values), extent)
    return torch.zeros(SIDE, SIDE, dtype=torch.uint8) if found is None else torch.from_numpy(found)


def extent_to_draw(network: Network) -> float:
    """A character that is smaller in its picture than MNIST's is drawn at their size and shrunk."""
    return max(network.extent or 1, SPAN / SIDE)


def drawn(ink: Tensor, network: Network) -> Tensor:
    """What `ink_of` gives → a picture with the size and the tones of the training pictures."""
    size, zoom = size_of(network), (network.extent or 1) / extent_to_draw(network)
    side = max(1, round(max(size[1:]) * zoom))
    picture = centred(resized(ink[None, None], (side, side)), size[1:], [0])
    return from_ink(picture[0], network.retina).expand(size)


def scaled(picture: Tensor, size: Shape) -> Tensor:
    """(channels, rows, columns) → `size`, stretched if need be."""
    if picture.shape == size:
        return picture
    if picture.dtype != torch.uint8:
        return resized(in_channels(picture[None], size[0]), (size[1], size[2]))[0]
    image = open_picture(picture.numpy()).convert("L" if size[0] == 1 else "RGB")
    image = image.resize((size[2], size[1]), Image.Resampling.BILINEAR)
    return torch.from_numpy(np.atleast_3d(np.array(image))).permute(2, 0, 1)


def _bytes(values: Tensor) -> Tensor:
    return values if values.dtype == torch.uint8 else values.double().round().clamp(0, 255).byte()


def common_size(shapes: Sequence[Shape], count: int, largest: float = LARGEST) -> Shape:
    """The size that `count` pictures get, of which these are some: their own, if they can."""
    channels, rows, columns = max(shapes)[0], *(median_low(s[n] for s in shapes) for n in (1, 2))
    fitting = math.sqrt(room() / (count * channels * rows * columns))
    if len({shape[1:] for shape in shapes}) == 1 and max(rows, columns) <= largest and fitting >= 1:
        return channels, rows, columns
    scale = min(1, COMMON / max(rows, columns), fitting * 0.9)
    return channels, max(1, int(scale * rows)), max(1, int(scale * columns))


def stacked(dataset: Dataset, largest: float = LARGEST) -> Dataset:
    """With its files decoded whole, at the size that is common in the training split."""
    if not dataset.train.files:
        return dataset
    count = sum(map(len, dataset.splits()))
    size = common_size(dataset.train.shapes(), count, largest)
    return dataset.map(lambda samples: _whole(samples, size))


def _whole(samples: Samples, size: Shape) -> Samples:
    if samples.pictures.shape[1:] == size:
        return samples
    pictures, ids = [torch.empty(0, *size, dtype=torch.uint8)], []
    for file in tqdm(samples.files or (), "Reading", leave=False, disable=None, delay=1):
        values = file.values()
        ids.append(digest(values))
        pictures.append(scaled(torch.from_numpy(values), size)[None])
    return replace(samples, pictures=torch.cat(pictures), ids=torch.tensor(ids, dtype=torch.int64))
