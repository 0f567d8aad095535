"""Every setting of a training run, and the values that each may have."""

import difflib
import json
import math
import os
import re
from collections.abc import Callable, Collection, Mapping
from dataclasses import InitVar, asdict, dataclass, field, fields, replace
from itertools import takewhile
from numbers import Integral, Real
from typing import Any, Literal, NamedTuple, Self, get_args, get_origin

from lenet.data.distortion import Distortion
from lenet.errors import LenetError
from lenet.wording import setting

Loss = Literal[
    "rbf_map",
    "rbf_mse",
    "softmax_cross_entropy",
    "log_likelihood",
    "sigmoid_cross_entropy",
    "squared_error",
    "margin",
    "string",
]


class Choices(NamedTuple):
    """A setting that the user wrote out is obeyed. The others may follow the network and data."""

    preset: str = ""  # the named recipe that gave the others, if any
    written: frozenset[str] = frozenset()


@dataclass(frozen=True, eq=False)
class Recipe:
    choices: InitVar[Choices] = field(default=Choices(), kw_only=True)  # no setting; see `__new__`

    name: str
    about: str

    model: str = "LeNet5"  # one of ours, or FILE.py:Class
    options: dict[str, Any] = field(default_factory=dict)  # for the model's constructor
    weights: Literal["fan_in", "wide", "he", "paper", "small"] = "fan_in"  # see setup.py
    init: str | None = None  # a run whose weights to start from instead, or "bundled"

    data: str = "mnist"
    label_column: str | None = None  # of a table that could be read in two ways
    pictures: Literal["whole", "characters"] | None = None  # None: as the labels show
    limit: int | None = None  # keep only this many training samples
    lines: int = 20_000  # for a swept network: how many are made up, or at most taken from the data
    compose: bool | None = None  # whether its lines are composed of the pictures; None: judge them
    validation: float = 0.0  # the share of the training samples that is held out
    distortion: Distortion | None = None
    fade: float = 0.0  # the share of the distortion that the last 30% of the run takes away
    non_characters: float = 0.0  # pictures of no character added, for each training sample
    shuffle: bool = True  # a new order every epoch

    loss: Loss = "rbf_map"
    temperature: float = 1.0  # the RBF losses and the softmax divide the scores by this
    rubbish: float = 1.0  # j of the MAP loss
    l2: float = 0.0

    optimizer: Literal["adamw", "muon", "sgd", "levenberg_marquardt"] = "adamw"
    schedule: Literal["one_cycle", "paper", "constant"] = "one_cycle"
    lr: float = 0.01  # the schedule's peak
    momentum: float | None = 0.9  # Muon's, and AdamW's β₁; SGD has none unless it is chosen
    weight_decay: float = 0.0  # each step shrinks the weights by this, times the rate
    batch_size: int = 128
    epochs: int = 10  # for each net, when boosting
    seed: int = 0

    def __new__(cls, *arguments: Any, **settings: Any) -> Self:
        """Records which settings were written out, here or in `dataclasses.replace`.

        `replace` passes on what its caller wrote, and then copies the rest, from `choices` on.
        """
        before = settings.get("choices", Choices())
        by_place = [field.name for field in fields(cls)[: len(arguments)]]
        by_name = takewhile(lambda name: name != "choices", settings)
        recipe = super().__new__(cls)
        vars(recipe)["choices"] = Choices(before.preset, before.written.union(by_place, by_name))
        return recipe

    def __eq__(self, other: object) -> bool:
        """Equal recipes give the same run, so the choices count too."""
        return isinstance(other, Recipe) and vars(self) == vars(other)

    @property
    def chosen(self) -> frozenset[str]:
        return vars(self)["choices"].written

    @property
    def preset(self) -> str:
        return vars(self)["choices"].preset

    def adjusted(self, **settings: Any) -> Self:
        """With these settings, which do not count as the user's choice."""
        return replace(self, choices=vars(self)["choices"], **settings)

    def as_dict(self) -> dict[str, Any]:
        return asdict(self)

    @staticmethod
    def from_dict(settings: dict[str, Any]) -> "Recipe":
        limits = settings["distortion"]
        return Recipe(**{**settings, "distortion": limits and Distortion(**limits)})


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


def changed(recipe: Recipe, settings: Mapping[str, Any]) -> Recipe:
    """A name such as `options.pooling` or `distortion.shift` changes one entry of its field."""
    for key, value in settings.items():
        name, dot, entry = key.partition(".")
        one_of(KINDS, name, "setting")
        if dot and name in ("options", "distortion"):
            value = {**(recipe.as_dict()[name] or {}), entry: value}
        elif dot:
            raise LenetError(f"{name} has no entries; write {setting(name)}")
        recipe = replace(recipe, **{name: _checked(name, value)})
    return recipe


def checked(recipe: Recipe) -> Recipe:
    return recipe.adjusted(**{name: _checked(name, getattr(recipe, name)) for name in KINDS})


def _checked(name: str, value: Any) -> Any:
    """The value as a plain Python one, which a checkpoint can hold."""
    kind = KINDS[name]
    if value is None and type(None) in get_args(kind):
        return None
    for choices in (kind, *get_args(kind)):
        if get_origin(choices) is Literal:
            return one_of(get_args(choices), value, name)
    if name == "distortion" and isinstance(value, Distortion | dict):
        limits = asdict(value) if isinstance(value, Distortion) else value
        return Distortion(
            **{one_of(LIMITS, key, name): _plain(key, v, float) for key, v in limits.items()}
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


def one_of(choices: Collection[str], value: Any, what: str) -> str:
    if isinstance(value, str) and value in choices:
        return value
    close = difflib.get_close_matches(str(value), choices, n=1)
    remedy = f"did you mean {close[0]}?" if close else f"choose from {', '.join(choices)}"
    raise LenetError(f"there is no {what} {value!r}; {remedy}")
