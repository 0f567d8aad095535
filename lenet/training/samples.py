"""The samples that a run trains, validates and tests on, and what is said of them."""

import math
import os
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import torch

from lenet.data.dataset import Dataset, Samples, joined
from lenet.data.format1 import format1_splits
from lenet.data.line_sets import LineSet
from lenet.data.matching import conversions
from lenet.data.seen import digest_of_all, identities, unseen
from lenet.data.sources import NAMES
from lenet.data.splits import Splits, fingerprint, split
from lenet.data.strips import HEIGHT, Lines
from lenet.data.summary import summary
from lenet.errors import LenetError, printable
from lenet.models import Network, Swept
from lenet.models.provenance import Provenance
from lenet.training.recipe import Recipe
from lenet.wording import setting


@dataclass(frozen=True)
class RunData:
    splits: Splits  # with any non-characters, and without repeats of training samples
    provenance: Provenance
    notes: list[str]
    test_repeats: int  # test samples that the network has trained on

    @cached_property
    def fingerprint(self) -> int:
        """Changes if the training samples do."""
        train = self.splits.train
        return train.fingerprint() if isinstance(train, Lines) else fingerprint(train)


@dataclass(frozen=True)
class EvaluationSet:
    """Samples that a network's error can honestly be measured on."""

    samples: Samples  # in the network's terms
    source: str
    left_out: int  # samples that the network has trained on
    notes: list[str]


def of_pictures(dataset: Dataset, recipe: Recipe, network: Network) -> RunData:
    splits = split(dataset, recipe.limit, recipe.validation)
    earlier = seen_by(network)
    seen = torch.cat([earlier, identities(splits.train).flatten()]).unique()
    shape, test = tuple(splits.train.pictures.shape[1:]), digest_of_all(dataset.test)
    provenance = Provenance(
        source=dataset.source,
        label_column=recipe.label_column,
        shape=shape,
        seen=seen,
        test=test,
        format1=None,
    )
    lines = [*summary(dataset, splits), *conversions(dataset, network)]
    splits, repeats, said = without_repeats(splits, seen)
    lines += said
    if network.provenance and network.provenance["format1"] and not len(earlier):
        lines.append(
            f"Without {network.provenance['source']} as it was, "
            "samples that the starting weights trained on are not recognised"
        )
    train = _with_non_characters(splits.train, network.classes, vars(recipe))
    if added := len(train) - len(splits.train):
        lines.append(f"Added for training: {added:,} characters and non-characters made from them")
    return RunData(replace(splits, train=train), provenance, lines, repeats)


def of_lines(lines: LineSet, recipe: Recipe, network: Network) -> RunData:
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
        origin_of(lines),
        f"{len(network.classes):,} classes: {printable(names)}",
        f"Lines: {len(train):,} to train on, {len(validation):,} to validate, {len(test):,} to test"
        + " (held out, as there is no test split)" * lines.held_out,
    ]
    return RunData(splits, provenance, [*summary, *notes, *hopeless(test, network), *said], repeats)


def origin_of(lines: LineSet) -> str:
    return f"Data: {printable(lines.source)}, {lines.about}"


def hopeless(test: Lines, network: Network) -> list[str]:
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


def without_repeats(splits: Splits, seen: torch.Tensor) -> tuple[Splits, int, list[str]]:
    """The splits, how many test samples the network has trained on, and what to say."""
    validation, test = unseen(splits.validation, seen), unseen(splits.test, seen)
    repeats, lines = len(splits.test) - len(test), []
    if count := len(splits.validation) - len(validation):
        lines.append(f"Left out: {count:,} validation samples that repeat training samples")
    if repeats and len(test):
        lines.append(f"Left out: {repeats:,} test samples that repeat training samples")
    elif repeats:
        lines.append("Every test sample repeats a training sample, so the test error flatters")
    return Splits(splits.train, validation, test or splits.test), repeats, lines


def new_to(seen: torch.Tensor, samples: Samples, source: str, notes: list[str]) -> EvaluationSet:
    """Those of the samples that a network has not trained on."""
    if not len(new := unseen(samples, seen)):
        raise LenetError(
            f"the model was trained on all {len(samples):,} samples that {source} offers "
            f"for testing; give {setting('data')} samples that it has not seen"
        )
    if left_out := len(samples) - len(new):
        said = f"Left out: {left_out:,} of {len(samples):,} samples, which it was trained on"
        notes = [*notes, said]
    return EvaluationSet(new, source, left_out, notes)


def of_format_1(network: Network, data: Any) -> RunData | None:
    """What a run of format 1 trained on, or None if `data` does not hold it."""
    known = network.provenance
    if not (known and (settings := known["format1"]) and isinstance(data, str | os.PathLike)):
        return None
    source = str(Path(data).resolve() if Path(data).exists() and data not in NAMES else data)
    if not (found := format1_splits(source, settings["limit"], settings["validation"])):
        return None
    splits, held_out = found
    train = _with_non_characters(splits.train, network.classes, settings)
    if fingerprint(train) != settings["fingerprint"]:
        # Even if today's rules find a test split there, the run has trained on most of it.
        if held_out and source == known["source"] and not len(known["seen"]):
            raise LenetError(
                f"{source} has changed since this run trained on it, and the run is too old to "
                f"know its samples; give {setting('data')} a copy of it as it was, "
                "or score other samples"
            )
        return None
    seen = identities(splits.train).flatten().unique()
    lines = [f"Data: {source}, split as it was when this run began"]
    if repeats := len(splits.test) - len(unseen(splits.test, seen)):
        lines.append(f"{repeats:,} test samples repeat training samples, and count as they did")
    provenance = known | {"source": source, "seen": seen}
    return RunData(replace(splits, train=train), provenance, lines, 0)


def seen_by(network: Network) -> torch.Tensor:
    """The digests of the pictures that it has trained on, as far as they are known."""
    provenance = network.provenance
    if provenance and provenance["format1"] and not len(provenance["seen"]):
        source = provenance["source"]
        with suppress(LenetError):  # they are worked out from the data, but not worth a download
            at_hand = source == "mnist" or Path(source).is_absolute()
            if at_hand and (found := of_format_1(network, source)):
                provenance = found.provenance
    return provenance["seen"] if provenance else torch.empty(0, dtype=torch.int64)


def _with_non_characters(
    train: Samples, classes: tuple[str, ...], settings: dict[str, Any]
) -> Samples:
    if not (count := round(settings["non_characters"] * len(train))):
        return train
    from lenet.data.non_characters import synthesise  # SciPy is slow to import

    return joined(train, synthesise(train, classes, count, settings["seed"]))
