"""From a model's name, or FILE.py:Class, to a fresh model."""

import inspect
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from torch.nn import Module

from lenet.errors import LenetError, one_line
from lenet.models import NETWORKS, Network
from lenet.user_code import existing, importable, last_line, run_file
from lenet.wording import setting

VARIABLE = (inspect.Parameter.VAR_POSITIONAL, inspect.Parameter.VAR_KEYWORD)


def construct(model: str, classes: Sequence[str], options: dict[str, Any]) -> Module:
    """`options` go to the constructor, and so do the classes if a Network's takes them."""
    file, _, name = model.rpartition(":")
    try:
        maker = NETWORKS[model] if model in NETWORKS else _defined_in(file, name)
        options = {"classes": classes, **options} if _takes_classes(maker) else options
        _require_arguments(maker, model, options)
        made = maker(**options)
    except LenetError:
        raise
    except Exception as error:  # the user's file may raise anything
        line = last_line(error, str(Path(file).resolve()))
        remedy = "mend that line" if line else f"check it, and {setting('options')}"
        where = f"{file}, line {line}" if line else model
        raise LenetError(f"cannot make the model: {where}: {one_line(error)}; {remedy}") from error
    if not isinstance(made, Module):
        raise LenetError(f"{model} makes a {type(made).__name__}; name a subclass of nn.Module")
    return made


def _require_arguments(maker: Any, model: str, options: dict[str, Any]) -> None:
    for name, p in inspect.signature(maker).parameters.items():
        if p.default is p.empty and p.kind not in VARIABLE and name not in options:
            raise LenetError(
                f"{model} needs the argument {name}; give a number or text as "
                f"{setting(f'options.{name}')}, or else write a function that builds the model, "
                "and name that after the colon"
            )


def _takes_classes(maker: Any) -> bool:
    if not (isinstance(maker, type) and issubclass(maker, Network)):
        return False
    parameters = inspect.signature(maker).parameters.values()
    return any(p.name == "classes" or p.kind is p.VAR_KEYWORD for p in parameters)


def _defined_in(file: str, name: str) -> Any:
    if not (file.endswith(".py") and name.isidentifier()):
        asked = f"{file}:{name}".lstrip(":")
        raise LenetError(
            f"there is no model {asked!r}; write FILE.py:Class, or one of {', '.join(NETWORKS)}"
        )
    path = existing(Path(file), name).resolve()
    found = run_file(path, importable(path)).get(name)
    if not callable(found):
        raise LenetError(f"{file} defines no class {name}; check the name after the colon")
    return (lambda: found) if isinstance(found, Module) else found
