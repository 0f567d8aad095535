"""The checkpoint file: tensors and plain values only, so that opening one runs no code.

format      the version of this layout
model       name, classes, options, extent, thresholds and weights: all that `load` needs
training    the recipe, the optimiser and the history: all that `--resume` needs
"""

import io
import os
import zipfile
from pathlib import Path
from typing import Any

import torch

from lenet.errors import LenetError
from lenet.models import NETWORKS, Network
from lenet.training.folder import write_atomically

FORMAT = 1
NAME = "checkpoint.pt"
BUNDLED = Path(__file__).parents[1] / "weights"

Run = str | os.PathLike[str] | None  # a run's folder or its checkpoint; None is the bundled one


def load(run: Run = None) -> Network:
    """The trained model of a run, on the CPU. With no argument, the bundled LeNet-5."""
    return read(run)[0]


def save(folder: Path, model: Network, training: dict[str, Any]) -> None:
    description = {
        "name": type(model).__name__,
        "classes": list(model.classes),
        "options": model.options,
        "extent": model.extent,
        "thresholds": model.thresholds,
        "weights": {name: t.to("cpu", copy=True) for name, t in model.state_dict().items()},
    }
    content = io.BytesIO()
    torch.save({"format": FORMAT, "model": description, "training": training}, content)
    write_atomically(folder / NAME, content.getvalue())


def read(run: Run) -> tuple[Network, dict[str, Any]]:
    """The model, and the state of its training."""
    path = BUNDLED if run is None else Path(run)
    path = path / NAME if path.is_dir() else path
    if not path.is_file():
        raise LenetError(f"there is no checkpoint at {path}; give a folder that lenet train wrote")
    content = io.BytesIO(path.read_bytes())
    try:
        # torch.load does not look at the archive's checksums, and would accept flipped bits.
        if damaged := zipfile.ZipFile(content).testzip():
            raise zipfile.BadZipFile(damaged)
        content.seek(0)
        saved = torch.load(content, map_location="cpu", weights_only=True)
        if saved["format"] > FORMAT:
            raise LenetError(f"{path} has the newer format {saved['format']}; upgrade lenet")
        return _build(saved["model"]), dict(saved["training"])
    except LenetError:
        raise
    except Exception as error:  # damage can surface as almost anything
        message = f"{path} is damaged or is not a lenet checkpoint; restore a copy or train again"
        raise LenetError(message) from error


def _build(description: dict[str, Any]) -> Network:
    with torch.random.fork_rng(devices=[]):  # loading must not move the caller's random numbers
        model = NETWORKS[description["name"]](description["classes"], **description["options"])
    model.load_state_dict(description["weights"])
    model.extent, model.thresholds = description["extent"], description["thresholds"]
    return model.eval()
