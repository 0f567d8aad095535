"""What a run holds while it trains: all that the loop and the callbacks work with."""

import copy
import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from lenet import clock
from lenet.data.dataset import Samples
from lenet.errors import LenetError
from lenet.generators import seed_generators
from lenet.models import Network, checkpoint
from lenet.models.network import evaluating
from lenet.models.objective import Objective
from lenet.models.wrapper import unwrapped
from lenet.training import muon, optimizers
from lenet.training.backends.choice import Choice
from lenet.training.backends.step import Backend, Step
from lenet.training.batches import Batch, seed_for
from lenet.training.own import HOOKS, OwnCode
from lenet.training.recipe import Recipe
from lenet.training.setup import RunData
from lenet.training.tasks import Guesses, Tally, task_of
from lenet.training.team import Team
from lenet.wording import setting

MEASURED = ("loss", "train_error", "validation_error", "samples", "seconds")  # in the history
KEPT = ("plain", "history", "backends", "stopped", "step")  # in the checkpoint

# Short epochs are printed and saved only so often: about this many times in a run, but at least
# once for this many samples, and once in this many seconds.
REPORTS, REPORT_SAMPLES, REPORT_SECONDS = 20, 50_000, 2.0


@dataclass(eq=False, repr=False)
class RunState:
    recipe: Recipe
    network: Network  # on the team's device
    data: RunData
    team: Team
    own: OwnCode
    folder: Path | None
    plain: bool  # the user asked for neither kernels nor graphs
    history: list[dict[str, float]] = field(default_factory=list)  # a row for each epoch done
    backends: list[str] = field(default_factory=list)  # that have run it; none until it begins
    stopped: str = ""  # why the run ended before its last epoch, if it did
    metrics: dict[str, Any] = field(default_factory=dict)  # of a finished run: metrics.json

    # The loop keeps these up to date.
    step: int = 0  # how many updates have been made
    batch: Batch = field(init=False)
    x: Tensor = field(init=False)  # the batch as the network gets it
    labels: Any = field(init=False)  # and its labels as the loss gets them
    loss: Tensor = field(default_factory=lambda: torch.tensor(math.nan))
    scored: Guesses = field(init=False)  # the answers in the last validation
    row: dict[str, float] = field(default_factory=dict)  # of the history, for this epoch

    def __post_init__(self) -> None:
        recipe, network, own = self.recipe, self.network, self.own
        self.notes = list(self.data.notes)  # to show when the run begins
        network.provenance = self.data.provenance
        network.objective = Objective.of(vars(recipe)) if own.loss is None else None
        self.task, self.splits = task_of(network), self.data.splits.to(self.team.device)
        self._inputs = self.task.inputs(self.splits.train)

        # Batch normalisation needs two samples in each process, so a smaller last batch is dropped.
        normalises = any("BatchNorm" in type(layer).__name__ for layer in network.modules())
        self.smallest_batch = 2 * self.team.size if normalises else 1
        samples = len(self.splits.train)
        if min(recipe.batch_size, samples) < self.smallest_batch:
            raise LenetError(
                f"batch normalisation needs batches of {self.smallest_batch} or more samples; "
                f"give a larger {setting('batch_size')}"
            )
        self.epoch_steps = math.ceil((samples - self.smallest_batch + 1) / recipe.batch_size)
        self.epochs = recipe.epochs * len(network.nets())

        self._optimizer: Any = own.optimizer
        if own.optimizer is None:
            kinds = {  # looked up now, since a notebook may have reloaded their file
                "sgd": optimizers.SGD,
                "adamw": optimizers.AdamW,
                "muon": muon.Muon,
                "levenberg_marquardt": optimizers.LevenbergMarquardt,
            }
            self._optimizer = kinds[recipe.optimizer](dict(network.named_parameters()), recipe)
        self.scheduler: Any = own.scheduler
        self._choice: Choice | None = None
        self._reports = True  # whether the last epoch was one to print and save
        self.hook_up([])

    # For callbacks

    @property
    def model(self) -> Any:
        """The user's own Module, if one was given."""
        return unwrapped(self.network)

    @property
    def optimizer(self) -> Any:
        return self._optimizer

    def log(self, name: str, value: float | Tensor) -> None:
        """Adds a point to the dashboard's curve `name`. The history keeps each epoch's last."""
        if name in MEASURED:
            raise LenetError(f"the run measures {name!r} itself; log under another name")
        self.row[str(name)] = number = float(value.detach() if torch.is_tensor(value) else value)
        self.call("on_log", str(name), number)

    def stop(self, reason: str = "") -> None:
        """The step at hand is the last. The run is then validated, tested and saved as usual."""
        self.stopped = self.stopped or str(reason) or "a callback stopped the run"

    # Calling them

    def hook_up(self, ours: list[Any]) -> None:
        """From now on, these callbacks follow the user's."""
        self._hooks = {
            hook: [
                [getattr(callback, hook) for callback in group if hasattr(callback, hook)]
                for group in (self.own.callbacks or (), ours)
            ]
            for hook in HOOKS
        }
        # Each of these runs between two calls of a hook, and could edit a Function.
        if any(code is not None for code in (self.own.loss, self.own.optimizer)):
            self._hooks["after_step"][1].append(RunState.review_backend)

    def call(self, hook: str, *arguments: Any) -> None:
        """The user's callbacks come first, so that ours record what those have done."""
        own, ours = self._hooks[hook]
        if own:
            if hook == "before_forward":  # the training error needs the true labels
                self.labels = self.labels.clone()
            for method in own:
                method(self, *arguments)
            if self.own.optimizer is None:
                self.optimizer.take(dict(self.network.named_parameters()))
            self.review_backend()
        # A run ends only between two steps, and then all its processes must know of it.
        if self.own.callbacks and hook not in ("before_forward", "after_backward", "on_log"):
            self.stopped = self.team.first_nonempty(self.stopped)
        for method in ours:
            method(self, *arguments)

    # The step

    def next_step(self) -> Step:
        """The step of the net whose turn it is, with the parts of the fastest back end."""
        self.network.zero_grad()
        nets, optimizer = self.network.nets(), self.optimizer
        net = nets[min(len(self.history) // self.recipe.epochs, len(nets) - 1)].train()
        weights = [p for n, p in net.named_parameters() if n.endswith("weight") and p.requires_grad]
        definition = Step(
            inputs=self._inputs,
            network=net,
            loss=Objective.of(vars(self.recipe), self.own.loss, weights),
            optimizer=optimizer,
            update=lambda: optimizer.step(),  # looked up each time, as it may be patched
            pictures_move=self.data.redraw is not None,
        )
        self._choice = Choice(
            definition, self.network, self.own, self.recipe.batch_size, self.plain, self.team.device
        )
        self.review_backend()
        if self.team.device.type != "cpu" and not self._choice.is_edited:
            from lenet.training.backends.device_check import check_device

            self.notes += check_device(definition, next(self.batches()))
        return self._choice.step

    def review_backend(self) -> None:
        """An edit takes effect at once, and so does undoing it."""
        if self._choice:
            self._choice.review(announce=self.team.leads)
            if self.unfinished and self.backend.name not in self.backends:
                self.backends.append(self.backend.name)

    @property
    def backend(self) -> Backend:
        return self._choice.backend if self._choice else Backend()

    @property
    def inputs(self) -> Callable[[Tensor, Tensor | None], Tensor]:
        return self._choice.step.inputs if self._choice else self._inputs

    def parameters(self) -> list[Tensor]:
        """The network's, and any others that the optimiser moves, such as a loss's."""
        moved = (p for group in self.optimizer.param_groups for p in group["params"])
        return list(dict.fromkeys([*self.network.parameters(), *moved]))

    def batches(self, drawn: Iterable[Batch] | None = None) -> Iterator[Batch]:
        """The next epoch's: by default, every training sample once."""
        drawn = drawn or self.task.batches(self.recipe, self.splits.train, len(self.history))
        return (batch for batch in drawn if batch.size >= self.smallest_batch)

    def scores_of_batch(self, scores: Tensor) -> Tensor:
        """A row for each true label, also if a callback has added samples or taken some away."""
        if scores.shape[0] == self.batch.labels.shape[0]:
            return scores
        assert self._choice
        with torch.no_grad(), evaluating(self.network):
            return self._choice.step.network(self.inputs(self.batch.indices, self.batch.warps))

    def score(self, samples: Samples) -> Guesses:
        return self.task.score(samples, self._choice.forward if self._choice else None)

    # The epochs

    @property
    def unfinished(self) -> bool:
        return len(self.history) < self.epochs and not self.stopped

    @property
    def reports(self) -> bool:
        """Whether to print and to save the epoch that has just ended."""
        return self._reports or not self.unfinished

    def begin_epoch(self, epoch: int) -> Tally:
        """`epoch` counts those of the net at hand."""
        self.row, self._epoch_began = {}, clock.now()
        if self._reports:
            self._reported_at = self._epoch_began
            self._saved = len(self.history), copy.deepcopy(self.network.state_dict())
        # Dropout starts afresh in each epoch, so that a resumed run draws the same.
        seed_generators(seed_for(self.recipe.seed, epoch, self.team.rank + 1), self.team.device)
        if self.data.redraw:
            train = self.data.redraw(seed_for(self.recipe.seed, len(self.history)))
            self.splits = replace(self.splits, train=train.to(self.team.device))
            self._inputs.hold(self.splits.train.pictures)
        self.review_backend()
        return Tally(self.task, self.team, self.epoch_steps, self._log_loss)

    def end_epoch(self) -> None:
        now = clock.now()
        self.row["seconds"] = now - self._epoch_began
        if not self.scored.finite:  # no loss has been measured since the last update
            self._give_up()
        self.history.append(self.row)
        every = min(self.epochs / REPORTS, REPORT_SAMPLES / len(self.splits.train))
        is_due = len(self.history) % math.ceil(every) == 0
        self._reports = is_due or now - self._reported_at > REPORT_SECONDS

    def _log_loss(self, loss: float) -> None:
        self.call("on_log", "train/loss", loss)
        rate = float(self.optimizer.param_groups[0].get("lr") or 0)
        self.call("on_log", "train/learning_rate", rate)
        if not math.isfinite(loss):
            self._give_up()

    def _give_up(self) -> None:
        epoch, weights = self._saved
        self.network.load_state_dict(weights)  # it may be the user's own Module
        remedy = self.backend.fault or f"Train again with a smaller {setting('lr')}"
        raise LenetError(
            f"the loss is not finite in epoch {len(self.history) + 1}; the run keeps the "
            f"checkpoint of epoch {epoch}. {remedy}"
        )

    def save(self) -> None:
        training = {name: getattr(self, name) for name in KEPT}
        training |= {"recipe": self.recipe.as_dict(), "fingerprint": self.data.fingerprint}
        training |= self.own.saved(self.optimizer, self.network)
        checkpoint.save(Path(self), self.network, training)

    def __fspath__(self) -> str:
        """A run stands for its folder, as in `lenet.load(run)` and `init=run`."""
        if self.folder is None:
            raise LenetError("this run has no folder yet; call its train() first")
        return str(self.folder)
