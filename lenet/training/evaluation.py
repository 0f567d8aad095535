"""A network's error, on samples that it has not trained on."""

import os
import sys
from pathlib import Path
from typing import Any

from torch.nn import Module

from lenet.data.dataset import Samples
from lenet.data.line_sources import holds_lines
from lenet.errors import LenetError
from lenet.models import Network, checkpoint
from lenet.models.wrapper import trained, wrapped
from lenet.training.material import Scorable
from lenet.training.run import Run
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
            return error_rate(network, model_or_run.material.splits.test)
    elif isinstance(model_or_run, str | os.PathLike | None):
        network, _ = checkpoint.read(model_or_run or bundled_for(data, label_column))
    else:
        network = wrapped(model_or_run)
    test = scorable(network, data, label_column)
    for note in test.notes:
        print(note, file=sys.stderr)
    return error_rate(network, test.samples)


def bundled_for(data: Any, label_column: str | None) -> Path:
    """The bundled weights that can read these data."""
    is_lines = data is not None and holds_lines(data, label_column)
    return checkpoint.BUNDLED_LINES if is_lines else checkpoint.BUNDLED


def error_rate(model: Module, samples: Samples) -> float:
    """On all of these samples, by the plain Functions."""
    return task_of(trained(model)).score(samples).error


def scorable(network: Network, data: Any = None, label_column: str | None = None) -> Scorable:
    """The data's test split. Data that have none, unless they are the run's own, count whole."""
    own = network.provenance
    if data is None:
        data = own["source"] if own else "mnist"
        if data.startswith("<"):
            raise LenetError(f"the model was trained on {data}; give {setting('data')} to score")
    if own and isinstance(data, str | os.PathLike) and os.path.realpath(data) == own["source"]:
        label_column = label_column or own["label_column"]
    return task_of(network).scorable(data, label_column)
