"""Opening a run. Every way in comes through `unpack`, so all else sees checkpoints of today's form.

An older checkpoint is completed from the data that it was trained on. `data` and `label_column`
name a data set that may be those, in case they have moved. With `download`, a run's own data set
is fetched if it has a name such as "usps".
"""

import sys
from pathlib import Path
from typing import Any

from torch.nn import Module

from lenet.models import Network, checkpoint
from lenet.models.checkpoint import RunPath
from lenet.models.wrapper import unwrapped


def load(run: RunPath = None, model: Module | str | None = None, data: Any = None) -> Any:
    """The trained model of a run, in eval mode. With no argument, the bundled LeNet-5.

    A network with classes of your own needs `model`: a fresh instance to fill, or FILE.py:Class.
    A run that is too old to have recorded its preprocessing needs `data` if its own have moved.
    """
    network, _ = read(run, model, data)
    if network.retina.unknown:
        print(f"Warning: {network.retina.unknown}", file=sys.stderr)
    return unwrapped(network)


def read(
    run: RunPath,
    model: Module | str | None = None,
    data: Any = None,
    label_column: str | None = None,
    download: bool = False,
) -> tuple[Network, dict[str, Any]]:
    """The network, and the state of its training."""
    path, saved = unpack(run, model, data, label_column, download)
    return checkpoint.rebuild(path, saved, model), saved["training"]


def unpack(
    run: RunPath,
    model: Module | str | None = None,
    data: Any = None,
    label_column: str | None = None,
    download: bool = False,
) -> tuple[Path, dict[str, Any]]:
    """The file, and what it holds. `model` is not changed."""
    path, saved = checkpoint.contents(run)
    if not checkpoint.is_current(saved):
        from lenet.old_formats import upgrade  # it imports data/, which a current file can spare

        upgrade(path, saved, model, data, label_column, download)
    return path, saved
