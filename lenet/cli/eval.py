"""Measure a trained network's test error."""

from __future__ import annotations

import argparse
import json
import sys
from typing import TYPE_CHECKING, Any

from lenet.cli._flags import add_data, add_device, add_run
from lenet.errors import LenetError

if TYPE_CHECKING:
    from lenet.data.dataset import Dataset, Samples


def declare(parser: argparse.ArgumentParser) -> None:
    add_run(parser)
    add_data(parser, "what the run was trained on")
    add_device(parser)
    parser.add_argument("--json", action="store_true", help="print one JSON object")


def run(arguments: argparse.Namespace) -> None:
    from lenet.data.matching import matched
    from lenet.data.sources import open_dataset
    from lenet.training import checkpoint
    from lenet.training.evaluation import error_rate
    from lenet.training.team import choose_device

    model, training = checkpoint.read(arguments.run)
    model.to(choose_device(arguments.device))
    own = training.get("recipe", {}).get("data", "mnist")
    dataset = open_dataset(own if arguments.data is None else arguments.data)
    samples, notes = _unseen(dataset, training)
    samples, changes = matched(samples, dataset, model)
    if training and not training["stopped"]:
        done, planned = len(training["history"]), training["recipe"]["epochs"] * len(model.nets())
        if done < planned:
            notes.append(f"This run is unfinished, at epoch {done} of {planned}")
    for note in notes + changes:
        print(note, file=sys.stderr)
    error = error_rate(model, samples)
    if arguments.json:
        result = {"test_error": error, "test_samples": len(samples), "data": dataset.source}
        print(json.dumps(result))
    else:
        print(f"Test error: {error:.2%} of {len(samples):,} samples of {dataset.source}")


def _unseen(dataset: Dataset, training: dict[str, Any]) -> tuple[Samples, list[str]]:
    """The samples to score, and what to say of them: all that the run has not trained on."""
    from lenet.data.dataset import joined

    if not dataset.held_out:
        return dataset.test, list(dataset.notes)
    *notes, held_out = dataset.notes
    if _trained_on(dataset, training):
        return dataset.test, [*notes, held_out]
    if training.get("recipe", {}).get("data") == dataset.source:
        raise LenetError(
            f"{dataset.source} has changed since this run trained on it, so the samples that were "
            "held out are no longer known; give --data samples that it has not seen"
        )
    everything = (
        f"{dataset.source} has no test split, and is not the run's own data: scoring all of it"
    )
    return joined(dataset.train, dataset.test), [*notes, everything]


def _trained_on(dataset: Dataset, training: dict[str, Any]) -> bool:
    """By the content, since files move."""
    from lenet.training.recipe import Recipe
    from lenet.training.splits import split

    if "fingerprint" not in training or len(dataset.classes) < 2 or not len(dataset.test):
        return False
    splits = split(dataset, Recipe.from_dict(training["recipe"]))
    return splits.fingerprint() == training["fingerprint"]
