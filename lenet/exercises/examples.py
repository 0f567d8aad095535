"""The inputs that each step is marked on, the smallest first, and the calls that it covers.

The numbers are small and round, so that a student can follow a failure on paper.
"""

from collections.abc import Callable
from importlib import import_module
from math import prod
from typing import Any

import torch
from torch import Tensor

from lenet.exercises.steps import Exercise
from lenet.functional.batch_norm import moments
from lenet.functional.sparse_convolution import kernel_numbers

ONE, NONE = (1, 1), (0, 0)  # as a stride, and as a padding
_RNG = torch.Generator().manual_seed(0)


def ours(step: Exercise) -> Any:
    """The step's Function, or its module of plain functions."""
    home = import_module(step.module)
    return getattr(home, step.function) if step.function else home


def finished(function: Any, *arguments: Any) -> Any:
    """Applies a Function of ours, even while a student's stands in for it."""
    return super(function, function).apply(*arguments)


def agrees(found: Any, right: Tensor, tolerance: float = 1e-5) -> bool:
    """A Python number will do for a tensor of no axes. The right one may cancel to 0."""
    found = torch.tensor(found) if isinstance(found, int | float) else found
    if not isinstance(found, Tensor) or found.shape != right.shape:
        return False
    return bool((found - right).abs().max() <= tolerance * right.abs().max() + 1e-9)


def transposed(x: Tensor) -> Tensor:
    """The same numbers in the same shape, but with the axes in reverse order in memory."""
    axes = list(reversed(range(x.dim())))
    return x.permute(axes).clone(memory_format=torch.contiguous_format).permute(axes)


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


def dropout(p: float, *x: int) -> Any:
    return numbers(*x), numbers(*x).detach() > 0, p


def batch_norm(*shape: int) -> Any:
    x = numbers(*shape)
    return x, numbers(shape[1], unit=3), numbers(shape[1]), *moments(x.detach()), 0.5, True


def two_layers(n: int, inputs: int, hidden: int, outputs: int, λ: float) -> Any:
    shapes = (hidden, inputs), (hidden,), (outputs, hidden), (outputs,)
    θ = [numbers(*shape, unit=0.1).detach() for shape in shapes]
    return numbers(n, inputs, unit=0.2).detach(), targets(numbers(n, outputs), 0)[1], θ, λ


def small_lenet5(*classes: int) -> Any:
    """Of few maps and small kernels, or steps that are written with loops would take minutes.
    C5 has its real 120 maps, since an answer may give that number when it undoes the flatten."""

    def layer(*w: int, outputs: int = 0) -> tuple[Tensor, Tensor]:
        weights, bias = numbers(*w).detach(), numbers(outputs or w[0]).detach()
        return weights / weights.norm() * w[0] ** 0.5 / 2, bias / len(bias) / 5

    table = torch.tensor([[1, 0], [1, 1], [0, 1]]).bool()
    θ = {
        "C1": (*layer(2, 1, 3, 3), ONE, NONE),
        "S2": layer(2),
        "C3": (*layer(4, 2, 2, outputs=3), kernel_numbers(table), ONE, NONE),
        "S4": layer(3),
        "C5": (*layer(120, 3, 2, 2), ONE, NONE),
        "F6": layer(5, 120),
        "RBF": (numbers(3, 5).detach().sign(),),
    }
    pictures = numbers(len(classes), 1, 12, 12, unit=1 / 64 / len(classes))
    return pictures.detach(), labels(*classes), θ


# exp overflows at 89 in float32, which training reaches. Marking is in float64, where that is 710.
HUGE = given([1000, 999], [-1000, -1002]).requires_grad_()
SATURATED = given([1000, -1000, 0.5]).requires_grad_()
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
    "sigmoid": [*ACTIVATIONS, (SATURATED,)],
    "relu": ACTIVATIONS,
    "squash": [*ACTIVATIONS, (SATURATED,)],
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
        convolution((1, 1, 5, 5), (1, 1, 3, 3), (2, 2)),
        convolution((1, 1, 6, 6), (1, 1, 2, 2), (3, 3)),
        convolution((1, 2, 7, 6), (2, 2, 2, 3), (3, 2)),
        convolution((2, 2, 4, 5), (3, 2, 3, 2), (2, 3), (1, 2)),
        convolution((1, 1, 6, 4), (1, 1, 2, 2), (3, 1), (1, 0)),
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
    "subsampling": [
        subsampling(*x) for x in [(1, 1, 2, 4), (2, 2, 2, 2), (1, 1, 3, 5), (2, 3, 5, 7)]
    ],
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
    "sigmoid_cross_entropy": [
        *(targets(x, 0) for x in [*SCORES, SATURATED]),
        (SCORES[0], given([0.25, 0.5, 1])),
    ],
    "softmax_cross_entropy": [*zip(SCORES, LABELS, strict=True), (HUGE, labels(1, 0))],
    "rbf_map_loss": [
        (numbers(1, 2), labels(1), 1.0, 1.0),
        (numbers(1, 2), labels(0), 0.5, 4.0),
        (SCORES[1], LABELS[1], 1.0, 1.0),
        (SCORES[2], LABELS[2] - 1, 2.0, 3.0),
        (HUGE, labels(1, 0), 1001.0, 1.0),
    ],
    "forward_penalty": [
        (numbers(1, 1, 2, unit=0.5), labels([0])),
        (numbers(1, 2, 2, unit=0.5), labels([0])),
        (numbers(1, 3, 2, unit=0.5), labels([0])),
        (numbers(1, 4, 3, unit=0.25), labels([0, 1])),
        (numbers(3, 5, 3, unit=0.1), labels([1, 1, 0], [0, -1, -1], [-1, -1, -1])),
        (given([[1000, 999], [1001, 1003]]).requires_grad_(), labels([0])),
    ],
    "dropout": [dropout(0.2, 3), dropout(0.75, 2, 3), dropout(0.4, 2, 2, 3, 2)],
    "batch_norm": [batch_norm(3, 1), batch_norm(4, 3), batch_norm(2, 3, 4, 2)],
    "skip_connection": [
        tuple(numbers(*shape, unit=0.2) for shape in [(n, i), (o, i), (o, o)])
        for n, i, o in [(1, 2, 2), (2, 2, 3), (5, 4, 3)]
    ],
}

# The other steps, which are no Functions.
TRANSPOSED = transposed(given([1, 2, -3], [0.5, 4, 5]))
NUMERICAL: list[tuple[str, Any, Tensor, float]] = [
    ("(x ** 3).sum()", lambda x: (x**3).sum(), given(1, 2, -3), 0.001),
    ("x.prod()", torch.prod, given([1, 2, -3], [0.5, 4, 5]), 0.001),
    ("x.sum().sin()", lambda x: x.sum().sin(), numbers(2, 1, 3, unit=0.5).detach(), 0.0001),
    ("(x[0] * x[1] ** 2).sum()", lambda x: (x[0] * x[1] ** 2).sum(), TRANSPOSED, 0.001),
]
TWO_LAYERS = [two_layers(1, 2, 2, 2, 0.0), two_layers(2, 2, 3, 1, 0.0), two_layers(5, 4, 3, 2, 0.3)]
UPDATES = [
    (given(1, 2), given(4, -10), 0.1),
    (given([1, 2], [3, 4]), given([6, 2], [-8, 1]), 0.25),
    (TRANSPOSED[None, None], TRANSPOSED[None, None] + 1, 0.5),
]
LENET5 = [small_lenet5(2, 0), small_lenet5(1)]
# Each call is its result, an operation and its inputs. A name that is no result is a leaf.
GRAPHS = [
    "E mul a b",
    "c mul a b, E add c d",
    "c mul 4 a, E mul c b",
    "E mul a a",
    "c mul a b, E add c a",
    "c mul a b, d add c a, E add d b",
    "c mul a b, d mul c b, E add c d",
    "c mul a b, d mul c b, E add d c",
    "c mul a b, d mul c a, e mul d b, f add c e, E mul f d",
    "c weigh a b, E add c b",
    "c mul a b, d weigh a c, E add d b",
    "c layer a pair None, E mul c b",
    "c mul u v, e add c u, E sum e",
    "c add u v, d mul c u, e sum d, f sum c, E mul e f",
]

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
    "dropout": lambda x, m, p: p < 1,
    "batch_norm": lambda x, w, b, μ, v, ε, own: (
        own and w is not None and b is not None and x.dim() in (2, 4)
    ),
}
