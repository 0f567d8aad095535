"""Bringing a swept network and a set of lines together."""

import math
import os
from collections.abc import Set
from dataclasses import replace
from typing import Any

import torch
from torch.nn import Module

from lenet.data.line_sets import SYNTHETIC, LineSet
from lenet.data.line_sources import open_lines
from lenet.data.seen import digest_of_all
from lenet.data.splits import Splits
from lenet.data.strips import HEIGHT, Lines
from lenet.errors import LenetError, printable
from lenet.models import Network, Swept
from lenet.models.provenance import Provenance
from lenet.models.wrapper import name_of
from lenet.training.initialisation import initialise, starting_point
from lenet.training.material import Material, Scorable, new_to, seen_by, without_repeats
from lenet.training.pairing import paired, refuse_ignored
from lenet.training.preparation import draws_weights, seeded
from lenet.training.recipe import Recipe
from lenet.training.tasks.tuning import tuned
from lenet.wording import setting


def begin(
    recipe: Recipe, model: Module | None, data: Any, chosen: Set[str]
) -> tuple[Recipe, Network, Material]:
    ours = draws_weights(recipe, model, chosen)
    known = starting_point(recipe)["classes"] if recipe.init else []
    with open_lines(data, recipe.label_column, recipe.compose) as lines:
        with torch.random.fork_rng(devices=[]):
            # What an earlier run has learnt stays, even if these data never show it.
            network = seeded(recipe, model, tuple(dict.fromkeys([*known, *lines.classes])))
            initialise(network, recipe, ours)
        if unknown := [name for name in lines.classes if name not in network.classes]:
            raise LenetError(
                f"this {name_of(network)} has no class for {unknown[0]!r} of {lines.source}; "
                "make it with all of the data's characters as its classes"
            )
        made_up = lines.source == SYNTHETIC and "synthetic lines come from no file"
        owned = lines.own_validation and "the data have a validation split of their own"
        refuse_ignored(chosen, label_column=made_up, compose=made_up, validation=owned)
        recipe = replace(paired(tuned(recipe, lines, chosen), network, chosen), data=lines.source)
        return recipe, network, _material(lines, recipe, network)


def reopen(network: Network, recipe: Recipe, data: Any) -> Material | None:
    with open_lines(data, recipe.label_column, recipe.compose) as lines:
        fits = set(lines.classes) <= set(network.classes)
        return _material(lines, recipe, network) if fits else None


def scorable(network: Network, data: Any, label_column: str | None) -> Scorable:
    own, seen = network.provenance, seen_by(network)
    is_own = own and isinstance(data, str | os.PathLike) and os.path.realpath(data) == own["source"]
    with open_lines(data, label_column, own.get("compose") if own and is_own else None) as lines:
        whole = lines.held_out and not is_own
        test = Lines.of(lines.to_test(seen, whole), network.classes)
    notes = [_origin(lines), *lines.notes, *_hopeless(test, network)]
    if whole:
        notes.append(
            f"{lines.source} has no test split: scoring all of it that is new to the model"
        )
    return new_to(seen, test, lines.source, notes)


def _material(lines: LineSet, recipe: Recipe, network: Network) -> Material:
    assert isinstance(network, Swept)
    count = min(recipe.lines, recipe.limit or recipe.lines)
    offered, validation = (
        Lines.of(part, network.classes) for part in lines.to_learn(count, recipe.validation)
    )
    train, notes = offered[offered.fit(network.stride)], list(lines.notes)
    if not len(train):
        raise LenetError(
            f"every text in {lines.source} is too long for its picture; label each picture with "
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
    seen = torch.cat([seen_by(network), lines.learnt(train)]).unique()
    test = Lines.of(lines.to_test(seen, whole=False), network.classes)
    provenance = Provenance(
        source=lines.source,
        label_column=recipe.label_column,
        compose=recipe.compose,
        shape=(1, HEIGHT, HEIGHT),
        seen=seen,
        test=digest_of_all(test),
        format1=None,
    )
    splits, repeats, said = without_repeats(Splits(train, validation, test), seen)
    names = " ".join([*network.classes[:70], *["..."] * (len(network.classes) > 70)])
    summary = [
        _origin(lines),
        f"{len(network.classes):,} classes: {printable(names)}",
        f"Lines: {len(train):,} to train on, {len(validation):,} to validate, {len(test):,} to test"
        + " (held out, as there is no test split)" * lines.held_out,
    ]
    return Material(
        splits, provenance, [*summary, *notes, *_hopeless(test, network), *said], repeats
    )


def _origin(lines: LineSet) -> str:
    return f"Data: {printable(lines.source)}, {lines.about}"


def _hopeless(test: Lines, network: Network) -> list[str]:
    """The test lines that no weights could read. They stay, and count as wrong."""
    assert isinstance(network, Swept)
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
