"""A network's error, on samples that it has not trained on."""

import os
import sys
from dataclasses import replace
from pathlib import Path
from typing import Any

from torch.nn import Module

from lenet.data.dataset import Dataset, Samples, joined
from lenet.data.line_sources import holds_lines, open_lines
from lenet.data.matching import matched
from lenet.data.seen import digest_of_all
from lenet.data.strips import Lines
from lenet.errors import LenetError
from lenet.models import Network, Swept, checkpoint
from lenet.models.wrapper import trained, wrapped
from lenet.training.rehearsal import warn_of_chance
from lenet.training.run import Run
from lenet.training.samples import EvaluationSet, hopeless, new_to, of_format_1, origin_of, seen_by
from lenet.training.setup import adapt, open_for
from lenet.training.tasks import task_of
from lenet.wording import setting


def evaluate(
    model_or_run: Module | Run | checkpoint.RunPath,
    data: Any = None,
    label_column: str | None = None,
) -> float:
    """The test error, as a fraction. By default on the data that the model was trained on."""
    if isinstance(model_or_run, Run):
        network = model_or_run.network
        if data is None:  # its own may be a torch Dataset, which cannot be opened again
            return error_rate(network, model_or_run.data.splits.test)
    elif isinstance(model_or_run, str | os.PathLike | None):
        network, _ = checkpoint.read(model_or_run or bundled_for(data, label_column))
    else:
        network = wrapped(model_or_run)
    test = evaluation_set(network, data, label_column)
    for note in test.notes:
        print(note, file=sys.stderr)
    warn_of_chance(network)
    return error_rate(network, test.samples)


def bundled_for(data: Any, label_column: str | None) -> Path:
    """The bundled weights that can read these data."""
    is_lines = data is not None and holds_lines(data, label_column)
    return checkpoint.BUNDLED_LINES if is_lines else checkpoint.BUNDLED


def error_rate(model: Module, samples: Samples) -> float:
    """On all of these samples, by the plain Functions."""
    return task_of(trained(model)).score(samples).error


def evaluation_set(
    network: Network, data: Any = None, label_column: str | None = None
) -> EvaluationSet:
    """The data's test split. Data that have none, unless they are the run's own, count whole."""
    own = network.provenance
    if data is None:
        data = own["source"] if own else "mnist"
        if data.startswith("<"):
            raise LenetError(f"the model was trained on {data}; give {setting('data')} to score")
    if own and isinstance(data, str | os.PathLike) and os.path.realpath(data) == own["source"]:
        label_column = label_column or own["label_column"]
    return (_lines if isinstance(network, Swept) else _pictures)(network, data, label_column)


def _lines(network: Network, data: Any, label_column: str | None) -> EvaluationSet:
    own, seen = network.provenance, seen_by(network)
    is_own = own and isinstance(data, str | os.PathLike) and os.path.realpath(data) == own["source"]
    with open_lines(data, label_column, own.get("compose") if own and is_own else None) as lines:
        whole = lines.held_out and not is_own
        test = Lines.of(lines.to_test(seen, whole), network.classes)
    notes = [origin_of(lines), *lines.notes, *hopeless(test, network)]
    if whole:
        notes.append(
            f"{lines.source} has no test split: scoring all of it that is new to the model"
        )
    return new_to(seen, test, lines.source, notes)


def _pictures(network: Network, data: Any, label_column: str | None) -> EvaluationSet:
    own = network.provenance
    if found := of_format_1(network, data):
        return EvaluationSet(found.splits.test, str(data), 0, found.notes)
    dataset = open_for(network, data, label_column)
    if not network.classes:  # a Module that was trained elsewhere
        adapt(network, dataset)
    seen, notes = seen_by(network), list(dataset.notes)
    if own and not len(seen):
        _without_a_record(dataset, own["source"], notes)
    samples = dataset.test
    if dataset.held_out and own and own["test"] == digest_of_all(dataset.test):
        notes.append(
            f"{dataset.source} is the run's own data: scoring the {len(samples):,} samples "
            f"that were held out, and leaving out the other {len(dataset.train):,}"
        )
    elif dataset.held_out:
        samples = joined(dataset.train, dataset.test)
        notes.append(
            f"{dataset.source} has no test split: scoring all of it that is new to the model"
        )
    test = new_to(seen, samples, dataset.source, notes)
    samples, changes = matched(test.samples, dataset, network)
    return replace(test, samples=samples, notes=test.notes + changes)


def _without_a_record(dataset: Dataset, trained_on: str, notes: list[str]) -> None:
    """A run of format 1 whose data are gone, or are no longer what they were."""
    if dataset.held_out and dataset.source == trained_on:
        raise LenetError(
            f"{trained_on} has changed since this run trained on it, and the run is too old to "
            f"know its samples; give {setting('data')} samples that it has not seen"
        )
    notes.append(f"Without {trained_on} as it was, samples that it trained on are not recognised")
