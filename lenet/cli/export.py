"""Write a trained network as one ONNX file."""

import argparse
from pathlib import Path

from lenet.cli._flags import add_run


def declare(parser: argparse.ArgumentParser) -> None:
    add_run(parser)
    parser.add_argument(
        "--onnx", type=Path, required=True, metavar="FILE", help="the file to write"
    )


def run(arguments: argparse.Namespace) -> None:
    from lenet.export import export_onnx, interface_of
    from lenet.models import checkpoint

    model, _ = checkpoint.read(arguments.run, arguments.model)
    difference = export_onnx(model, arguments.onnx)
    interface = interface_of(model)
    inputs, scores = interface.input_shape, interface.scores_shape
    winner = "smallest" if model.smallest_wins else "largest"
    print(
        f"Wrote {arguments.onnx}: input {inputs}, scores {scores}, of which the {winner} wins.\n"
        f"On trial pictures, ONNX Runtime's scores are within {difference:.1e} of PyTorch's."
    )
