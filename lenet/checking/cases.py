"""The cases that `lenet gradcheck` prints and the test suite runs: at least one a Function."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from lenet import functional as LF
from lenet.checking import stock
from lenet.errors import LenetError
from lenet.nn import connection_table


@dataclass(frozen=True)
class Constant:
    """A floating-point tensor that has no gradient."""

    values: tuple[float, ...]


@dataclass(frozen=True)
class Case:
    """`arguments` are given as they are, except that a list is the shape of a random tensor."""

    about: str
    ours: Callable[..., Tensor]
    stock: Callable[..., Tensor]
    arguments: tuple[Any, ...]
    smooth: bool = True  # at a kink, finite differences have no answer to compare with

    @property
    def name(self) -> str:
        return f"{self.ours.__name__}: {self.about}" if self.about else self.ours.__name__

    def example(self, device: str = "cpu", dtype: torch.dtype = torch.float64) -> list[Any]:
        """The arguments, with each floating-point tensor but a Constant asking for a gradient."""
        rng = torch.Generator().manual_seed(0)

        def make(argument: Any) -> Any:
            if isinstance(argument, Constant):
                return torch.tensor(argument.values, device=device, dtype=dtype)
            if isinstance(argument, list):
                argument = torch.randn(argument, generator=rng, dtype=torch.float64)
            if isinstance(argument, Tensor) and argument.is_floating_point():
                return argument.to(device, dtype, copy=True).requires_grad_()
            return argument.to(device) if isinstance(argument, Tensor) else argument

        return [make(argument) for argument in self.arguments]


TABLE = connection_table([{0, 1}, {2}, {0, 1, 2}, {1}], inputs=3)
LABELS = torch.tensor([2, 0, 3])
SIGNS = torch.tensor([[1.0, -1, -1, 1]] * 3)
MASK = torch.tensor([[1, 0, 1, 1], [0, 0, 1, 0], [1, 1, 0, 1]]).bool()
TEXTS = torch.tensor([[0, 1, -1], [1, 1, -1], [-1, -1, -1], [0, 0, 0]])  # 000 needs 5 positions
MEAN, VARIANCE = Constant((0.5, -1.0)), Constant((2.0, 0.3))

CASES = (
    Case("", LF.linear, F.linear, ([3, 5], [4, 5], [4])),
    Case("no bias, two batch axes", LF.linear, F.linear, ([2, 3, 5], [4, 5])),
    Case("", LF.conv2d, F.conv2d, ([2, 2, 5, 5], [3, 2, 3, 3], [3])),
    Case("one window", LF.conv2d, F.conv2d, ([2, 2, 3, 3], [3, 2, 3, 3], [3])),
    Case("padding", LF.conv2d, F.conv2d, ([2, 2, 4, 4], [2, 2, 3, 3], [2], 1, 1)),
    Case("stride with a remainder", LF.conv2d, F.conv2d, ([2, 1, 6, 6], [2, 1, 3, 3], [2], 2)),
    Case("stride above the kernel", LF.conv2d, F.conv2d, ([1, 2, 7, 7], [2, 2, 2, 2], [2], 3)),
    Case("padding above the kernel", LF.conv2d, F.conv2d, ([1, 1, 3, 3], [2, 1, 2, 2], [2], 1, 3)),
    Case("rectangular", LF.conv2d, F.conv2d, ([2, 2, 6, 5], [2, 2, 3, 2], None, (2, 3), (0, 2))),
    Case("same, even", LF.conv2d, stock.conv2d_same, ([2, 1, 3, 4], [2, 1, 4, 3], [2], 1, "same")),
    Case("", LF.sparse_conv2d, stock.sparse_conv2d, ([2, 3, 4, 4], [7, 3, 3], [4], TABLE)),
    Case(
        "stride and padding",
        LF.sparse_conv2d,
        stock.sparse_conv2d,
        ([1, 3, 6, 5], [7, 3, 2], None, TABLE, 2, 1),
    ),
    Case("with a remainder", LF.max_pool2d, F.max_pool2d, ([2, 2, 5, 7], (2, 3))),
    Case("all ties", LF.max_pool2d, F.max_pool2d, (torch.ones(1, 2, 4, 4), 2), smooth=False),
    Case("overlap and padding", LF.max_pool2d, F.max_pool2d, ([1, 2, 5, 6], 3, 2, 1)),
    Case("with a remainder", LF.avg_pool2d, F.avg_pool2d, ([2, 2, 5, 7], (2, 3))),
    Case("overlap, gaps, padding", LF.avg_pool2d, F.avg_pool2d, ([1, 2, 6, 5], (3, 2), (2, 3), 1)),
    Case("with a remainder", LF.subsample, stock.subsample, ([2, 3, 4, 5], [3], [3])),
    Case("", LF.sigmoid, torch.sigmoid, ([3, 4],)),
    Case("", LF.tanh, torch.tanh, ([3, 4],)),
    Case("", LF.squash, stock.squash, ([3, 4],)),
    Case("", LF.relu, F.relu, ([3, 4],)),
    Case("at zero", LF.relu, F.relu, (torch.tensor([[-1.0, 0, 1]]),), smooth=False),
    Case("", LF.dropout, stock.dropout, ([3, 4], 0.25, True, False, MASK)),
    Case("training", LF.batch_norm, F.batch_norm, ([2, 2, 2, 3], None, None, [2], [2], True)),
    Case("no weight or bias", LF.batch_norm, F.batch_norm, ([5, 3], None, None, None, None, True)),
    Case("evaluation", LF.batch_norm, F.batch_norm, ([2, 2, 3], MEAN, VARIANCE, [2], [2])),
    Case("", LF.local_response_norm, F.local_response_norm, ([2, 6, 2, 2], 5, 3.0, 0.75, 2.0)),
    Case("an even window", LF.local_response_norm, F.local_response_norm, ([2, 5, 3], 4, 2.0)),
    Case("", LF.rbf, stock.rbf, ([3, 5], [4, 5])),
    Case("", LF.pad2d, stock.pad2d, ([2, 2, 3, 4], 2, -1.0)),
    Case("two batches", LF.add, torch.add, ([3, 4], [3, 4])),
    Case("a bias for each unit", LF.add, torch.add, ([3, 2, 2, 2], [2, 2, 2])),
    Case("", LF.repeat_maps, lambda x, n: x.repeat_interleave(n, 1), ([2, 3, 2, 2], 2)),
    Case("", LF.sigmoid_cross_entropy, stock.sigmoid_cross_entropy, ([3, 4], (SIGNS + 1) / 2)),
    Case("", LF.softmax_cross_entropy, F.cross_entropy, ([3, 4], LABELS)),
    Case("", LF.squared_error, stock.squared_error, ([3, 4], [3, 4])),
    Case("", LF.rbf_mse_loss, stock.rbf_mse_loss, ([3, 4], LABELS)),
    Case("", LF.rbf_map_loss, stock.rbf_map_loss, ([3, 4], LABELS)),
    Case("a non-character", LF.rbf_map_loss, stock.rbf_map_loss, ([3, 4], LABELS - 1, 0.5, 2.0)),
    Case("", LF.l2_penalty, stock.l2_penalty, ([3, 4], 0.1)),
    Case("", LF.perceptron_loss, stock.perceptron_loss, ([3, 4], SIGNS, 0.5)),
    Case("", LF.forward_penalty, stock.forward_penalty, ([2, 2, 3], TEXTS[::2])),
    Case("one text too long", LF.string_loss, stock.string_loss, ([4, 3, 3], TEXTS)),
)


def cases_of(layer: str | None) -> list[Case]:
    """All of them, or one layer's. `max_pool2d` and `MaxPool2d` name the same."""

    def plain(name: str) -> str:
        return name.replace("_", "").lower()

    cases = [case for case in CASES if layer is None or plain(layer) == plain(case.ours.__name__)]
    if not cases:
        layers = ", ".join(sorted({case.ours.__name__ for case in CASES}))
        raise LenetError(f"{layer} is no folder and no layer of lenet's; choose from {layers}")
    return cases
