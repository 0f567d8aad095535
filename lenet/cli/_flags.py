"""Flags and flag types that several commands share."""

import argparse
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext, suppress
from pathlib import Path
from typing import Any


def checked(kind: type, wanted: str, is_valid: Callable[[Any], object]) -> Callable[[str], Any]:
    """The `type` of a flag. `wanted` says in words what is valid."""

    def parse(text: str) -> Any:
        with suppress(ValueError):
            if is_valid(value := kind(text)):
                return value
        raise argparse.ArgumentTypeError(f"{text!r} is not {wanted}")

    return parse


def whole(least: int, most: int = 2**31 - 1) -> Callable[[str], int]:
    return checked(int, f"a whole number from {least} to {most}", lambda n: least <= n <= most)


def add_device(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--device",
        metavar="D",
        help="cpu, cuda, cuda:1, ... (default: cuda if any, unless the CPU kernels cover the run)",
    )


def add_data(parser: argparse.ArgumentParser, default: str) -> None:
    parser.add_argument(
        "--data",
        metavar="NAME|PATH",
        help="mnist, fashion-mnist, kmnist, emnist, qmnist, usps, cifar10 or svhn; "
        "synthetic-lines; or a file or a folder of pictures, tables or arrays "
        f"(default: {default})",
    )
    parser.add_argument(
        "--label-column",
        metavar="C",
        help="where the label could be in more than one place: a table's column, or for folders "
        "within folders one of folder, subfolder and path",
    )


def add_model(
    parser: argparse.ArgumentParser, text: str = "the run's network, if it needs your code"
) -> None:
    parser.add_argument("--model", metavar="FILE.py:Class", help=f"{text}; the file is run")


def add_run(parser: argparse.ArgumentParser, name: str = "run") -> None:
    optional = {} if name.startswith("-") else {"nargs": "?"}
    text = "a folder that lenet train wrote (default: the bundled weights)"
    parser.add_argument(name, metavar="RUN", help=text, **optional)  # type: ignore[arg-type]
    add_model(parser)


def add_layers(parser: argparse.ArgumentParser) -> None:
    text = "run the Functions in this folder of exercises, in place of lenet's"
    parser.add_argument("--layers", type=Path, metavar="DIR", help=text)


def layers_of(arguments: argparse.Namespace) -> AbstractContextManager[Any]:
    if not arguments.layers:
        return nullcontext()
    from lenet import exercises

    return exercises.using(arguments.layers)
