"""Measure a trained network's test error."""

import argparse
import json
import sys

from lenet.cli._flags import add_data, add_device, add_run
from lenet.errors import LenetError


def declare(parser: argparse.ArgumentParser) -> None:
    add_run(parser)
    add_data(parser, "what the run was trained on")
    add_device(parser)
    parser.add_argument("--json", action="store_true", help="print one JSON object")


def run(arguments: argparse.Namespace) -> None:
    from lenet.data.sources import open_dataset
    from lenet.training import checkpoint
    from lenet.training.evaluation import error_rate
    from lenet.training.team import choose_device

    model, training = checkpoint.read(arguments.run)
    model.to(choose_device(arguments.device))
    dataset = open_dataset(arguments.data or training.get("recipe", {}).get("data", "mnist"))
    if dataset.classes != model.classes:
        raise LenetError(f"the model's classes are not those of {dataset.source}")
    for note in dataset.notes:
        print(note, file=sys.stderr)
    error, samples = error_rate(model, dataset.test), len(dataset.test)
    if arguments.json:
        print(json.dumps({"test_error": error, "test_samples": samples, "data": dataset.source}))
    else:
        print(f"Test error: {error:.2%} of {samples:,} samples of {dataset.source}")
