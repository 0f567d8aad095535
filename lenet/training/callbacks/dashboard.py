"""What a run logs to TensorBoard, and under which tags."""

import math
import sys
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from lenet.errors import one_line
from lenet.models.wrapper import unwrapped
from lenet.training.callbacks import figures
from lenet.training.callbacks.events import EventFile
from lenet.training.callbacks.folder import METRICS
from lenet.training.callbacks.graph import graph_of

if TYPE_CHECKING:
    from lenet.training.run import Run

SNAPSHOTS = 10  # times in a run that pictures are logged; TensorBoard shows no more than that


class Dashboard:
    def __init__(self, run: "Run") -> None:
        assert run.folder
        self.events = EventFile(run.folder, run.step)
        self.finished_before = (run.folder / METRICS).exists()
        self.failed: set[str] = set()

    def before_training(self, run: "Run") -> None:
        if not run.history:
            self.events.settings(run.recipe.as_dict() | {"backend": run.backend.name})
            with self._trying("graph"):
                self.events.graph(graph_of(run.network))
            self.events.picture("data/samples", figures.of_data(run.splits.train, run.network), 0)
            self.events.flush()

    def on_log(self, run: "Run", name: str, value: float) -> None:
        self.events.scalars({name: value}, run.step)

    def after_epoch(self, run: "Run") -> None:
        row = run.history[-1]
        speed = row["samples"] / row["seconds"]
        scalars = {"error/train": row["train_error"], "train/samples_per_second": speed}
        if "validation_error" in row:
            scalars["error/validation"] = row["validation_error"]
        self.events.scalars(scalars, run.step)
        if run.stopped or (run.epochs - len(run.history)) % math.ceil(run.epochs / SNAPSHOTS) == 0:
            with self._trying("pictures"):
                self.snapshot(run)
        self.events.flush()

    def snapshot(self, run: "Run") -> None:
        net = run.network.nets()[(len(run.history) - 1) // run.recipe.epochs]
        parameters = dict(unwrapped(net).named_parameters())
        for name, parameter in zip(_short(list(parameters)), parameters.values(), strict=True):
            self.events.histogram(f"weights/{name}", parameter, run.step)
            if parameter.grad is not None:
                self.events.histogram(f"gradients/{name}", parameter.grad, run.step)
        for tag, picture in figures.of_answers(run.scored, run.network).items():
            self.events.picture(tag, picture, run.step)

    def after_training(self, run: "Run") -> None:
        if not self.finished_before:
            self.events.scalars({"error/test": run.metrics["test_error"]}, run.step)
            self.events.flush()

    @contextmanager
    def _trying(self, what: str) -> Iterator[None]:
        """Watching a user's layers can fail in any way, which is no reason to end the run."""
        try:
            yield
        except Exception as error:
            if what not in self.failed:
                print(f"The dashboard lacks the {what}: {one_line(error)}", file=sys.stderr)
            self.failed.add(what)


def _short(names: list[str]) -> list[str]:
    """c1.weight for c1.0.weight, unless that makes two alike."""
    short = [".".join(dict.fromkeys([n.split(".")[0], n.split(".")[-1]])) for n in names]
    return short if max(Counter(short).values()) == 1 else names
