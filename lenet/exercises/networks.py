"""Marking the steps that are plain functions: the numerical gradient, the networks, the engine."""

import sys
from collections.abc import Iterator
from copy import deepcopy
from functools import partial
from itertools import zip_longest
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from lenet.backprop import lenet5, two_layers
from lenet.checking.causes import shape_cause
from lenet.checking.vectors import flat
from lenet.errors import LenetError
from lenet.exercises import graphs
from lenet.exercises.examples import GRAPHS, LENET5, NUMERICAL, TWO_LAYERS, UPDATES, agrees
from lenet.exercises.marks import Failure, are_wrong, is_blank, listed
from lenet.exercises.mistakes import cause_of
from lenet.exercises.rules import ByHand, Refused, refuse_differences
from lenet.exercises.sheets import tools_of
from lenet.exercises.steps import LAYERS, STEPS, Exercise
from lenet.user_code import call, run_file

Named = dict[str, Any]


class Answer:
    """The folder must be on the path, since one step imports others."""

    def __init__(self, step: Exercise, file: Path) -> None:
        self.file, self.tools = file, tools_of(step)
        for other in (file.with_name(STEPS[number - 1].file) for number in step.needs):
            if not other.is_file():
                raise LenetError(f"it uses {other.name}, which is missing; put that beside it")
            sys.modules.pop(other.stem, None)  # it may be another folder's, or an older edit
        self.names = call(file.name, str(file), run_file, file)

    def __getitem__(self, name: str) -> Any:
        if name not in self.names:
            raise LenetError(f"{self.file.name} has no {name}; keep the names that it came with")
        return self.names[name]

    def call(self, name: str, *arguments: Any) -> Any:
        with ByHand(self.tools, name):
            return call(name, str(self.file), self[name], *arguments)


def examples(step: Exercise, file: Path) -> Iterator[Failure | None]:
    """For each example in turn, its failure or None."""
    theirs = Answer(step, file)
    if step.name == "numerical_gradient":
        yield from (_numerical(theirs, *example) for example in NUMERICAL)
    elif step.name == "two_layers":
        yield from (_two_layers(theirs, *example) for example in TWO_LAYERS)
        yield from (_update(theirs, *example) for example in UPDATES)
    elif step.name == "lenet5":
        yield from (_lenet5(theirs, *example) for example in LENET5)
    else:
        yield from (graphs.failure(theirs["Node"], theirs.call, graph) for graph in GRAPHS)


def _numerical(theirs: Answer, formula: str, f: Any, x: Tensor, h: float) -> Failure | None:
    found = theirs.call("numerical_gradient", f, moved := x.clone(), h)
    if not moved.allclose(x, rtol=0, atol=1e-9):
        raise LenetError("numerical_gradient leaves x changed; put each entry back, or move a copy")
    right = torch.autograd.functional.jacobian(f, x)
    given, shown = {"f": f, "x": x, "h": h}, {"f(x)": formula, "x": x, "h": h}
    if not x.is_contiguous():
        shown["x's layout"] = "transposed, so reshape() and flatten() give copies"
    return _compared("numerical_gradient", {"gradient": found}, {"gradient": right}, given, shown)


def _two_layers(theirs: Answer, x: Tensor, y: Tensor, θ: list[Tensor], λ: float) -> Failure | None:
    names = ["dw1", "db1", "dw2", "db2"]

    def gradients(factor: float = 1) -> Any:
        given = [x, y, *(factor * each for each in θ)]
        copies = deepcopy(given)
        returned = theirs.call("backward", copies[0], copies[1], copies[2:], λ)
        if not all(map(torch.equal, given, copies)):
            raise LenetError("backward changes x, y or a parameter in place; make a new tensor")
        return returned

    if not isinstance(returned := gradients(), tuple | list) or len(returned) != len(names):
        raise LenetError(f"backward does not return four gradients; return {', '.join(names)}")
    found = dict(zip(names, returned, strict=True))
    true = dict(zip(names, two_layers.backward(x, y, θ, λ), strict=True))
    if all(agrees(found[name], true[name], 0.01) for name in names):
        refuse_differences(
            "backward",
            lambda factor: flat(two_layers.loss(x, y, [factor * each for each in θ], λ)),
            lambda factor: flat(*gradients(factor)),
            size=1,
        )
    shown = {"x": x, "y": y, **dict(zip(("w1", "b1", "w2", "b2"), θ, strict=True)), "lambda": λ}
    return _compared("two_layers", found, true, {"x": x, "y": y, "θ": θ, "λ": λ}, shown)


def _update(theirs: Answer, parameter: Tensor, gradient: Tensor, rate: float) -> Failure | None:
    given: dict[str, Any] = {"parameter": parameter, "gradient": gradient, "rate": rate}
    found = theirs.call("update", parameter.clone(), gradient.clone(), rate)
    right = two_layers.update(parameter, gradient, rate)
    return _compared("two_layers", {"update": found}, {"update": right}, given, given)


def _compared(step: str, found: Named, true: Named, given: Named, shown: Named) -> Failure | None:
    """The formulas of the step's mistakes get what is `given`."""
    causes = {}
    for name, right in true.items():
        if agrees(value := found[name], right):
            continue
        shown = shown | {f"your {name}": value, f"right {name}": right}
        if not isinstance(value, Tensor):
            causes[name] = f"it is {_kind(value)}: return a torch tensor"
        elif others := [other for other in true if agrees(value, true[other])]:
            causes[name] = f"it is {others[0]}: return {', '.join(true)}, in this order"
        else:
            known = cause_of(step, name, (given | {"right": right}, value.double()))
            misshapen = shape_cause(value.shape, right.shape) if value.shape != right.shape else ""
            causes[name] = known or misshapen
    return Failure(are_wrong(list(causes)), causes, shown) if causes else None


def _lenet5(theirs: Answer, *example: Any) -> Failure | None:
    """The δ that each `back` is given shows how far the chain was right."""
    right: dict[str, list[Any]] = {}
    calls: dict[str, list[Any]] = {}
    true_loss, back = lenet5.forward(*example)
    true = lenet5.backward(_noting(back, right))
    loss, back = theirs.call("forward", *deepcopy(example))
    if not agrees(loss, true_loss) or back.keys() != right.keys():
        raise LenetError("forward has been changed, here or in a step that it uses; put it back")
    try:
        found, stop = theirs.call("backward", _noting(back, calls)), None
    except LenetError as error:
        if isinstance(error, Refused) or (is_blank(error) and not calls):
            raise
        found, stop = None, error
    pairs = found if isinstance(found, dict) else {}
    wrong = [name for name in true if not _all_agree(pairs.get(name), true[name])]
    if not wrong:
        return None

    for name, called in zip_longest(right, calls):
        if not called and stop:
            break
        (δ, *gradients), (given, *returned) = right[name], calls.get(name, [None])
        if called != name:
            instead = f"back[{called!r}] is called in its turn" if called else "the chain ends"
            cause = f"it is left out, or comes too late: {instead}"
        elif not agrees(given, δ):
            cause = f"its delta is wrong{_misfed(given, δ, right)}"
        elif not _all_agree(returned, gradients):
            state = "gives wrong gradients" if returned else f"stops there: {stop}"
            state = "is still blank" if stop and is_blank(stop) else state
            cause = f"its delta is right, but {_file_of(name)} {state}; finish that step first"
        else:
            continue
        return Failure(f"the first wrong layer is {name}", {name: cause}, {})
    if stop:
        raise stop
    if not isinstance(found, dict):
        raise LenetError(
            f"backward returns {_kind(found)}; return a dict, such as {{'F6': (dw, db)}}"
        )
    finding = f"every delta is right, but the gradients of {listed(wrong)} are not"
    cause = "it must be the pair (dw, db) that the layer's `back` returns after dx"
    return Failure(finding, dict.fromkeys(wrong, cause), {})


def _noting(back: dict[str, Any], calls: dict[str, list[Any]]) -> dict[str, Any]:
    """The same, but `calls` gets each one's first δ, and then the gradients that are needed."""

    def noted(name: str, δ: Any) -> Any:
        note = calls.setdefault(name, [deepcopy(δ)])
        returned = back[name](δ)
        if len(note) == 1:
            note += deepcopy(returned[: 3 if name in lenet5.LAYERS else 1])
        return returned

    return {name: partial(noted, name) for name in back}


def _misfed(given: Any, δ: Tensor, right: dict[str, list[Tensor]]) -> str:
    if isinstance(given, tuple | list):
        return ": a `back` returns a tuple, of which dx is the first entry"
    if not (δ.dim() and isinstance(given, Tensor)):
        return f": it is {_kind(given)}" if δ.dim() else ": the gradient of E at E is 1"
    if agrees(given.flatten(), δ.flatten()):
        return f": it must have the shape of the output, {tuple(δ.shape)}, so undo the flatten"
    for name, (other, *_) in right.items():
        if agrees(given.flatten(), other.flatten()):
            return f": it is that of {name}, but each takes the dx of the Function after it"
    return ""


def _file_of(name: str) -> str:
    """Of the step whose Function this part of LeNet-5 runs."""
    others = {"loss": lenet5.RBFMAPLoss, "RBF": lenet5.RBF}
    files = {STEPS[number - 1].function: STEPS[number - 1].file for number in LAYERS}
    return files[(lenet5.LAYERS | others).get(name, lenet5.Squash).__name__]


def _all_agree(found: Any, true: Any) -> bool:
    is_whole = isinstance(found, tuple | list) and len(found) == len(true)
    return is_whole and all(map(agrees, found, true))


def _kind(value: Any) -> str:
    return "None" if value is None else f"a {type(value).__name__}"
