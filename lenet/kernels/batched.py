"""A backward pass for many δ at once, as `jacobian(vectorize=True)` asks for.

Such a δ has no memory that a kernel could read. But given an operator with no rule for batches,
both of torch's vmaps call it once for each ordinary tensor in the batch.
"""

from collections.abc import Callable, Sequence
from contextvars import ContextVar

import torch
from torch import Tensor

_work: ContextVar[Callable[[Tensor], Tensor]] = ContextVar("work")
_library = torch.library.Library("lenet", "FRAGMENT")
_library.define("for_each(Tensor gradient) -> Tensor")
_library.impl("for_each", lambda δ: _work.get()(δ), "CPU")


def for_each(
    backward: Callable[[Tensor], Sequence[Tensor | None]], δ: Tensor
) -> list[Tensor | None]:
    shapes: list[torch.Size | None] = []

    def flat(one: Tensor) -> Tensor:
        gradients = backward(one)
        shapes[:] = [None if g is None else g.shape for g in gradients]
        return torch.cat([g.flatten() for g in gradients if g is not None])

    token = _work.set(flat)
    try:
        joined = torch.ops.lenet.for_each(δ)
    finally:
        _work.reset(token)
    parts = iter(joined.split([shape.numel() for shape in shapes if shape is not None]))
    return [None if shape is None else next(parts).reshape(shape) for shape in shapes]
