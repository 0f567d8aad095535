"""Setting up a run on lines of writing, and finding the lines that a swept network is tested on."""

import math
from dataclasses import replace
from functools import partial
from typing import Any

from torch import Tensor

from lenet.data.distortion import Distortion
from lenet.data.splits import Splits, fingerprint, known_by
from lenet.errors import LenetError, printable
from lenet.models import Swept, checkpoint
from lenet.models.blueprint import build
from lenet.models.provenance import Provenance
from lenet.models.wrapper import name_of
from lenet.reading.line_sets import SYNTHETIC, Labelled, LineSet, open_lines
from lenet.reading.strips import Lines
from lenet.training.evaluation import EvaluationSet, names_own_source, new_to, scoring_all
from lenet.training.initialisation import starting_point, take_weights
from lenet.training.own import OwnCode
from lenet.training.recipe import Recipe
from lenet.training.recipes import RECIPES
from lenet.training.settings import merged, unused
from lenet.training.setup import RunData, Setup, seen_after, seen_by, without_repeats
from lenet.wording import setting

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


def set_up(network: Swept, make: Any, recipe: Recipe, data: Any, own: OwnCode) -> Setup:
    """`make` gives the network for the characters of the data."""
    if recipe.loss != "string":
        raise LenetError(
            f"{name_of(network)} reads whole lines, which the loss {recipe.loss} cannot train; "
            f"give {setting('recipe', 'lines')}, and leave the loss out"
        )
    start = starting_point(recipe.init, checkpoint.BUNDLED_LINES) if recipe.init else None
    lines = open_lines(data, recipe.label_column, recipe.compose)

    # What an earlier run has learnt stays, even if these data never show it.
    known = start["classes"] if start else []
    network = make(tuple(dict.fromkeys([*known, *lines.classes])))
    if (
        start
        and own.model is None
        and start["layers"]["type"] == recipe.model
        and not start["needs"]
    ):
        # The weights bring their own layers. Only the output depends on this run's classes.
        layers = dict(build(start["layers"]).to(network.example(0).device).named_children())
        network._modules = layers | {"output": network.get_submodule("output")}
    if unknown := [name for name in lines.classes if name not in network.classes]:
        raise LenetError(
            f"this {name_of(network)} has no class for {unknown[0]!r} of {lines.dataset.source}; "
            "make it with all of the data's characters as its classes"
        )

    fixed = unused("this network trains on lines", "pictures")
    if lines.dataset.source == SYNTHETIC:
        fixed |= unused("synthetic lines come from no file", "label_column", "compose")
    recipe = merged(recipe, network, lines.dataset, own, suited_to_lines(recipe, lines), fixed)
    if recipe.distortion and recipe.distortion.mirror:
        raise LenetError("a mirrored line spells another text; leave distortion.mirror at 0")
    if start:
        rows = [*network.classes, None], [*known, None]  # the last is the blank's
        take_weights(network, start, partial(_keep_rows, now=rows[0], before=rows[1]))
    return recipe, network, _samples(network, recipe, lines)


def samples_again(network: Swept, recipe: Recipe, data: Any) -> tuple[str, RunData | None]:
    lines = open_lines(data, recipe.label_column, recipe.compose)
    fits = set(lines.classes) <= set(network.classes)
    return lines.dataset.source, _samples(network, recipe, lines) if fits else None


def samples_to_test(
    network: Swept, data: Any, label_column: str | None, _classes: None
) -> EvaluationSet:
    is_own = names_own_source(network, data)
    compose = network.provenance.get("compose") if network.provenance and is_own else None
    lines, seen = open_lines(data, label_column, compose), seen_by(network)
    whole = lines.dataset.held_out and not is_own
    test = lines.to_test(seen, whole, network.classes)
    notes = [_origin(lines), *lines.dataset.notes, *_unreadable(test, network)]
    if whole:
        notes.append(scoring_all(lines.dataset))
    return new_to(seen, test, lines.dataset.source, notes)


def suited_to_lines(recipe: Recipe, lines: LineSet) -> dict[str, Any]:
    """For the lines at hand, if the recipe was made for synthetic ones."""
    if lines.dataset.source == SYNTHETIC or RECIPES.get(recipe.preset, recipe).data != SYNTHETIC:
        return {}
    suited = dict(TUNING, lr=TUNING_RATE) if recipe.init else dict(TUNING)
    # Preparing a line takes about as long as learning from it, so each serves two epochs or more.
    suited["lines"] = recipe.limit or math.ceil(COLUMNS / lines.width / 2)
    most = recipe.lines if "lines" in recipe.chosen else suited["lines"]

    offered = most if lines.available(0) == math.inf else lines.available(0)
    suited["validation"] = min(VALIDATION_SHARE, VALIDATION_LINES / max(1, offered))
    share = recipe.validation if "validation" in recipe.chosen else suited["validation"]

    count = max(1, min(most, recipe.limit or math.inf, lines.available(share)))
    longer = 1 if recipe.init else FROM_SCRATCH
    epochs = round(longer * COLUMNS / lines.width / count)
    return suited | {"epochs": min(max(1, epochs), longer * MOST_EPOCHS)}


def _keep_rows(
    ours: dict[str, Tensor], theirs: dict[str, Tensor], now: list[Any], before: list[Any]
) -> None:
    """Copies the row of each output that both have, by its name."""
    shared = [name for name in now if name in before]
    to, source = ([names.index(name) for name in shared] for names in (now, before))
    for name, tensor in ours.items():
        earlier = theirs.get(name, tensor)
        if not isinstance(tensor, Tensor):  # a layer's extra state
            continue
        if earlier.shape == (len(before), *tensor.shape[1:]) and len(tensor) == len(now):
            tensor[to] = earlier[source].to(tensor)
        elif earlier.shape == tensor.shape:
            tensor.copy_(earlier)


def _samples(network: Swept, recipe: Recipe, lines: LineSet) -> RunData:
    count, dataset = min(recipe.lines, recipe.limit or recipe.lines), lines.dataset
    offered, validation = lines.to_learn(count, recipe.validation, network.classes)
    train, notes = offered[offered.fit(network.stride)], list(dataset.notes)
    if not len(train):
        raise LenetError(
            f"every text in {dataset.source} is too long for its picture; label each picture with "
            f"the one line that it shows, or name the right {setting('label_column')}"
        )
    if len(train) < len(offered):
        first = offered[~offered.fit(network.stride)][:1].texts()[0]
        notes.append(
            f"Left out: {len(offered) - len(train):,} training lines whose text is too long for "
            f"their width, such as {''.join(network.classes[c] for c in first)[:40]!r}"
        )
    if len(offered) < (available := lines.available(recipe.validation)) < math.inf:
        everything = setting("limit" if count == recipe.limit else "lines", available)
        notes.append(f"Taking {count:,} of the {available:,} training lines; for all, {everything}")
    seen = seen_after(network, learnt := lines.learnt(train), dataset)
    test = lines.to_test(seen, False, network.classes)
    provenance = Provenance(
        source=dataset.source,
        label_column=recipe.label_column,
        compose=recipe.compose,
        seen=seen,
        test=int(known_by(test, dataset).sum()) if isinstance(lines, Labelled) else None,
    )
    splits, repeats, said = without_repeats(Splits(train, validation, test), seen)
    names = " ".join(network.classes[:70]) + (" ..." if len(network.classes) > 70 else "")
    held_out = " (held out, as there is no test split)" if dataset.held_out else ""
    notes = [
        _origin(lines),
        f"{len(network.classes):,} classes: {printable(names)}",
        f"Lines: {len(train):,} to train on, {len(validation):,} to validate, "
        f"{len(test):,} to test{held_out}",
        *notes,
        *_unreadable(test, network),
        *said,
    ]

    def mixed(own: Lines) -> Lines:
        return lines.with_non_characters(own, recipe.non_characters, network.classes)

    def draw(seed: int) -> Lines:
        assert isinstance(lines, Labelled)
        return mixed(lines.redrawn(train, seed, network.classes))

    splits = replace(splits, train=mixed(train))
    if added := len(splits.train) - len(train):
        notes.append(f"Added for training: {added:,} synthetic lines with letters, to reject those")
    redraw = draw if isinstance(lines, Labelled) and dataset.redraw else None
    mark = fingerprint(known_by(learnt, dataset), learnt.labels)
    return RunData(splits, provenance, notes, repeats, learnt, mark, redraw)


def _origin(lines: LineSet) -> str:
    return f"Data: {printable(lines.dataset.source)}, {lines.about}"


def _unreadable(test: Lines, network: Swept) -> list[str]:
    """The test lines that no weights could read. They stay, and count as wrong."""
    kinds = {
        "have a character that the network has no class for": (
            test.labels == len(network.classes)
        ).any(1),
        "are too narrow for their text": ~test.fit(network.stride),
    }
    return [
        f"Counted as wrong: {int(which.sum()):,} test lines that {why}"
        for why, which in kinds.items()
        if which.any()
    ]
