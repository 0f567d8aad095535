"""The inputs that each step is marked on, the smallest first, and the calls that it covers.

The numbers are small and round, so that a student can follow a failure on paper.
"""

from collections.abc import Callable
from importlib import import_module
from math import prod
from typing import Any

import torch
from torch import Tensor

from lenet.exercises.steps import Step
from lenet.functional.sparse_convolution import kernel_numbers

ONE, NONE = (1, 1), (0, 0)  # as a stride, and as a padding
_RNG = torch.Generator().manual_seed(0)


def ours(step: Step) -> Any:
    return getattr(import_module(step.module), step.function)


def numbers(*shape: int, unit: float = 1) -> Tensor:
    """1, 2, −3, 4, 5, −6, … in a random order: no zeros, ties or symmetries hide a mistake."""
    values = torch.randperm(prod(shape), generator=_RNG, device="cpu").view(shape) + 1
    return (unit * values.where(values % 3 > 0, -values).double()).requires_grad_()


def given(*rows: Any) -> Tensor:
    return torch.tensor(rows, dtype=torch.float64)


def labels(*rows: Any) -> Tensor:
    return torch.tensor(rows)


def convolution(
    x: tuple[int, ...], w: tuple[int, ...], stride: Any = ONE, padding: Any = NONE
) -> Any:
    return numbers(*x), numbers(*w), numbers(w[0]), stride, padding


def sparse(x: tuple[int, ...], size: tuple[int, int], *rows: list[int]) -> Any:
    table = torch.tensor(rows).bool()
    w = numbers(int(table.sum()), *size)
    return numbers(*x), w, numbers(len(table)), kernel_numbers(table), ONE, NONE


def subsampling(*x: int) -> Any:
    return numbers(*x), numbers(x[1], unit=3), numbers(x[1])


def targets(x: Tensor, low: float) -> tuple[Tensor, Tensor]:
    """x, and for each entry a target of `low` or 1."""
    return x, torch.where(numbers(*x.shape).detach() % 2 == 0, low, 1.0).double()


ACTIVATIONS = [
    (numbers(3, unit=0.5),),
    (numbers(2, 3, unit=0.5),),
    (numbers(2, 2, 3, 2, unit=0.2),),
]
SCORES = [numbers(1, 3, unit=0.5), numbers(2, 3, unit=0.5), numbers(5, 4, unit=0.2)]
LABELS = [labels(1), labels(2, 0), labels(3, 0, 0, 2, 1)]

EXAMPLES: dict[str, list[tuple[Any, ...]]] = {
    "linear": [
        (numbers(n, i), numbers(o, i), numbers(o)) for n, i, o in [(1, 2, 2), (2, 2, 3), (5, 4, 3)]
    ],
    "sigmoid": ACTIVATIONS,
    "relu": ACTIVATIONS,
    "squash": ACTIVATIONS,
    "convolution_one_map": [
        convolution((1, 1, 3, 3), (1, 1, 2, 2)),
        convolution((1, 1, 2, 2), (1, 1, 2, 2)),
        convolution((1, 1, 3, 5), (1, 1, 2, 3)),
        convolution((1, 1, 6, 5), (1, 1, 3, 1)),
    ],
    "convolution_many_maps": [
        convolution((1, 1, 3, 3), (2, 1, 2, 2)),
        convolution((2, 1, 3, 3), (1, 1, 2, 2)),
        convolution((1, 2, 3, 3), (2, 2, 2, 2)),
        convolution((2, 3, 2, 2), (4, 3, 2, 2)),
        convolution((2, 3, 4, 5), (4, 3, 3, 2)),
    ],
    "convolution_padding": [
        convolution((1, 1, 3, 3), (1, 1, 2, 2), ONE, (1, 1)),
        convolution((1, 1, 3, 4), (1, 1, 3, 2), ONE, (0, 2)),
        convolution((2, 2, 4, 3), (3, 2, 2, 3), ONE, (1, 2)),
        convolution((2, 2, 3, 4), (3, 2, 2, 2)),
    ],
    "convolution_stride": [
        convolution((1, 1, 4, 4), (1, 1, 2, 2), (2, 2)),
        convolution((1, 1, 5, 5), (1, 1, 2, 2), (2, 2)),
        convolution((1, 2, 7, 6), (2, 2, 2, 3), (3, 2)),
        convolution((2, 2, 4, 5), (3, 2, 3, 2), (2, 3), (1, 2)),
        convolution((2, 2, 3, 4), (3, 2, 2, 2), ONE, (1, 0)),
    ],
    "average_pooling": [
        (numbers(*x), size, size, NONE)
        for x, size in [((1, 1, 2, 4), (2, 2)), ((1, 1, 3, 5), (2, 2)), ((2, 3, 5, 7), (2, 3))]
    ],
    "max_pooling": [
        (numbers(1, 1, 2, 4), (2, 2), (2, 2), NONE),
        (given([[[1, 7], [7, 3]]]).requires_grad_(), (2, 2), (2, 2), NONE),
        (given([[[1, 2, 9, 4, 5]]]).requires_grad_(), (1, 3), (1, 2), NONE),
        (numbers(2, 3, 5, 7), (2, 3), (2, 3), NONE),
        (numbers(2, 2, 5, 6), (3, 3), (2, 2), (1, 1)),
    ],
    "subsampling": [subsampling(1, 1, 2, 4), subsampling(2, 2, 2, 2), subsampling(2, 3, 5, 7)],
    "sparse_convolution": [
        sparse((1, 2, 1, 1), (1, 1), [0, 1], [1, 1]),
        sparse((1, 2, 3, 3), (2, 2), [1, 1], [1, 0]),
        sparse((2, 3, 4, 5), (3, 2), [1, 1, 0], [0, 0, 1], [1, 1, 1], [0, 1, 0]),
    ],
    "rbf": [(numbers(n, i), numbers(o, i)) for n, i, o in [(1, 2, 2), (2, 2, 3), (5, 4, 3)]],
    "squared_error": [targets(x, -1) for x in SCORES],
    "perceptron": [
        (given([-1, 0.5, 2]).requires_grad_(), given([1, 1, 1]), 1.0),
        (*targets(SCORES[1], -1), 1.25),
        (*targets(SCORES[2], -1), 2.5),
    ],
    "sigmoid_cross_entropy": [targets(x, 0) for x in SCORES],
    "softmax_cross_entropy": list(zip(SCORES, LABELS, strict=True)),
    "rbf_map_loss": [
        (numbers(1, 2), labels(1), 1.0, 1.0),
        (numbers(1, 2), labels(0), 0.5, 4.0),
        (SCORES[1], LABELS[1], 1.0, 1.0),
        (SCORES[2], LABELS[2] - 1, 2.0, 3.0),
    ],
    "forward_penalty": [
        (numbers(1, 1, 2, unit=0.5), labels([0])),
        (numbers(1, 2, 2, unit=0.5), labels([0])),
        (numbers(1, 3, 2, unit=0.5), labels([0])),
        (numbers(1, 4, 3, unit=0.25), labels([0, 1])),
        (numbers(3, 5, 3, unit=0.1), labels([1, 1, 0], [0, -1, -1], [-1, -1, -1])),
    ],
}

# A call runs the first step that covers it. A step that is not listed covers every call.
COVERS: dict[str, Callable[..., bool]] = {
    "linear": lambda x, w, b: x.dim() == 2,
    "convolution_one_map": lambda x, w, b, k, p: (
        (len(x), *w.shape[:2], k, p) == (1, 1, 1, ONE, NONE)
    ),
    "convolution_many_maps": lambda x, w, b, k, p: (k, p) == (ONE, NONE),
    "convolution_padding": lambda x, w, b, k, p: k == ONE,
    "average_pooling": lambda x, size, k, p: (k, p) == (size, NONE),
    "sparse_convolution": lambda x, w, b, numbers, k, p: (k, p) == (ONE, NONE),
}
