"""Completing the record of a run of format 1 or 2, from the data that it was trained on.

Those runs turned every data set into bytes, and did not record how. The right way is the one that
gives the pictures whose digests the run kept.
"""

import zlib
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import torch
from torch import Tensor

from lenet.data.dataset import NAMES, Dataset, Samples, digests, joined
from lenet.data.fitting import for_found_ink, sparing_own
from lenet.data.preprocessing import in_other_tones, prepared
from lenet.data.sources import read_dataset
from lenet.data.splits import fingerprint, ids_of, split_as_format_1, with_classes
from lenet.data.strips import Lines
from lenet.errors import LenetError
from lenet.models import Network, Retina, Swept

CHANGED = "has changed since this run trained on it, or is read otherwise today"
WHITES = (1, 16, 100, 255)
PROBED = 128  # samples that are looked for among those that a run of format 2 trained on


def complete(network: Network, dataset: Dataset | None = None) -> None:
    """From `dataset` if it is the run's own, or else from the run's source if that is at hand.

    `provenance["incomplete"]` says afterwards whether both failed.
    """
    own = network.provenance
    if not (own and own.get("incomplete")) or isinstance(network, Swept):
        return
    is_other = not dataset or dataset.source != own["source"]
    if dataset and not (is_other and own["source"] in NAMES and not own["format1"]):
        with suppress(LenetError):
            _complete(network, dataset)
    at_hand = Path(own["source"]).is_absolute() or (own["format1"] and own["source"] == "mnist")
    if network.provenance is own and is_other and at_hand:
        with suppress(LenetError):
            _complete(network, read_dataset(own["source"], own["label_column"]))


def unmatched(network: Network) -> str:
    """What to say if the run's own data are there, and `complete` could make nothing of them."""
    own = network.provenance
    if not (own and own.get("incomplete")) or isinstance(network, Swept):
        return ""
    is_there = Path(own["source"]).is_absolute() and Path(own["source"]).exists()
    return is_there * f"{own['source']} {CHANGED}"


def earlier_fingerprint(train: Samples, retina: Retina) -> int:
    """Of the prepared samples."""
    if not isinstance(train, Lines):
        return fingerprint(_as_bytes(train.pictures, retina), train.labels)
    total = zlib.crc32(train.labels.contiguous().numpy().data)
    for strip in train.pictures:
        total = zlib.crc32(strip.data, total)
    return total


def _as_bytes(pictures: Tensor, retina: Retina) -> Tensor:
    """Rounded just as those formats did it."""
    black, white = sorted(retina.levels)
    if pictures.dtype != torch.uint8 or (black, white) != (0, 255):
        pictures = (
            ((pictures.float() - black) * (255 / (white - black))).round().clamp(0, 255).byte()
        )
    return pictures if black == retina.levels[0] else 255 - pictures


def _complete(network: Network, dataset: Dataset) -> None:
    """Takes the way under which most of some training samples are those that the run knew."""
    own, before = network.provenance, network.retina
    assert own is not None
    dataset, settings = with_classes(dataset, network.classes), own["format1"]
    if settings:
        probe = split_as_format_1(dataset, settings["limit"], settings["validation"]).train
    elif (probe := dataset.train).files is None:
        odd = probe[in_other_tones(probe.pictures, before)]
        probe = joined(probe[:PROBED], odd[:PROBED])
    else:
        probe = probe[:PROBED]

    def matches(retina: Retina) -> int:
        network.retina = retina
        train = prepared(probe, network)[0]
        if not settings:
            return int(torch.isin(digests(_as_bytes(train.pictures, retina)), own["seen"]).sum())
        if settings["non_characters"]:  # which its fingerprint covers, and nothing draws any more
            return len(probe) * (dataset.source == own["source"])
        return len(probe) * (earlier_fingerprint(train, retina) == settings["fingerprint"])

    best, most = before, 0
    try:
        for retina in _ways(network, dataset):
            if (count := matches(retina)) > most:
                best, most = retina, count
            if count == len(probe):
                break
    finally:
        network.retina = before
    # The prepared pictures of other data may well be among those that the run has seen.
    if not most or not (settings or dataset.source == own["source"] or 2 * most > len(probe)):
        return
    is_loose = network.extent and best.keeps == "size" and dataset.train.files is None
    pictures = [samples.pictures for samples in dataset.splits()]
    network.retina = sparing_own(best, pictures) if is_loose else best
    network.provenance, test = own.copy(), prepared(dataset.test, network)[0]
    network.provenance["incomplete"] = False
    if settings:
        network.provenance["seen"] = ids_of(probe).unique()
    if settings or own["test"] == int(digests(_as_bytes(test.pictures, best)).sum()):
        network.provenance["test"] = int(ids_of(test).sum())


def _ways(network: Network, dataset: Dataset) -> Iterator[Retina]:
    """How the run may have made bytes: from each range of values, and in either polarity."""
    retina, train = network.retina, dataset.train.pictures
    if dataset.train.files is not None:
        yield for_found_ink(retina) if network.extent else retina
        return
    retina = replace(retina, size=retina.size or tuple(train.shape[1:]))
    if train.shape[2:] != retina.size[1:]:  # type: ignore[index]
        return
    everything = torch.stack([torch.stack(s.pictures.aminmax()).double() for s in dataset.splits()])
    ranges = [(0, white) for white in WHITES if train.max() <= 1.001 * white]
    ranges += [tuple(everything[0].tolist()), (everything.min().item(), everything.max().item())]
    is_bytes = train.dtype == torch.uint8
    plain = replace(retina, keeps="size")
    settings = network.provenance and network.provenance["format1"]
    if settings and (is_bytes or settings["non_characters"]):
        yield retina if settings["non_characters"] else plain
    for low, high in dict.fromkeys(ranges):
        for levels in ((high, low), (low, high)) if low < high else ():
            if levels != (0, 255) or not is_bytes:
                yield replace(plain, levels=levels, padding=levels[:1], bytes=is_bytes)
    # Last, since format 2 also kept the digests of the pictures as they were read.
    yield from (retina, plain)
