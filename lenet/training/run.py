"""`lenet.train`, and the run that it starts or resumes."""

import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager, nullcontext
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import torch
from torch.nn import Module

from lenet import shipped
from lenet.errors import LenetError
from lenet.generators import keeping_generators
from lenet.models import Network, checkpoint
from lenet.models.wrapper import name_of, unwrapped
from lenet.modules import restoring
from lenet.training import loop, optimizers, setup
from lenet.training.backends.choice import kernels_cover
from lenet.training.boosting import boost
from lenet.training.callbacks import folder as folders
from lenet.training.callbacks import rules
from lenet.training.callbacks.console import Console
from lenet.training.callbacks.dashboard import Dashboard
from lenet.training.callbacks.metrics import FinalTest
from lenet.training.own import OwnCode
from lenet.training.recipe import Recipe, changed
from lenet.training.settings import named, refuse_changes
from lenet.training.state import KEPT, RunState
from lenet.training.team import Team, assemble
from lenet.wording import setting

CPU = torch.device("cpu")
OUT_OF_MEMORY = ("allocate memory", "not enough memory", "out of memory", "bad_alloc")

Place = str | os.PathLike[str] | None


def train(
    model: Module | str | None = None,
    data: Any = None,
    recipe: Recipe | str = "default",
    out: Place = None,
    device: str | torch.device | None = None,
    *,
    scheduler: Any = None,
    callbacks: Iterable[Any] | None = None,
    plain: bool = False,
    resume: Place = None,
    quiet: bool = False,
    **settings: Any,
) -> "Run":
    """Train a network, and return the run: its `metrics`, `history`, `model` and `folder`.

    model       any Module, trained in place; or FILE.py:Class; by default the recipe's network
    data        a name, a path, or a torch Dataset of (picture, label); by default the recipe's
    out         the run's folder; by default a new one under runs/
    device      by default the model's, if you have put it on a GPU
    loss        a name, or f(scores, labels), which returns the batch's mean
    optimizer   a name, or a torch Optimizer over the model's parameters
    scheduler   a torch LRScheduler, stepped after every update
    callbacks   objects with methods such as before_forward(run), after_step(run), after_epoch(run)
    plain       leave out the compiled kernels and the CUDA graphs
    resume      the folder of an interrupted run to go on with
    settings    any field of Recipe
    """
    objects = [n for n in ("loss", "optimizer") if not isinstance(settings.get(n, ""), str)]
    own = OwnCode(**{n: settings.pop(n) for n in objects}, scheduler=scheduler, callbacks=callbacks)
    asked = None if resume and recipe == "default" else recipe
    run = open_run(model, data, asked, out, device, plain, resume, settings, own)
    run.train(quiet)
    return run


def open_run(
    model: Module | str | None,
    data: Any,
    recipe: Recipe | str | None,
    out: Place,
    device: str | torch.device | None,
    plain: bool,
    resume: Place,
    settings: dict[str, Any],
    own: OwnCode | None = None,
) -> "Run":
    """The run that these arguments of `train` ask for, ready to train."""
    if not isinstance(model, Module | str | None):
        raise LenetError(f"the model is {model!r}; give an instance of an nn.Module")
    if isinstance(model, Module) and device is None:
        device = next((p.device for p in model.parameters() if not p.is_cpu), None)
    team, launch = assemble(device), folders.launch_mark()
    if resume is not None:
        asked = {"recipe": recipe, "out": out, "plain": plain, **settings}
        return Run.resume(resume, team, data, model, own, asked)
    if begun := team.broadcast(folders.begun_by(launch, Path(out) if out else None)):
        return Run.resume(begun, team, data, model, own)
    if isinstance(model, str):
        model, settings = None, {"model": model, **settings}
    wanted = changed(named(recipe or "default"), settings)
    run = Run.start(wanted, team, out, plain, data, model, own)
    run.launch = launch
    return run


@dataclass(eq=False, repr=False)
class Run(RunState):
    """Made by `start` or `resume`; `train` does the rest. Callbacks are given it."""

    launch: str | None = None  # to mark the folder with, if torchrun may restart us
    resumed_from: dict[str, Any] = field(default_factory=dict)  # until its states are loaded

    @staticmethod
    def start(
        recipe: Recipe,
        team: Team,
        out: Place = None,
        plain: bool = False,
        dataset: Any = None,
        model: Module | None = None,
        own: OwnCode | None = None,
    ) -> "Run":
        """`dataset` and `model` stand in for the recipe's."""
        own = own or OwnCode()
        own.take_model(model)
        made = None
        if _may_stay_on_the_cpu(team, plain):
            try:
                made = setup.begin(recipe, dataset, own, CPU)
            except (RuntimeError, LenetError) as error:  # the user's code may name the GPU
                if not any(word in str(error) for word in ("same device", team.device.type)):
                    raise
                team = replace(team, may_use_cpu=False)
        recipe, network, data = made or setup.begin(recipe, dataset, own, team.device)
        team = _settle(team, network, data, own, plain)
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
        path, saved = checkpoint.unpack(folder, model, data, download=data is None)
        training = saved["training"]
        if path.name != checkpoint.NAME:  # its folder may be another run's
            raise LenetError(f"to resume {path}, copy it to a new folder as {checkpoint.NAME}")
        if not (training and saved["model"]["provenance"]):
            raise LenetError(f"{folder} holds weights only; start from them with {setting('init')}")
        recipe = Recipe.from_dict(training["recipe"])
        refuse_changes(recipe, training["plain"], path.parent, asked or {})
        own.require_as_before(recipe, training["states"])
        own.take_model(model)
        with restoring(model, CPU) if isinstance(model, Module) else nullcontext():
            network = checkpoint.rebuild(path, saved, model)
            found = setup.reopen(network, recipe, data, training["fingerprint"], path.parent)
        if isinstance(model, Module):  # only now, when nothing is left to refuse
            network = checkpoint.rebuild(path, saved, model)
        team = _settle(team, network, found, own, training["plain"])
        recipe = replace(recipe, data=found.provenance["source"])
        kept = {name: training[name] for name in KEPT}
        run = Run(recipe, network, found, team, own, path.parent, resumed_from=training, **kept)
        if training["step"] is None:  # the updates were not counted, but each epoch has as many
            run.step = len(run.history) * run.epoch_steps
            for state in training["states"]["optimizer"]["state"].values():
                state["steps"] = run.step % (recipe.epochs * run.epoch_steps)
        return run

    def train(self, quiet: bool = False) -> dict[str, Any]:
        """Run the epochs that are left, and return the metrics."""
        with torch.enable_grad(), keeping_generators(self.team.device), self._tidily() as stack:
            if shipped.is_debugged():  # a GPU's backward passes have a thread that it cannot see
                stack.enter_context(torch.autograd.set_multithreading_enabled(False))
            for module in (self.network, self.own.loss):
                if isinstance(module, Module):
                    self.team.copy_leaders_state(module)
            is_new, step = not self.backends, self.next_step()

            callbacks = [Resumption(self.resumed_from, stack), FinalTest(), *self._rules()]
            if self.team.leads:
                self.folder = self.folder or folders.fresh_folder(self.recipe.name)
                stack.enter_context(folders.owning(self, is_new, self.launch))
                dashboard = stack.enter_context(closing(Dashboard(self)))
                console = stack.enter_context(closing(Console(quiet)))
                callbacks += [dashboard, folders.Saver(), console]
            self.hook_up(callbacks)

            self.call("before_training")
            if len(self.network.nets()) > 1:
                boost(self, step)
            elif self.unfinished:
                loop.fit(self, step, self.batches)
            self.call("after_training")
        self.folder, self.metrics = self.team.broadcast((self.folder, self.metrics))
        return self.metrics

    def __repr__(self) -> str:
        error = f", test error {self.metrics['test_error']:.2%}" if self.metrics else ""
        return f"<Run of {name_of(self.network)} in {self.folder}{error}>"

    def _rules(self) -> Iterator[Any]:
        if self.recipe.optimizer == "levenberg_marquardt":
            yield rules.Curvature()
        if self.recipe.loss == "margin":
            yield rules.PerceptronRule()
        if self.own.scheduler and self.recipe.epochs > 1 and not self.history:
            yield rules.DeadRate()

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


@dataclass
class Resumption:
    """Takes up the states and the schedule where the run left them; a new run has no states.

    It is a callback, since the user's may still make what has a state in their `before_training`.
    """

    training: dict[str, Any]  # of the checkpoint
    stack: ExitStack

    def before_training(self, run: RunState) -> None:
        for lost in run.own.restore(run.optimizer, self.training, run.team.device):
            if run.team.leads:
                print(f"Warning: {lost}", file=sys.stderr)
        if run.own.scheduler is None and run.recipe.schedule != "constant":
            steps = run.recipe.epochs * run.epoch_steps
            schedule = optimizers.Schedule(
                run.optimizer, run.recipe.schedule, steps, run.step, bool(self.training)
            )
            run.scheduler = self.stack.enter_context(closing(schedule))
        self.training.clear()


def _may_stay_on_the_cpu(team: Team, plain: bool) -> bool:
    return team.may_use_cpu and team.device.type != "cpu" and not plain


def _settle(team: Team, network: Network, data: setup.RunData, own: OwnCode, plain: bool) -> Team:
    """Where nobody has named a device, a network that the CPU kernels cover trains on the CPU."""
    if _may_stay_on_the_cpu(team, plain) and kernels_cover(network):
        team = replace(team, device=CPU)
        remedy = f"for the GPU, give {setting('device', 'cuda')}"
        data.notes.append(f"The CPU kernels cover this network; {remedy}")
    setup.to_device(network, own, team.device)
    return team
