"""A torch Dataset of (picture, label), read into memory once."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import torch

from lenet.data.assembly import assemble, in_order, labelled
from lenet.data.dataset import Dataset
from lenet.pictures import pixels_of


def read_torch_dataset(data: Any) -> Dataset:
    pictures, labels = zip(*_items(data), strict=True)
    stack, levels = np.stack(pictures), (0.0, 1.0)
    if stack.dtype != np.uint8:
        low, high = float(stack.min()), float(stack.max())
        levels = levels if low >= 0 and high <= 1 else (low, high)
        stack = np.rint((stack - levels[0]) * (255 / (levels[1] - levels[0]))).astype(np.uint8)
    classes = [str(name) for name in getattr(data, "classes", ())]
    names = [
        n if isinstance(n, str) else classes[int(n)] if classes else str(int(n)) for n in labels
    ]
    classes = classes or in_order(names)
    samples = labelled(torch.from_numpy(stack), names, classes)
    dataset = assemble(f"<{type(data).__name__}, a torch Dataset>", classes, [samples])
    return Dataset(**vars(dataset) | {"levels": levels})


def _items(data: Any) -> Iterator[tuple[np.ndarray, Any]]:
    for index in range(len(data)):
        picture, label = data[index]
        pixels = (
            pixels_of(picture)
            if hasattr(picture, "mode") and not torch.is_tensor(picture)
            else np.asarray(picture)
        )
        yield pixels[None] if pixels.ndim == 2 else pixels, label
