"""Putting a data set in the terms of a model that was trained on another."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor

from lenet.data.dataset import Dataset, Samples, ink_extent
from lenet.data.retina import resized
from lenet.errors import LenetError
from lenet.models import Network


def matched(samples: Samples, dataset: Dataset, model: Network) -> tuple[Samples, list[str]]:
    """Samples of the data set with the model's labels and size of character, and what to say."""
    samples = renumbered(samples, dataset, model.classes)
    zoom = model.extent / ink_extent(dataset.train.pictures)
    if abs(zoom - 1) <= 0.1:  # within what measuring a few pictures can tell
        return samples, []
    note = f"Scaling the characters by {zoom:.2f}, to the size that the model knows"
    return Samples(zoomed(samples.pictures, zoom, model.retina.box), samples.labels), [note]


def renumbered(samples: Samples, dataset: Dataset, classes: Sequence[str]) -> Samples:
    """With labels that number `classes` instead of the data set's own. Classes match by name."""
    numbers = {name: number for number, name in enumerate(classes)}
    present = [dataset.classes[label] for label in samples.labels.unique().tolist()]
    if unknown := [name for name in present if name not in numbers]:
        raise LenetError(
            f"the model's {len(classes)} classes ({_some(classes)}) do not include {len(unknown)} "
            f"of the {len(present)} in {dataset.source} ({_some(unknown)}); "
            "train a model on that data, or give its classes the model's names"
        )
    table = torch.tensor([numbers.get(name, -1) for name in dataset.classes])
    return Samples(samples.pictures, table[samples.labels])


def zoomed(pictures: Tensor, zoom: float, side: int) -> Tensor:
    """uint8 (N, any, any) → uint8 (N, side, side), with the characters `zoom` times as large."""
    margin = min(round(side * (1 - zoom) / 2), (side - 1) // 2)  # a negative one crops
    return F.pad(resized(pictures, side - 2 * margin), (margin,) * 4)


def _some(names: Sequence[str]) -> str:
    shown = [repr(name) for name in names]
    return ", ".join(shown if len(shown) <= 4 else [*shown[:3], "...", shown[-1]])
