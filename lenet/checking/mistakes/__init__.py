"""The mistakes that learners make in our layers, each written out as the gradient that it gives.

A mistake is named only if it reproduces what a backward pass did: every entry, or the very error.
Its formula takes `c`, which holds forward's arguments by name, δ, and the `right` gradient.
"""

from collections.abc import Iterator
from contextlib import suppress
from types import SimpleNamespace
from typing import Any

import torch
from torch import Tensor

from lenet.checking.calls import argument_names
from lenet.checking.mistakes import convolution, layers, losses, networks
from lenet.checking.trial import Trial

MISTAKES = [*convolution.MISTAKES, *layers.MISTAKES, *losses.MISTAKES, *networks.MISTAKES]


def giving(
    kind: Any, trial: Trial, position: int, δ: Tensor, returned: list[Tensor], right: Tensor
) -> str:
    """The cause of the mistake that gives what was `returned` for each draw of δ, if one does."""
    shape = trial.arguments[position].shape
    for at, cause, formula in _mistakes_of(kind, trial):
        if at == position and all(
            _same(_outcome(formula, kind, trial, draw, true.view(shape)), gradient)
            for draw, true, gradient in zip(δ, right, returned, strict=True)
        ):
            return cause
    return ""


def raising(
    kind: Any, trial: Trial, δ: Tensor, error: BaseException | None
) -> tuple[int, str] | None:
    """The input and the cause of the mistake on which torch raises `error`, with the same sizes."""
    for position, cause, formula in _mistakes_of(kind, trial):
        outcome = _outcome(formula, kind, trial, δ, torch.zeros_like(trial.arguments[position]))
        if isinstance(outcome, str) and outcome == str(error):
            return position, cause
    return None


def returning(kind: Any, name: str, returned: Tensor, **values: Any) -> str:
    """As `giving`, for the result `name` of a plain function. `values` are what `c` holds."""
    for kinds, result, cause, formula in MISTAKES:
        with suppress(RuntimeError):  # this mistake does not fit these sizes
            fits = kind in kinds and result == name
            if fits and _same(formula(SimpleNamespace(**values)), returned):
                return cause
    return ""


def _mistakes_of(kind: Any, trial: Trial) -> Iterator[tuple[int, str, Any]]:
    for kinds, gradient, cause, formula in MISTAKES:
        if kind in kinds:
            names = argument_names(kind, len(trial.arguments))
            name = gradient.removeprefix("d")
            if name in names and names.index(name) in trial.asked:
                yield names.index(name), cause, formula


@torch.no_grad()
def _outcome(formula: Any, kind: Any, trial: Trial, δ: Tensor, right: Tensor) -> Tensor | str:
    named = zip(argument_names(kind, len(trial.arguments)), trial.arguments, strict=True)
    try:
        return formula(SimpleNamespace(**dict(named), δ=trial.split(δ)[0], right=right))
    except RuntimeError as error:
        return str(error)


def _same(outcome: Tensor | str, gradient: Tensor) -> bool:
    if isinstance(outcome, str) or outcome.shape != gradient.shape:
        return False
    return torch.allclose(outcome, gradient, rtol=1e-6, atol=1e-9, equal_nan=True)
