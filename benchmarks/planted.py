"""`lenet.gradcheck` as a checker, beside torch's: mistakes planted in each of our Functions.

    python -m benchmarks.planted          what each catches, and its false alarms
    python -m benchmarks.planted time     how long each takes

One set of mistakes edits the source of `backward`, one operator, number or call at a time. The
other spoils what it returns in a known way, so that the cause that is named can be checked too.
A mistake counts only if it makes the Function differ from the unedited one.

The checker was built to explain the spoiled kinds, so the edits are the fairer test of its causes.
Its times include the second derivatives and every other check that it makes.
"""

import ast
import copy
import inspect
import sys
import textwrap
import time
import warnings
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any
from unittest import mock

import torch
from torch import Tensor

import lenet
from lenet.checking.calls import applied_functions, differentiable, is_float
from lenet.checking.cases import CASES, Case
from lenet.checking.report import failures
from lenet.functional.tanh import Tanh

Backward = Callable[..., Any]
SMOOTH = [case for case in CASES if case.smooth]
NO_CAUSE = "it has none but the entry, so it does not count as one to be explained"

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
    (one_entry_off, NO_CAUSE),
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
    found: list[Tensor] = []
    for only in (None, *range(len(differentiable(case.example())))):
        for i, x in enumerate(differentiable(arguments := case.example())):
            x.requires_grad_(only in (None, i))
        y, inputs = case.ours(*arguments), differentiable(arguments)
        δ = torch.empty_permuted(y.shape, list(range(y.dim()))[::-1], dtype=y.dtype)
        δ.normal_(generator=torch.Generator().manual_seed(1))
        for draw in (δ.contiguous(), -δ):
            found += torch.autograd.grad(y, inputs, draw, True, materialize_grads=True)
    return found


def effect(case: Case, right: list[Tensor]) -> str:
    try:
        same = all(map(partial(torch.allclose, rtol=1e-9, atol=1e-12), behaviour(case), right))
    except Exception:
        return "raises"
    return "" if same else "silently wrong"


def by_lenet(f: Any, arguments: list[Any], cause: str = "") -> tuple[bool, bool]:
    """Whether it passes, and whether a failure gives the error raised, or that cause."""
    report = lenet.gradcheck(f, *arguments)
    words = report.error + "".join(row.cause for row in failures(report.rows))
    return report.passed, bool(words) and cause in words


def by_torch(f: Any, arguments: list[Any], cause: str = "", **options: Any) -> tuple[bool, bool]:
    """Whether it passes, and whether a failure says anything but that two Jacobians differ."""
    try:  # our Functions have no jvp for the forward-mode options to check
        return torch.autograd.gradcheck(f, arguments, check_batched_grad=True, **options), False
    except Exception as error:
        return False, "Jacobian mismatch" not in str(error)


CHECKERS: dict[str, Callable[..., tuple[bool, bool]]] = {
    "lenet": by_lenet,
    "torch": by_torch,
    "torch, fast_mode": partial(by_torch, fast_mode=True),
}
Counts = defaultdict[str, Counter[str]]  # by row, then by column


def count(counts: Counts, row: str, f: Any, case: Case, cause: str = NO_CAUSE) -> None:
    results = {name: check(f, case.example(), cause) for name, check in CHECKERS.items()}
    counts[row].update(["cases", *(name for name in results if not results[name][0])])
    if cause != NO_CAUSE:
        counts[f"{row}: explained"].update(["cases", *(n for n in results if results[n][1])])


def in_float32(f: Any, *arguments: Any) -> Tensor:
    """As a kernel does that computes in float32, whatever it is given."""
    return f(*(x.float() if is_float(x) else x for x in arguments)).double()


def count_false_alarms(counts: Counts) -> None:
    for case in SMOOTH:
        count(counts, "right", case.ours, case)
        count(counts, "right, in float32 inside", partial(in_float32, case.ours), case)


def functions() -> dict[Any, list[tuple[Case, list[int]]]]:
    """Each Function, with the cases that apply it and the places of its inputs in each."""
    found = defaultdict(list)
    for case in SMOOTH:
        with applied_functions() as calls:
            case.ours(*case.example())
        for function, arguments in calls:
            places = [i for i, x in enumerate(arguments) if differentiable([x])]
            found[function].append((case, places))
    return found


def count_planted(counts: Counts, function: Any, uses: list[tuple[Case, list[int]]]) -> None:
    """Each mistake is checked on the first case that it changes."""
    right = [(case, behaviour(case)) for case, _ in uses]
    inputs = sorted({i for _, places in uses for i in places})
    planted = {"edited": edited(function.backward), "spoiled": spoiled(function.backward, inputs)}
    for kind, mistakes in planted.items():
        for backward, cause in mistakes:
            with mock.patch.object(function, "backward", staticmethod(backward)):
                effects = ((case, effect(case, gradients)) for case, gradients in right)
                case, harm = next((pair for pair in effects if pair[1]), (uses[0][0], ""))
                if harm:
                    count(counts, f"{kind}, {harm}", case.ours, case, cause)
                else:
                    count(counts, "planted, but harmless", case.ours, case)


def show(rows: Mapping[str, Mapping[str, float]]) -> None:
    columns = ["cases", *CHECKERS]
    print(" " * 36 + "".join(f"{column:>18}" for column in columns))
    for row in sorted(rows):
        print(f"{row:36}" + "".join(f"{rows[row].get(column, 0):18.4g}" for column in columns))


def times() -> None:
    """In seconds. On the large input, torch's default would need a Jacobian of 8 TB."""
    x = torch.randn(1000, 1000, dtype=torch.float64, requires_grad=True)
    sets = {
        "our cases": ([(case.ours, case.example()) for case in SMOOTH], list(CHECKERS)),
        "tanh of 3,000 entries": (
            [(lenet.functional.tanh, [x[:3].detach().requires_grad_()])],
            list(CHECKERS),
        ),
        "tanh of a million": ([(lenet.functional.tanh, [x])], ["lenet", "torch, fast_mode"]),
        "the same, with one wrong row": ([(WrongRow.apply, [x])], ["lenet"]),
    }
    rows = {}
    for check in CHECKERS.values():
        check(SMOOTH[0].ours, SMOOTH[0].example())  # the first call imports parts of torch
    for row, (calls, names) in sets.items():
        rows[row] = dict.fromkeys(CHECKERS, torch.nan) | {"cases": len(calls)}
        for name in names:
            start = time.perf_counter()
            for f, arguments in calls:
                CHECKERS[name](f, arguments)
            rows[row][name] = time.perf_counter() - start
    show(rows)


class WrongRow(Tanh):
    @staticmethod
    def backward(ctx: Any, δ: Tensor) -> Tensor:
        return Tanh.backward(ctx, δ).index_fill(0, torch.tensor(617), 0)


def main() -> None:
    counts: Counts = defaultdict(Counter)
    count_false_alarms(counts)
    for function, uses in functions().items():
        print(function.__name__, file=sys.stderr)
        count_planted(counts, function, uses)
    show(counts)


if __name__ == "__main__":
    torch.set_num_threads(1)
    warnings.simplefilter("ignore")
    times() if sys.argv[1:] == ["time"] else main()
