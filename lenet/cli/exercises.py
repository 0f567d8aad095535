"""Write a course of backward passes to fill in."""

import argparse
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path

from lenet.wording import command


def declare(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", type=Path, metavar="DIR", help="no file in it is overwritten")
    parser.add_argument("--solved", action="store_true", help="write the answers, which are public")


def run(arguments: argparse.Namespace) -> None:
    from lenet.exercises import write
    from lenet.exercises.steps import STEPS

    folder = arguments.folder
    written = len(write(folder, arguments.solved))
    kept = f", and kept the {len(STEPS) - written} that were there" * (written < len(STEPS))
    print(f"Wrote {written} of {len(STEPS)} steps to {folder}{kept}.")
    print(f"Start with {folder / STEPS[0].file}.")
    print(f"To mark them: {command('lenet', 'gradcheck', str(folder))}")


def add_layers(parser: argparse.ArgumentParser) -> None:
    text = "run the Functions in this folder of exercises, in place of lenet's"
    parser.add_argument("--layers", type=Path, metavar="DIR", help=text)


def layers_of(arguments: argparse.Namespace) -> AbstractContextManager[None]:
    from lenet import exercises

    return exercises.using(arguments.layers) if arguments.layers else nullcontext()
