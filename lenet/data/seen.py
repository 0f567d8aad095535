"""Recognising the samples that a network has trained on, one by one and by their content."""

from hashlib import sha256

import numpy as np
import torch
from torch import Tensor

from lenet.data.dataset import Samples
from lenet.data.strips import Strips


def digests(pictures: Tensor | Strips) -> Tensor:
    """int64 (N,): equal for equal pictures, whatever their labels."""
    arrays = pictures if isinstance(pictures, Strips) else pictures.cpu().contiguous().numpy()
    found = b"".join(sha256(picture.data).digest()[:8] for picture in arrays)
    return torch.from_numpy(np.frombuffer(found, "<i8").astype(np.int64))


def digest_of_all(samples: Samples) -> int:
    return int(digests(samples.pictures).sum())


def unseen(samples: Samples, seen: Tensor) -> Samples:
    repeats = torch.isin(digests(samples.pictures), seen)
    return samples[~repeats] if repeats.any() else samples
