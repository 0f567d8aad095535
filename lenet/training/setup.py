"""Setting up a run: its network, its samples, and the weights that it starts from."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from torch.nn import Module

from lenet.data.fitting import fit_to_data
from lenet.data.line_sets import SYNTHETIC, Labelled, open_lines
from lenet.data.preprocessing import prepared
from lenet.data.sources import read_dataset
from lenet.data.splits import Splits, split, unseen, with_classes
from lenet.errors import LenetError
from lenet.models import DIGITS, NETWORKS, Network, Swept
from lenet.models.blueprint import build
from lenet.models.construction import construct
from lenet.models.wrapper import Wrapper, name_of, record_of, take_record, wrapped
from lenet.training import samples
from lenet.training.initialisation import initialise, self_organise, starting_point
from lenet.training.own import OwnCode
from lenet.training.recipe import Recipe
from lenet.training.rehearsal import try_forward, try_loss_on_distances
from lenet.training.resolve import resolved, tuned, without
from lenet.training.samples import RunData
from lenet.training.settings import checked
from lenet.wording import setting

OWN_SPLIT = "the data have a validation split of their own"

Setup = tuple[Recipe, Network, RunData]


def begin(
    recipe: Recipe, model: Module | None, data: Any, own: OwnCode, device: torch.device
) -> Setup:
    """The recipe as it will run, the network before training, and its samples.

    Without a `model` or `data`, the recipe names them.
    """
    recipe = checked(recipe)
    own.check_model(model)
    if model is not None:
        recipe = without(recipe, "options", "weights", as_="the model is already made")
    elif recipe.model not in NETWORKS:
        recipe = without(recipe, "weights", as_="your own class draws its own")
    if recipe.init:
        recipe = without(recipe, "weights", as_="the weights come from another run")
    with torch.random.fork_rng(devices=[]):
        way = _on_lines if recipe.loss == "string" else _on_pictures
        recipe, network, found = way(recipe, model, recipe.data if data is None else data, own)
    try_forward(network)
    if own.loss is not None and network.smallest_wins and not isinstance(network, Swept):
        try_loss_on_distances(network, own.loss)
    name = recipe.model if model is None else name_of(network)
    return recipe.adjusted(model=name, data=found.provenance["source"]), network, found


def to_device(network: Network, own: OwnCode, device: torch.device) -> None:
    network.to(device)


def reopen(
    network: Network, recipe: Recipe, data: Any, fingerprint: int | None, folder: Path
) -> RunData:
    """The samples of the run in `folder`, from `data` or from where they were.

    Without a `fingerprint`, they are the run's own if it has trained on every one of them.
    """
    data, found, own = recipe.data if data is None else data, None, network.provenance
    assert own is not None
    makes_up = bool(recipe.non_characters)
    if isinstance(network, Swept):
        lines = open_lines(data, recipe.label_column, recipe.compose)
        source, makes_up = lines.dataset.source, not isinstance(lines, Labelled)
        if set(lines.classes) <= set(network.classes):
            found = samples.of_lines(lines, recipe, network)
    else:
        dataset = with_classes(read_dataset(data, recipe.label_column), network.classes)
        source, as_read = dataset.source, split(dataset, recipe.limit, recipe.validation)
        if "split" in own and all((rows < len(dataset.train)).all() for rows in own["split"]):
            train, validation = (dataset.train[rows] for rows in own["split"])
            as_read = Splits(train, validation, dataset.test)
        splits = Splits(*(prepared(part, network)[0] for part in as_read))
        keep_repeats = own.get("counts_repeats", False)
        found = samples.of_pictures(dataset, splits, recipe, network, keep_repeats)
    if found and fingerprint is None:
        if len(found.learnt):
            is_own = not len(unseen(found.learnt, own["seen"]))
        else:  # all of them are made up
            is_own = source == own["source"]
        if makes_up:
            found.notes.append("The made-up samples may not be those that the run began with")
        if is_own:
            fingerprint = found.fingerprint
    if found and found.fingerprint == fingerprint:
        return replace(found, provenance=own | found.provenance)
    cause = f"{source} is not the data that {folder} was trained on"
    remedy = f"give those as {setting('data')}, or start a new run with {setting('init', folder)}"
    raise LenetError(f"{cause}; {remedy}")


def _on_pictures(recipe: Recipe, model: Module | None, data: Any, own: OwnCode) -> Setup:
    network = _seeded(recipe, model, DIGITS)  # first, so that a mistake in it shows at once
    dataset = read_dataset(data, recipe.label_column)
    if not isinstance(network, Wrapper) and dataset.classes != DIGITS:
        network = _seeded(recipe, model, dataset.classes)
    if dataset.validation is not None:
        recipe = without(recipe, "validation", as_=OWN_SPLIT)
    start = starting_point(recipe, swept=False, data=dataset)
    earlier = _earlier(network, start)
    dataset, splits, notes = fit_to_data(
        network,
        dataset,
        earlier,
        pictures=recipe.pictures,
        limit=recipe.limit,
        validation=recipe.validation,
    )
    recipe = resolved(recipe, network, own)
    initialise(network, recipe, start)
    network.provenance = earlier.provenance if earlier else None
    found = samples.of_pictures(dataset, splits, recipe, network)
    found.notes[3:3] = notes
    found.notes.extend(self_organise(network, found.splits.train, recipe.seed))
    if share := recipe.distortion and recipe.distortion.mirror:
        remedy = f"if left and right matter, give {setting('distortion.mirror', 0)}"
        found.notes.append(f"{share:.0%} of the training pictures are mirrored; {remedy}")
    return recipe, network, found


def _on_lines(recipe: Recipe, model: Module | None, data: Any, own: OwnCode) -> Setup:
    earlier = starting_point(recipe, swept=True)
    lines = open_lines(data, recipe.label_column, recipe.compose)
    source = lines.dataset.source
    # What an earlier run has learnt stays, even if these data never show it.
    known = earlier["classes"] if earlier else []
    network = _seeded(recipe, model, tuple(dict.fromkeys([*known, *lines.classes])))
    if (
        earlier
        and model is None
        and earlier["layers"]["type"] == recipe.model
        and not earlier["needs"]
    ):
        # The weights bring their own layers. Only the output depends on this run's classes.
        layers = dict(build(earlier["layers"]).named_children())
        network._modules = layers | {"output": network.get_submodule("output")}
    if unknown := [name for name in lines.classes if name not in network.classes]:
        raise LenetError(
            f"this {name_of(network)} has no class for {unknown[0]!r} of {source}; "
            "make it with all of the data's characters as its classes"
        )
    if source == SYNTHETIC:
        recipe = without(recipe, "label_column", "compose", as_="synthetic lines come from no file")
    recipe = tuned(recipe, lines)
    if lines.dataset.validation is not None:
        recipe = without(recipe, "validation", as_=OWN_SPLIT)
    recipe = resolved(recipe, network, own)
    initialise(network, recipe, earlier)
    return recipe, network, samples.of_lines(lines, recipe, network)


def _earlier(network: Network, start: dict[str, Any] | None) -> Network | None:
    """The record of the weights that the run starts from, unless they are fresh."""
    if not (start or network.provenance):
        return None
    earlier = Wrapper(Module())
    take_record(earlier, start or record_of(network))
    for some in (network, earlier):  # the new run chooses its own preprocessing
        some.retina = replace(some.retina, faintest_ink=None, unknown=None)
    return earlier


def _seeded(recipe: Recipe, model: Module | None, classes: tuple[str, ...]) -> Network:
    torch.default_generator.manual_seed(recipe.seed)
    network = wrapped(construct(recipe.model, classes, recipe.options) if model is None else model)
    if isinstance(network, Swept) and recipe.loss != "string":
        raise LenetError(
            f"{name_of(network)} reads whole lines, which the loss {recipe.loss} cannot train; "
            f"give {setting('recipe', 'lines')}, and leave the loss out"
        )
    if recipe.loss == "string" and not isinstance(network, Swept):
        raise LenetError(
            f"the loss string needs a network that is swept along a line, and {name_of(network)} "
            "is none; subclass lenet.models.Swept, or choose another recipe"
        )
    return network
