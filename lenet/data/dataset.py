"""A data set in memory, whatever file it came from."""

from dataclasses import dataclass

import torch
from torch import Tensor


@dataclass(frozen=True)
class Samples:
    pictures: Tensor  # uint8 (N, side, side), upright, light ink on black
    labels: Tensor  # int64 (N,), numbering the data set's classes

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, which: Tensor | slice) -> "Samples":
        if isinstance(which, Tensor) and which.dtype == torch.bool:
            # Indexing with a mask would copy pixel by pixel; this copies picture by picture.
            rows = which.nonzero()[:, 0].to(self.pictures.device)
            return Samples(self.pictures.index_select(0, rows), self.labels[which])
        return Samples(self.pictures[which], self.labels[which])

    def to(self, device: torch.device) -> "Samples":
        return Samples(self.pictures.to(device), self.labels.to(device))


@dataclass(frozen=True)
class Dataset:
    source: str  # a name or an absolute path that opens it again
    classes: tuple[str, ...]
    train: Samples
    test: Samples
    notes: tuple[str, ...] = ()  # what the user should be told, such as a held-out test split
    held_out: bool = (
        False  # the source has no test split: `test` is cut from it, as the last note says
    )


def joined(*parts: Samples) -> Samples:
    return Samples(torch.cat([p.pictures for p in parts]), torch.cat([p.labels for p in parts]))


def hold_out(samples: Samples, share: float) -> tuple[Samples, Samples]:
    """(the rest, a share of the samples). Always the same ones, and both keep their order."""
    order = torch.randperm(len(samples), generator=torch.Generator().manual_seed(0))
    held = order < round(share * len(samples))
    return samples[~held], samples[held]


def ink_extent(pictures: Tensor) -> float:
    """How much of a picture's side the typical character spans: 20/28 in MNIST, 1 in USPS."""
    ink = pictures[:1000] > 32
    spans = torch.maximum(ink.any(1).sum(1), ink.any(2).sum(1))
    return max(1, int(spans.median())) / pictures.shape[1]
