"""The recipe as it will run: what the user left open follows the network and the data.

What the user chose, which `Recipe.chosen` records, is obeyed or refused.
"""

import math
from dataclasses import replace
from typing import Any

import torch

from lenet.data.distortion import Distortion
from lenet.data.line_sets import SYNTHETIC, LineSet
from lenet.errors import LenetError
from lenet.models import Network, Swept
from lenet.models.network import RBF_TEMPERATURE
from lenet.models.wrapper import Wrapper, name_of
from lenet.training.curvature import curvature
from lenet.training.own import OwnCode
from lenet.training.recipe import Loss, Recipe
from lenet.training.recipes import RECIPES
from lenet.wording import setting

# The losses that suit each kind of output. The first is the default.
LOSSES: dict[str, tuple[Loss, ...]] = {
    "distances": ("rbf_map", "rbf_mse"),
    "logits": ("softmax_cross_entropy", "sigmoid_cross_entropy", "squared_error", "margin"),
    "probabilities": ("log_likelihood",),
    "penalties along a line": ("string",),
}
# The settings that come with a default loss, where the recipe's own loss does not suit.
WITH_THE_LOSS = {
    "rbf_map": {"temperature": RBF_TEMPERATURE, "rubbish": 4.0},
    "softmax_cross_entropy": {"temperature": 1.0},
}
RATE_FOR_LOGITS = 0.003  # AdamW's; at the default recipe's 0.01, rectifiers die
TEMPERED = ("rbf_map", "rbf_mse", "softmax_cross_entropy")
MNIST_SIDE = 28  # of the pictures that the recipes' distortions were chosen for

# The `lines` recipe on other data than its own is a run of bounded length, whatever their size.
# A step's time goes with the width of its lines, so a run's length is counted in their columns.
COLUMNS, MOST_EPOCHS = 5_000_000, 25
FROM_SCRATCH = 4  # times as long, without weights to start from
TUNING_RATE = 0.0025  # from weights that read already; from scratch, the recipe's own
VALIDATION_SHARE, VALIDATION_LINES = 0.15, 1000  # at most
TUNING: dict[str, Any] = {
    "distortion": Distortion(shift=2.5, scale=0.15, squeeze=0.15, shear=0.4, rotate=4, elastic=2.2),
    "fade": 0.5,
    "non_characters": 0.15,  # for weights that have learnt to reject letters
    "optimizer": "muon",
    "weight_decay": 0.05,
    "batch_size": 32,
}


def resolved(recipe: Recipe, network: Network, own: OwnCode) -> Recipe:
    recipe = _with_a_loss(recipe, network, own)
    if limits := recipe.distortion:
        scale = min(network.retina.box_size) / MNIST_SIDE if isinstance(network, Wrapper) else 1
        in_pixels = {"shift": scale * limits.shift, "elastic": scale * limits.elastic}
        mirror = 0.0 if network.extent else limits.mirror  # mirroring changes a character
        recipe = recipe.unless_chosen(distortion=replace(limits, **in_pixels, mirror=mirror))
    if own.optimizer is not None:  # which runs as it would in a plain loop
        theirs = f"your {type(own.optimizer).__name__} has its own"
        refuse_ignored(recipe, "lr", "momentum", "weight_decay", as_=theirs)
        refuse_ignored(recipe, "optimizer", as_=f"your {type(own.optimizer).__name__} steps")
        recipe, group = recipe.unless_chosen(schedule="constant"), own.optimizer.param_groups[0]
        scheduled = "initial_lr" in group and own.scheduler
        rate = float(group.get("initial_lr" if scheduled else "lr") or 0)
        recipe = recipe.adjusted(lr=rate, momentum=None, weight_decay=0.0)
    elif recipe.optimizer in ("sgd", "levenberg_marquardt"):
        recipe = recipe.unless_chosen(momentum=None)
    if own.scheduler is not None:
        refuse_ignored(recipe, "schedule", as_="your scheduler sets the rate")
    swept, recipe = isinstance(network, Swept), recipe.adjusted(**own.settings())
    _refuse_what_cannot_work(recipe, network)

    if recipe.loss not in TEMPERED:
        recipe = without(recipe, "temperature", as_=f"the loss {recipe.loss} has none")
    if recipe.loss != "rbf_map":
        recipe = without(recipe, "rubbish", as_=f"the loss {recipe.loss} has no rubbish class")
    if not swept:
        recipe = without(recipe, "lines", "compose", as_="this network trains on single pictures")
    else:
        recipe = without(recipe, "pictures", as_="this network trains on lines")
    if not recipe.distortion:
        recipe = without(recipe, "fade", as_="there is no distortion to fade")
    if recipe.optimizer == "levenberg_marquardt" and recipe.momentum:
        refuse_ignored(recipe, "momentum", as_="levenberg_marquardt has none")
    return recipe


def _with_a_loss(recipe: Recipe, network: Network, own: OwnCode) -> Recipe:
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
        return recipe
    if output != "distances" and recipe.optimizer == "adamw":
        recipe = recipe.unless_chosen(lr=RATE_FOR_LOGITS)
    return recipe.unless_chosen(loss=suitable[0], **WITH_THE_LOSS.get(suitable[0], {}))


def tuned(recipe: Recipe, lines: LineSet) -> Recipe:
    """For the lines at hand, if the recipe was made for synthetic ones."""
    if lines.dataset.source == SYNTHETIC or RECIPES.get(recipe.preset, recipe).data != SYNTHETIC:
        return recipe
    longer = 1 if recipe.init else FROM_SCRATCH
    budget = longer * COLUMNS / lines.width  # in lines
    # Preparing a line takes about as long as learning from it, so each serves two epochs or more.
    recipe = recipe.unless_chosen(
        **TUNING, lines=recipe.limit or math.ceil(COLUMNS / lines.width / 2)
    )
    recipe = recipe.unless_chosen(lr=TUNING_RATE) if recipe.init else recipe
    offered = recipe.lines if (offered := lines.available(0)) == math.inf else offered
    recipe = recipe.unless_chosen(
        validation=min(VALIDATION_SHARE, VALIDATION_LINES / max(1, offered))
    )
    count = max(1, min(recipe.lines, recipe.limit or math.inf, lines.available(recipe.validation)))
    return recipe.unless_chosen(epochs=min(max(1, round(budget / count)), longer * MOST_EPOCHS))


@torch.no_grad()
def kind_of_output(network: Network) -> str:
    if isinstance(network, Swept):
        return "penalties along a line"
    if network.smallest_wins:
        return "distances"
    y = network.trial()
    sums_to_one = y.min() >= 0 and (y.sum(1) - 1).abs().max() < 1e-4
    return "probabilities" if sums_to_one else "logits"


def refuse_ignored(recipe: Recipe, *names: str, as_: str) -> None:
    """`as_` says why these settings would have no effect."""
    for name in names:
        if name in recipe.chosen:
            raise LenetError(f"{setting(name)} would be ignored, as {as_}; leave it out")


def without(recipe: Recipe, *names: str, as_: str) -> Recipe:
    """With these settings at their defaults, so that a run records none that had no effect."""
    defaults = {name: getattr(Recipe("", ""), name) for name in names}
    refuse_ignored(recipe, *(n for n in names if getattr(recipe, n) != defaults[n]), as_=as_)
    return recipe.unless_chosen(**defaults)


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
    if recipe.non_characters and recipe.loss not in ("rbf_map", "string"):
        raise LenetError(
            f"the loss {recipe.loss} has no class for non-characters, as rbf_map has; "
            f"give {setting('non_characters', 0)}"
        )
    if isinstance(network, Swept) and recipe.distortion and recipe.distortion.mirror:
        raise LenetError("a mirrored line spells another text; leave distortion.mirror at 0")
    if recipe.optimizer == "levenberg_marquardt":
        try:
            if recipe.loss not in LOSSES["distances"] and network.smallest_wins:
                raise ValueError(f"the loss {' or '.join(LOSSES['distances'])}")
            curvature(network, network.example(), recipe.temperature)
        except ValueError as error:
            remedy = f"give {setting('optimizer', 'adamw')}, or choose another recipe"
            raise LenetError(f"Levenberg-Marquardt needs {error}; {remedy}") from None
