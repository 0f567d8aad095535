"""Train a network."""

import argparse
import shlex
import shutil
import sys
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from lenet.cli._flags import add_data, add_device, positive, whole
from lenet.errors import LenetError
from lenet.training.recipes import RECIPES

OVERRIDES = ("data", "epochs", "batch_size", "lr", "seed", "limit", "validation", "init")


def declare(parser: argparse.ArgumentParser) -> None:
    parser.formatter_class = argparse.RawDescriptionHelpFormatter
    parser.epilog = "recipes:\n" + "\n".join(f"  {r.name:17}{r.about}" for r in RECIPES.values())
    add = parser.add_argument
    add("--recipe", choices=RECIPES, metavar="NAME", help="the settings that the flags override")
    add_data(parser, "the recipe's")
    add("--epochs", type=whole(1), metavar="N", help="passes over the training samples")
    add("--batch-size", type=whole(1), metavar="N", help="samples in an update, over all processes")
    add("--lr", type=positive, metavar="X", help="the peak learning rate")
    add("--seed", type=whole(0), metavar="N", help="for the weights, the order and the distortions")
    add("--limit", type=whole(1), metavar="N", help="keep the first N training samples")
    add("--validation", type=_share, metavar="X", help="the share of the training set to hold out")
    add(
        "--init",
        metavar="RUN",
        help="start from this run's weights; 'bundled' for the bundled ones",
    )
    add_device(parser)
    add("--plain", action="store_true", help="leave out the compiled kernels")
    add("--out", type=Path, metavar="DIR", help="the run's folder (default: a new one under runs/)")
    add("--resume", type=Path, metavar="DIR", help="go on with an interrupted run")


def run(arguments: argparse.Namespace) -> None:
    from lenet.training.checkpoint import BUNDLED
    from lenet.training.run import Run
    from lenet.training.team import assemble

    given = {name: value for name in OVERRIDES if (value := getattr(arguments, name)) is not None}
    if given.get("init") == "bundled":
        given["init"] = str(BUNDLED)
    with assemble(arguments.device) as team:
        if arguments.resume:
            training = Run.resume(arguments.resume, team, given.pop("data", None))
            kept = {**vars(training.recipe), "recipe": training.recipe.name}
            kept |= {"plain": training.state.plain, "out": arguments.resume}
            given |= {name: vars(arguments)[name] for name in ("recipe", "plain", "out")}
            _refuse_changes(given, kept)
        else:
            recipe = replace(RECIPES[arguments.recipe or "default"], **given)
            training = Run.start(recipe, team, arguments.out, arguments.plain)
        try:
            metrics = training.train()
        except KeyboardInterrupt:
            if not team.leads or training.folder is None:
                raise
            command = "lenet train" if team.size == 1 else "the same torchrun command, with"
            folder = shlex.quote(str(training.folder))
            raise KeyboardInterrupt(f"; to go on: {command} --resume {folder}") from None
    if metrics and training.folder:
        if metrics["outcome"]:
            print(f"After {metrics['epochs']} epochs, {metrics['outcome']}.")
        print(
            f"Test error: {metrics['test_error']:.2%} of {metrics['test_samples']:,} samples, "
            f"after {metrics['train_seconds']:.1f} s of training. Saved in {training.folder}"
        )
        logdir = training.folder if arguments.out or arguments.resume else training.folder.parent
        print(f"Dashboard: {shlex.join([_tensorboard(), '--logdir', str(logdir)])}")


def _refuse_changes(given: dict[str, object], kept: dict[str, object]) -> None:
    for name, value in given.items():
        if value is not None and value is not False and value != kept[name]:
            raise LenetError(
                f"--resume keeps the run's own --{name.replace('_', '-')} ({kept[name]}); "
                "to change it, start a new run with --init"
            )


def _tensorboard() -> str:
    """The command as the user must type it, whether or not the environment is activated."""
    ours = shutil.which("tensorboard", path=Path(sys.executable).parent)
    return "tensorboard" if ours in (None, shutil.which("tensorboard")) else str(ours)


def _share(text: str) -> float:
    with suppress(ValueError):
        if 0 <= float(text) <= 0.5:
            return float(text)
    raise argparse.ArgumentTypeError(f"{text!r} is not a share from 0 to 0.5")
