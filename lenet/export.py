"""A trained network for use elsewhere. An export keeps the forward pass only."""

import io
import json
import logging
import os
import traceback
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import Module

from lenet.data.preprocessing import size_of
from lenet.data.retina import from_ink, present
from lenet.data.sources import open_dataset
from lenet.errors import LenetError
from lenet.files import write_atomically
from lenet.models import Network
from lenet.models.network import by_task, evaluating
from lenet.models.wrapper import name_of, trained
from lenet.modules import restoring
from lenet.user_code import own_line

OPSET = 18


class Interface(NamedTuple):
    """What goes into an exported network, and what comes out."""

    example: Tensor
    free_axes: dict[int, str]  # of the input, with their names
    input_shape: str
    input_in_words: str
    scores_shape: str
    scores_in_words: str


@by_task
def interface_of(network: Network) -> Interface:
    channels, rows, columns = network.retina.shape
    return Interface(
        example=network.example(),
        free_axes={0: "batch"},
        input_shape=f"(batch, {channels}, {rows}, {columns})",
        input_in_words=_picture_in_words(network),
        scores_shape=f"(batch, {len(network.classes)})",
        scores_in_words="one for each class",
    )


def exported_program(model: Module) -> torch.export.ExportedProgram:
    """`torch.export`, on the CPU and with a free batch size, and a free width for lines."""
    with restoring(network := trained(model), torch.device("cpu")):
        interface = interface_of(network.cpu().float().eval())
        free = dict.fromkeys(interface.free_axes, torch.export.Dim.DYNAMIC)
        free[0] = torch.export.Dim("batch")
        return torch.export.export(network, (interface.example,), dynamic_shapes=[free])


def export_onnx(model: Module, path: str | os.PathLike[str]) -> float:
    """Write one file, and return the largest difference of ONNX Runtime's scores from ours."""
    if not all(find_spec(name) for name in ("onnxscript", "onnxruntime")):
        raise LenetError("exporting needs the onnx extra: pip install onnxscript onnxruntime")
    path, model = Path(path), trained(model)
    _check_target(path)
    described = metadata(model)
    with _refusing(model):
        program = torch.onnx.export(
            exported_program(model),
            input_names=["input"],
            output_names=["scores"],
            dynamic_shapes=[interface_of(model).free_axes],
            opset_version=OPSET,
            verbose=False,
        )
        assert program is not None
        proto = program.model_proto
    for node in proto.graph.node:
        del node.metadata_props[:]  # stack traces, with the paths of this computer
    for key, value in described.items():
        proto.metadata_props.add(key=key, value=value)
    content = proto.SerializeToString()
    with _refusing(model):
        difference = _difference(model, content)
    write_atomically(path, content)
    return difference


def metadata(model: Network) -> dict[str, str]:
    """What a caller needs besides the graph: values in JSON, and the input and output in words."""
    winner = "smallest" if model.smallest_wins else "largest"
    interface, retina = interface_of(model), model.retina
    levels = f"map 0 to {_short(retina.value(0))} and 255 to {_short(retina.value(255))}"
    return {
        "network": name_of(model),
        "classes": json.dumps(model.classes),
        "winner": winner,
        "retina": json.dumps(_retina(model)),
        "thresholds": json.dumps(model.thresholds),
        "input": f"float32 {interface.input_shape}. {interface.input_in_words}, then {levels}.",
        "scores": f"float32 {interface.scores_shape}, {interface.scores_in_words}. "
        f"The {winner} wins.",
    }


def _retina(model: Network) -> dict[str, object]:
    """The record of the preprocessing. `background` and `ink` are what 0 and 255 become."""
    retina = model.retina
    return {
        **{"plane": retina.plane, "box": retina.box, "channels": retina.channels},
        **{"background": _short(retina.value(0)), "ink": _short(retina.value(255))},
        **{"padding": retina.padding, "size": size_of(model)[1:], "extent": model.extent},
        "find_ink": bool(model.extent) and retina.keeps == "nothing",
    }


def _short(value: float) -> float:
    return float(f"{value:.15g}")


def _picture_in_words(model: Network) -> str:
    retina = model.retina
    (channels, rows, columns), (high, wide) = retina.shape, retina.box_size
    kind, content = "an RGB" if channels == 3 else "a grey", ", with the training data's values"
    if model.extent:
        span, (paper, ink) = round(model.extent * max(high, wide)), retina.levels
        content = f", ink {ink:g} on paper {paper:g}, whose character spans about {span} pixels"
    padding = ", ".join(f"{value:g}" for value in retina.padding)
    return (
        f"Take {kind} picture of {wide}x{high}{content}. "
        f"Centre it in {columns}x{rows} pixels of {padding}"
    )


def _check_target(path: Path) -> None:
    if path.is_dir():
        raise LenetError(f"{path} is a folder; give a file's name, such as {path / 'lenet.onnx'}")
    if not path.parent.is_dir():
        raise LenetError(f"there is no folder {path.parent}; create it, or choose another")
    if path.exists() and path.suffix.lower() != ".onnx":  # a slip must not cost a checkpoint
        raise LenetError(f"{path} exists and is no .onnx file; choose another name")


@contextmanager
def _refusing(model: Network) -> Iterator[None]:
    """A failure becomes one line. The exporter's pages about torch's internals are hidden."""
    logged = logging.root.manager.disable
    logging.disable()
    try:
        with warnings.catch_warnings(action="ignore"), redirect_stderr(io.StringIO()):
            yield
    except Exception as error:  # three libraries, each with kinds of its own
        cause: BaseException = error
        while cause.__cause__:
            cause = cause.__cause__
        line = own_line(traceback.extract_tb(cause.__traceback__))
        where = f", at {line}" if line else ""
        first = f"{type(cause).__name__}: {str(cause).strip().partition(chr(10))[0][:200]}"
        raise LenetError(
            f"{name_of(model)} cannot be exported{where}: {first}; an export "
            "needs a forward of operations that ONNX has, with no branch on a tensor's values"
        ) from error
    finally:
        logging.disable(logged)


@torch.no_grad()
def _difference(model: Network, content: bytes) -> float:
    import onnxruntime

    x = present(from_ink(open_dataset("mnist").test.pictures[:100], model.retina), model.retina)
    session = onnxruntime.InferenceSession(content, providers=["CPUExecutionProvider"])
    (theirs,) = session.run(None, {"input": x.numpy()})
    with evaluating(model):
        ours = model(x.to(model.example(0))).cpu()
    return float((ours - torch.from_numpy(theirs)).abs().max())
