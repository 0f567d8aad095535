"""Train a network."""

import argparse
import ast
import shutil
import sys
from contextlib import suppress
from pathlib import Path

from lenet.cli._flags import add_data, add_device, add_layers, add_model, checked, layers_of, whole
from lenet.training.recipe import KINDS, RANGES
from lenet.training.recipes import RECIPES
from lenet.wording import FLAGS, command

OVERRIDES = [name for name in FLAGS if name in KINDS and name not in ("model", "data")]


def declare(parser: argparse.ArgumentParser) -> None:
    parser.formatter_class = argparse.RawDescriptionHelpFormatter
    parser.epilog = "recipes:\n" + "\n".join(f"  {r.name:17}{r.about}" for r in RECIPES.values())
    add = parser.add_argument
    rate, share = checked(float, *RANGES["lr"]), checked(float, *RANGES["validation"])
    add("--recipe", choices=RECIPES, metavar="NAME", help="the settings that the flags override")
    add_model(parser, "your own nn.Module, in place of the recipe's network")
    add_data(parser, "the recipe's")
    add(
        "--pictures",
        choices=("whole", "characters"),
        help="take each picture whole, or find and centre its ink (default: as the labels show)",
    )
    add("--epochs", type=whole(1), metavar="N", help="passes over the training samples")
    add("--batch-size", type=whole(1), metavar="N", help="samples in an update, over all processes")
    add("--lr", type=rate, metavar="X", help="the peak learning rate")
    add(
        "--seed",
        type=whole(0),
        metavar="N",
        help="for the weights, the order, distortions and dropout",
    )
    add("--limit", type=whole(1), metavar="N", help="keep the first N training samples")
    add("--validation", type=share, metavar="X", help="the share of the training set to hold out")
    add(
        "--init",
        metavar="RUN",
        help="start from this run's weights; 'bundled' for the bundled ones",
    )
    add(
        "--set",
        type=_assignment,
        action="append",
        default=[],
        metavar="FIELD=VALUE",
        help="any field of the recipe, such as weight_decay=0.1 or options.pooling=max; repeatable",
    )
    add_device(parser)
    add("--plain", action="store_true", help="leave out the compiled kernels and CUDA graphs")
    add_layers(parser)
    add("--out", type=Path, metavar="DIR", help="the run's folder (default: a new one under runs/)")
    add("--resume", type=Path, metavar="DIR", help="go on with an interrupted run")


def run(arguments: argparse.Namespace) -> None:
    from lenet.training.run import open_run

    flags = {name: value for name in OVERRIDES if (value := getattr(arguments, name)) is not None}
    settings = dict(arguments.set) | flags
    data = settings.pop("data", None) if arguments.data is None else arguments.data
    model = settings.pop("model", None) if arguments.model is None else arguments.model
    places = arguments.out, arguments.device, arguments.plain, arguments.resume
    training = open_run(model, data, arguments.recipe, *places, settings)
    try:
        with layers_of(arguments):
            metrics = training.train()
    except KeyboardInterrupt:
        if not (training.team.leads and training.backends):
            raise
        start = "lenet train" if training.team.size == 1 else "the same torchrun command, with"
        words = ["--resume", str(training.folder), *(["--model", model] if model else [])]
        words += ["--layers", str(arguments.layers)] if arguments.layers else []
        raise KeyboardInterrupt(f"; to go on: {start} {command(*words)}") from None
    if training.team.leads and training.folder:
        if metrics["outcome"]:
            print(f"After {metrics['epochs']} epochs, {metrics['outcome']}.")
        print(
            f"Test error: {metrics['test_error']:.2%} of {metrics['test_samples']:,} samples, "
            f"after {metrics['train_seconds']:.1f} s of training. Saved in {training.folder}"
        )
        print_acceptance(metrics)
        logdir = training.folder if arguments.out or arguments.resume else training.folder.parent
        print(f"Dashboard: {command(_tensorboard(), '--logdir', str(logdir))}")


def print_acceptance(metrics: dict[str, float]) -> None:
    """Of a network that reads whole lines."""
    if "accepted" in metrics:
        print(
            f"Accepted at a confidence of {metrics['confidence']:.4g}: {metrics['accepted']:.1%} "
            f"of the lines, with {metrics['wrong_among_accepted']:.1%} of those wrong"
        )


def _assignment(text: str) -> tuple[str, object]:
    """The value is a Python literal if it can be, unless the field holds text."""
    name, equals, value = (part.strip() for part in text.partition("="))
    if not equals:
        raise argparse.ArgumentTypeError(f"{text!r} is not FIELD=VALUE, as in weight_decay=0.1")
    name = name.replace("-", "_")
    words = {"true": True, "false": False, "none": None, "null": None}
    if value.lower() in words:
        return name, words[value.lower()]
    if KINDS.get(name) not in (str, str | None):
        with suppress(ValueError, SyntaxError):
            return name, ast.literal_eval(value)
    return name, value


def _tensorboard() -> str:
    """The command as the user must type it, whether or not the environment is activated."""
    ours = shutil.which("tensorboard", path=Path(sys.executable).parent)
    return "tensorboard" if ours in (None, shutil.which("tensorboard")) else str(ours)
