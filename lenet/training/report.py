"""What a run shows while it trains: a bar and a row for each epoch, and the dashboard."""

import math
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from torch import Tensor
from tqdm import tqdm

from lenet.data.dataset import Samples
from lenet.training import figures
from lenet.training.events import EventFile
from lenet.training.loop import Learner, Progress
from lenet.training.optimizers import LevenbergMarquardt

if TYPE_CHECKING:
    from lenet.training.run import Run

SNAPSHOTS = 10  # times in a run that pictures are logged; TensorBoard shows no more than that
HEADER = "epoch      loss  train error  validation error  samples/s"


class Report:
    def __init__(self, run: "Run", folder: Path, quiet: bool) -> None:
        self.run, self.quiet, self.rate = run, quiet, 0.0
        samples, done = len(run.splits.train), len(run.state.history)
        self.step = done * math.ceil(samples / run.recipe.batch_size)
        self.events = EventFile(folder, self.step)
        if not done:
            self.events.settings(run.recipe.as_dict())

        parameters = sum(p.numel() for p in run.model.parameters())
        layers = "compiled kernels" if run.inputs.compiled else "plain layers"
        made_up = " and made up from it" if run.recipe.non_characters else ""
        self._say(
            f"{type(run.model).__name__}, {parameters:,} parameters, on {run.team.device} with "
            f"the {layers}",
            f"{samples:,} samples of {run.recipe.data}{made_up} to train on, "
            f"{len(run.splits.validation):,} to validate on",
            *run.notes,
        )
        self.bar = tqdm(
            total=run.epochs * samples,
            initial=done * samples,
            unit=" samples",
            unit_scale=True,
            leave=False,
            disable=quiet or None,  # None: only on a terminal
        )
        self.header = [HEADER]  # held back until any messages about compiling have passed

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.bar.close()

    def progress(self, progress: Progress) -> None:
        self.step, self.rate = self.step + progress.steps, progress.rate
        self.bar.update(progress.samples)
        self.events.scalars(
            {"train/loss": progress.loss, "train/learning_rate": self.rate}, self.step
        )

    def epoch(self, learner: Learner, watched: Samples, penalties: Tensor) -> None:
        run, events, step = self.run, self.events, self.step
        row, done = run.state.history[-1], len(run.state.history)
        scalars = {"error/train": row["train_error"], "train/samples_per_second": self._speed()}
        if "validation_error" in row:
            scalars["error/validation"] = row["validation_error"]
        if isinstance(learner.optimizer, LevenbergMarquardt):
            smallest, largest = (self.rate * float(g) for g in learner.optimizer.gain.aminmax())
            scalars |= {"steps/smallest": smallest, "steps/largest": largest}
        events.scalars(scalars, step)

        if (run.epochs - done) % math.ceil(run.epochs / SNAPSHOTS) == 0 or run.state.stopped:
            for name, parameter in learner.model.named_parameters():
                gradient = learner.optimizer.gradients[parameter]
                layer, *_, kind = name.split(".")
                events.histogram(f"weights/{layer}.{kind}", parameter, step)
                events.histogram(f"gradients/{layer}.{kind}", gradient, step)
            for tag, picture in figures.draw_all(learner.model, watched, penalties).items():
                events.picture(tag, picture, step)
        events.flush()

    def row(self) -> None:
        history = self.run.state.history
        row = history[-1]
        validation = f"{row['validation_error']:.2%}" if "validation_error" in row else "-"
        self._say(
            *self.header,
            f"{len(history):5}  {row['loss']:8.4g}  {row['train_error']:11.2%}  "
            f"{validation:>16}  {self._speed():9,.0f}",
        )
        self.header = []

    def finish(self, metrics: dict[str, Any]) -> None:
        self.events.scalars({"error/test": metrics["test_error"]}, self.step)
        self.events.flush()

    def _speed(self) -> float:
        return len(self.run.splits.train) / self.run.state.history[-1]["seconds"]

    def _say(self, *lines: str) -> None:
        if not self.quiet:
            tqdm.write("\n".join(lines), file=sys.stderr)
