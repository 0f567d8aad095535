"""Bringing any picture into the form of a network's training pictures, as its Retina records it.

Every command comes here, and each picture is judged alone. The record is fitted so that no sample
of the run itself is adapted.
"""

import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain
from statistics import median_low

import numpy as np
import torch
from PIL import Image
from torch import Tensor
from tqdm import tqdm

from lenet.data.dataset import Dataset, Samples, byte_limit, check_size, digest
from lenet.data.picture_files import open_picture
from lenet.data.retina import as_ink, border, centred, from_ink, in_channels, resized, without_paper
from lenet.data.splits import ids_of
from lenet.errors import LenetError
from lenet.models import Network, Retina
from lenet.models.wrapper import Wrapper, retina_of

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
Changes = tuple[str, ...]  # of one picture, in those words


def prepared(samples: Samples, network: Network) -> tuple[Samples, list[str]]:
    """The samples as `present` takes them, and what was adapted."""
    pictures, changes = prepared_one_by_one(samples, network)
    counts, total = Counter(chain(*changes)), len(samples)
    return pictures, [f"In {n:,} of {total:,} pictures, {change}" for change, n in counts.items()]


def prepared_one_by_one(samples: Samples, network: Network) -> tuple[Samples, list[Changes]]:
    """The same, with what was adapted in each sample."""
    size, are_files = size_of(network), samples.files is not None
    check_size("the data set", len(samples) * math.prod(size) * (1 if network.retina.bytes else 4))
    if not samples:
        return replace(samples, pictures=torch.empty(0, *size).byte(), files=None), []
    pictures, changes, ids, is_same = [], [], list[int](), not are_files
    for given in _decoded(samples, ids) if are_files else samples.pictures.split(BLOCK):
        block, own = _adapted(given, network, are_files)
        pictures.append(block)
        changes += own
        is_same &= block is given
    if is_same:
        return samples, changes
    known = torch.tensor(ids) if are_files else ids_of(samples)
    return replace(samples, pictures=torch.cat(pictures), files=None, ids=known), changes


def prepared_picture(values: np.ndarray, network: Network) -> tuple[Tensor, Changes]:
    """(channels, rows, columns) of any size and range → one like the training pictures."""
    (picture,), (changes,) = _adapted(torch.from_numpy(values)[None], network, are_files=True)
    return picture, changes


def _adapted(given: Tensor, network: Network, are_files: bool) -> tuple[Tensor, list[Changes]]:
    """(N, channels, rows, columns) → pictures like the training ones, or `given` if they are."""
    retina, size, count = network.retina, size_of(network), len(given)
    has_size = given.shape[2:] == size[1:]
    if network.extent and retina.keeps == "nothing":
        always = bool(network.provenance and network.provenance.get("always_finds_ink"))
        return torch.stack([ink_of(v, always=always)[None] for v in given.numpy()]), [()] * count
    if network.extent and not has_size:
        return _redrawn(given, network), [(INK,)] * count

    units, x = in_other_units(given, retina), given
    follows_tones = bool(network.extent) and retina.keeps != "size"
    unknown = torch.zeros(count, dtype=torch.bool)
    if units.any():
        if (converted := _in_units(given, network)) is not None:
            x = given.where(~units[:, None, None, None], converted)
        elif follows_tones and size[0] == 1:  # grey paper and ink get their tones on any scale
            unknown = units
        else:
            raise unknown_bytes(retina)
    x = without_paper(x, retina)
    tones = unknown | in_other_tones(x, retina) if follows_tones else unknown
    x = scaled(_bytes(x) if retina.bytes else x, size)
    search = tones.clone()  # will mark those whose character must be searched for
    if tones.any():
        ink, has_paper = plain_ink(given[tones])
        x, search[tones] = _put(x, tones, from_ink(ink, retina)), ~has_paper
    if network.extent and retina.keeps == "form" and are_files:
        search |= ~in_mnist_form(as_ink(x, retina)[:, 0])
    if search.any():
        x = _put(x, search, _redrawn(given[search], network))
    sized: Changes = () if has_size else (SIZE,)
    changes = [sized] * count
    for which, change in ((units, (UNITS, *sized)), (tones, (TONES,)), (search, (INK,))):
        for n in which.nonzero()[:, 0].tolist():
            changes[n] = change  # a later change replaces the result of an earlier one
    return x, changes


def _put(pictures: Tensor, which: Tensor, others: Tensor) -> Tensor:
    kind = torch.promote_types(pictures.dtype, others.dtype)
    return pictures.to(kind).index_put((which,), others.to(kind))


def _redrawn(pictures: Tensor, network: Network) -> Tensor:
    """Each character as in training. An icon on plain paper needs no search, which is slow."""
    from lenet.pictures.normalise import normalised  # SciPy is slow to import

    extent, is_plain = extent_to_draw(network), torch.zeros(len(pictures), dtype=torch.bool)
    if max(pictures.shape[2:]) <= ICON and pictures.shape[2:] != (SIDE, SIDE):
        inks, is_plain = plain_ink(pictures)
        is_plain &= inks.amax((1, 2, 3)) > 127  # and not just the grain of a blank
    found = [
        torch.from_numpy(normalised(inks[n, 0].numpy() / np.float32(255), extent))
        if is_plain[n]
        else ink_of(values, extent)
        for n, values in enumerate(pictures.numpy())
    ]
    return drawn(torch.stack(found), network)


def size_of(network: Network) -> Shape:
    return network.retina.size or ((1, SIDE, SIDE) if network.extent else network.retina.shape)


def byte_range(retina: Retina) -> tuple[float, float] | None:
    """What the bytes 0 and 255 are among training values that are bytes, or run from 0 to 1.

    Any other range, such as Normalize leaves, does not show where black and white were.
    """
    if retina.bytes:
        return 0, 255
    return (0, 1) if min(retina.levels) >= 0 and max(retina.levels) <= 1 else None


def declared_byte_range(network: Network) -> tuple[float, float] | None:
    """The same from the `retina` of a user's Module, if that says what black and white become."""
    own, record = retina_of(network) if isinstance(network, Wrapper) else None, network.retina
    if own is None or (own.background, own.ink) == (Retina.background, Retina.ink):
        return None
    black, white = ((value - record.value(0)) / record.gain for value in (own.background, own.ink))
    return black, white


def unknown_bytes(retina: Retina) -> LenetError:
    low, high = sorted(retina.levels)
    return LenetError(
        f"the weights learnt values from {low:.3g} to {high:.3g}, and how bytes became those is "
        "unknown; put these pictures through the transform that the training pictures had, "
        "or train on bytes"
    )


def in_other_units(pictures: Tensor, retina: Retina) -> Tensor:
    """(N,): whether the values cannot be meant as they stand.

    For a network that learnt bytes, those are floats from 0 to 1 and whatever no byte can hold. For
    any other, they are bytes, unless its training values may have been bytes too.
    """
    low, high = byte_range(retina) or sorted(retina.levels)
    is_bytes = pictures.dtype == torch.uint8
    if retina.bytes and is_bytes:
        return torch.zeros(len(pictures), dtype=torch.bool)
    values = pictures.flatten(1)
    least, most = values.amin(1).double(), values.amax(1).double()
    if retina.bytes:
        return (least <= -0.5) | (most >= 255.5) | ((most <= 1) & (most > 0))
    if is_bytes:
        return (most > 2 * high) | (low < 0 or high > 255)
    # Bytes may be stored as floats. But where the training values are counts, so may an outlier.
    far = (least >= 0) & (most > 10 * max(-low, high)) & (most <= 255) & (low < 0 or high <= 1)
    return far.masked_scatter(far, (values[far] % 1 == 0).all(1))


def _in_units(pictures: Tensor, network: Network) -> Tensor | None:
    """On the scale of the training pictures, or None if the way there is unknown."""
    if network.retina.bytes:  # floats run from 0 to 1, as in torch, or else over their own range
        low = pictures.amin((1, 2, 3), keepdim=True).clamp(max=0)
        high = pictures.amax((1, 2, 3), keepdim=True).clamp(min=1)
        return (pictures - low) * (255 / (high - low))
    if not (known := byte_range(network.retina) or declared_byte_range(network)):
        return None
    black, white = known
    return black + pictures * ((white - black) / 255)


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


def plain_ink(pictures: Tensor) -> tuple[Tensor, Tensor]:
    """uint8 (N, 1, rows, columns), light on black, and whether each has paper of one tone."""
    grey = in_channels(pictures, 1).double()
    ink = grey - border(grey).median(2).values[..., None, None]
    least, most = ink.flatten(1).aminmax(dim=1)
    full, sign = torch.maximum(most, -least), torch.where(most >= -least, 1, -1)
    has_paper = (border(ink)[:, 0].abs() <= full[:, None] / 10).double().mean(1) >= 0.5
    if pictures.dtype == torch.uint8:  # neither full contrast nor a blank's grain is stretched
        full[(full > 229) | ((full > 1) & (full < 255 * FAINT))] = 255
    return _bytes(ink * (sign * 255 / full.where(full > 0, 1))[:, None, None, None]), has_paper


def ink_of(values: np.ndarray, extent: float = SPAN / SIDE, always: bool = False) -> Tensor:
    """A picture's ink as one character: uint8 (28, 28), light on black, and blank without ink.

    A picture that is in MNIST's form already keeps its pixels, unless the search is `always` made.
    """
    if values.shape[1:] == (SIDE, SIDE) and round(extent * SIDE) == SPAN and not always:
        ink, has_paper = plain_ink(torch.from_numpy(values)[None])
        if has_paper and in_mnist_form(ink[0]):
            return ink[0, 0]
    from lenet.pictures.normalise import character  # SciPy is slow to import

    found = character(open_picture(values), extent)
    return torch.zeros(SIDE, SIDE, dtype=torch.uint8) if found is None else torch.from_numpy(found)


def extent_to_draw(network: Network) -> float:
    """A character that is smaller in its picture than MNIST's is drawn at their size and shrunk."""
    return max(network.extent or 1, SPAN / SIDE)


def drawn(ink: Tensor, network: Network) -> Tensor:
    """What `ink_of` gives, or a batch of it → the size and the tones of the training pictures."""
    size, zoom = size_of(network), (network.extent or 1) / extent_to_draw(network)
    side = max(1, round(max(size[1:]) * zoom))
    pictures = centred(resized(ink.view(-1, 1, SIDE, SIDE), (side, side)), size[1:], [0])
    return from_ink(pictures, network.retina).expand(-1, *size).view(*ink.shape[:-2], *size)


def scaled(picture: Tensor, size: Shape) -> Tensor:
    """(channels, rows, columns), or a batch of them → `size`, stretched if need be."""
    if picture.shape[-3:] == size:
        return picture
    if picture.dim() == 4:
        return torch.stack([scaled(one, size) for one in picture])
    if picture.dtype != torch.uint8:
        return resized(in_channels(picture[None], size[0]), (size[1], size[2]))[0]
    image = open_picture(picture.numpy()).convert("L" if size[0] == 1 else "RGB")
    image = image.resize((size[2], size[1]), Image.Resampling.BILINEAR)
    return torch.from_numpy(np.atleast_3d(np.array(image))).permute(2, 0, 1)


def _bytes(values: Tensor) -> Tensor:
    return values if values.dtype == torch.uint8 else values.double().round().clamp(0, 255).byte()


def stacked(dataset: Dataset, largest: float = LARGEST) -> Dataset:
    """With its files decoded whole: at their one size, or else at the training split's median."""
    if not dataset.train.files:
        return dataset
    shapes, count = dataset.train.shapes(), sum(map(len, dataset.splits()))
    channels, rows, columns = max(shapes)[0], *(median_low(s[n] for s in shapes) for n in (1, 2))
    fitting = math.sqrt(byte_limit() / (count * channels * rows * columns))  # the largest scale
    if len({shape[1:] for shape in shapes}) > 1 or max(rows, columns) > largest or fitting < 1:
        scale = min(1, COMMON / max(rows, columns), fitting * 0.9)
        rows, columns = max(1, int(scale * rows)), max(1, int(scale * columns))
    return dataset.map(lambda samples: _whole(samples, (channels, rows, columns)))


def _whole(samples: Samples, size: Shape) -> Samples:
    if samples.pictures.shape[1:] == size:
        return samples
    ids: list[int] = []
    pictures = [torch.empty(0, *size).byte(), *(scaled(x, size) for x in _decoded(samples, ids))]
    return replace(samples, pictures=torch.cat(pictures), ids=torch.tensor(ids, dtype=torch.int64))


def _decoded(samples: Samples, ids: list[int]) -> Iterator[Tensor]:
    """Each file as a batch of one. Its digest goes into `ids`, which saves decoding it again."""
    for values in tqdm(samples.as_read(), "Reading", len(samples), False, disable=None, delay=1):
        ids.append(digest(values))
        yield torch.from_numpy(values)[None]
