"""Measure a trained network's test error."""

import argparse
import json
import sys

from lenet.cli._flags import add_data, add_device, add_run
from lenet.errors import printable


def declare(parser: argparse.ArgumentParser) -> None:
    add_run(parser)
    add_data(parser, "what the run was trained on")
    add_device(parser)
    parser.add_argument("--json", action="store_true", help="print one JSON object")


def run(arguments: argparse.Namespace) -> None:
    from lenet.models import checkpoint
    from lenet.training.evaluation import error_rate, scorable
    from lenet.training.team import choose_device

    network, training = checkpoint.read(arguments.run, arguments.model)
    network.to(choose_device(arguments.device))
    test = scorable(network, arguments.data, arguments.label_column)
    if training and not training["stopped"]:
        done, planned = len(training["history"]), training["recipe"]["epochs"] * len(network.nets())
        if done < planned:
            print(f"This run is unfinished, at epoch {done} of {planned}", file=sys.stderr)
    for note in test.notes:
        print(note, file=sys.stderr)
    error, count = error_rate(network, test.samples), len(test.samples)
    if arguments.json:
        result = {"test_error": error, "test_samples": count, "test_repeats": test.left_out}
        print(json.dumps(result | {"data": test.source}))
    else:
        print(f"Test error: {error:.2%} of {count:,} samples of {printable(test.source)}")
