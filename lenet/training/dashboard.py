"""What a run logs to TensorBoard, and under which tags."""

import math
from collections import Counter
from pathlib import Path

from PIL import Image

from lenet.models.wrapper import unwrapped
from lenet.training.epochs import Progress
from lenet.training.events import EventFile
from lenet.training.loop import Learner
from lenet.training.recipe import Recipe
from lenet.training.tasks import Scored

SNAPSHOTS = 10  # times in a run that pictures are logged; TensorBoard shows no more than that


class Dashboard:
    def __init__(self, folder: Path, steps_done: int) -> None:
        self.events, self.step, self.rate = EventFile(folder, steps_done), steps_done, 0.0

    def begin(self, recipe: Recipe, samples: Image.Image) -> None:
        self.events.settings(recipe.as_dict())
        self.events.picture("data/samples", samples, 0)
        self.flush()

    def progress(self, progress: Progress) -> None:
        self.step, self.rate = self.step + progress.steps, progress.rate
        scalars = {"train/loss": progress.loss, "train/learning_rate": self.rate}
        self.events.scalars(scalars, self.step)

    def epoch(self, row: dict[str, float], speed: float, learner: Learner) -> None:
        scalars = {"error/train": row["train_error"], "train/samples_per_second": speed}
        if "validation_error" in row:
            scalars["error/validation"] = row["validation_error"]
        self.events.scalars(scalars | learner.optimizer.scalars(self.rate), self.step)

    @staticmethod
    def wants_snapshot(done: int, planned: int) -> bool:
        return (planned - done) % math.ceil(planned / SNAPSHOTS) == 0

    def snapshot(self, learner: Learner, watched: Scored) -> None:
        parameters = dict(unwrapped(learner.network).named_parameters())
        for name, parameter in zip(_short(list(parameters)), parameters.values(), strict=True):
            self.events.histogram(f"weights/{name}", parameter, self.step)
            if parameter.grad is not None:
                self.events.histogram(f"gradients/{name}", parameter.grad, self.step)
        for tag, picture in watched.figures().items():
            self.events.picture(tag, picture, self.step)

    def finish(self, test_error: float) -> None:
        self.events.scalars({"error/test": test_error}, self.step)
        self.flush()

    def flush(self) -> None:
        self.events.flush()


def _short(names: list[str]) -> list[str]:
    """c1.weight for c1.0.weight, unless that makes two alike."""
    short = [".".join(dict.fromkeys([n.split(".")[0], n.split(".")[-1]])) for n in names]
    return short if max(Counter(short).values()) == 1 else names
