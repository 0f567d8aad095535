"""Casts for mixed precision.

They happen before `apply`, because `torch.amp.custom_fwd` does not work with `setup_context`.
"""

from typing import Any

import torch
from torch import Tensor


def low_precision(x: Tensor, *others: Tensor | None) -> tuple[Any, ...]:
    """Under autocast, the tensors in its fast dtype: for products."""
    return _cast(x, others, low=True)


def full_precision(x: Tensor, *others: Tensor | None) -> tuple[Any, ...]:
    """Under autocast, the tensors in float32: for distances and losses."""
    return _cast(x, others, low=False)


def _cast(x: Tensor, others: tuple[Tensor | None, ...], low: bool) -> tuple[Any, ...]:
    device = x.device.type
    if device == "meta" or not torch.is_autocast_enabled(device):
        return x, *others
    dtype = torch.get_autocast_dtype(device) if low else torch.float32
    return tuple(
        t.to(dtype) if t is not None and t.is_floating_point() and t.dtype != torch.float64 else t
        for t in (x, *others)
    )
