"""Measure a trained network's test error."""

import argparse
import json
import sys

from lenet.cli._flags import add_data, add_device, add_run
from lenet.cli.train import print_acceptance
from lenet.errors import printable


def declare(parser: argparse.ArgumentParser) -> None:
    add_run(parser)
    add_data(parser, "what the run was trained on")
    add_device(parser)
    parser.add_argument("--json", action="store_true", help="print one JSON object")


def run(arguments: argparse.Namespace) -> None:
    from lenet.models import checkpoint
    from lenet.models.tracing import warn_of_chance
    from lenet.training.evaluation import bundled_for, evaluation_set
    from lenet.training.tasks import task_of
    from lenet.training.team import choose_device

    weights = arguments.run or bundled_for(arguments.data, arguments.label_column)
    data, column = arguments.data, arguments.label_column
    network, training = checkpoint.read(
        weights, arguments.model, data, column, download=data is None
    )
    network.to(choose_device(arguments.device))
    test = evaluation_set(network, data, column)
    if training and not training["stopped"]:
        done, planned = len(training["history"]), training["recipe"]["epochs"] * len(network.nets())
        if done < planned:
            print(f"This run is unfinished, at epoch {done} of {planned}", file=sys.stderr)
    for note in test.notes:
        print(note, file=sys.stderr)
    warn_of_chance(network)
    scored = task_of(network).score(test.samples)
    error, count = scored.error, len(test.samples)
    if arguments.json:
        result = {"test_error": error, "test_samples": count, "test_repeats": test.left_out}
        print(json.dumps(result | scored.metrics() | {"data": test.source}))
    else:
        print(f"Test error: {error:.2%} of {count:,} samples of {printable(test.source)}")
        print_acceptance(scored.metrics())
