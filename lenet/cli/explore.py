"""Watch a network's forward and backward passes in the browser."""

import argparse
import sys
import threading
import webbrowser
from dataclasses import replace
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

from lenet.cli._flags import add_data, add_run, whole
from lenet.cli.exercises import add_layers, layers_of
from lenet.errors import LenetError

if TYPE_CHECKING:
    from lenet.explorer.subject import Subject


def declare(parser: argparse.ArgumentParser) -> None:
    add_run(parser)
    add_data(parser, "what the run was trained on")
    add_layers(parser)
    add = parser.add_argument
    add("--port", type=whole(0, 65535), default=1998, metavar="N", help="default: 1998; 0 for any")
    add("--no-browser", action="store_true", help="print the address without opening it")


def run(arguments: argparse.Namespace) -> None:
    with layers_of(arguments):
        _serve(arguments)


def _serve(arguments: argparse.Namespace) -> None:
    if find_spec("flask") is None:
        raise LenetError("exploring needs the explore extra: pip install flask")

    import torch

    from lenet.explorer.app import create_app
    from lenet.explorer.server import address, listen
    from lenet.explorer.subject import open_subject

    torch.set_num_threads(1)  # one picture gains nothing from more, and the browser needs a core
    subject = open_subject(arguments.run, arguments.data, arguments.model, arguments.label_column)
    if arguments.layers:
        subject = replace(subject, note=f"{subject.note} {_steps_in_use(subject)}".strip())
    server = listen(create_app(subject), arguments.port)
    print(address(server), flush=True)
    print("The page is at that address. Ctrl-C stops it.", file=sys.stderr)
    if arguments.layers:
        print(
            f"It runs the Functions in {arguments.layers}; restart after an edit.", file=sys.stderr
        )
    if not arguments.no_browser:  # in a thread, as some browsers return only when they are closed
        threading.Thread(target=webbrowser.open, args=[address(server)], daemon=True).start()
    server.serve_forever()


def _steps_in_use(subject: "Subject") -> str:
    """A mistake in a step that the network never runs would look like a pass."""
    import torch

    from lenet.training.backends.step import IMPOSED

    student: Any = IMPOSED[-1]
    subject.objective(subject.network.trial()[:1], torch.tensor([0]))
    used = ", ".join(f"{mark.file} ({mark.state})" for mark in student.marks())
    return (
        f"Of the steps in {student.folder}, this view runs {used or 'none'}. "
        f"It does not try the others; {student.advice}."
    )
