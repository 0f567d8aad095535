"""The mistakes that learners make in our layers, each written out as the gradient that it gives.

A mistake is named only if it reproduces what a backward pass did: every entry, or the very error.

A table's key names some Functions and, after a colon, some of their gradients. Under it, each cause
has a list of formulas, and the first that fits is named. In a cause, {} is the gradient's name.
A formula takes `c`, which holds forward's arguments by name, δ, that name as `result`, and the
`right` gradient.
"""

from collections.abc import Sequence
from itertools import product
from types import SimpleNamespace
from typing import Any

import torch
from torch import Tensor

from lenet.checking.calls import argument_names
from lenet.checking.trial import Trial
from lenet.exercises.mistakes import convolution, layers, losses, networks

MISTAKES = [
    (function, gradient, cause.format(gradient), formula)
    for table in (convolution.TABLE, layers.TABLE, losses.TABLE, networks.TABLE)
    for key, causes in table.items()
    for function, gradient in product(*map(str.split, key.split(":")))
    for cause, formulas in causes.items()
    for formula in formulas
]

Attempt = tuple[dict[str, Any], Tensor | str]  # the values in `c`, and the result or the error


def cause_of(function: str, result: str, *attempts: Attempt) -> str:
    """That of the first mistake which reproduces every attempt, if one does."""
    for name, gradient, cause, formula in MISTAKES:
        if (name, gradient) == (function, result) and all(
            _gives(formula, SimpleNamespace(**values, result=result), outcome)
            for values, outcome in attempts
        ):
            return cause
    return ""


class UsualMistakes:
    """The checker's `KnownMistakes`, for a trial of an attempt at `function`, which is ours."""

    def __init__(self, function: Any, trial: Trial) -> None:
        self.trial, self.function = trial, function.__name__
        self.names = argument_names(function, len(trial.arguments))

    def giving(self, position: int, returned: Sequence[Tensor | str], right: Tensor) -> str:
        x = self.trial.arguments[position]
        arguments = dict(zip(self.names, self.trial.arguments, strict=True))
        attempts = [
            (arguments | {"δ": self.trial.split(δ)[0], "right": true.view(x.shape)}, outcome)
            for δ, true, outcome in zip(self.trial.δ, right, returned, strict=False)
        ]
        return cause_of(self.function, f"d{self.names[position]}", *attempts)

    def raising(self, error: BaseException | None) -> tuple[int, str] | None:
        for position in self.trial.asked:
            zeros = torch.zeros_like(self.trial.arguments[position])
            if cause := self.giving(position, [str(error)], zeros[None]):
                return position, cause
        return None


@torch.no_grad()
def _gives(formula: Any, c: SimpleNamespace, outcome: Tensor | str) -> bool:
    try:
        gradient = formula(c)
    except RuntimeError as error:  # on these sizes, the mistake raises
        return isinstance(outcome, str) and outcome == str(error)
    if isinstance(outcome, str) or outcome.shape != gradient.shape:
        return False
    return torch.allclose(gradient, outcome, rtol=1e-6, atol=1e-9, equal_nan=True)
