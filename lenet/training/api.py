"""`lenet.train`: from what a user has at hand to a finished run."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import torch
from torch.nn import Module

from lenet.errors import LenetError
from lenet.training.callbacks.folder import begun_by, launch_mark
from lenet.training.own import OwnCode
from lenet.training.recipe import Recipe
from lenet.training.run import Run
from lenet.training.settings import changed, named
from lenet.training.team import assemble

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
) -> Run:
    """Train a network, and return the run: its `metrics`, `history`, `model` and `folder`.

    model       any Module, trained in place; or FILE.py:Class; by default the recipe's network
    data        a name, a path, or a torch Dataset of (picture, label); by default the recipe's
    out         the run's folder; by default a new one under runs/
    loss        a name, or f(scores, labels), which returns the batch's mean
    optimizer   a name, or a torch Optimizer over the model's parameters
    scheduler   a torch LRScheduler, stepped after every update
    callbacks   objects with methods such as after_backward(run), after_step(run), after_epoch(run)
    plain       leave out the compiled kernels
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
) -> Run:
    """The run that these arguments of `train` ask for, ready to train."""
    if not isinstance(model, Module | str | None):
        raise LenetError(f"the model is {model!r}; give an instance of an nn.Module")
    team, mark = assemble(device), launch_mark()
    if resume is not None:
        asked = {"recipe": recipe, "out": out, "plain": plain, **settings}
        return Run.resume(resume, team, data, model, own, asked)
    if begun := team.leaders(begun_by(mark, Path(out) if out else None)):
        return Run.resume(begun, team, data, model, own)
    if isinstance(model, str):
        model, settings = None, {"model": model, **settings}
    wanted = changed(named(recipe or "default"), settings)
    run = Run.start(wanted, team, out, plain, data, model, own)
    run.launch = mark
    return run
