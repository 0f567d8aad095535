"""A user's own Function: found in its file and run in float64, with mistakes put into words."""

import inspect
import runpy
import sys
import traceback
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch.utils._pytree import tree_leaves

from lenet.errors import LenetError

MOST_ENTRIES = 5_000  # each costs about ten forward passes


@contextmanager
def opened(target: str) -> Iterator["UserFunction"]:
    """The Function that `FILE.py:Class` names. Meanwhile new tensors are float64, and seeded."""
    file, colon, name = target.rpartition(":")
    if not (file and colon and name.isidentifier()):
        raise LenetError(f"{target} names no Function; write it as FILE.py:Class")
    if not Path(file).is_file():
        raise LenetError(f"there is no file {file}; give the Python file that defines {name}")
    dtype, search_path = torch.get_default_dtype(), sys.path[:]
    torch.set_default_dtype(torch.float64)
    sys.path.insert(0, str(Path(file).resolve().parent))  # as `python FILE.py` would
    try:
        with torch.random.fork_rng(devices=[]):
            yield UserFunction(file, name)
    finally:
        torch.set_default_dtype(dtype)
        sys.path[:] = search_path


class UserFunction:
    def __init__(self, file: str, name: str) -> None:
        self.file, self.name = file, name
        self.function = self._find()
        self.arguments = self._example()
        self.floats = [i for i, argument in enumerate(self.arguments) if _is_float(argument)]
        self.names = self._names()

    def _find(self) -> Any:
        defined = self._call(self.file, runpy.run_path, self.file)
        functions = [
            name
            for name, value in defined.items()
            if inspect.isclass(value) and torch.autograd.Function in value.__mro__[1:]
        ]
        if self.name not in functions:
            remedy = f"choose from {', '.join(functions)}" if functions else "define one there"
            raise LenetError(f"{self.file} has no torch.autograd.Function {self.name}; {remedy}")
        return defined[self.name]

    def _example(self) -> list[Any]:
        remedy = "give it a @staticmethod example() that returns a tuple of forward's arguments"
        if not hasattr(self.function, "example"):
            raise LenetError(f"{self.name} has no example; {remedy}")
        example = self._call(f"{self.name}.example", self.function.example)
        if not isinstance(example, tuple | list):
            found = type(example).__name__
            raise LenetError(f"{self.name}.example returns a {found}; return a tuple, such as (x,)")
        entries = [x.numel() for x in example if _is_float(x)]
        if not entries or not all(entries) or sum(entries) > MOST_ENTRIES:
            raise LenetError(
                f"{self.name}.example returns floating-point tensors of {entries} entries; "
                f"return at least one, none empty, with at most {MOST_ENTRIES:,} in all"
            )
        return [
            x.detach().double().contiguous().requires_grad_(x.requires_grad) if _is_float(x) else x
            for x in example
        ]

    def _names(self) -> list[str]:
        names = inspect.getfullargspec(inspect.unwrap(self.function.forward)).args
        if self.function.setup_context is torch.autograd.Function.setup_context:
            names = names[1:]  # ctx
        return [names[i] if i < len(names) else f"input{i}" for i in range(len(self.arguments))]

    def forward(self, position: int, x: Tensor) -> Tensor:
        """The outputs that have a gradient, end to end, with x for the argument at `position`."""
        arguments = [*self.arguments[:position], x, *self.arguments[position + 1 :]]
        _, outputs = self._apply(arguments)
        return torch.cat([y.detach().flatten() for y in outputs if _has_gradient(y)])

    def backward(
        self, δ: Tensor, alter: Callable[[list[Any]], object] | None = None
    ) -> Sequence[Any]:
        """What `backward` returns, before torch can refuse it. `alter` runs between the passes."""
        arguments, outputs = self._apply(self.arguments)
        live = [y for y in outputs if _has_gradient(y)]
        parts = iter(δ.clone().split([y.numel() for y in live]))
        δs = [next(parts).view(y.shape) if _has_gradient(y) else _no_gradient(y) for y in outputs]
        if alter:
            alter(arguments)
        with torch.no_grad():
            found = self._leaving_saved_alone(live[0].grad_fn, arguments, δs)
        found = found if isinstance(found, tuple) else (found,)
        if len(found) < len(arguments) or any(g is not None for g in found[len(arguments) :]):
            raise LenetError(
                f"{self.name}.backward returns {len(found)} value{'s' * (len(found) != 1)}; return "
                f"a gradient or None for each argument of forward({', '.join(self.names)})"
            )
        for name, argument, gradient in zip(self.names, arguments, found, strict=False):
            if gradient is not None and not torch.is_tensor(argument):
                raise LenetError(
                    f"{name} is no tensor; {self.name}.backward must return None for it"
                )
        return found

    def _leaving_saved_alone(self, ctx: Any, arguments: list[Any], δs: list[Any]) -> Any:
        """Runs `backward`. What it saved belongs to other layers too, and to a second pass."""
        what = f"{self.name}.backward"
        saved = self._call(what, getattr, ctx, "saved_tensors")
        named = [
            *zip(self.names, arguments, strict=True),
            *((f"ctx.saved_tensors[{i}]", x) for i, x in enumerate(saved)),
            *((f"ctx.{name}", x) for name, kept in vars(ctx).items() for x in tree_leaves(kept)),
        ]
        before = [(name, x, x._version, x.clone()) for name, x in named if torch.is_tensor(x)]
        found = self._call(what, ctx.apply, *δs)
        for name, x, version, values in before:
            # The version misses a change through `.data`, and the values one that is undone.
            if x._version != version or not _same(x, values):
                raise LenetError(
                    f"{what} changes {name} in place, which spoils it for other layers and for a "
                    "second backward pass; make a new tensor, as x * 2 does and x *= 2 does not"
                )
        return found

    def _apply(self, arguments: Sequence[Any]) -> tuple[list[Any], tuple[Any, ...]]:
        copies = [_copy(argument) for argument in arguments]  # forward may work in place
        outputs = self._call(f"{self.name}.forward", self.function.apply, *copies)
        outputs = outputs if isinstance(outputs, tuple) else (outputs,)
        dtypes = {y.dtype for y in outputs if _has_gradient(y)}
        if not dtypes:
            raise LenetError(
                f"{self.name}.forward returns nothing to differentiate; "
                "return a floating-point tensor, or a tuple that holds one"
            )
        if others := dtypes - {torch.float64}:
            raise LenetError(
                f"{self.name}.forward turns float64 into {others.pop()}, which finite differences "
                "cannot check; keep the input's dtype"
            )
        return copies, outputs

    def _call(self, what: str, code: Callable[..., Any], *arguments: Any) -> Any:
        torch.default_generator.manual_seed(0)  # so a layer like dropout draws the same every time
        try:
            return code(*arguments)
        except (Exception, SystemExit) as error:
            frames = traceback.extract_tb(error.__traceback__)
            lines = [frame.lineno for frame in frames if frame.filename == self.file]
            where = f"line {lines[-1]} of {self.file}" if lines else self.file
            cause = " ".join(f"{type(error).__name__}: {error}".split())
            raise LenetError(f"{what} raised {cause}; see {where}") from error


def _is_float(value: Any) -> bool:
    return isinstance(value, Tensor) and value.is_floating_point()


def _has_gradient(value: Any) -> bool:
    return isinstance(value, Tensor) and value.requires_grad


def _no_gradient(output: Any) -> Tensor | None:
    """What autograd hands `backward` for an output such as max pooling's indices."""
    return torch.zeros_like(output) if isinstance(output, Tensor) else None


def _same(a: Tensor, b: Tensor) -> bool:
    a, b = a.to_dense(), b.to_dense()
    return a.shape == b.shape and bool(((a == b) | (a.isnan() & b.isnan())).all())


def _copy(argument: Any) -> Any:
    if _is_float(argument):
        return argument.detach().requires_grad_().clone()
    return argument.clone() if isinstance(argument, Tensor) else argument
