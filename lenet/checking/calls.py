"""A Function, a Module, a custom op or any callable, as one kind of thing: code, and a flat list of
named arguments. A Module's parameters and buffers come after what its caller gives it."""

import inspect
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from types import ModuleType
from typing import Any
from unittest import mock

import torch
from torch import Tensor
from torch.autograd import Function
from torch.nn import Module
from torch.nn.utils.stateless import _reparametrize_module
from torch.utils import _pytree as pytree

from lenet.errors import LenetError
from lenet.user_code import call, existing, run_file


@dataclass(frozen=True)
class FlatCall:
    f: Any
    module: Module | None
    code: Callable[..., Any]  # takes `arguments`
    holding: Callable[..., Any]  # runs other code while the Module has the tensors that `code` got
    arguments: list[Any]
    names: list[str]
    given: int  # how many of the arguments the caller gave
    asked: list[int]  # the positions of those whose gradients are to be checked
    skipped: list[int]  # and of the other floating-point inputs
    direct: bool  # f is a Function, and its forward takes `arguments` as they are
    tolerance: float = 0  # the error to allow in a gradient, relative to its largest entry
    most_entries: int = 200  # in all the inputs, for finite differences to move each on its own


def call_of(
    f: Any, args: Sequence[Any], kwargs: dict[str, Any] | None = None, module: Module | None = None
) -> FlatCall:
    """While f runs, the tensors of `module` are arguments too. By default it is f's own."""
    owner = getattr(f, "__self__", f)
    f = owner if is_function(owner) and f == owner.apply else f
    f = type(f) if isinstance(f, Function) else f
    if not (is_function(f) or (callable(f) and not inspect.isclass(f))):
        raise LenetError(
            f"{f!r} cannot be checked; give a Function's class, an instance of a Module, a custom "
            "op or a function, and then its arguments"
        )
    named = dict(zip(argument_names(f, len(args)), args, strict=True)) | (kwargs or {})
    paths, spec = pytree.tree_flatten_with_path(
        named,
        is_leaf=lambda value: value is not named and not pytree.tree_any(torch.is_tensor, value),
    )
    names = [f"{path[0].key}{pytree.keystr(path[1:])}" for path, _ in paths]  # type: ignore[attr-defined]
    given = [x for _, x in paths]
    is_plain = names == list(named)[: len(args)]  # nothing is nested or given by keyword

    owner = f.func if isinstance(f, partial) else owner
    module = owner if module is None and isinstance(owner, Module) else module
    holder = Module() if module is None else module
    parameters = dict(holder.named_parameters())  # a tied tensor is listed once
    state = parameters | dict(holder.named_buffers())
    target = f.apply if is_function(f) else f
    if any(map(torch.nn.parameter.is_lazy, state.values())):
        raise LenetError(f"{name_of(f)} is lazy, and has no parameters yet; call it once first")
    latest: dict[str, Tensor] = {}

    def holding(code: Callable[[], Any]) -> Any:
        # Stacked, or a layer that has two names would not get its own tensors back.
        with _reparametrize_module(holder, latest, tie_weights=True, stack_weights=True):
            return code()

    def code(*flat: Any) -> Any:
        arguments = list(flat)
        for i, layout in sparse.items():  # of which only the stored entries reach f
            arguments[i] = arguments[i].where(dense[i] != 0, 0).to_sparse(layout=layout)
        latest.update(zip(state, arguments[len(given) :], strict=True))
        values = pytree.tree_unflatten(arguments[: len(given)], spec)
        positional = [values.pop(name) for name in list(named)[: len(args)]]
        return holding(lambda: target(*positional, **values))

    arguments = [*given, *state.values()]
    inputs = [i for i in range(len(given) + len(parameters)) if is_float(arguments[i])]
    chosen = differentiable(given)
    asked = [i for i in inputs if arguments[i].requires_grad or (i < len(given) and not chosen)]
    asked = [i for i in asked if arguments[i].numel()]
    sparse = {i: arguments[i].layout for i in asked if arguments[i].layout != torch.strided}
    dense = [x.detach().to_dense() if i in sparse else x for i, x in enumerate(arguments)]
    direct = (
        is_function(f)
        and inspect.getattr_static(f, "apply") is vars(Function)["apply"]
        and is_plain
        and not sparse
    )
    skipped = [i for i in inputs if i not in asked]
    names += state
    return FlatCall(f, module, code, holding, dense, names, len(given), asked, skipped, direct)


def function_in(file: Path, name: str) -> Any:
    """Runs the file."""
    defined = call(file.name, str(file), run_file, existing(file, name))
    functions = [name for name, value in defined.items() if is_function(value)]
    if name not in functions:
        remedy = f"choose from {', '.join(functions)}" if functions else "define one there"
        raise LenetError(f"{file} has no torch.autograd.Function {name}; {remedy}")
    return defined[name]


def importing_from(folder: Path) -> AbstractContextManager[object]:
    """A file may import the modules beside it, as under `python FILE.py`."""
    return mock.patch.object(sys, "path", [str(folder.resolve()), *sys.path])


@contextmanager
def applied_functions() -> Iterator[list[tuple[Any, tuple[Any, ...]]]]:
    """Each Function that is applied inside, with its arguments as they were before it ran."""
    calls, apply = [], vars(Function)["apply"]

    def recording(function: Any, *arguments: Any, **kwargs: Any) -> Any:
        calls.append((function, tuple(x.clone() if is_float(x) else x for x in arguments)))
        return apply.__get__(None, function)(*arguments, **kwargs)

    with mock.patch.object(Function, "apply", classmethod(recording)):
        yield calls


def tensors_in(value: Any) -> list[Tensor]:
    """In its lists and dicts, and in the attributes of a dataclass or any other object."""
    found, seen = pytree.tree_leaves(value), set()
    for x in found:  # which grows
        if not (isinstance(x, Tensor | type | ModuleType) or id(x) in seen):
            seen.add(id(x))
            found += pytree.tree_leaves(object.__getstate__(x))
    return [x for x in found if isinstance(x, Tensor)]


def name_of(f: Any) -> str:
    f = getattr(f, "_init_fn", f)  # of a custom op
    return getattr(f, "__name__", type(f).__name__)


def file_of(f: Any) -> str:
    code = getattr(inspect.unwrap(f.backward if is_function(f) else _forward(f)), "__code__", None)
    return code.co_filename if code else name_of(f)


def argument_names(f: Any, count: int) -> list[str]:
    schema = getattr(getattr(f, "default", f), "_schema", None)
    if isinstance(schema, torch.FunctionSchema):  # one of torch.ops
        names = [argument.name for argument in schema.arguments]
    else:
        try:
            parameters = list(inspect.signature(_forward(f)).parameters.values())
        except ValueError:  # written in C
            parameters = []
        names = [p.name for p in parameters if p.kind <= p.POSITIONAL_OR_KEYWORD]
    if is_function(f) and f.setup_context is Function.setup_context:
        names = names[1:]  # ctx
    return [names[i] if i < len(names) else f"input{i}" for i in range(count)]


def _forward(f: Any) -> Any:
    """The code that the user wrote: of a Function or a Module, of a custom op, or f itself."""
    return getattr(f, "forward", None) or getattr(f, "_init_fn", f)


def is_function(value: Any) -> bool:
    return inspect.isclass(value) and Function in value.__mro__[1:]


def is_float(value: Any) -> bool:
    """Real or complex."""
    return isinstance(value, Tensor) and (value.is_floating_point() or value.is_complex())


def differentiable(arguments: Sequence[Any]) -> list[Tensor]:
    return [x for x in arguments if isinstance(x, Tensor) and x.requires_grad]
