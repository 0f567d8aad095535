"""Every setting of a training run."""

from dataclasses import InitVar, asdict, dataclass, field, fields, replace
from itertools import takewhile
from typing import Any, Literal, Self

from lenet.data.distortion import Distortion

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


@dataclass(frozen=True)
class Recipe:
    # The settings that the user chose, and the named recipe that gave the rest. This is no setting
    # itself, and has to stand first: see `__new__`.
    _origin: InitVar[tuple[frozenset[str], str]] = field(default=(frozenset(), ""), kw_only=True)

    name: str
    about: str

    model: str = "LeNet5"  # one of ours, or FILE.py:Class
    options: dict[str, Any] = field(default_factory=dict)  # for the model's constructor
    weights: Literal["fan_in", "wide", "he", "paper", "small"] = "fan_in"  # see initialisation.py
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
        """Records the settings that were written out, here or in `dataclasses.replace`.

        `replace` passes its caller's settings first, and then the others, from `_origin` on.
        """
        chosen, preset = settings.get("_origin", (frozenset(), ""))
        chosen |= {setting.name for setting in fields(cls)[: len(arguments)]}
        chosen |= set(takewhile(lambda name: name != "_origin", settings))
        recipe = super().__new__(cls)
        vars(recipe)["_origin"] = chosen, preset
        return recipe

    @property
    def chosen(self) -> frozenset[str]:
        return vars(self)["_origin"][0]

    @property
    def preset(self) -> str:
        return vars(self)["_origin"][1]

    def adjusted(self, **settings: Any) -> Self:
        """With these settings, which do not count as the user's choice."""
        return replace(self, _origin=(self.chosen, self.preset), **settings)

    def unless_chosen(self, **settings: Any) -> Self:
        """With those of these settings that the user has left open."""
        return self.adjusted(**{n: v for n, v in settings.items() if n not in self.chosen})

    def as_dict(self) -> dict[str, Any]:
        return asdict(self)

    @staticmethod
    def from_dict(settings: dict[str, Any]) -> "Recipe":
        limits = settings["distortion"]
        return Recipe(**{**settings, "distortion": limits and Distortion(**limits)})
