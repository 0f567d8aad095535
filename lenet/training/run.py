"""A run: a network, a recipe and some data brought together, afresh or from a checkpoint."""

import math
import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager, nullcontext
from dataclasses import dataclass, field, replace
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import torch
from torch import Tensor
from torch.nn import Module

from lenet import opening
from lenet.data.dataset import Samples
from lenet.errors import LenetError
from lenet.generators import keeping_generators
from lenet.models import Network, checkpoint
from lenet.models.objective import Objective
from lenet.models.wrapper import name_of, unwrapped
from lenet.modules import restoring
from lenet.training import setup, trial
from lenet.training.backends.step import Backend, Step
from lenet.training.batches import Batch
from lenet.training.boosting import boost
from lenet.training.callbacks import HOOKS, Console, Dashboard, PerceptronRule, Saver
from lenet.training.callbacks.folder import fresh_folder, owning
from lenet.training.loop import fit, validate
from lenet.training.muon import Muon
from lenet.training.optimizers import SGD, AdamW, LevenbergMarquardt
from lenet.training.own import OwnCode
from lenet.training.recipe import Recipe
from lenet.training.samples import RunData
from lenet.training.schedules import Schedule
from lenet.training.settings import refuse_changes
from lenet.training.tasks import Scored, task_of
from lenet.training.team import Team
from lenet.wording import setting

OPTIMIZERS = {"sgd": SGD, "adamw": AdamW, "muon": Muon, "levenberg_marquardt": LevenbergMarquardt}
MEASURED = ("loss", "train_error", "validation_error", "samples", "seconds")  # in the history
KEPT = ("plain", "history", "backends", "stopped", "step")  # in the checkpoint
OUT_OF_MEMORY = ("allocate memory", "not enough memory", "out of memory", "bad_alloc")


@dataclass(eq=False, repr=False)
class Run:
    """Made by `start` or `resume`; `train` does the rest. Callbacks are given it."""

    recipe: Recipe
    network: Network
    data: RunData
    team: Team
    own: OwnCode
    folder: Path | None
    plain: bool  # the user asked for no kernels
    history: list[dict[str, float]] = field(default_factory=list)  # a row for each epoch done
    backends: list[str] = field(default_factory=list)  # that have run it; none until it begins
    stopped: str = ""  # why the run ended before its last epoch, if it did
    metrics: dict[str, Any] = field(default_factory=dict)  # of a finished run: metrics.json
    launch: str | None = None  # to mark the folder with, if torchrun may restart us

    # The loop keeps these up to date.
    step: int = 0  # how many updates have been made
    batch: Batch = field(init=False)
    loss: Tensor = field(default_factory=lambda: torch.tensor(math.nan))  # of that batch
    scored: Scored = field(init=False)  # the answers in the last validation
    row: dict[str, float] = field(default_factory=dict)  # of the history, for this epoch

    def __post_init__(self) -> None:
        recipe, network, own = self.recipe, self.network, self.own
        self.notes = list(self.data.notes)  # to show when the run begins
        if self.team.may_use_cpu and self.team.device.type != "cpu" and not self.plain:
            self._leave_the_gpu_for_the_kernels()
        network.provenance = self.data.provenance
        network.objective = Objective.of(vars(recipe)) if own.loss is None else None
        network.to(self.team.device)
        self.task, self.splits = task_of(network), self.data.splits.to(self.team.device)
        self._plain_inputs = self.inputs = self.task.inputs(self.splits.train)
        self.backend = Backend()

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
            self._optimizer = OPTIMIZERS[recipe.optimizer](dict(network.named_parameters()), recipe)
        self.scheduler: Any = own.scheduler
        self._saved_states: dict[str, Any] = {}  # of a resumed run, until its callbacks are ready
        self._hook_up([])

    @staticmethod
    def start(
        recipe: Recipe,
        team: Team,
        out: str | os.PathLike[str] | None = None,
        plain: bool = False,
        dataset: Any = None,
        model: Module | None = None,
        own: OwnCode | None = None,
    ) -> "Run":
        """`dataset` and `model` stand in for the recipe's."""
        own = own or OwnCode()
        recipe, network, data = setup.begin(recipe, model, dataset, own)
        folder = None if out is None else Path(out).expanduser()
        return Run(recipe, network, data, team, own, folder, plain)

    @staticmethod
    def resume(
        folder: str | os.PathLike[str],
        team: Team,
        data: Any = None,
        model: Module | str | None = None,
        own: OwnCode | None = None,
        asked: dict[str, Any] | None = None,
    ) -> "Run":
        """`data` is where the data set is now, if it has moved. `model` is as for `lenet.load`.

        Any settings that are `asked` for must be the run's own.
        """
        own = own or OwnCode()
        path, saved = opening.unpack(folder, model, data, download=data is None)
        training = saved["training"]
        if path.name != checkpoint.NAME:  # its folder may be another run's
            raise LenetError(f"to resume {path}, copy it to a new folder as {checkpoint.NAME}")
        if not (training and saved["model"]["provenance"]):
            raise LenetError(f"{folder} holds weights only; start from them with {setting('init')}")
        recipe = Recipe.from_dict(training["recipe"])
        refuse_changes(recipe, training["plain"], path.parent, asked or {})
        own.require_as_before(recipe, training["states"])
        own.check_model(model)
        with restoring(model, trial.CPU) if isinstance(model, Module) else nullcontext():
            network = checkpoint.rebuild(path, saved, model)
            found = setup.reopen(network, recipe, data, training["fingerprint"], path.parent)
        if isinstance(model, Module):  # only now, when nothing is left to refuse
            network = checkpoint.rebuild(path, saved, model)
        recipe = replace(recipe, data=found.provenance["source"])
        kept = {name: training[name] for name in KEPT}
        run = Run(recipe, network, found, team, own, path.parent, **kept)
        run._saved_states = training["states"]
        if training["step"] is None:  # the updates were not counted, but each epoch has as many
            run.step = len(run.history) * run.epoch_steps
            for state in training["states"]["optimizer"]["state"].values():
                state["steps"] = run.step % (recipe.epochs * run.epoch_steps)
        return run

    def train(self, quiet: bool = False) -> dict[str, Any]:
        """Run the epochs that are left, and return the metrics."""
        with torch.enable_grad(), keeping_generators(self.team.device), self._tidily() as stack:
            for module in (self.network, self.own.loss):
                if isinstance(module, Module):
                    self.team.follow(module.to(self.team.device))
            new, step = not self.backends, self.next_step()
            if self.team.leads:
                self.folder = self.folder or fresh_folder(self.recipe.name)
                stack.enter_context(owning(self, new))
                console = stack.enter_context(closing(Console(quiet)))
                self._hook_up([Dashboard(self), Saver(), console])
            self.call("before_training")
            if len(self.network.nets()) > 1:
                boost(self, step)
            elif self.unfinished:
                fit(self, step, self.batches)
            self.call("after_training")
        self.folder, self.metrics = self.team.leaders((self.folder, self.metrics))
        return self.metrics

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

    # For the loop

    @property
    def unfinished(self) -> bool:
        return len(self.history) < self.epochs and not self.stopped

    def call(self, hook: str, *arguments: Any) -> None:
        """The user's callbacks come first, so that ours record what those have done."""
        own, ours = self._hooks[hook]
        for method in own:
            method(self, *arguments)
        if own and self.own.optimizer is None:
            self.optimizer.take(dict(self.network.named_parameters()))
        if self.own.callbacks and hook not in ("after_backward", "on_log"):
            self.stopped = self.team.anyones(self.stopped)
        for method in ours:
            method(self, *arguments)

    def parameters(self) -> list[Tensor]:
        """The network's, and any others that the optimiser moves, such as a loss's."""
        moved = (p for group in self.optimizer.param_groups for p in group["params"])
        return list(dict.fromkeys([*self.network.parameters(), *moved]))

    def batches(self, drawn: Iterable[Batch] | None = None) -> Iterator[Batch]:
        """The next epoch's: by default, every training sample once."""
        drawn = drawn or self.task.batches(self.recipe, self.splits.train, len(self.history))
        return (batch for batch in drawn if batch.size >= self.smallest_batch)

    def next_step(self) -> Step:
        """The step of the net whose turn it is, made as fast as a trial allows."""
        self.network.zero_grad()
        nets = self.network.nets()
        net = nets[min(len(self.history) // self.recipe.epochs, len(nets) - 1)].train()
        weights = [p for n, p in net.named_parameters() if n.endswith("weight") and p.requires_grad]
        loss = Objective.of(vars(self.recipe), self.own.loss, weights)
        step = Step(self._plain_inputs, net, loss, self.optimizer, self.optimizer.step)
        self.backend, step = trial.fastest(self, step)
        self.inputs, self._forward = step.inputs, self.backend.forward(self.network)
        if self.unfinished and self.backend.name not in self.backends:
            self.backends.append(self.backend.name)
        return step

    def score(self, samples: Samples) -> Scored:
        return self.task.score(samples, self._forward)

    def save(self) -> None:
        assert self.folder
        training = {name: getattr(self, name) for name in KEPT}
        training |= {"recipe": self.recipe.as_dict(), "fingerprint": self.data.fingerprint}
        training["states"] = self.own.states(self.optimizer, self.network)
        checkpoint.save(self.folder, self.network, training)

    def __fspath__(self) -> str:
        """A run stands for its folder, as in `lenet.load(run)` and `init=run`."""
        if self.folder is None:
            raise LenetError("this run has no folder yet; call its train() first")
        return str(self.folder)

    def __repr__(self) -> str:
        error = f", test error {self.metrics['test_error']:.2%}" if self.metrics else ""
        return f"<Run of {name_of(self.network)} in {self.folder}{error}>"

    def _hook_up(self, recorders: list[Any]) -> None:
        ours: list[Any] = [SimpleNamespace(before_training=Run._begin, after_training=Run._test)]
        if self.data.redraw:
            ours.append(self.data.redraw)
        if isinstance(self.optimizer, LevenbergMarquardt):
            ours.append(self.optimizer)
        if self.recipe.loss == "margin":
            ours.append(PerceptronRule())
        self._hooks = {
            hook: [
                [getattr(callback, hook) for callback in group if hasattr(callback, hook)]
                for group in (self.own.callbacks or (), ours + recorders)
            ]
            for hook in HOOKS
        }

    def _begin(self) -> None:
        """As in a plain loop, states are loaded once everything that has one has been made."""
        for loss_of_state in self.own.restore(self.optimizer, self._saved_states):
            if self.team.leads:
                print(f"Warning: {loss_of_state}", file=sys.stderr)
        self._saved_states = {}
        if self.scheduler is None and self.recipe.schedule != "constant":
            steps = self.recipe.epochs * self.epoch_steps
            self.scheduler = Schedule(self.optimizer, self.recipe.schedule, steps, self.step)

    def _leave_the_gpu_for_the_kernels(self) -> None:
        if trial.kernels_cover(self.network.cpu().train()):
            self.team = replace(self.team, device=torch.device("cpu"))
            remedy = f"for the GPU, give {setting('device', 'cuda')}"
            self.notes.append(f"The CPU kernels cover this network; {remedy}")

    @contextmanager
    def _tidily(self) -> Iterator[ExitStack]:
        try:
            with ExitStack() as stack:
                yield stack
        except (RuntimeError, MemoryError) as error:
            if isinstance(error, RuntimeError) and not any(w in str(error) for w in OUT_OF_MEMORY):
                raise
            raise LenetError(
                f"there is not enough memory for batches of {self.recipe.batch_size:,} samples; "
                f"give a smaller {setting('batch_size')}"
            ) from None
        finally:
            self.network.eval().zero_grad()
            unwrapped(self.network)  # leaves the final record on the user's Module

    def _test(self) -> None:
        # A callback may have changed the weights since they were validated, as to the best epoch's.
        last = validate(self) if self.own.callbacks else self.history[-1]
        scored = self.score(self.splits.test)
        self.metrics = {
            "test_error": scored.error,
            **scored.metrics(),
            "validation_error": last.get("validation_error"),
            "parameters": sum(p.numel() for p in self.network.parameters()),
            "train_seconds": sum(row["seconds"] for row in self.history),
            "train_samples": len(self.splits.train),
            "test_samples": len(self.splits.test),
            "test_repeats": self.data.test_repeats,
            "epochs": len(self.history),
            "outcome": self.stopped,
            "device": str(self.team.device),
            "backend": " and ".join(self.backends),
            "recipe": self.recipe.as_dict(),
        }
