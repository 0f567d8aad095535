"""Saying what is wrong with a backward pass that someone has edited or written."""

import copy
import traceback
from collections.abc import Callable
from functools import partial
from pathlib import Path

import torch
from torch import Tensor
from torch.nn import Module

from lenet.errors import LenetError, one_line
from lenet.explorer.columns import Column
from lenet.models.objective import Objective
from lenet.models.tracing import TRACING

STEP = 1e-7  # so small that next to no entry crosses the kink of a ReLU or a maximum
TOLERANCE = 0.01  # of the gradient's length
NAMES = {"weight": "dw", "bias": "db"}


def cause_of(error: BaseException) -> str:
    """One line, with the last place that is neither torch's nor the explorer's."""
    if isinstance(error, LenetError):
        return str(error)
    folders = Path(torch.__file__).parent, Path(__file__).parent
    places = [
        f"; see line {frame.lineno} of {Path(frame.filename).name}"
        for frame in traceback.extract_tb(error.__traceback__)
        if not any(map(Path(frame.filename).is_relative_to, folders))
    ]
    return one_line(error).rstrip(".: ") + "".join(places[-1:])


def wrong_gradients(columns: list[Column], objective: Objective) -> list[str]:
    """Those of our layers, and of the loss, that are not the slope of their own forward pass."""
    generator, found = torch.Generator().manual_seed(0), []
    for column in columns:
        for call in column.calls:
            is_ours = type(call.layer).__module__.startswith("lenet.nn")
            if call.layer is None or not is_ours or not call.sources:
                continue
            with TRACING:
                layer = copy.deepcopy(call.layer).eval()
            x = torch.randn(call.sources[0].y.shape, generator=generator)
            inputs = {"x": x, **dict(layer.named_parameters())}
            if wrong := _wrong(partial(_apply, layer), inputs, generator):
                found.append(f"{wrong} of {type(layer).__name__} in {column.name}")
    scores = torch.rand(columns[-1].output.y.shape, generator=generator)
    if _wrong(lambda x: objective(x, torch.tensor([0])), {"x": scores}, generator):
        found.append("δ of the loss")
    return found


def _apply(layer: Module, x: Tensor, **parameters: Tensor) -> Tensor:
    given = x.clone()  # it may work in place
    return torch.func.functional_call(layer.to(x.dtype), parameters, given)


def _wrong(
    forward: Callable[..., Tensor], inputs: dict[str, Tensor], generator: torch.Generator
) -> str:
    """Compares each gradient with a finite difference along a random direction.

    The backward pass runs in float32, as it does on the page, and only the difference in float64.
    """

    def noise(like: Tensor) -> Tensor:
        return torch.randn(like.shape, dtype=like.dtype, generator=generator)

    # The passes get copies, of δ too, since a student's backward may change them in place.
    leaves = {name: value.detach().clone().requires_grad_() for name, value in inputs.items()}
    y = forward(**leaves)
    δ, wrong = noise(y), []
    try:
        gradients = torch.autograd.grad(y, [*leaves.values()], δ.clone(), materialize_grads=True)
    except Exception:  # `passes` meets the same error, and shows it
        return ""
    with torch.no_grad():
        inputs = {name: value.double() for name, value in inputs.items()}
        for (name, value), gradient in zip(inputs.items(), gradients, strict=True):
            direction = noise(value)
            up, down = (forward(**inputs | {name: value + s * direction}) for s in (STEP, -STEP))
            miss = ((up - down) * δ).sum() / (2 * STEP) - (gradient * direction).sum()
            if not miss.abs() <= TOLERANCE * gradient.norm() + 1e-6:  # NaN is wrong too
                wrong.append(NAMES.get(name, f"d{name}"))
    return " and ".join(wrong)
