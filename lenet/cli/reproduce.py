"""Train the paper's networks, test its claims, and write the tables and plots."""

import argparse
import sys
from pathlib import Path

from lenet.cli._flags import add_device, checked, whole
from lenet.experiments import CLAIMS, TABLE

NAMES = (*TABLE, *CLAIMS)
SEEDS = 3
DATA = ("mnist", "usps", "emnist", "fashion-mnist", "cifar10")


def declare(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "names",
        nargs="*",
        type=checked(str, f"one of {', '.join(NAMES)}", lambda name: name in NAMES),
        metavar="NAME",
        help=f"{', '.join(NAMES)} (default: all, which takes hours on a CPU)",
    )
    add("--seeds", type=whole(1), default=SEEDS, metavar="N", help="runs of each (default: 3)")
    add(
        "--data",
        type=_place,
        action="append",
        default=[],
        metavar="NAME=PATH",
        help=f"use a local copy of {', '.join(DATA)}; may be repeated",
    )
    add("--epochs", type=whole(1), metavar="N", help="shorten every recipe, for a quick look")
    add("--limit", type=whole(1), metavar="N", help="likewise, to the first N training samples")
    add_device(parser)
    add(
        "--out",
        type=Path,
        default=Path("runs/reproduce"),
        metavar="DIR",
        help="for the runs, results.md and the plots (default: runs/reproduce)",
    )


def run(arguments: argparse.Namespace) -> int:
    from lenet.experiments.report import report
    from lenet.experiments.runs import RunCache
    from lenet.files import write_atomically
    from lenet.training.team import assemble

    out, team = arguments.out, assemble(arguments.device)
    overrides = {name: value for name in ("epochs", "limit") if (value := vars(arguments)[name])}
    names = set(arguments.names or NAMES)
    # Anything less than the whole report gets files of its own, and so never replaces it.
    suffix = "".join(f"-{name}" for name in NAMES if name in names and arguments.names)
    suffix += "".join(f"-{name}{value}" for name, value in overrides.items())
    suffix += f"-seeds{arguments.seeds}" if arguments.seeds != SEEDS else ""
    cache = RunCache(
        out, out / f"images{suffix}", team, arguments.seeds, dict(arguments.data), overrides
    )
    try:
        text, failures = report(cache, arguments.names or NAMES)
    except KeyboardInterrupt:
        raise KeyboardInterrupt("; the same command goes on from here") from None
    if len(failures) < len(names):
        print(text, end="")
        path = out / f"results{suffix}{'-partial' if failures else ''}.md"
        write_atomically(path, text.encode())
        print(f"Saved as {path}", file=sys.stderr)
    for name, reason in failures.items():
        print(f"lenet: {name} is left out: {reason}", file=sys.stderr)
    return 1 if failures else 0


def _place(text: str) -> tuple[str, str]:
    name, _, path = text.partition("=")
    if name not in DATA or not path:
        raise argparse.ArgumentTypeError(f"{text!r} is not NAME=PATH, as in usps=data/usps")
    return name, path
