"""A network's error, on samples that it has not trained on."""

import os
import sys
from dataclasses import dataclass
from typing import Any

from torch.nn import Module

from lenet.data.dataset import Dataset, Samples, joined
from lenet.data.matching import matched
from lenet.data.seen import digest_of_all, unseen
from lenet.errors import LenetError
from lenet.models import Network, checkpoint
from lenet.models.wrapper import trained, wrapped
from lenet.scoring import penalties_of, share_wrong
from lenet.training.material import material_of_format_1, seen_by
from lenet.training.preparation import fit, open_for
from lenet.training.run import Run
from lenet.wording import setting


@dataclass(frozen=True)
class Scorable:
    """Samples that a network's error can honestly be measured on."""

    samples: Samples  # in the network's terms
    source: str
    left_out: int  # samples that the network has trained on
    notes: list[str]


def evaluate(
    model_or_run: Module | Run | checkpoint.RunPath,
    data: Any = None,
    label_column: str | None = None,
) -> float:
    """The test error, as a fraction. By default on the data that the model was trained on."""
    if isinstance(model_or_run, Run):
        network = model_or_run.network
        if data is None:  # its own may be a torch Dataset, which cannot be opened again
            return error_rate(network, model_or_run.material.splits.test)
    elif isinstance(model_or_run, str | os.PathLike | None):
        network, _ = checkpoint.read(model_or_run)
    else:
        network = wrapped(model_or_run)
    test = scorable(network, data, label_column)
    for note in test.notes:
        print(note, file=sys.stderr)
    return error_rate(network, test.samples)


def error_rate(model: Module, samples: Samples) -> float:
    """On all of these samples, by the plain Functions."""
    return share_wrong(penalties_of(trained(model), samples.pictures), samples.labels)


def scorable(network: Network, data: Any = None, label_column: str | None = None) -> Scorable:
    """The data's test split. Data that have none, unless they are the run's own, count whole."""
    own = network.provenance
    if data is None:
        data = own["source"] if own else "mnist"
        if data.startswith("<"):
            raise LenetError(f"the model was trained on {data}; give {setting('data')} to score")
    if material := material_of_format_1(network, data):
        return Scorable(material.splits.test, os.fspath(data), 0, material.summary)

    if own and isinstance(data, str | os.PathLike) and os.path.realpath(data) == own["source"]:
        label_column = label_column or own["label_column"]
    dataset = open_for(network, data, label_column)
    if not network.classes:  # a Module that was trained elsewhere
        fit(network, dataset)
    seen, notes = seen_by(network), list(dataset.notes)
    if own and not len(seen):
        _without_a_record(dataset, own["source"], notes)
    samples = dataset.test
    if dataset.held_out and own and own["test"] == digest_of_all(dataset.test):
        notes.append(
            f"{dataset.source} is the run's own data: scoring the {len(samples):,} samples that "
            f"were held out, and leaving out the other {len(dataset.train):,}"
        )
    elif dataset.held_out:
        samples = joined(dataset.train, dataset.test)
        notes.append(
            f"{dataset.source} has no test split: scoring all of it that is new to the model"
        )
    new = unseen(samples, seen)
    if not len(new):
        raise LenetError(
            f"the model was trained on all {len(samples):,} samples that {dataset.source} offers "
            f"for testing; give {setting('data')} samples that it has not seen"
        )
    if left_out := len(samples) - len(new):
        notes.append(f"Left out: {left_out:,} of {len(samples):,} samples, which it was trained on")
    new, changes = matched(new, dataset, network)
    return Scorable(new, dataset.source, left_out, notes + changes)


def _without_a_record(dataset: Dataset, trained_on: str, notes: list[str]) -> None:
    """A run of format 1 whose data are gone, or are no longer what they were."""
    if dataset.held_out and dataset.source == trained_on:
        raise LenetError(
            f"{trained_on} has changed since this run trained on it, and the run is too old to "
            f"know its samples; give {setting('data')} samples that it has not seen"
        )
    notes.append(f"Without {trained_on} as it was, samples that it trained on are not recognised")
