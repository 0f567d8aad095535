"""Argument checks whose messages name the layer and the tensors that disagree."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from lenet.functional._compiler import keep_our_backward

Pair = tuple[int, int]
Size = int | Sequence[int]


def check_shapes(layer: str, fits: bool, rule: str, **tensors: Tensor | None) -> None:
    if not fits:
        found = ", ".join(
            f"{name} {tuple(t.shape)}" for name, t in tensors.items() if t is not None
        )
        raise ValueError(f"{layer}: expected {rule}, but got {found}")


def check_dtypes(layer: str, **tensors: Tensor | None) -> None:
    if torch.compiler.is_dynamo_compiling():  # here, because every layer starts with this check
        keep_our_backward()
    given = {name: t for name, t in tensors.items() if t is not None}
    first, *others = given.values()
    if not first.is_floating_point() or any(t.dtype != first.dtype for t in others):
        found = ", ".join(f"{name} {tuple(t.shape)} of {t.dtype}" for name, t in given.items())
        raise TypeError(f"{layer}: expected one floating-point dtype, but got {found}")


def check_bias(layer: str, bias: Tensor | None, outputs: int, weight: Tensor) -> None:
    fits = bias is None or bias.shape == (outputs,)
    check_shapes(layer, fits, "one bias for each output", weight=weight, bias=bias)


def check_labels(layer: str, scores: Tensor, labels: Tensor) -> None:
    check_dtypes(layer, scores=scores)
    fits = scores.dim() == 2 and labels.shape == scores.shape[:1]
    check_shapes(layer, fits, "scores (N, classes) and labels (N,)", scores=scores, labels=labels)
    if labels.dtype != torch.int64:
        raise TypeError(f"{layer}: expected labels of torch.int64, but got {labels.dtype}")


def check_targets(layer: str, outputs: Tensor, targets: Tensor) -> None:
    check_dtypes(layer, outputs=outputs, targets=targets)
    fits = outputs.dim() >= 1 and outputs.shape == targets.shape
    check_shapes(layer, fits, "outputs and targets of one shape", outputs=outputs, targets=targets)


def check_blocks(layer: str, x: Tensor, size: Pair, padding: Pair = (0, 0)) -> None:
    check_dtypes(layer, input=x)
    fits = x.dim() == 4 and all(x.shape[2 + i] + 2 * padding[i] >= size[i] for i in (0, 1))
    rule = f"an input (N, maps, rows, columns) that holds a {size} window"
    check_shapes(layer, fits, rule, input=x)


def check_probability(layer: str, p: float) -> None:
    if not 0 <= p <= 1:
        raise ValueError(f"{layer}: p must be between 0 and 1, not {p!r}")


def pair(layer: str, name: str, value: Size, least: int) -> Pair:
    """One number or two, as torch takes them, for the rows and the columns."""
    values = tuple(value) if isinstance(value, Sequence) else (value, value)
    if len(values) != 2 or not all(isinstance(v, int) and v >= least for v in values):
        raise ValueError(
            f"{layer}: {name} must be one or two integers of at least {least}, not {value!r}"
        )
    return values[0], values[1]


def convolution_padding(layer: str, padding: Size | str, stride: Pair) -> Pair | str:
    """A pair of numbers, "valid" or "same"."""
    if not isinstance(padding, str):
        return pair(layer, "padding", padding, 0)
    if padding not in ("valid", "same"):
        raise ValueError(f"{layer}: padding must be numbers, 'valid' or 'same', not {padding!r}")
    if padding == "same" and stride != (1, 1):
        raise ValueError(f"{layer}: padding='same' needs a stride of 1, not {stride}; give numbers")
    return padding


def pooling_windows(
    layer: str, kernel_size: Size, stride: Size | None, padding: Size
) -> tuple[Pair, Pair, Pair]:
    """The three as pairs. Without a stride, the windows lie side by side."""
    size, padding = pair(layer, "kernel_size", kernel_size, 1), pair(layer, "padding", padding, 0)
    if 2 * padding[0] > size[0] or 2 * padding[1] > size[1]:
        raise ValueError(f"{layer}: padding must be at most half of {size}, not {padding}")
    return size, size if stride is None else pair(layer, "stride", stride, 1), padding


# The casts happen before `apply`, as `torch.amp.custom_fwd` does not work with `setup_context`.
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
