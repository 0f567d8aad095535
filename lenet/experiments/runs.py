"""Runs that are trained once, and found again afterwards."""

import hashlib
import json
import math
import sys
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from pathlib import Path
from typing import Any

from torch import Tensor

from lenet.data.dataset import Dataset
from lenet.data.sources import open_dataset
from lenet.data.splits import fingerprint
from lenet.experiments.markdown import percent
from lenet.models import Network, checkpoint
from lenet.scoring import penalties_of
from lenet.training.callbacks.folder import METRICS
from lenet.training.recipe import Recipe
from lenet.training.recipes import default
from lenet.training.run import Run
from lenet.training.team import Team

PACKAGE = Path(__file__).parents[1]
NOT_IN_TRAINING = ("cli", "checking", "experiments", "explorer", "export.py")


@cache
def code_digest() -> str:
    """Of every source file that a run's result can depend on."""
    files = sorted([*PACKAGE.rglob("*.py"), *PACKAGE.rglob("*.txt")])
    used = (file for file in files if file.relative_to(PACKAGE).parts[0] not in NOT_IN_TRAINING)
    return hashlib.sha256(b"".join(file.read_bytes() for file in used)).hexdigest()


@dataclass
class Result:
    """One finished run."""

    folder: Path
    dataset: Dataset

    @cached_property
    def metrics(self) -> dict[str, Any]:
        return json.loads((self.folder / METRICS).read_text())

    @cached_property
    def model(self) -> Network:
        return checkpoint.load(self.folder)

    @cached_property
    def penalties(self) -> Tensor:
        """On the test samples."""
        return penalties_of(self.model, self.dataset.test.pictures)

    @property
    def error(self) -> float:
        return self.metrics["test_error"]

    @cached_property
    def learning_curve(self) -> tuple[list[float], list[float]]:
        """Steps, and the training error there: each epoch's mean, at the middle of the epoch."""
        history = checkpoint.unpack(self.folder)[1]["training"]["history"]
        steps = math.ceil(self.metrics["train_samples"] / self.metrics["recipe"]["batch_size"])
        middles = [(epoch + 0.5) * steps for epoch in range(len(history))]
        return middles, [epoch["train_error"] for epoch in history]


def variant(name: str, base: Recipe = default, **changes: Any) -> Recipe:
    return replace(base, name=name, **changes)


def errors(results: list[Result]) -> str:
    return percent(result.error for result in results)


@dataclass
class RunCache:
    folder: Path
    pictures: Path  # where the plots go
    team: Team
    seeds: int = 3
    places: dict[str, str] = field(default_factory=dict)  # a data set's name → a path to use for it
    overrides: dict[str, Any] = field(default_factory=dict)  # of every recipe, for a quick look
    _datasets: dict[str, Dataset] = field(default_factory=dict)

    def dataset(self, name: str) -> Dataset:
        if name not in self._datasets:
            self._datasets[name] = open_dataset(self.places.get(name, name))
        return self._datasets[name]

    def training_samples(self, name: str) -> int:
        return len(self.dataset(name).train[: self.overrides.get("limit")])

    def results(self, recipe: Recipe) -> list[Result]:
        """A run for each seed: trained now, resumed, or found finished."""
        dataset = self.dataset(recipe.data)
        own = {"limit": recipe.limit} if recipe.limit else {}  # an experiment on size sets its own
        recipe = replace(recipe, **{**self.overrides, **own, "data": dataset.source})
        if recipe.limit is not None and recipe.limit >= len(dataset.train):
            recipe = replace(recipe, limit=None)
        # Named by all that decides its result, so that no change is answered by an old run.
        samples = [fingerprint(s.pictures, s.labels) for s in (dataset.train, dataset.test)]
        inputs = [{**recipe.as_dict(), "about": ""}, samples, code_digest()]
        digest = hashlib.sha256(json.dumps(inputs, sort_keys=True).encode()).hexdigest()
        stem = f"{recipe.name}-{digest[:8]}"
        results = []
        for seed in range(self.seeds):
            folder = self.folder / stem / f"seed{seed}"
            if not (folder / METRICS).exists():
                self._train(replace(recipe, seed=seed), dataset, folder)
            results.append(Result(folder, dataset))
        return results

    def _train(self, recipe: Recipe, dataset: Dataset, folder: Path) -> None:
        print(f"Training {folder}", file=sys.stderr)
        if (folder / checkpoint.NAME).exists():
            run = Run.resume(folder, self.team)
        else:
            run = Run.start(recipe, self.team, folder, dataset=dataset)
        run.train()
