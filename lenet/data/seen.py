"""Recognising the samples that a network has trained on, one by one and by their content."""

from hashlib import sha256

import numpy as np
import torch
from torch import Tensor

from lenet.data.dataset import Samples
from lenet.data.strips import Strips


def digest(picture: np.ndarray) -> int:
    values = np.ascontiguousarray(picture, np.uint8 if picture.dtype == np.uint8 else np.float32)
    return int.from_bytes(sha256(values.data).digest()[:8], "little", signed=True)


def digests(pictures: Tensor | Strips) -> Tensor:
    """int64 (N,): equal for equal pictures, whatever their labels."""
    arrays = pictures if isinstance(pictures, Strips) else pictures.cpu().contiguous().numpy()
    return torch.from_numpy(np.fromiter(map(digest, arrays), np.int64))


def identities(samples: Samples) -> Tensor:
    """int64 (1 or 2, N): a sample is known by its picture, and by its original if it has one."""
    own = digests(samples.pictures)
    return own[None] if samples.originals is None else torch.stack([own, samples.originals])


def digest_of_all(samples: Samples) -> int:
    return int(digests(samples.pictures).sum())


def unseen(samples: Samples, seen: Tensor) -> Samples:
    repeats = torch.isin(identities(samples), seen).any(0)
    return samples[~repeats] if repeats.any() else samples
