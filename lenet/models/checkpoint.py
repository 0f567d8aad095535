"""The checkpoint file: tensors and plain values only, so that opening one runs no code.

format      the version of this layout
model       the layers, the weights and the Network's record: all that `load` needs
training    the recipe, the optimiser and the history: all that resuming needs
"""

import io
import os
import sys
import zipfile
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import Module

from lenet.errors import LenetError, one_line, printable
from lenet.files import write_atomically
from lenet.models.blueprint import (
    OWN,
    NeedsCode,
    blueprint_of,
    build,
    construct,
    difference,
    without_numpy,
)
from lenet.models.network import Network
from lenet.models.objective import Objective
from lenet.models.provenance import Provenance
from lenet.models.wrapper import name_of, record_of, take_record, trained, unwrapped, wrapped
from lenet.modules import restoring
from lenet.wording import ON_COMMAND_LINE

FORMAT = 3
NAME = "checkpoint.pt"
BUNDLED = Path(__file__).parents[1] / "weights"
BUNDLED_LINES = BUNDLED / "lines"
UPGRADE = "lenet.old_formats:upgrade"  # loaded by name, since it needs data/ and most files do not
PLAIN = (type(None), bool, int, float, complex, str, bytes, torch.dtype, torch.device)

RunPath = str | os.PathLike[str] | None  # a run's folder or its checkpoint; None is the bundled one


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
    return rebuild(path, saved, model), saved["training"]


def save(folder: Path, model: Module, training: dict[str, Any]) -> None:
    network = trained(model)
    model = unwrapped(network)
    description = {
        **without_numpy(record_of(network)),
        "layers": blueprint_of(model),
        "weights": storable(dict(model.state_dict()), f"the state of {name_of(model)}"),
        "frozen": [name for name, p in model.named_parameters() if not p.requires_grad],
        "outputs": _outputs(network),
    }
    description["needs"] = _beyond_the_blueprint(description, network)
    content = io.BytesIO()
    torch.save({"format": FORMAT, "model": description, "training": training}, content)
    write_atomically(folder / NAME, content.getvalue())


def rebuild(path: Path, saved: dict[str, Any], model: Module | str | None = None) -> Network:
    """The network that the file at `path` describes, in the user's `model` if one is given."""
    description, training = saved["model"], saved["training"]
    with torch.random.fork_rng(devices=[]):  # loading must not move the caller's random numbers
        if isinstance(model, str):
            options = training.get("recipe", {}).get("options", {})
            model = construct(model, description["classes"], options)
        if model is not None:
            network = _fill_supplied(model, description, path)
        elif needs := description["needs"]:
            how = "--model FILE.py:Class" if ON_COMMAND_LINE.get() else "model=, a fresh instance"
            raise LenetError(f"{path} needs your code for {printable(needs)}; supply it as {how}")
        else:
            with reporting_damage(path):
                network = _fill(build(description["layers"]), description)
    ours = training and not training["recipe"]["loss"].startswith(OWN)
    network.objective = Objective.of(training["recipe"]) if ours else None
    return network


def unpack(
    run: RunPath,
    model: Module | str | None = None,
    data: Any = None,
    label_column: str | None = None,
    download: bool = False,
) -> tuple[Path, dict[str, Any]]:
    """The file, and what it holds in today's form. Every way of opening a run comes through here.

    An older checkpoint is completed from the data that it was trained on. `data` and `label_column`
    name a data set that may be those, in case they have moved. With `download`, a run's own data
    set is fetched if it has a name such as "usps". `model` is not changed.
    """
    path = BUNDLED if run is None else Path(run).expanduser()
    path = path / NAME if path.is_dir() else path
    if not path.is_file():
        raise LenetError(f"there is no checkpoint at {path}; give the folder of a run")
    content = io.BytesIO(path.read_bytes())
    with reporting_damage(path):
        # torch.load does not look at the archive's checksums, and would accept flipped bits.
        if damaged := zipfile.ZipFile(content).testzip():
            raise zipfile.BadZipFile(damaged)
        content.seek(0)
        saved = torch.load(content, map_location="cpu", weights_only=True)
        is_newer = saved["format"] > FORMAT
    if is_newer:
        raise LenetError(f"{path} has the newer format {saved['format']}; upgrade lenet")
    if not _is_current(saved):
        resolve_name(UPGRADE)(path, saved, model, data, label_column, download)
    return path, saved


def _is_current(saved: dict[str, Any]) -> bool:
    """Whether it has today's format, and uses no field that today's provenance lacks."""
    if saved["format"] < FORMAT:
        return False
    provenance = saved["model"]["provenance"] or {}
    return not any(provenance[key] for key in provenance.keys() - Provenance.__annotations__)


def storable(value: Any, what: str) -> Any:
    """A copy on the CPU that a checkpoint can hold and open again. `what` names it in a refusal."""
    if isinstance(value, Tensor):
        return value.detach().to("cpu", copy=True)
    if isinstance(value, dict):
        copy = {storable(key, what): storable(entry, what) for key, entry in value.items()}
        return Counter(copy) if isinstance(value, Counter) else copy
    if type(value) in (list, tuple, set, torch.Size):
        return type(value)([storable(entry, what) for entry in value])
    if type(value := value.item() if isinstance(value, np.generic) else value) in PLAIN:
        return value
    raise LenetError(
        f"{what} has a {type(value).__name__}, which a checkpoint cannot hold; "
        "keep only tensors, numbers and text there, in lists and dicts"
    )


@contextmanager
def reporting_damage(path: Path) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # damage can surface as almost anything
        cause = f"{path} is damaged or is not a lenet checkpoint"
        raise LenetError(f"{cause}; restore a copy or train again") from error


def _fill(model: Module, description: dict[str, Any]) -> Network:
    network, weights = wrapped(model), description["weights"]
    if any(
        getattr(weights.get(n), "dtype", None) == torch.float64 for n, _ in model.named_parameters()
    ):
        model.double()
    model.load_state_dict(weights)
    for name, parameter in model.named_parameters():
        parameter.requires_grad_(name not in description["frozen"])
    take_record(network, description)
    network.options |= {  # such as how many of boosting's nets are trained
        name: value
        for name, value in description["layers"]["arguments"].items()
        if name in network.options
    }
    return network.eval()


def _fill_supplied(model: Module, description: dict[str, Any], path: Path) -> Network:
    """The user's instance must be the network that was saved, in its layers and its answers.

    That is tried on copies of its tensors, so one that is refused stays as it was.
    """
    with restoring(wrapped(model), torch.device("cpu")):
        try:
            # First, since lazy layers take their sizes and their classes from a pass.
            alike = _answers_alike(_fill(model, description), description["outputs"])
            problem = difference(description["layers"], blueprint_of(model))
            if not (problem or alike):
                problem = "it gives other outputs with the same weights"
        except (RuntimeError, ValueError, TypeError) as error:
            problem = difference(description["layers"], blueprint_of(model)) or one_line(error)
    if problem:
        raise LenetError(
            f"this {name_of(model)} is not the network in {path}: {problem}; "
            "build it as it was trained"
        )
    return _fill(model, description)


def _beyond_the_blueprint(description: dict[str, Any], network: Network) -> str:
    """What plain data cannot bring back, if anything, found by rebuilding the network."""
    try:
        with torch.random.fork_rng(devices=[]):
            copy = _fill(build(description["layers"]), description)
        counts = [len(list(some.parameters())) for some in (copy, network)]
        if counts[0] == counts[1] and _answers_alike(copy, description["outputs"]):
            return ""
    except NeedsCode as missing:
        return str(missing)
    except (RuntimeError, TypeError, ValueError):
        pass
    return "a hook, a replaced forward, tied weights or the like"


@torch.no_grad()
def _outputs(network: Network) -> Tensor | None:
    """As penalties, so that two networks also differ if only their winners do.

    They are computed on the CPU, since a GPU's TF32 rounds too coarsely to tell networks apart.
    """
    if (device := network.example(0).device).type == "cpu":
        return network.penalties(network.trial())
    with restoring(network, device), suppress(RuntimeError):  # a forward may name its device
        return network.cpu().penalties(network.trial())
    return None


def _answers_alike(network: Network, outputs: Tensor | None) -> bool:
    """Up to the rounding of another machine."""
    if outputs is None or (found := _outputs(network)) is None:
        return True
    spread = float((outputs - outputs.mean()).nan_to_num().abs().max())
    return torch.allclose(found, outputs, 1e-3, 3e-3 * spread, equal_nan=True)
