"""`lenet.gradcheck` as a checker, beside torch's: mistakes planted in each of our Functions.

    python -m benchmarks.planted [LAYER ...]

One set of mistakes edits the source of `backward`, one operator, number or call at a time. The
other spoils what it returns in a known way, so that the cause that is named can be checked too.
A mistake counts only if it makes the Function differ from the unedited one.
"""

import ast
import copy
import inspect
import sys
import textwrap
import time
import warnings
from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any
from unittest import mock

import torch
from torch import Tensor
from torch.autograd.gradcheck import GradcheckError

import lenet
from lenet.checking.cases import Case, cases_of
from lenet.checking.measure import differentiable
from lenet.checking.report import applied_functions

Backward = Callable[..., Any]

OPERATORS = {ast.Add: ast.Sub, ast.Sub: ast.Add, ast.Mult: ast.Div, ast.Div: ast.Mult}
COMPARISONS = {ast.Gt: ast.GtE, ast.Lt: ast.Gt, ast.Eq: ast.NotEq, ast.NotEq: ast.Eq}
METHODS = {"sum": "mean", "reshape": "view", "scatter_add": "scatter", "exp": "abs"}


def edits_of(node: ast.AST) -> Iterator[ast.AST]:
    """What a slip of the hand could put in this node's place."""
    match node:
        case ast.BinOp(left, op, right) if type(op) in OPERATORS:
            yield from (ast.BinOp(left, OPERATORS[type(op)](), right), left, right)
        case ast.Compare(left, [op], right) if type(op) in COMPARISONS:
            yield ast.Compare(left, [COMPARISONS[type(op)]()], right)
        case ast.UnaryOp(ast.USub() | ast.Invert(), inner) | ast.Attribute(inner, "T"):
            yield inner
        case ast.Attribute(inner, name) if name in METHODS:
            yield ast.Attribute(inner, METHODS[name], ast.Load())
        case ast.Call(_, [inner, *_]) if isinstance(node.func, ast.Name):
            yield inner
        case ast.Constant(int(n)) if not isinstance(n, bool):
            yield ast.Constant(n + 1)
        case ast.Name(name, ast.Load()) if name.startswith("needs_"):
            yield ast.parse("ctx.needs_input_grad[0]", mode="eval").body


class Replacing(ast.NodeTransformer):
    def __init__(self, old: ast.AST, new: ast.AST) -> None:
        self.old, self.new = old, new

    def visit(self, node: ast.AST) -> Any:
        return self.new if node is self.old else self.generic_visit(node)


def edited(backward: Backward) -> Iterator[tuple[Backward, str]]:
    tree: Any = ast.parse(textwrap.dedent(inspect.getsource(backward))).body[0]
    tree.decorator_list, tree.returns = [], None
    for number, node in enumerate(ast.walk(tree)):
        for k, _ in enumerate(edits_of(node)):
            old = list(ast.walk(clone := copy.deepcopy(tree)))[number]
            names = dict(backward.__globals__)
            exec(ast.unparse(Replacing(old, list(edits_of(old))[k]).visit(clone)), names)
            yield names["backward"], ""


def one_entry_off(g: Tensor) -> Tensor:
    largest = torch.nn.functional.one_hot(g.abs().argmax(), g.numel())
    return g * (1 + 0.01 * largest.view(g.shape))


OF_GRADIENT: list[tuple[Callable[[Tensor], Any], str]] = [
    (torch.neg, "the sign is wrong"),
    (lambda g: g / 2, "0.5 times"),
    (lambda g: g * 1.0005, "1.0005 times"),
    (lambda g: g.flip(-1), "not rotated"),
    (lambda g: g.mT.reshape(g.shape) if g.dim() > 1 else g, "a transposition"),
    (lambda g: g * torch.nan, "NaN"),
    (lambda g: None, "only zeros"),
    (one_entry_off, ""),
]
OF_δ: list[tuple[Callable[[Any, Tensor], Tensor], str]] = [
    (lambda ctx, δ: δ.abs(), "an absolute value"),
    (lambda ctx, δ: torch.ones_like(δ), "ignores the gradient"),
    (lambda ctx, δ: δ.view(-1).view(δ.shape), "use reshape"),
    (lambda ctx, δ: δ * ctx.needs_input_grad[0], "needs_input_grad"),
]


def spoiled(backward: Backward, inputs: list[int]) -> Iterator[tuple[Backward, str]]:
    """Each with words of the cause that should be named."""

    def after(change: Any, position: int, ctx: Any, *δ: Any) -> Any:
        found = backward(ctx, *δ)
        found = found if isinstance(found, tuple) else (found,)
        return tuple(
            change(g) if i == position and g is not None else g for i, g in enumerate(found)
        )

    def before(change: Any, ctx: Any, δ: Tensor, *others: Any) -> Any:
        return backward(ctx, change(ctx, δ), *others)

    yield from ((partial(after, how, i), cause) for how, cause in OF_GRADIENT for i in inputs)
    yield from ((partial(before, how), cause) for how, cause in OF_δ)


def behaviour(case: Case) -> list[Tensor]:
    """The gradients for a plain and a transposed δ, with every input or only one asking."""
    found, count = [], len(differentiable(case.example()))
    for only in (None, *range(count)):
        arguments = case.example()
        for i, x in enumerate(differentiable(arguments)):
            x.requires_grad_(only in (None, i))
        y, rng = case.ours(*arguments), torch.Generator().manual_seed(1)
        δ = torch.randn(y.shape[::-1], generator=rng, dtype=y.dtype).permute(
            *range(y.dim())[::-1] or [()]
        )
        for draw in (δ.contiguous(), -δ):
            found += torch.autograd.grad(
                y, differentiable(arguments), draw, True, materialize_grads=True
            )
    return found


def differs(case: Case, right: list[Tensor]) -> bool:
    try:
        return not all(map(partial(torch.allclose, rtol=1e-9, atol=1e-12), behaviour(case), right))
    except Exception:
        return True


def by_torch(f: Any, arguments: list[Any], **options: bool) -> tuple[bool, str]:
    """Whether it passes, and what the failure says besides two Jacobians."""
    try:
        return torch.autograd.gradcheck(f, arguments, **options), ""
    except Exception as error:
        return False, "" if isinstance(error, GradcheckError) and "Jacobian" in str(error) else str(
            error
        )


def by_lenet(f: Any, arguments: list[Any]) -> tuple[bool, str]:
    report = lenet.gradcheck(f, *arguments)
    failures = [row.cause for row in report.rows if row.result == "FAILED"]
    return report.passed, report.error + "".join(failures)


CHECKERS: dict[str, Callable[[Any, list[Any]], tuple[bool, str]]] = {
    "lenet": by_lenet,
    "torch": partial(by_torch, check_batched_grad=True),  # our Functions have no jvp to check
    "torch, fast_mode": partial(by_torch, check_batched_grad=True, fast_mode=True),
}


class Tally:
    def __init__(self) -> None:
        self.rows: dict[str, Counter[str]] = {}

    def add(self, row: str, checker: str, count: float) -> None:
        self.rows.setdefault(row, Counter())[checker] += count  # type: ignore[assignment]

    def check(
        self, kind: str, f: Any, arguments: Callable[[], list[Any]], cause: str | None
    ) -> None:
        """`cause` is None if f is right."""
        self.add(kind, "cases", 1)
        for name, checker in CHECKERS.items():
            given, start = arguments(), time.perf_counter()
            passed, words = checker(f, given)
            self.add(f"{kind}: seconds", name, time.perf_counter() - start)
            self.add(kind, name, not passed)
            if cause is not None:
                self.add(f"{kind}: explained", name, bool(words) and cause in words)
                self.add(f"{kind}: explained", "cases", name == "lenet")


def in_float32(f: Any, *arguments: Any) -> Tensor:
    """As a kernel that computes in float32, whatever it is given."""
    return f(
        *(x.float() if torch.is_tensor(x) and x.is_floating_point() else x for x in arguments)
    ).double()


def main(layers: list[str]) -> None:
    cases = [case for layer in layers or [None] for case in cases_of(layer) if case.smooth]  # type: ignore[list-item]
    tally, uses = Tally(), {}
    by_lenet(torch.sin, [torch.ones(1)])  # the first call imports parts of torch
    for case in cases:
        tally.check("right", case.ours, case.example, None)
        tally.check("right, in float32", partial(in_float32, case.ours), case.example, None)
        with applied_functions() as calls:
            right = behaviour(case)
        for function, arguments, _ in calls:
            inputs = [i for i, x in enumerate(arguments) if differentiable([x])]
            uses.setdefault(function, {}).setdefault(case.name, (case, right, inputs))

    for function, known in uses.items():
        print(function.__name__, file=sys.stderr)
        inputs = sorted({i for *_, positions in known.values() for i in positions})
        planted = {
            "edited": edited(function.backward),
            "spoiled": spoiled(function.backward, inputs),
        }
        for kind, mistakes in planted.items():
            for backward, cause in mistakes:
                with mock.patch.object(function, "backward", staticmethod(backward)):
                    wrong = [case for case, right, _ in known.values() if differs(case, right)]
                    case = (wrong or [next(iter(known.values()))[0]])[0]
                    name = kind if wrong else "planted, but harmless"
                    tally.check(name, case.ours, case.example, cause if wrong else None)

    print(f"{len(uses)} Functions. Failures, and the time that the checks took:")
    print(f"{'':32}{'cases':>8}" + "".join(f"{name:>18}" for name in CHECKERS))
    for row, counts in tally.rows.items():
        cells = "".join(f"{round(counts[name], 1):18g}" for name in CHECKERS)
        print(f"{row:32}{counts['cases'] or '':>8}{cells}")


if __name__ == "__main__":
    torch.set_num_threads(1)
    warnings.simplefilter("ignore")
    main(sys.argv[1:])
