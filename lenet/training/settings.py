"""The recipe as it will run: the preset, then what suits the network and the data, and then the
user's choices. `merged` is the one place where those meet."""

import math
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import torch

from lenet.data.dataset import Dataset
from lenet.errors import LenetError
from lenet.models import NETWORKS, Network
from lenet.models.network import RBF_TEMPERATURE
from lenet.models.wrapper import Wrapper, name_of
from lenet.training.curvature import curvature
from lenet.training.own import OwnCode
from lenet.training.recipe import Loss, Recipe, changed, one_of
from lenet.training.recipes import RECIPES
from lenet.wording import setting

# The losses that suit each kind of output. The first is the default.
LOSSES: dict[str, tuple[Loss, ...]] = {
    "distances": ("rbf_map", "rbf_mse"),
    "logits": ("softmax_cross_entropy", "sigmoid_cross_entropy", "squared_error", "margin"),
    "probabilities": ("log_likelihood",),
}
# The settings that come with a default loss, where the recipe's own loss does not suit.
WITH_THE_LOSS = {
    "rbf_map": {"temperature": RBF_TEMPERATURE, "rubbish": 4.0},
    "softmax_cross_entropy": {"temperature": 1.0},
}
RATE_FOR_LOGITS = 0.003  # AdamW's; at the default recipe's 0.01, rectifiers die
TEMPERED = ("rbf_map", "rbf_mse", "softmax_cross_entropy")
MNIST_SIDE = 28  # of the pictures that the recipes' distortions were chosen for

# Ten epochs of a small set are too few updates, so `default` gives it about this many.
UPDATES, MOST_EPOCHS, SMALLEST_BATCH, FEWEST_HELD_OUT = 2000, 150, 32, 1000
RATE_FOR_TRAINED = 0.002  # at `default`'s own, trained weights forget what they knew


class Fixed(NamedTuple):
    """The only value that a setting can have in this run, and the reason."""

    value: Any
    why: str


def unused(why: str, *names: str) -> dict[str, Fixed]:
    """These settings would have no effect, so the run records their defaults."""
    return {name: Fixed(getattr(Recipe("", ""), name), why) for name in names}


def merged(
    recipe: Recipe,
    network: Network,
    dataset: Dataset,
    own: OwnCode,
    suited: Mapping[str, Any],
    fixed: Mapping[str, Fixed],
) -> Recipe:
    """What the user chose is obeyed or refused. The task says what is `suited` and `fixed`."""
    suited = {**suited, **_suited_to_the_optimiser(recipe, own)}
    recipe = recipe.adjusted(**{n: value for n, value in suited.items() if n not in recipe.chosen})
    if own.loss is not None:
        recipe = recipe.adjusted(loss=own.names()["loss"])

    fixed = {**_fixed(recipe, dataset, own), **fixed}
    for name, (value, why) in fixed.items():
        if name in recipe.chosen and getattr(recipe, name) != value:
            raise LenetError(f"{setting(name)} would be ignored, as {why}; leave it out")
    recipe = recipe.adjusted(data=dataset.source, **{n: value for n, (value, _) in fixed.items()})
    _refuse_what_cannot_work(recipe, network)

    # A preset's description is of its own network, data and length.
    preset = RECIPES.get(recipe.preset, recipe)
    departs = any(getattr(recipe, n) != getattr(preset, n) for n in ("model", "data", "epochs"))
    if departs and "about" not in recipe.chosen:
        return recipe.adjusted(about=f"{name_of(network)} by the recipe {preset.name}")
    return recipe


def suited_to_pictures(
    recipe: Recipe, network: Network, own: OwnCode, samples: int, is_trained: bool
) -> dict[str, Any]:
    """For a run on so many training `samples`."""
    suited = _suited_to_the_output(recipe, network, own)
    if limits := recipe.distortion:
        scale = min(network.retina.box_size) / MNIST_SIDE if isinstance(network, Wrapper) else 1
        in_pixels = {"shift": scale * limits.shift, "elastic": scale * limits.elastic}
        mirror = 0.0 if network.extent else limits.mirror  # mirroring changes a character
        suited["distortion"] = replace(limits, **in_pixels, mirror=mirror)
    if is_trained and recipe.preset == "default" and recipe.optimizer == "adamw":
        suited["lr"] = RATE_FOR_TRAINED
    if _length_is_open(recipe, own):
        suited |= _long_enough(recipe, samples)
    return suited


def share_to_hold_out(recipe: Recipe, own: OwnCode, samples: int) -> float:
    """Under a small `limit`, validating after many epochs would take longer than the training."""
    if recipe.limit and _length_is_open(recipe, own) and "validation" not in recipe.chosen:
        return min(recipe.validation, max(recipe.limit, FEWEST_HELD_OUT) / samples)
    return recipe.validation


def _length_is_open(recipe: Recipe, own: OwnCode) -> bool:
    """A scheduler of the user's has been made for a certain number of updates."""
    is_chosen = recipe.chosen & {"epochs", "batch_size"} or own.scheduler
    return recipe.preset == "default" and not is_chosen


def _long_enough(recipe: Recipe, samples: int) -> dict[str, int]:
    """Smaller batches first, since they add updates at little cost, and then more epochs."""
    size = recipe.batch_size
    while size > SMALLEST_BATCH and recipe.epochs * samples / size < UPDATES:
        size //= 2
    epochs = min(math.ceil(UPDATES / math.ceil(samples / size)), MOST_EPOCHS)
    return {"batch_size": size, "epochs": max(recipe.epochs, epochs)}


def _suited_to_the_output(recipe: Recipe, network: Network, own: OwnCode) -> dict[str, Any]:
    """A loss that suits the network's output, and the settings that were validated with it."""
    output = kind_of_output(network)
    suitable = LOSSES[output]
    if recipe.loss not in suitable and "loss" in recipe.chosen and own.loss is None:
        raise LenetError(
            f"{name_of(network)} gives {output}, which the loss {recipe.loss} cannot train; "
            f"leave the loss out, or choose {' or '.join(suitable)}"
        )
    # Asking for the loss that would be taken anyway gives the same run as leaving it out.
    preset = RECIPES.get(recipe.preset, recipe) if recipe.loss == suitable[0] else recipe
    if preset.loss in suitable:
        return {}
    suited = {"loss": suitable[0], **WITH_THE_LOSS.get(suitable[0], {})}
    if output != "distances" and recipe.optimizer == "adamw":
        suited["lr"] = RATE_FOR_LOGITS
    return suited


def _suited_to_the_optimiser(recipe: Recipe, own: OwnCode) -> dict[str, Any]:
    if own.optimizer is not None:  # which runs as it would in a plain loop
        return {"schedule": "constant"}
    return {"momentum": None} if recipe.optimizer in ("sgd", "levenberg_marquardt") else {}


def _fixed(recipe: Recipe, dataset: Dataset, own: OwnCode) -> dict[str, Fixed]:
    fixed: dict[str, Fixed] = {}
    if own.model is not None:
        fixed |= unused("the model is already made", "options", "weights")
    elif recipe.model not in NETWORKS:
        fixed |= unused("your own class draws its own", "weights")
    if recipe.init:
        fixed |= unused("the weights come from another run", "weights")
    if dataset.validation is not None:
        fixed |= unused("the data have a validation split of their own", "validation")
    if not recipe.distortion:
        fixed |= unused("there is no distortion to fade", "fade")
    if recipe.loss not in TEMPERED:
        fixed |= unused(f"the loss {recipe.loss} has none", "temperature")
    if recipe.loss != "rbf_map":
        fixed |= unused(f"the loss {recipe.loss} has no rubbish class", "rubbish")
    if recipe.optimizer == "levenberg_marquardt" and recipe.momentum:
        fixed["momentum"] = Fixed(None, "levenberg_marquardt has none")
    if own.optimizer is not None:
        theirs, group = f"your {type(own.optimizer).__name__}", own.optimizer.param_groups[0]
        rate = group.get("initial_lr" if own.scheduler and "initial_lr" in group else "lr")
        values = {"lr": float(rate or 0), "momentum": None, "weight_decay": 0.0}
        fixed |= {name: Fixed(value, f"{theirs} has its own") for name, value in values.items()}
        fixed["optimizer"] = Fixed(own.names()["optimizer"], f"{theirs} steps")
    if own.scheduler is not None:
        fixed["schedule"] = Fixed(own.names()["scheduler"], "your scheduler sets the rate")
    return fixed


@torch.no_grad()
def kind_of_output(network: Network) -> str:
    if network.smallest_wins:
        return "distances"
    y = network.trial()
    sums_to_one = y.min() >= 0 and (y.sum(1) - 1).abs().max() < 1e-4
    return "probabilities" if sums_to_one else "logits"


def _refuse_what_cannot_work(recipe: Recipe, network: Network) -> None:
    if not any(parameter.requires_grad for parameter in network.parameters()):
        raise LenetError(f"{name_of(network)} has no parameter to train; unfreeze some")
    kinds = {parameter.dtype for parameter in network.parameters() if parameter.requires_grad}
    if kinds not in ({torch.float32}, {torch.float64}):
        found = " and ".join(sorted(map(str, kinds)))
        raise LenetError(f"{name_of(network)} has parameters of {found}; call its float() first")
    if recipe.name == "boosted" and len(network.nets()) == 1:
        raise LenetError(
            f"the recipe boosted trains three nets, and {name_of(network)} is one; "
            f"leave the model out, or give {setting('recipe', 'lenet4')} to train it alone"
        )
    if recipe.optimizer == "levenberg_marquardt":
        try:
            if recipe.loss not in LOSSES["distances"] and network.smallest_wins:
                raise ValueError(f"the loss {' or '.join(LOSSES['distances'])}")
            curvature(network, network.example(), recipe.temperature)
        except ValueError as error:
            remedy = f"give {setting('optimizer', 'adamw')}, or choose another recipe"
            raise LenetError(f"Levenberg-Marquardt needs {error}; {remedy}") from None


def named(recipe: Recipe | str) -> Recipe:
    if isinstance(recipe, Recipe):
        return recipe
    return RECIPES[one_of(RECIPES, recipe, "recipe")]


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
