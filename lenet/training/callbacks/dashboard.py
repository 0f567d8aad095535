"""What a run logs to TensorBoard, and under which tags."""

import json
import math
import sys
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np
import torch
from tensorboard.compat.proto.event_pb2 import Event, SessionLog
from tensorboard.compat.proto.graph_pb2 import GraphDef
from tensorboard.plugins.hparams import summary_v2 as hparams
from tensorboard.plugins.hparams.plugin_data_pb2 import HParamsPluginData

from lenet.errors import one_line
from lenet.models import Network
from lenet.models.tracing import Call, trace
from lenet.models.wrapper import unwrapped
from lenet.modules import restoring
from lenet.training.callbacks import figures
from lenet.training.callbacks.folder import METRICS
from lenet.training.state import RunState

# TensorBoard's own switch for leaving TensorFlow out, whose import beside torch can crash.
sys.modules.setdefault("tensorboard.compat.notf", ModuleType("notf"))
from tensorboard.summary.writer.record_writer import RecordWriter  # noqa: E402
from torch.utils.tensorboard import FileWriter, SummaryWriter  # noqa: E402

SNAPSHOTS = 10  # times in a run that pictures are logged; TensorBoard shows no more than that


class Dashboard:
    def __init__(self, run: RunState) -> None:
        self.writer = Writer(Path(run), run.step)
        self.finished_before = (Path(run) / METRICS).exists()
        self.failed: set[str] = set()

    def before_training(self, run: RunState) -> None:
        if not run.history:
            self._settings(run.recipe.as_dict() | {"backend": run.backend.name})
            with self._trying("graph"):
                graph = graph_of(run.network).SerializeToString()
                self.writer.file_writer.add_event(Event(graph_def=graph))
            with self._trying("pictures"):
                self._picture("data/samples", figures.of_data(run.network, run.splits.train), 0)
            self.writer.flush()

    def on_log(self, run: RunState, name: str, value: float) -> None:
        self.writer.add_scalar(name, value, run.step)

    def after_epoch(self, run: RunState) -> None:
        row = run.history[-1]
        self.on_log(run, "error/train", row["train_error"])
        self.on_log(run, "train/samples_per_second", row["samples"] / row["seconds"])
        if "validation_error" in row:
            self.on_log(run, "error/validation", row["validation_error"])
        if run.stopped or (run.epochs - len(run.history)) % math.ceil(run.epochs / SNAPSHOTS) == 0:
            with self._trying("pictures"):
                self.snapshot(run)
        self.writer.flush()

    def snapshot(self, run: RunState) -> None:
        net = run.network.nets()[(len(run.history) - 1) // run.recipe.epochs]
        parameters = dict(unwrapped(net).named_parameters())
        for name, parameter in zip(_short(list(parameters)), parameters.values(), strict=True):
            self._histogram(f"weights/{name}", parameter, run.step)
            if parameter.grad is not None:
                self._histogram(f"gradients/{name}", parameter.grad, run.step)
        for tag, picture in figures.of_answers(run.network, run.scored).items():
            self._picture(tag, picture, run.step)

    def after_training(self, run: RunState) -> None:
        if not self.finished_before:
            self.on_log(run, "error/test", run.metrics["test_error"])

    def close(self) -> None:
        """Also after an error: the curve of a run that diverged is the one that matters."""
        self.writer.close()

    def _settings(self, settings: dict[str, Any]) -> None:
        """`add_hparams` would file them as a second run."""
        flat = {k: v if isinstance(v, int | float | str) else str(v) for k, v in settings.items()}
        summary = hparams.hparams_pb(flat)
        # Runs of one group share a row, with the mean of their errors. A run of none has its own.
        plugin = summary.value[0].metadata.plugin_data
        content = HParamsPluginData.FromString(plugin.content)
        content.session_start_info.group_name = ""
        plugin.content = content.SerializeToString()
        self.writer.file_writer.add_summary(summary)
        # An indented block, so that a path or a class name is shown as it is, not as Markdown.
        lines = (f"    {name}: {json.dumps(value)}" for name, value in settings.items())
        self.writer.add_text("settings", "\n".join(lines))

    def _histogram(self, tag: str, tensor: torch.Tensor, step: int) -> None:
        values = tensor.detach().to_dense().cpu().double().numpy()
        if (finite := values[np.isfinite(values)]).size:
            self.writer.add_histogram(tag, finite, step, bins=40)  # type: ignore[arg-type]

    def _picture(self, tag: str, picture: Any, step: int) -> None:
        self.writer.add_image(tag, np.asarray(picture), step, dataformats="HWC")

    @contextmanager
    def _trying(self, what: str) -> Iterator[None]:
        """Watching a user's layers can fail in any way, which is no reason to end the run."""
        try:
            yield
        except Exception as error:
            if what not in self.failed:
                print(f"The dashboard lacks the {what}: {one_line(error)}", file=sys.stderr)
            self.failed.add(what)


class Writer(SummaryWriter):
    """Writes in the run's thread. In torch's own thread, a full disk would end in a traceback."""

    file_writer: Any
    all_writers: Any

    def __init__(self, folder: Path, steps_done: int) -> None:
        self.events = EventFile(folder)
        super().__init__(str(folder))
        # Discards what an interrupted attempt logged after its last checkpoint.
        start = Event(session_log=SessionLog(status=SessionLog.START))
        self.file_writer.add_event(start, step=steps_done + 1)

    def _get_file_writer(self) -> FileWriter:
        self.file_writer, self.all_writers = self.events, {"": self.events}
        return self.events


class EventFile(FileWriter):
    def __init__(self, folder: Path) -> None:
        # TensorBoard reads a run's files in the order of their names.
        self.path: Path | None = folder / f"events.out.tfevents.{time.time():.6f}.lenet"
        self.pending: list[Event] = []
        self.add_event(Event(file_version="brain.Event:2"))

    def add_event(self, event: Event, step: int | None = None, walltime: Any = None) -> None:
        event.wall_time, event.step = time.time(), step or 0
        self.pending.append(event)

    def flush(self) -> None:
        """Logging never ends a run: after a failure it says so once, and stops."""
        events, self.pending = self.pending, []
        try:
            if self.path and events:
                with self.path.open("ab") as file:
                    for event in events:
                        RecordWriter(file).write(event.SerializeToString())
        except OSError as error:
            print(f"TensorBoard logging has stopped: {error.strerror}", file=sys.stderr)
            self.path = None

    close = flush


@torch.no_grad()
def graph_of(network: Network) -> GraphDef:
    """A node for each call of the forward pass. `add_graph` rests on deprecated tracing."""
    graph, x = GraphDef(), network.example()
    graph.versions.producer = 22  # TensorBoard takes an earlier version for an error
    with restoring(network, x.device):
        calls, y = trace(network, x)
    use = 1 + sum(call.path == "scores" for call in calls)
    for call in [*calls, Call("scores", use, "Output", None, calls[-1:], y, rearranges=True)]:
        node = graph.node.add(name=_name(call), op=call.kind, input=map(_name, call.sources))
        node.attr["settings"].s = b"" if call.layer is None else call.layer.extra_repr().encode()
        shape = node.attr["_output_shapes"].list.shape.add()
        for axis, size in enumerate(call.y.shape):
            shape.dim.add(size=-1 if (axis, size) == (0, len(x)) else size)  # any size of batch
    return graph


def _name(call: Call) -> str:
    kind = f"_{call.kind}" if call.path.rpartition(".")[2].isdigit() else ""
    return call.path.replace(".", "/") + kind + (f"_{call.use}" if call.use > 1 else "")


def _short(names: list[str]) -> list[str]:
    """c1.weight for c1.0.weight, unless that makes two alike."""
    short = [".".join(dict.fromkeys([n.split(".")[0], n.split(".")[-1]])) for n in names]
    return short if max(Counter(short).values()) == 1 else names
