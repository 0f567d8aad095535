"""Lines of writing as samples: strips of any width, and a text for each."""

import tempfile
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from lenet.data.dataset import Samples
from lenet.functional._texts import PADDING

HEIGHT = 32

Line = tuple[np.ndarray, Sequence[str]]  # uint8 (HEIGHT, width), and its characters' class names


@dataclass(frozen=True)
class Strips:
    """Pictures of one height, end to end, so that a long one does not widen all the others."""

    columns: Tensor  # uint8 (all of them, HEIGHT); the first is empty, and belongs to no strip
    starts: Tensor
    widths: Tensor

    def __len__(self) -> int:
        return len(self.widths)

    def __getitem__(self, which: Tensor | slice) -> "Strips":
        return Strips(self.columns, self.starts[which], self.widths[which])

    def __iter__(self) -> Iterator[np.ndarray]:
        """Each as (width, HEIGHT)."""
        columns = self.columns.cpu().numpy()
        for start, width in zip(self.starts.tolist(), self.widths.tolist(), strict=True):
            yield columns[start : start + width]

    def to(self, device: torch.device) -> "Strips":
        return Strips(self.columns.to(device), self.starts.to(device), self.widths.to(device))

    def pictures(self, width: int) -> Tensor:
        """uint8 (N, 1, HEIGHT, width): padded with paper on the right, or cut off there."""
        along = torch.arange(width, device=self.starts.device)
        places = (self.starts[:, None] + along) * (along < self.widths[:, None])
        columns = self.columns.index_select(0, places.flatten()).view(-1, 1, width, HEIGHT)
        return columns.transpose(2, 3).contiguous()


@dataclass(frozen=True)
class Lines(Samples):
    """The labels are int64 (N, longest): class numbers, and PADDING after a text's end."""

    pictures: Strips  # type: ignore[assignment]

    @staticmethod
    def of(lines: Iterable[Line], classes: Sequence[str]) -> "Lines":
        """A character that is not among the classes gets the number after the last of them.

        The strips go to a temporary file, which the system keeps in memory only if there is room.
        """
        numbers = {name: number for number, name in enumerate(classes)}
        sizes: list[int] = []  # each line's width, and then the length of its text
        characters: list[int] = []
        with tempfile.TemporaryFile() as file:
            file.write(bytes(HEIGHT))
            for strip, text in lines:
                file.write(strip.T.tobytes())
                sizes += strip.shape[1], len(text)
                characters += [numbers.get(name, len(classes)) for name in text]
            file.flush()
            columns = torch.from_numpy(np.memmap(file, np.uint8, "r+")).view(-1, HEIGHT)
        widths, lengths = torch.tensor(sizes, dtype=torch.int64).view(-1, 2).T.contiguous()
        labels = torch.full((len(widths), max(sizes[1::2], default=0)), PADDING)
        filled = torch.arange(labels.shape[1]) < lengths[:, None]
        labels[filled] = torch.tensor(characters, dtype=torch.int64)
        return Lines(Strips(columns, 1 + widths.cumsum(0) - widths, widths), labels)

    def texts(self) -> list[list[int]]:
        return [[c for c in row if c != PADDING] for row in self.labels.tolist()]

    def fit(self, stride: int) -> Tensor:
        """Whether each has a position for every character, and one between two equal ones."""
        present = self.labels != PADDING
        repeats = present[:, 1:] & (self.labels[:, 1:] == self.labels[:, :-1])
        return present.sum(1) + repeats.sum(1) <= self.pictures.widths // stride
