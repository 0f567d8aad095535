"""Bringing a network and a data set together: which pictures it gets, and what it starts from."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from torch.nn import Module

from lenet.data.dataset import Dataset
from lenet.data.line_sets import SYNTHETIC, open_lines
from lenet.data.preprocessing import SIDE, prepared, stacked
from lenet.data.sources import read_dataset
from lenet.data.splits import Splits, split, split_as_format_1, with_classes
from lenet.errors import LenetError, one_line
from lenet.models import DIGITS, NETWORKS, Network, Retina, Swept, checkpoint
from lenet.models.construction import construct
from lenet.models.provenance import Provenance
from lenet.models.wrapper import Wrapper, name_of, wrapped
from lenet.training import samples
from lenet.training.earlier import complete, earlier_fingerprint
from lenet.training.initialisation import initialise, self_organise, starting_point
from lenet.training.own import OwnCode
from lenet.training.preprocessing import (
    Learnt,
    applied,
    as_in_torch,
    form_of,
    in_words,
    with_values,
)
from lenet.training.recipe import Recipe
from lenet.training.rehearsal import try_forward, try_loss_on_distances
from lenet.training.resolve import resolved, tuned, without
from lenet.training.samples import RunData
from lenet.training.settings import checked
from lenet.wording import setting

USUAL_SIDES = (28, 32)  # tried when a Module cannot take the data's own size
OWN_SPLIT = "the data have a validation split of their own"
RETINA = "give the model the attribute retina = lenet.models.Retina(plane, box) to have them scaled"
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
    data, found, own = recipe.data if data is None else data, None, network.provenance
    assert own is not None
    if isinstance(network, Swept):
        lines = open_lines(data, recipe.label_column, recipe.compose)
        source = lines.dataset.source
        if set(lines.classes) <= set(network.classes):
            found = samples.of_lines(lines, recipe, network)
    else:
        dataset = with_classes(read_dataset(data, recipe.label_column), network.classes)
        complete(network, dataset)
        source, cut = dataset.source, split_as_format_1 if own["format1"] else split
        as_read = vars(cut(dataset, recipe.limit, recipe.validation)).values()
        splits = Splits(*(prepared(part, network)[0] for part in as_read))
        found = samples.of_pictures(dataset, splits, recipe, network, bool(own["format1"]))
    cause, remedy = (
        f"{source} is not the data that {folder} was trained on",
        setting("init", folder),
    )
    if found and own.get("incomplete"):
        if earlier_fingerprint(found.splits.train, network.retina) == fingerprint:
            return found
        cause += ", or its samples can no longer be prepared as that version of lenet did it"
    elif found and found.fingerprint == fingerprint:
        return found
    raise LenetError(f"{cause}; give those as {setting('data')}, or start a new run with {remedy}")


def _on_pictures(recipe: Recipe, model: Module | None, data: Any, own: OwnCode) -> Setup:
    network = seeded(recipe, model, DIGITS)  # first, so that a mistake in it shows at once
    dataset = read_dataset(data, recipe.label_column)
    if not isinstance(network, Wrapper) and dataset.classes != DIGITS:
        network = seeded(recipe, model, dataset.classes)
    if dataset.validation is not None:
        recipe = without(recipe, "validation", as_=OWN_SPLIT)
    learnt, earlier = _learnt(network, recipe)
    dataset, form = form_of(dataset, network, learnt, recipe.pictures)
    shape = (1, SIDE, SIDE) if form.finds_ink else tuple(dataset.train.pictures.shape[1:])
    outputs = _fit_retina(network, _retinas(network, shape, form.characters))
    dataset = _with_outputs(network, dataset, outputs)
    splits = split(dataset, recipe.limit, recipe.validation)
    network.retina = with_values(network, splits.train.pictures, form, learnt)
    splits, adapted = applied(network, splits, form)
    recipe = resolved(recipe, network, own)
    initialise(network, recipe)
    network.provenance = earlier
    found = samples.of_pictures(dataset, splits, recipe, network)
    found.notes[3:3] = [in_words(network, form.reason), *adapted]
    found.notes.extend(self_organise(network, found.splits.train, recipe.seed))
    if share := recipe.distortion and recipe.distortion.mirror:
        remedy = f"if left and right matter, give {setting('distortion.mirror', 0)}"
        found.notes.append(f"{share:.0%} of the training pictures are mirrored; {remedy}")
    return recipe, network, found


def _on_lines(recipe: Recipe, model: Module | None, data: Any, own: OwnCode) -> Setup:
    known = starting_point(recipe, swept=True)["classes"] if recipe.init else []
    lines = open_lines(data, recipe.label_column, recipe.compose)
    source = lines.dataset.source
    # What an earlier run has learnt stays, even if these data never show it.
    network = seeded(recipe, model, tuple(dict.fromkeys([*known, *lines.classes])))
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
    initialise(network, recipe)
    return recipe, network, samples.of_lines(lines, recipe, network)


def _learnt(network: Network, recipe: Recipe) -> tuple[Learnt | None, Provenance | None]:
    """What the weights that the run starts from were trained on."""
    if recipe.init:
        start = starting_point(recipe, swept=False)
        if not (start["provenance"] and start["provenance"]["format1"]):
            return Learnt(Retina(**start["retina"]), bool(start["extent"])), start["provenance"]
        network = checkpoint.read(recipe.init)[0]
    if network.provenance and network.provenance["format1"]:
        complete(network)  # which finds the samples that it has seen
    learnt = Learnt(network.retina, bool(network.extent))
    return learnt if network.provenance else None, network.provenance


def _with_outputs(network: Network, dataset: Dataset, outputs: int) -> Dataset:
    """Gives the network the data's classes, or its own classes to data that have some of them."""
    if len(network.classes) != outputs or not set(dataset.classes) <= set(network.classes):
        numbers = tuple(map(str, range(outputs)))  # as in torch, label n is output n
        is_numbered = dataset.ordered and {numbers[-1]} <= set(dataset.classes) < set(numbers)
        if outputs != len(dataset.classes) and not is_numbered:
            raise LenetError(
                f"{name_of(network)} has {outputs} outputs, and {dataset.source} has "
                f"{len(dataset.classes)} classes; give its last layer {len(dataset.classes)}"
            )
        network.classes = numbers if is_numbered else dataset.classes
    return with_classes(dataset, network.classes)


def as_given(network: Network, dataset: Dataset, classes: Sequence[str] | None) -> Dataset:
    """For a network that was trained elsewhere: it gets the pictures as a plain loop gives them."""
    own = getattr(network, "body", network)
    retina = own.retina if isinstance(getattr(own, "retina", None), Retina) else None
    if (
        len({shape for samples in dataset.splits() for shape in samples.shapes()}) > 1
        and not retina
    ):
        raise LenetError(f"the pictures of {dataset.source} differ in size or colour; {RETINA}")
    dataset = stacked(dataset, math.inf).map(lambda samples: replace(samples, files=None))
    pictures = dataset.train.pictures
    channels, rows, columns = pictures.shape[1:]
    retinas = [Retina((rows, columns), (rows, columns), 0, 1, channels)]
    if retina:  # one of ours takes floats that have the size of its input as they are
        is_input = pictures.is_floating_point() and pictures.shape[1:] == retina.shape
        retinas = retinas if is_input and own is network else [retina]
    outputs, fitting = _fit_retina(network, retinas), network.retina
    fitting = as_in_torch(fitting, pictures, fitting.value(0), fitting.value(255))
    network.retina, network.extent = replace(fitting, size=(channels, rows, columns)), None
    network.classes = _order(network, dataset, outputs, classes)
    return dataset


def _order(
    network: Network, dataset: Dataset, outputs: int, given: Sequence[str] | None
) -> tuple[str, ...]:
    """The class of each output."""
    numbers = tuple(map(str, range(outputs)))
    if given is None and network.classes:
        return network.classes
    classes = numbers if set(dataset.classes) < set(numbers) else dataset.classes
    classes = classes if given is None else tuple(map(str, given))
    if len(set(classes)) != outputs:
        raise LenetError(
            f"{name_of(network)} has {outputs} outputs, for {len(set(classes))} classes; "
            "give classes=[...], the name of each output's class"
        )
    pairs = zip(classes, sorted(classes), strict=True)
    if (
        given is None
        and not dataset.ordered
        and (odd := next((p for p in pairs if p[0] != p[1]), None))
    ):
        raise LenetError(
            f"output {classes.index(odd[0])} of {name_of(network)} could be the class {odd[0]!r}, "
            f"or {odd[1]!r} as torchvision sorts them; give their order as classes=[...], "
            "such as ImageFolder(...).classes"
        )
    return classes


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


def _fit_retina(network: Network, retinas: Iterable[Retina]) -> int:
    """Takes the first retina on which the network runs. Returns the number of outputs."""
    failures, before = [], network.retina
    for retina in list(retinas):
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
        if not isinstance(y, torch.Tensor):
            network.retina = before
            raise LenetError(
                f"{name_of(network)} returns a {type(y).__name__}; "
                f"return only the scores, or {WRAP}"
            )
        if y.dim() == 2 and len(y) == 2:
            return y.shape[1]
        failures.append(f"{retina.shape}: for 2 it returns {tuple(y.shape)}, not (2, classes)")
    network.retina = before
    raise LenetError(
        f"{name_of(network)} cannot take pictures of {failures[0]}; mend its sizes, or {RETINA}"
    )


def _retinas(network: Network, shape: tuple[int, ...], characters: bool) -> Iterator[Retina]:
    """The sizes at which to show pictures of this shape to the network, the best first."""
    (channels, rows, columns), known = shape, network.retina
    if not isinstance(network, Wrapper):
        retinas = [known if characters else replace(known, box=known.plane)]
    elif isinstance(own := getattr(network.body, "retina", None), Retina):
        retinas = [own]
    else:
        size = rows if rows == columns else (rows, columns)
        retinas = [known] * bool(network.classes)  # a trained one keeps its size
        retinas.append(Retina(size, size, 0, 1))
        for side in USUAL_SIDES:  # 28 is padded to 32
            retinas.append(Retina(side, min(side, SIDE) if characters else side, 0, 1))
    for retina in retinas:
        yield replace(retina, channels=channels)
        yield replace(retina, channels=1 if channels == 3 else 3)
