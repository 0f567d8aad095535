"""A user's own Function and its examples, from the file that defines them."""

import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any

import torch

from lenet.checking.calls import call_of, file_of, is_function, name_of
from lenet.checking.trial import Trial
from lenet.errors import LenetError
from lenet.generators import keeping_all
from lenet.user_code import call, existing, run_file

MOST_EXAMPLES = 20


@contextmanager
def isolated(device: str = "cpu") -> Iterator[None]:
    """Autograd is on, and the caller's random numbers are left as they were."""
    with keeping_all(device), torch.inference_mode(False), torch.enable_grad():
        torch.default_generator.manual_seed(0)
        yield


@contextmanager
def importing_from(folder: Path) -> Iterator[None]:
    """A file may import the modules beside it, as under `python FILE.py`."""
    search_path = sys.path[:]
    sys.path.insert(0, str(folder.resolve()))
    try:
        yield
    finally:
        sys.path[:] = search_path


def function_in(file: Path, name: str) -> Any:
    """Runs the file."""
    defined = call(file.name, str(file), run_file, existing(file, name))
    functions = [name for name, value in defined.items() if is_function(value)]
    if name not in functions:
        remedy = f"choose from {', '.join(functions)}" if functions else "define one there"
        raise LenetError(f"{file} has no torch.autograd.Function {name}; {remedy}")
    return defined[name]


@isolated()
def examples_of(function: Any) -> list[Any]:
    """`example()` returns forward's arguments, or returns or yields several tuples of them."""
    name = f"{name_of(function)}.example"
    if not hasattr(function, "example"):
        raise LenetError(
            f"{name_of(function)} has no example; "
            "give it a @staticmethod example() that returns a tuple of forward's arguments, "
            "or call lenet.gradcheck with the arguments"
        )
    given = call(name, file_of(function), function.example)
    if isinstance(given, Iterator):
        examples = call(name, file_of(function), list, islice(given, MOST_EXAMPLES + 1))
    elif _is_sequence(given) and all(map(_is_sequence, given)):
        examples = given
    else:
        examples = [given]
    if not 1 <= len(examples) <= MOST_EXAMPLES:
        count = "too many" if examples else "no"
        raise LenetError(f"{name} gives {count} cases; give from 1 to {MOST_EXAMPLES}")
    for example in examples:
        if not _is_sequence(example):
            kind = type(example).__name__
            raise LenetError(f"{name} returns a {kind}; return a tuple, such as (x,)")
    return [_with_claims(function, example) for example in examples]


def _with_claims(f: Any, example: Sequence[Any]) -> Sequence[Any]:
    """In an example, a tensor without requires_grad is a constant only if backward gives None."""
    call = call_of(f, example)
    if call.direct and call.asked and call.skipped:
        with suppress(LenetError):
            trial = Trial(replace(call, asked=[*call.asked, *call.skipped]))
            found = trial.backward(trial.δ[0])
            return trial.leaves(frozen=[i for i in call.skipped if found[i] is None])
    return example


def _is_sequence(value: Any) -> bool:
    return isinstance(value, tuple | list)
