"""`lenet.train`: from what a user has at hand to a finished run."""

import os
from pathlib import Path
from typing import Any

import torch
from torch.nn import Module

from lenet.errors import LenetError
from lenet.training.recipe import Recipe
from lenet.training.restarts import begun_by, launch_mark
from lenet.training.run import Run
from lenet.training.settings import changed, named
from lenet.training.team import assemble
from lenet.wording import setting

Place = str | os.PathLike[str] | None


def train(
    model: Module | str | None = None,
    data: Any = None,
    recipe: Recipe | str = "default",
    out: Place = None,
    device: str | torch.device | None = None,
    *,
    plain: bool = False,
    resume: Place = None,
    quiet: bool = False,
    **settings: Any,
) -> Run:
    """Train a network, and return the run: its `metrics`, its `model` and its `folder`.

    model       any Module, trained in place; or FILE.py:Class; by default the recipe's network
    data        a name, a path, or a torch Dataset of (picture, label); by default the recipe's
    out         the run's folder; by default a new one under runs/
    plain       leave out the compiled kernels
    resume      the folder of an interrupted run to go on with
    settings    any field of Recipe
    """
    asked = None if resume and recipe == "default" else recipe
    run = open_run(model, data, asked, out, device, plain, resume, settings)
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
) -> Run:
    """The run that these arguments of `train` ask for, ready to train."""
    if not isinstance(model, Module | str | None):
        raise LenetError(f"the model is {model!r}; give an instance of an nn.Module")
    team, mark = assemble(device), launch_mark()
    if resume is not None:
        run = Run.resume(resume, team, data, model)
        _refuse_changes(run, recipe, out, plain, settings)
        return run
    if begun := team.leaders(begun_by(mark, Path(out) if out else None)):
        return Run.resume(begun, team, data, model)
    if isinstance(model, str):
        model, settings = None, {"model": model, **settings}
    chosen = {name.partition(".")[0] for name in settings}
    wanted = changed(named(recipe or "default"), settings)
    run = Run.start(wanted, team, out, plain, data, model, chosen)
    run.launch = mark
    return run


def _refuse_changes(
    run: Run, recipe: Recipe | str | None, out: Place, plain: bool, settings: dict[str, Any]
) -> None:
    kept = {**vars(run.recipe), "recipe": run.recipe.name, "plain": run.state.plain}
    asked = {**kept, **vars(changed(run.recipe, settings)), "plain": plain or run.state.plain}
    if recipe is not None:
        asked["recipe"] = named(recipe).name
    if out is not None and run.folder and Path(out).resolve() != run.folder.resolve():
        kept["out"], asked["out"] = run.folder, out
    for name, value in kept.items():
        if asked[name] != value:
            raise LenetError(
                f"{setting('resume')} keeps the run's own {setting(name)} ({value}); "
                f"to change it, start a new run with {setting('init')}"
            )
