"""Muon: a weight matrix steps along its momentum, with every singular value brought near 1.

A gradient is mostly a few strong directions. Levelling them lets the weak ones learn as fast.
The method and its constants are Keller Jordan's, as in `torch.optim.Muon`.
"""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from lenet.training.optimizers import AdamW
from lenet.training.recipe import Recipe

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

    def __init__(self, parameters: dict[str, nn.Parameter], recipe: Recipe) -> None:
        super().__init__(parameters, recipe)
        sizes = [p.numel() for p in parameters.values()]
        pieces = (vector.split(sizes) for vector in (self.θ, self.g, self.state["m"]))
        self.matrices = [
            [_wide(piece, rows=len(p)) for piece in views]
            for (name, p), *views in zip(parameters.items(), *pieces, strict=True)
            if "weight" in name.rpartition(".")[2] and p.dim() > 1
        ]

    def factors(self, rate: float, step: int, samples: int) -> list[float]:
        return [*super().factors(rate, step, samples), rate]

    def update(self, factors: Tensor) -> None:
        self._update(factors, super().update, orthogonalise)

    def compiled_update(self, factors: Tensor) -> None:
        self._update(factors, super().compiled_update, orthogonalise_by_gram)

    def _update(
        self, factors: Tensor, adamw: Callable[[Tensor], None], level: Callable[[Tensor], Tensor]
    ) -> None:
        keep, _, _, rate = factors
        decayed = [W * keep for W, _, _ in self.matrices]
        adamw(factors[:3])  # one sweep over θ moves the rest, and keeps the momentum m for all
        for (W, g, m), start in zip(self.matrices, decayed, strict=True):
            direction = level(g.lerp(m, self.β1))  # Nesterov's look ahead
            scale = ADAMW_RMS * W.shape[1] ** 0.5  # rows of length 1 have that root as 1 / RMS
            torch.addcmul(start, direction, rate, value=-scale, out=W)


def _wide(flat: Tensor, rows: int) -> Tensor:
    """A view as a matrix, with a kernel flattened into its row, and transposed if that is tall."""
    matrix = flat.view(rows, -1)
    return matrix.T if rows > matrix.shape[1] else matrix
