"""A training run from start to finish: epochs, checkpoints, the dashboard and the results."""

import json
import math
from collections.abc import Iterable
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import torch

from lenet.data.dataset import Dataset, Samples, ink_extent
from lenet.data.sources import open_dataset
from lenet.data.warp import Inputs
from lenet.errors import LenetError
from lenet.functional import NO_CHARACTER
from lenet.kernels import accelerate, clock
from lenet.models import Network
from lenet.training import boosting, checkpoint
from lenet.training.evaluation import error_rate, penalties_of, share_wrong
from lenet.training.folder import fresh_folder, owning, write_atomically
from lenet.training.initialisation import initial_model
from lenet.training.loop import Learner
from lenet.training.patterns import Patterns, every_sample
from lenet.training.recipe import Recipe
from lenet.training.report import Report
from lenet.training.splits import split
from lenet.training.team import Team
from lenet.training.thresholds import calibrate

METRICS = "metrics.json"


@dataclass
class State:
    """What a checkpoint keeps of a run, besides the model and the recipe."""

    fingerprint: int
    plain: bool
    history: list[dict[str, float]] = field(default_factory=list)  # a row for each epoch done
    optimizer: dict[str, torch.Tensor] = field(default_factory=dict)
    stopped: str = ""  # why the run ended before its last epoch, if it did


class Run:
    """Made by `start` or `resume`; `train` does the rest."""

    def __init__(
        self, recipe: Recipe, dataset: Dataset, model: Network, team: Team, plain: bool
    ) -> None:
        self.recipe = replace(recipe, data=dataset.source)
        self.team, self.notes = team, dataset.notes
        splits = split(dataset, recipe)
        self.state = State(splits.fingerprint(), plain)
        self.splits, self.model = splits.to(team.device), model.to(team.device)
        self.inputs = Inputs(self.splits.train.pictures, model.retina, plain)
        self.nets = model.nets()
        self.folder: Path | None = None
        self.resumed = False

    @staticmethod
    def start(
        recipe: Recipe,
        team: Team,
        out: Path | None = None,
        plain: bool = False,
        dataset: Dataset | None = None,
    ) -> "Run":
        dataset = dataset or open_dataset(recipe.data)
        run = Run(recipe, dataset, initial_model(recipe, dataset.classes), team, plain)
        run.model.extent, run.folder = ink_extent(dataset.train.pictures), out
        return run

    @staticmethod
    def resume(folder: Path, team: Team, data: str | None = None) -> "Run":
        """`data` says where the data set is now, if it has moved."""
        model, saved = checkpoint.read(folder)
        if folder.is_file() and folder.name != checkpoint.NAME:  # its folder may be another run's
            raise LenetError(f"to resume {folder}, copy it to a new folder as {checkpoint.NAME}")
        if not saved:
            raise LenetError(f"{folder} holds weights only; start from them with --init")
        recipe, state = Recipe.from_dict(saved.pop("recipe")), State(**saved)
        run = Run(recipe, open_dataset(data or recipe.data), model, team, state.plain)
        if run.state.fingerprint != state.fingerprint:
            raise LenetError(
                f"{run.recipe.data} is not the data that {folder} was trained on; "
                "give that with --data, or start a new run with --init"
            )
        run.state, run.resumed = state, True
        run.folder = folder if folder.is_dir() else folder.parent
        return run

    @property
    def epochs(self) -> int:
        return self.recipe.epochs * len(self.nets)

    def train(self, quiet: bool = False) -> dict[str, Any]:
        """Run the epochs that are left. The leader returns the metrics, the others nothing."""
        with ExitStack() as stack:
            report = None
            if self.team.leads:
                self.folder = self.folder or fresh_folder(self.recipe.name)
                stack.enter_context(owning(self.folder, new=not self.resumed))
                if not self.resumed:
                    self._save()
                report = stack.enter_context(Report(self, self.folder, quiet))
            learner = None
            while len(self.state.history) < self.epochs and not self.state.stopped:
                net, epoch = divmod(len(self.state.history), self.recipe.epochs)
                if learner is None or epoch == 0:
                    learner = self._learner(net, epoch)
                self._epoch(learner, net, epoch, report)
            return self._finish(report) if report else {}

    def fast(self, model: Network) -> Network:
        return model if self.state.plain else accelerate(model)

    def _learner(self, net: int, epoch: int) -> Learner:
        model, labels = self.nets[net], self.splits.train.labels
        if net > 0 and epoch == 0:  # boosting's patterns are too odd to learn digits from scratch
            model.load_state_dict(self.nets[0].state_dict())
        learner = Learner(model, self.recipe, self.inputs, labels, self.team, self.state.plain)
        if epoch > 0:
            for name, tensor in learner.optimizer.state.items():
                tensor.copy_(self.state.optimizer[name])
        return learner

    def _patterns(self, net: int) -> Iterable[Patterns]:
        epoch, labels = len(self.state.history), self.splits.train.labels
        if net == 0:
            return every_sample(self.recipe, len(labels), self.model.retina, epoch)
        earlier = [self.fast(model) for model in self.nets[:net]]
        return boosting.filtered(earlier, self.recipe, self.inputs, labels, epoch)

    def _epoch(self, learner: Learner, net: int, epoch: int, report: Report | None) -> None:
        started, samples, loss, mistakes = clock.now(), len(self.splits.train), 0.0, 0
        try:
            patterns = self._patterns(net)
        except boosting.PatternsRanShort as shortage:
            self.state.stopped = str(shortage)
            return
        for progress in learner.epoch(epoch, patterns):
            if not (math.isfinite(progress.loss) and learner.optimizer.θ.isfinite().all()):
                raise self._diverged(len(self.state.history) + 1)
            loss += progress.loss * progress.samples
            mistakes += progress.mistakes
            if report:
                report.progress(progress)

        if len(self.nets) > 1:
            self.model.options["trained"] = net + 1
        if self.recipe.loss == "margin" and loss == 0:
            self.state.stopped = "every sample is beyond the margin"
        row = {"loss": loss / samples, "train_error": mistakes / samples}
        self.state.history.append(row)
        if report is None:
            return
        watched = self._watched()
        penalties = penalties_of(self.fast(self.model), watched.pictures)
        if not penalties.isfinite().all():  # no loss has yet been measured after the last update
            raise self._diverged(len(self.state.history))
        self.model.thresholds = calibrate(penalties)
        if len(self.splits.validation):
            row["validation_error"] = share_wrong(penalties, self.splits.validation.labels)
        row["seconds"] = clock.now() - started
        self.state.optimizer = {name: t.cpu() for name, t in learner.optimizer.state.items()}
        report.epoch(learner, watched, penalties)
        self._save()
        report.row()

    def _watched(self) -> Samples:
        """The validation samples; a recipe that trains on everything has to watch some of those."""
        if len(self.splits.validation):
            return self.splits.validation
        some = self.splits.train[:2000]
        return some[some.labels != NO_CHARACTER]

    def _diverged(self, epoch: int) -> LenetError:
        return LenetError(
            f"the loss is not finite in epoch {epoch}; {self.folder or 'the run'} keeps the "
            f"checkpoint of epoch {epoch - 1}. Train again with a smaller --lr"
        )

    def _save(self) -> None:
        assert self.folder is not None
        training = {"recipe": self.recipe.as_dict(), **vars(self.state)}
        checkpoint.save(self.folder, self.model, training)

    def _finish(self, report: Report) -> dict[str, Any]:
        assert self.folder is not None
        history, outcome = self.state.history, self.state.stopped
        if self.recipe.loss == "margin" and not outcome:
            outcome = "some samples still fall short of the margin: they may not be separable"
        metrics = {
            "test_error": error_rate(self.fast(self.model), self.splits.test),
            "validation_error": history[-1].get("validation_error"),
            "parameters": sum(p.numel() for p in self.model.parameters()),
            "train_seconds": sum(row["seconds"] for row in history),
            "train_samples": len(self.splits.train),
            "test_samples": len(self.splits.test),
            "epochs": len(history),
            "outcome": outcome,
            "device": str(self.team.device),
            "recipe": self.recipe.as_dict(),
        }
        if not (self.folder / METRICS).exists():  # resuming a finished run changes nothing
            self._save()
            write_atomically(self.folder / METRICS, json.dumps(metrics, indent=2).encode() + b"\n")
            report.finish(metrics)
        return metrics
