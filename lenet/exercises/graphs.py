"""Marking the engine on a graph of a few numbers, whose operations note what is done with them."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor

from lenet.backprop import engine
from lenet.errors import LenetError
from lenet.exercises.examples import agrees
from lenet.exercises.marks import Failure, are_wrong, is_blank
from lenet.exercises.rules import Refused

LEAVES = {"a": 2.0, "b": -3.0, "d": 5.0, "u": [1.0, -2.0, 4.0], "v": [3.0, 5.0, -1.0]}
CONSTANTS = {"4": torch.tensor(4.0), "pair": (1, 1), "None": None}
# How each is written, its value, and its gradients. A loss has none for its targets, like `weigh`.
OPERATIONS: dict[str, tuple[str, Any, Any]] = {
    "add": ("{} + {}", lambda x, y: x + y, lambda δ, x, y: (δ, δ)),
    "mul": ("{} * {}", lambda x, y: x * y, lambda δ, x, y: (δ * y, δ * x)),
    "weigh": (
        "{0} * {1}, whose gradient for {1} is None",
        lambda x, y: x * y,
        lambda δ, x, y: (δ * y, None),
    ),
    "sum": ("{}.sum()", lambda x: x.sum(), lambda δ, x: (δ.expand_as(x),)),
    "layer": (
        "layer({}, (1, 1), None), which doubles its input",
        lambda x, stride, bias: (stride[0] + stride[1]) * x,
        lambda δ, x, stride, bias: (2 * δ, None, None),
    ),
}


@dataclass
class Walk:
    """One engine's way through a graph."""

    grads: dict[str, Any] = field(default_factory=dict)  # of the leaves
    order: list[str] = field(default_factory=list)  # in which the calls were taken back
    received: dict[str, Any] = field(default_factory=dict)  # the δ of each call
    sent: list[tuple[str, Tensor, Tensor]] = field(default_factory=list)  # to whom, dx and a copy

    def function(self, result: str, operation: str, *inputs: str) -> Any:
        _, value, gradients = OPERATIONS[operation]

        class Function(torch.autograd.Function):
            forward = staticmethod(value)

            @staticmethod
            def setup_context(ctx: Any, values: tuple[Any, ...], output: Tensor) -> None:
                ctx.values = values

            @staticmethod
            def backward(ctx: Any, δ: Any) -> Any:
                self.order.append(result)
                if δ is None:
                    raise ValueError(f"the back of {result} is given None for its delta")
                self.received[result] = (δ := torch.as_tensor(δ)).clone()
                found = zip(inputs, dxs := gradients(δ, *ctx.values), strict=True)
                self.sent += [(name, dx, dx.clone()) for name, dx in found if dx is not None]
                return dxs

        return Function

    def take(self, calls: list[list[str]], Node: Any, run: Callable[..., Any]) -> None:
        """`run` calls the engine's function of that name."""
        results = {call[0] for call in calls}
        leaves = [x for x in LEAVES if x not in results and any(x in call for call in calls)]
        nodes = {name: Node(torch.tensor(LEAVES[name])) for name in leaves}
        for result, operation, *inputs in calls:
            given = [CONSTANTS[x] if x in CONSTANTS else nodes[x] for x in inputs]
            nodes[result] = run("record", self.function(result, operation, *inputs), *given)
            if not isinstance(nodes[result], Node):
                raise LenetError("record returns no Node; return Node(output, inputs, back)")
        if not isinstance(listed := run("sort", nodes["E"]), Iterable):
            raise LenetError("sort returns no list; return the Nodes in one")
        names = [name for node in listed for name in nodes if nodes[name] is node]
        if fault := _missorted(calls, names, list(nodes)):
            raise LenetError(f"sort gives [{', '.join(names)}], which {fault}")
        run("backward", nodes["E"])
        self.grads = {f"{name}.grad": nodes[name].grad for name in leaves}


def failure(Node: Any, run: Callable[..., Any], graph: str) -> Failure | None:
    calls, right, walk = [call.split() for call in graph.split(",")], Walk(), Walk()
    right.take(calls, engine.Node, lambda name, *inputs: getattr(engine, name)(*inputs))
    try:
        walk.take(calls, Node, run)
    except LenetError as error:
        if isinstance(error, Refused) or is_blank(error):
            raise
        finding, wrong, cause = str(error), [], _too_early(calls, walk.order)
        if "Boolean value of Tensor" in finding:
            cause = "a gradient may have many entries: ask whether it is missing with `is None`"
    else:
        wrong = [name for name, grad in right.grads.items() if not agrees(walk.grads[name], grad)]
        if not wrong and len(walk.order) == len(set(walk.order)):
            return None
        finding = are_wrong(wrong) if wrong else "it takes exponential time on a deep graph"
        cause = _cause(calls, walk, right)

    shown: dict[str, Any] = {name[0]: LEAVES[name[0]] for name in right.grads}
    shown |= {result: OPERATIONS[op][0].format(*inputs) for result, op, *inputs in calls}
    shown["your backs"] = ", ".join(walk.order) or "none is called"
    for name in wrong:
        shown |= {f"your {name}": walk.grads[name], f"right {name}": right.grads[name]}
    return Failure(finding, dict.fromkeys(wrong or ["this"], cause), shown)


def _missorted(calls: list[list[str]], listed: list[str], names: list[str]) -> str:
    for name in names:
        if name not in listed:
            return f"lacks {name}; list leaves too, and let record keep the Nodes as the inputs"
        if listed.count(name) > 1:
            return f"has {name} twice; keep a set of the Nodes that have been visited"
    for user, _, *inputs in calls:
        if late := set(inputs) & set(listed[listed.index(user) :]):
            return f"has {user} before its input {min(late)}; visit the inputs, and then list it"
    return ""


def _too_early(calls: list[list[str]], order: list[str]) -> str:
    for turn, name in enumerate(order):
        for user, _, *inputs in calls:
            if name in inputs and user not in order[:turn]:
                return f"{name} has its turn before {user}, which uses it: walk the list backwards"
    return ""


def _cause(calls: list[list[str]], walk: Walk, right: Walk) -> str:
    """Each of these is something that `backward` was seen to do."""
    if twice := [name for name in walk.order if walk.order.count(name) > 1]:
        return f"the back of {twice[0]} is called more than once: wait until its grad is complete"
    if early := _too_early(calls, walk.order):
        return early
    if never := [name for name in right.order if name not in walk.order]:
        return (
            f"the back of {never[0]} is never called: give the loss a grad of 1, and walk the "
            "whole list backwards, so that each Node has a grad by its turn"
        )
    if walk.received["E"] != 1:
        return "the loss does not start with a gradient of 1"
    if not all(dx.equal(copy) for _, dx, copy in walk.sent):
        return (
            "a gradient is added to in place, but a sum gives the same tensor to both its terms: "
            "write x.grad = x.grad + dx, not +="
        )
    totals = walk.received | {name[0]: grad for name, grad in walk.grads.items()}
    for name, total in totals.items():
        parts = [dx for to, dx, _ in walk.sent if to == name]
        if not parts or agrees(total, sum(parts[1:], parts[0])):
            continue
        if total is None:
            return f"{name} gets no gradient: store what a back returns in the grad of each input"
        if any(agrees(total, part) for part in parts):
            return f"{name} is used twice, but keeps only one of its gradients: add them up"
        if any(agrees(total, dx) for to, dx, _ in walk.sent if to in CONSTANTS):
            return (
                f"{name} gets a constant's gradient: a back returns one for every input, so keep "
                "the constants among a Node's inputs"
            )
    return ""
