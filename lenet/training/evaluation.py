"""A network's error, on samples that it has not trained on."""

import copy
import os
import sys
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from torch import Tensor
from torch.nn import Module

from lenet.data.dataset import Dataset, Samples, joined
from lenet.data.fitting import fit_foreign
from lenet.data.preprocessing import prepared
from lenet.data.sources import read_dataset
from lenet.data.splits import ids_of, unseen, with_classes
from lenet.errors import LenetError
from lenet.models import Network, checkpoint
from lenet.models.network import by_task
from lenet.models.tracing import warn_of_chance
from lenet.models.wrapper import trained, wrapped
from lenet.training.run import Run
from lenet.training.setup import seen_by, unrecognised
from lenet.training.tasks import task_of
from lenet.wording import setting

HOLDS_LINES = "lenet.reading.line_sets:holds_lines"  # loaded on use


@dataclass(frozen=True)
class EvaluationSet:
    """Samples that a network's error can honestly be measured on."""

    samples: Samples  # in the network's terms
    source: str
    left_out: int  # samples that the network has trained on
    notes: list[str]


def evaluate(
    model_or_run: Module | Run | checkpoint.RunPath,
    data: Any = None,
    label_column: str | None = None,
    classes: Sequence[str] | None = None,
) -> float:
    """The test error, as a fraction. By default on the data that the model was trained on.

    `classes` names the class of each output of a Module that was trained elsewhere.
    """
    if isinstance(model_or_run, Run):
        network = model_or_run.network
    elif isinstance(model_or_run, str | os.PathLike | None):
        run = model_or_run or bundled_for(data, label_column)
        network, _ = checkpoint.read(run, None, data, label_column, download=data is None)
    else:
        network = wrapped(model_or_run)
        network = copy.copy(network) if _is_foreign(network) else network  # it is left as it is
    if classes is not None and not _is_foreign(network):
        raise LenetError("this model knows its classes; leave classes= out")
    if isinstance(model_or_run, Run) and data is None:  # a torch Dataset cannot be opened again
        return task_of(network).score(model_or_run.data.splits.test).error
    test = evaluation_set(network, data, label_column, classes)
    for note in test.notes:
        print(note, file=sys.stderr)
    warn_of_chance(network)
    return task_of(network).score(test.samples).error


def _is_foreign(network: Network) -> bool:
    """Whether it was trained elsewhere, if at all."""
    return not (network.provenance or network.thresholds or network.task_module)


def bundled_for(data: Any, label_column: str | None) -> Path:
    """The bundled weights that can read these data."""
    is_lines = data is not None and resolve_name(HOLDS_LINES)(data, label_column)
    return checkpoint.BUNDLED_LINES if is_lines else checkpoint.BUNDLED


def error_rate(model: Module, samples: Samples) -> float:
    """On all of these samples, by the plain Functions."""
    network = trained(model)
    is_prepared = samples.ids is not None and samples.files is None
    if not (is_prepared or _is_foreign(network) or network.task_module):
        samples = prepared(samples, network)[0]
    return task_of(network).score(samples).error


def evaluation_set(
    network: Network,
    data: Any = None,
    label_column: str | None = None,
    classes: Sequence[str] | None = None,
) -> EvaluationSet:
    """The data's test split. Data that have none, unless they are the run's own, count whole."""
    record = network.provenance
    if data is None:
        data = record["source"] if record else "mnist"
        if data.startswith("<"):
            raise LenetError(f"the model was trained on {data}; give {setting('data')} to score")
    if record and names_own_source(network, data):
        label_column = label_column or record["label_column"]
    return samples_to_test(network, data, label_column, classes)


def names_own_source(network: Network, data: Any) -> bool:
    if not (network.provenance and isinstance(data, str | os.PathLike)):
        return False
    return os.path.realpath(data) == network.provenance["source"]


@by_task
def samples_to_test(
    network: Network, data: Any, label_column: str | None, classes: Sequence[str] | None
) -> EvaluationSet:
    dataset = read_dataset(data, label_column)
    if _is_foreign(network):
        dataset = fit_foreign(network, dataset, classes)
    record, notes = network.provenance, [*dataset.notes, *unrecognised(network)]
    if (
        record
        and not len(record["seen"])
        and dataset.source == record["source"]
        and dataset.held_out
    ):
        raise LenetError(
            f"{dataset.source} has changed since this run trained on it, so its training "
            f"samples cannot be told; give {setting('data')} samples that it has not seen"
        )
    scored = dataset if dataset.held_out else replace(dataset, train=dataset.test, validation=None)
    scored = with_classes(scored, network.classes)
    test, changes = prepared(scored.test, network)
    marks = [int(mark.sum()) for mark in (ids_of(test), test.places) if mark is not None]
    is_own_test = record and record["test"] in marks
    if dataset.held_out and is_own_test:
        notes.append(
            f"{dataset.source} is the run's own data: scoring the {len(test):,} samples "
            f"that were held out, and leaving out the other {len(dataset.train):,}"
        )
    elif dataset.held_out:
        test, changes = prepared(joined(scored.train, scored.test), network)
        notes.append(scoring_all(dataset))
    seen = seen_by(network)
    if is_own_test and record and record.get("counts_repeats"):
        seen = seen[:0]
    return new_to(seen, test, dataset.source, notes + changes)


def scoring_all(dataset: Dataset) -> str:
    return f"{dataset.source} has no test split: scoring all of it that is new to the model"


def new_to(seen: Tensor, samples: Samples, source: str, notes: list[str]) -> EvaluationSet:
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
