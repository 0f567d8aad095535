"""Watch a network's forward and backward passes in the browser."""

import argparse
import sys
import threading
import webbrowser
from dataclasses import replace
from importlib.util import find_spec
from typing import TYPE_CHECKING

from lenet.cli._flags import add_data, add_layers, add_run, layers_of, whole
from lenet.errors import LenetError

if TYPE_CHECKING:
    from lenet.exercises.stand_ins import Student
    from lenet.explorer.subject import Subject


def declare(parser: argparse.ArgumentParser) -> None:
    add_run(parser)
    add_data(parser, "what the run was trained on")
    add_layers(parser)
    add = parser.add_argument
    add("--port", type=whole(0, 65535), default=1998, metavar="N", help="default: 1998; 0 for any")
    add("--no-browser", action="store_true", help="print the address without opening it")


def run(arguments: argparse.Namespace) -> None:
    with layers_of(arguments) as student:
        _serve(arguments, student)


def _serve(arguments: argparse.Namespace, student: "Student | None") -> None:
    if find_spec("flask") is None:
        raise LenetError("exploring needs the explore extra: pip install flask")

    import torch

    from lenet.explorer.app import address, create_app, listen
    from lenet.explorer.subject import open_subject

    torch.set_num_threads(1)  # one picture gains nothing from more, and the browser needs a core
    subject = open_subject(arguments.run, arguments.data, arguments.model, arguments.label_column)
    if student:
        subject = _saying_whose_code_runs(subject, student)
    server = listen(create_app(subject), arguments.port)
    print(address(server), flush=True)
    print("The page is at that address. Ctrl-C stops it.", file=sys.stderr)
    if student:
        print(f"It runs {student.words}; restart after an edit.", file=sys.stderr)
    if not arguments.no_browser:  # in a thread, as some browsers return only when they are closed
        threading.Thread(target=webbrowser.open, args=[address(server)], daemon=True).start()
    server.serve_forever()


def _saying_whose_code_runs(subject: "Subject", student: "Student") -> "Subject":
    """A blank step, or a mistake in one that the network never runs, would look like a pass."""
    import torch

    from lenet.functional.convolution import Conv2d

    def about_convolution(stride: int, padding: int) -> str:
        grid = torch.empty(1, 1, 1, 1)
        step = student.step_for(Conv2d, grid, grid, None, (stride, stride), (padding, padding))
        if step is None:
            return f"No step in {student.folder} covers these settings, so lenet's own code runs."
        if step in student.blank:
            return f"{step.file} is still blank, so these settings run lenet's own code."
        return f"These settings run your {step.file}."

    subject.objective(subject.network.trial()[:1], torch.tensor([0]))
    student.review({step for step in student.steps if step.function == "Conv2d"})
    notes = ". ".join([*student.notes, "This view does not try the other steps."])
    note = f"{subject.note} {notes}".strip()
    return replace(subject, note=note, about_convolution=about_convolution)
