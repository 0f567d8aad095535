"""Changing a recipe's settings, and refusing values that it cannot have."""

import difflib
import json
import math
import os
import re
from collections.abc import Callable, Collection, Mapping
from dataclasses import asdict, fields, replace
from numbers import Integral, Real
from pathlib import Path
from typing import Any, Literal, get_args, get_origin

from lenet.data.distortion import Distortion
from lenet.errors import LenetError
from lenet.training.recipe import Recipe
from lenet.training.recipes import RECIPES
from lenet.wording import setting

KINDS: dict[str, Any] = {field.name: field.type for field in fields(Recipe)}
LIMITS = [field.name for field in fields(Distortion)]

POSITIVE = "a positive number", lambda value: 0 < value < math.inf
COUNT = "a whole number from 1", lambda value: value > 0
RANGES: dict[str, tuple[str, Callable[[Any], object]]] = {
    "name": ("a word that can name a folder", re.compile(r"\w[\w .+=,()-]*").fullmatch),
    "validation": ("a share from 0 to 0.5", lambda value: 0 <= value <= 0.5),
    **dict.fromkeys(("fade", "mirror"), ("a share from 0 to 1", lambda value: 0 <= value <= 1)),
    "momentum": ("a number from 0 to less than 1", lambda value: 0 <= value < 1),
    "seed": ("a whole number from 0", lambda value: 0 <= value < 2**63),
    **dict.fromkeys(("lr", "temperature", "rubbish"), POSITIVE),
    **dict.fromkeys(("limit", "lines", "batch_size", "epochs"), COUNT),
}
NOT_NEGATIVE = "a number from 0", lambda value: 0 <= value < math.inf  # every other number


def named(recipe: Recipe | str) -> Recipe:
    if isinstance(recipe, Recipe):
        return recipe
    return RECIPES[_one_of(RECIPES, recipe, "recipe")]


def changed(recipe: Recipe, settings: Mapping[str, Any]) -> Recipe:
    """A name such as `options.pooling` or `distortion.shift` changes one entry of its field."""
    for key, value in settings.items():
        name, dot, entry = key.partition(".")
        _one_of(KINDS, name, "setting")
        if dot and name in ("options", "distortion"):
            value = {**(recipe.as_dict()[name] or {}), entry: value}
        elif dot:
            raise LenetError(f"{name} has no entries; write {setting(name)}")
        recipe = replace(recipe, **{name: _checked(name, value)})
    return recipe


def checked(recipe: Recipe) -> Recipe:
    return recipe.adjusted(**{name: _checked(name, getattr(recipe, name)) for name in KINDS})


def refuse_changes(recipe: Recipe, plain: bool, folder: Path, asked: dict[str, Any]) -> None:
    """A resumed run keeps its settings. `asked` has those of `lenet.train`, as far as given."""
    asked = dict(asked)
    base, out, asks_plain = (asked.pop(name, None) for name in ("recipe", "out", "plain"))
    kept = {**recipe.as_dict(), "recipe": recipe.name, "plain": plain, "out": folder.resolve()}
    wanted = changed(recipe, asked).as_dict() | {
        "recipe": named(base or recipe).name,
        "plain": asks_plain or plain,
        "out": Path(out or folder).resolve(),
    }
    for name, value in kept.items():
        if wanted[name] != value:
            raise LenetError(
                f"{setting('resume')} keeps the run's own {setting(name)} ({value}); "
                f"to change it, start a new run with {setting('init')}"
            )


def _checked(name: str, value: Any) -> Any:
    """The value as a plain Python one, which a checkpoint can hold."""
    kind = KINDS[name]
    if value is None and type(None) in get_args(kind):
        return None
    for choices in (kind, *get_args(kind)):
        if get_origin(choices) is Literal:
            return _one_of(get_args(choices), value, name)
    if name == "distortion" and isinstance(value, Distortion | dict):
        limits = asdict(value) if isinstance(value, Distortion) else value
        return Distortion(
            **{_one_of(LIMITS, key, name): _plain(key, v, float) for key, v in limits.items()}
        )
    return _plain(
        name, value, get_origin(kind) if name == "options" else (*get_args(kind), kind)[0]
    )


def _plain(name: str, value: Any, kind: type) -> Any:
    value = os.fspath(value) if isinstance(value, os.PathLike) else value
    is_number = kind in (int, float)
    words = {bool: "True or False", str: "text", dict: "a dict", Distortion: "a Distortion or None"}
    wanted, test = RANGES.get(name, NOT_NEGATIVE if is_number else (words[kind], lambda _: True))
    abstract: dict[type, type] = {int: Integral, float: Real}
    fits = isinstance(value, abstract.get(kind, kind))
    if not fits or (is_number and isinstance(value, bool)) or not test(value):
        raise LenetError(f"{name} is {value!r}; give {wanted}")
    try:
        return json.loads(json.dumps(value)) if kind is dict else kind(value)
    except TypeError:
        raise LenetError(f"{name} is {value!r}; a checkpoint holds only numbers and text") from None


def _one_of(choices: Collection[str], value: Any, what: str) -> str:
    if isinstance(value, str) and value in choices:
        return value
    close = difflib.get_close_matches(str(value), choices, n=1)
    remedy = f"did you mean {close[0]}?" if close else f"choose from {', '.join(choices)}"
    raise LenetError(f"there is no {what} {value!r}; {remedy}")
