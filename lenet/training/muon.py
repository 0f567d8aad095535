"""Muon: a weight matrix steps along its momentum, with every singular value brought near 1.

A gradient is mostly a few strong directions. Levelling them lets the weak ones learn as fast.
The method and its constants are Keller Jordan's, as in `torch.optim.Muon`.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor

from lenet import shipped
from lenet.training.optimizers import AdamW

# Each iteration maps a singular value σ to aσ + bσ³ + cσ⁵, which is steep at 0 and hovers near 1.
a, b, c = 3.4445, -4.7750, 2.0315
ITERATIONS = 5
SMALLEST_NORM = 1e-7
ADAMW_RMS = 0.2  # of a typical AdamW step over its rate; Muon's is scaled to match


def orthogonalise(X: Tensor) -> Tensor:
    """U Σ Vᵀ → about U Vᵀ, by the Newton-Schulz iteration. X is no taller than it is wide."""
    X = X / X.norm().clamp(min=SMALLEST_NORM)
    for _ in range(ITERATIONS):
        R = X @ X.T
        X = a * X + (b * R + c * R @ R) @ X
    return X


def orthogonalise_by_gram(X: Tensor) -> Tensor:
    """The same with two products as wide as X, in place of ten.

    An iteration is X ← Z X with Z = a + b R + c R², so R ← Z R Z, and X itself can wait for the
    product Q of all the Z. That needs full float32 products, which a GPU may be set not to give.
    """
    R = X @ X.T
    norm_squared = R.trace().clamp_(min=SMALLEST_NORM**2)
    R /= norm_squared
    diagonal = a * torch.eye(len(R), dtype=R.dtype)
    Q = Z = torch.add(diagonal, R, alpha=b).addmm_(R, R, alpha=c)
    for _ in range(ITERATIONS - 1):
        R = Z.mm(R).mm(Z)
        Z = torch.add(diagonal, R, alpha=b).addmm_(R, R, alpha=c)
        Q = Z.mm(Q)
    return Q.mul_(norm_squared.rsqrt()).mm(X)


class Muon(AdamW):
    """Muon for the weight matrices, and AdamW for the rest, at one rate and with one momentum.

    The first and last layers are included: left to AdamW, as is usual, they validated worse.
    """

    def step(self) -> None:
        self._step(super().step, orthogonalise)

    def compiled_step(
        self, table: Any, level: Callable[[Tensor], Tensor] = orthogonalise_by_gram
    ) -> None:
        self._step(partial(super().compiled_step, table), level)

    @torch.no_grad()
    def _step(self, adamw: Callable[[], None], level: Callable[[Tensor], Tensor]) -> None:
        rate = self.param_groups[0]["lr"]
        matrices = [
            (W, W.grad, self.decay(W.clone(), rate))
            for name, W in self.parameters.items()
            if W.grad is not None and W.dim() > 1 and "weight" in name.rpartition(".")[2]
        ]
        adamw()  # moves the rest, and keeps the momentum m for all
        for W, g, decayed in matrices:
            ahead = _wide(g).lerp(_wide(self.state[W]["m"]), self.β1)  # Nesterov's look ahead
            scale = ADAMW_RMS * ahead.shape[1] ** 0.5  # rows of length 1 have that root as 1 / RMS
            decayed = decayed.contiguous()
            _wide(decayed).addcmul_(level(ahead), W.new_full((), rate), value=-scale)
            W.copy_(decayed)


def _wide(tensor: Tensor) -> Tensor:
    """As a matrix, with a kernel flattened into its row, and transposed if that is tall."""
    matrix = tensor.flatten(1)
    return matrix.T if matrix.shape[0] > matrix.shape[1] else matrix


shipped.watch(__name__)
