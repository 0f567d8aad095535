"""Bringing a network and a data set together: which pictures it gets, and what it starts from."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from torch.nn import Module

from lenet.data.dataset import Dataset, ink_extent
from lenet.data.line_sets import SYNTHETIC
from lenet.data.line_sources import open_lines
from lenet.data.matching import renumbered
from lenet.data.sources import open_dataset
from lenet.errors import LenetError, one_line
from lenet.models import DIGITS, NETWORKS, Network, Retina, Swept
from lenet.models.construction import construct
from lenet.models.wrapper import Wrapper, name_of, wrapped
from lenet.training import samples
from lenet.training.initialisation import initialise, self_organise, starting_point
from lenet.training.own import OwnCode
from lenet.training.recipe import Recipe
from lenet.training.rehearsal import try_forward, try_loss_on_distances
from lenet.training.resolve import resolved, tuned, without
from lenet.training.samples import RunData
from lenet.training.settings import checked
from lenet.wording import setting

USUAL_SIDES = (28, 32)  # tried when a Module cannot take the data's own size
OWN_SPLIT = "the data have a validation split of their own"
WRAP = "write a function that builds it inside a Module that supplies the rest, and give that"

Setup = tuple[Recipe, Network, RunData]


def begin(recipe: Recipe, model: Module | None, data: Any, own: OwnCode) -> Setup:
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


def reopen(network: Network, recipe: Recipe, data: Any, fingerprint: int, folder: Path) -> RunData:
    """The samples of the run in `folder`, from `data` or from where they were."""
    data, found = recipe.data if data is None else data, None
    if isinstance(network, Swept):
        with open_lines(data, recipe.label_column, recipe.compose) as lines:
            if set(lines.classes) <= set(network.classes):
                found = samples.of_lines(lines, recipe, network)
    elif network.provenance and network.provenance["format1"]:
        found = samples.of_format_1(network, data)
    else:
        dataset = with_classes(open_for(network, data, recipe.label_column), network.classes)
        found = samples.of_pictures(dataset, recipe, network)
    if found is None or found.fingerprint != fingerprint:
        raise LenetError(
            f"{found.provenance['source'] if found else data} is not the data that {folder} was "
            f"trained on; give that as {setting('data')}, or start a new run with "
            f"{setting('init', folder)}"
        )
    return found


def _on_pictures(recipe: Recipe, model: Module | None, data: Any, own: OwnCode) -> Setup:
    # How pictures are read depends on the network, and the network's size on the classes.
    network = seeded(recipe, model, DIGITS)
    with torch.random.fork_rng(devices=[]):
        dataset = open_for(network, data, recipe.label_column)
    if not isinstance(network, Wrapper) and dataset.classes != DIGITS:
        network = seeded(recipe, model, dataset.classes)
    dataset = adapt(network, dataset)
    if dataset.validation is not None:
        recipe = without(recipe, "validation", as_=OWN_SPLIT)
    network.extent = ink_extent(dataset.train.pictures) if dataset.characters else None
    recipe = resolved(recipe, network, own)
    initialise(network, recipe)
    found = samples.of_pictures(dataset, recipe, network)
    found.notes.extend(self_organise(network, found.splits.train, recipe.seed))
    if share := recipe.distortion and recipe.distortion.mirror:
        remedy = f"if left and right matter, give {setting('distortion.mirror', 0)}"
        found.notes.append(f"{share:.0%} of the training pictures are mirrored; {remedy}")
    return recipe, network, found


def _on_lines(recipe: Recipe, model: Module | None, data: Any, own: OwnCode) -> Setup:
    known = starting_point(recipe, swept=True)["classes"] if recipe.init else []
    with open_lines(data, recipe.label_column, recipe.compose) as lines:
        # What an earlier run has learnt stays, even if these data never show it.
        network = seeded(recipe, model, tuple(dict.fromkeys([*known, *lines.classes])))
        if unknown := [name for name in lines.classes if name not in network.classes]:
            raise LenetError(
                f"this {name_of(network)} has no class for {unknown[0]!r} of {lines.source}; "
                "make it with all of the data's characters as its classes"
            )
        if lines.source == SYNTHETIC:
            made_up = "synthetic lines come from no file"
            recipe = without(recipe, "label_column", "compose", as_=made_up)
        recipe = tuned(recipe, lines)
        if lines.own_validation:
            recipe = without(recipe, "validation", as_=OWN_SPLIT)
        recipe = resolved(recipe, network, own)
        initialise(network, recipe)
        return recipe, network, samples.of_lines(lines, recipe, network)


def open_for(network: Network, data: Any, label_column: str | None) -> Dataset:
    """The data, with picture files read in the way that this network needs."""
    if isinstance(data, Dataset):
        return data
    if network.provenance and network.extent:  # it has learnt characters, whatever its layers
        return open_dataset(data, label_column=label_column)
    kernels = (
        p for p in network.parameters() if not torch.nn.parameter.is_lazy(p) and p.dim() == 4
    )
    in_colour = next((kernel.shape[1] == 3 for kernel in kernels), False)
    return open_dataset(
        data,
        label_column=label_column,
        find_ink=False if in_colour or network.extent is None else None,
        keep_size=isinstance(network, Wrapper),
    )


def adapt(network: Network, dataset: Dataset) -> Dataset:
    """Gives the network a retina that it can take, and the data's classes.

    Data that hold only some of the classes that it has are given its classes instead.
    """
    outputs, classes = _fit_retina(network, dataset), dataset.classes
    if len(network.classes) == outputs and set(classes) <= set(network.classes):
        return with_classes(dataset, network.classes)
    if outputs != len(classes):
        raise LenetError(
            f"{name_of(network)} has {outputs} outputs, and {dataset.source} has {len(classes)} "
            f"classes; give its last layer {len(classes)}"
        )
    network.classes = classes
    return dataset


def with_classes(dataset: Dataset, classes: tuple[str, ...]) -> Dataset:
    if dataset.classes == classes:
        return dataset
    parts = {name: vars(dataset)[name] for name in ("train", "validation", "test")}
    parts = {n: part and renumbered(part, dataset, classes) for n, part in parts.items()}
    return replace(dataset, classes=classes, **parts)


def seeded(recipe: Recipe, model: Module | None, classes: tuple[str, ...]) -> Network:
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


def _fit_retina(network: Network, dataset: Dataset) -> int:
    """Takes the first retina on which the network runs. Returns the number of outputs."""
    failures, before = [], network.retina
    for retina in list(_retinas(network, dataset)):
        network.retina = retina
        try:
            with torch.no_grad():
                y = network.trial()
        except NotImplementedError:
            raise
        except (RuntimeError, ValueError, AssertionError, IndexError) as error:
            failures.append(f"{retina.shape}: {one_line(error)}")
            continue
        except (TypeError, AttributeError) as error:  # no matter of size
            network.retina = before
            raise LenetError(
                f"{name_of(network)} fails when it is given only the pictures: {one_line(error)}; "
                f"mend its forward, or {WRAP}"
            ) from error
        if isinstance(y, torch.Tensor) and y.dim() == 2 and len(y) == 2:
            return y.shape[1]
        found = tuple(y.shape) if isinstance(y, torch.Tensor) else f"a {type(y).__name__}"
        failures.append(f"{retina.shape}: for 2 it returns {found}, not (2, classes)")
    network.retina = before
    raise LenetError(
        f"{name_of(network)} cannot take pictures of {failures[0]}; mend its sizes, or give it the "
        "attribute retina = lenet.models.Retina(plane, box) to have the pictures scaled"
    )


def _retinas(network: Network, dataset: Dataset) -> Iterator[Retina]:
    """The ways to show the data to the network, the best first."""
    channels, rows, columns = dataset.train.pictures.shape[1:]
    own = getattr(network.body, "retina", None) if isinstance(network, Wrapper) else network.retina
    retinas = []
    if isinstance(own, Retina) or network.classes:  # a trained network keeps its retina
        known = own if isinstance(own, Retina) else network.retina
        if isinstance(network, Wrapper) and dataset.levels != (0, 1):  # a torch Dataset's values
            known = replace(known, background=dataset.levels[0], ink=dataset.levels[1])
        retinas.append(known if dataset.characters else replace(known, box=known.plane))
    if not isinstance(own, Retina):
        size = rows if rows == columns else (rows, columns)
        retinas.append(Retina(size, size, *dataset.levels))
        for side in USUAL_SIDES:
            box = min(side, 28) if dataset.characters else side  # 28 is padded to 32
            retinas.append(Retina(side, box, *dataset.levels))
    for retina in retinas:
        yield replace(retina, channels=channels)
        yield replace(retina, channels=1 if channels == 3 else 3)
