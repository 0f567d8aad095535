"""The mistakes that learners make in our layers, each written out as the gradient that it gives.

A mistake is named only if it reproduces what a backward pass did: every entry, or the very error.

A table's key is some Functions and the names of their gradients. Under it, each cause has a list
of formulas, and the first that fits is named. In a cause, {} is the gradient's name.
A formula takes `c`, which holds forward's arguments by name, δ, that name as `result`, and the
`right` gradient.
"""

from types import SimpleNamespace
from typing import Any

import torch
from torch import Tensor

from lenet.checking.calls import argument_names
from lenet.checking.trial import Trial
from lenet.exercises.mistakes import convolution, layers, losses, networks

TABLES = (
    convolution.TABLE,
    convolution.WITH_A_STRIDE,
    layers.TABLE,
    losses.OF_EVERY_LOSS,
    losses.TABLE,
    networks.TABLE,
)
MISTAKES = [
    (functions, gradient, cause.format(gradient), formula)
    for table in TABLES
    for (functions, *gradients), causes in table.items()
    for gradient in gradients
    for cause, formulas in causes.items()
    for formula in formulas
]


class UsualMistakes:
    """The checker's `KnownMistakes`, for a trial of an attempt at `function`, which is ours."""

    def __init__(self, function: Any, trial: Trial) -> None:
        self.trial, self.names = trial, argument_names(function, len(trial.arguments))
        asked = {f"d{self.names[i]}": i for i in trial.asked}
        self.mistakes = [
            (asked[gradient], cause, formula)
            for functions, gradient, cause, formula in MISTAKES
            if function in functions and gradient in asked
        ]

    def giving(self, position: int, returned: list[Tensor], right: Tensor) -> str:
        shape = self.trial.arguments[position].shape
        for at, cause, formula in self.mistakes:
            if at == position and all(
                _same(self._outcome(formula, position, δ, true.view(shape)), gradient)
                for δ, true, gradient in zip(self.trial.δ, right, returned, strict=True)
            ):
                return cause
        return ""

    def raising(self, error: BaseException | None) -> tuple[int, str] | None:
        for position, cause, formula in self.mistakes:
            zeros = torch.zeros_like(self.trial.arguments[position])
            outcome = self._outcome(formula, position, self.trial.δ[0], zeros)
            if isinstance(outcome, str) and outcome == str(error):
                return position, cause
        return None

    def _outcome(self, formula: Any, position: int, δ: Tensor, right: Tensor) -> Tensor | str:
        arguments = dict(zip(self.names, self.trial.arguments, strict=True))
        δ, result = self.trial.split(δ)[0], f"d{self.names[position]}"
        return _run(formula, SimpleNamespace(**arguments, δ=δ, result=result, right=right))


def returning(kind: Any, name: str, returned: Tensor, **values: Any) -> str:
    """The cause of the mistake that gives a plain function's result `name`. `c` holds `values`."""
    c = SimpleNamespace(**values, result=name)
    for kinds, result, cause, formula in MISTAKES:
        if kind in kinds and result == name and _same(_run(formula, c), returned):
            return cause
    return ""


@torch.no_grad()
def _run(formula: Any, c: SimpleNamespace) -> Tensor | str:
    try:
        return formula(c)
    except RuntimeError as error:  # on these sizes, the mistake raises
        return str(error)


def _same(outcome: Tensor | str, gradient: Tensor) -> bool:
    if isinstance(outcome, str) or outcome.shape != gradient.shape:
        return False
    return torch.allclose(outcome, gradient, rtol=1e-6, atol=1e-9, equal_nan=True)
