"""Write a course of backward passes to fill in, or train on the finished one."""

import argparse
import time
from pathlib import Path

from lenet.errors import LenetError
from lenet.wording import command


def declare(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", type=Path, metavar="DIR", help="no file in it is overwritten")
    parser.add_argument("--solved", action="store_true", help="write the answers, which are public")
    add_choice(parser)
    text = "also write an autograder for these steps, to upload to Gradescope"
    parser.add_argument("--gradescope", type=Path, metavar="ZIP", help=text)
    text = "write nothing, and train LeNet-5 by DIR's layers, engine and update, with no autograd"
    parser.add_argument("--train", action="store_true", help=text)


def run(arguments: argparse.Namespace) -> None:
    from lenet import exercises
    from lenet.exercises.sheets import route_through
    from lenet.exercises.steps import chosen, with_needs

    folder, steps, add = arguments.folder, arguments.steps, arguments.add or ()
    if arguments.train:
        if arguments.solved or steps or add or arguments.gradescope:
            raise LenetError("--train runs a finished folder; give it no other option")
        start, error = time.perf_counter(), exercises.train(folder)
        print("LeNet-5 has learnt MNIST by your layers, your engine and your update.")
        print(f"Test error {error:.2%}, in {time.perf_counter() - start:.0f} s, with autograd off.")
        return
    course = with_needs(asked := chosen(steps, add))
    written = len(exercises.write(folder, arguments.solved, steps, add))
    kept = ""
    if written < len(course):
        kept = f", and kept the {len(course) - written} that were there"
    print(f"Wrote {written} of {len(course)} steps to {folder}{kept}.")
    if needed := [step.file for step in course if step not in asked]:
        print(f"Among them are {', '.join(needed)}, which a chosen step imports.")
    print(f"Start with {folder / course[0].file}.")
    print(f"To mark them: {command('lenet', 'gradcheck', str(folder))}")
    print(route_through(course, str(folder)))
    if arguments.gradescope:
        exercises.autograder(arguments.gradescope, steps, add)
        print(f"Upload {arguments.gradescope} to Gradescope as the assignment's autograder.")


def add_choice(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--steps", metavar="LIST", help="a part of the course: 1-4,7, or none")
    text = "a step made from your own Function, which needs a static example(); may be repeated"
    parser.add_argument("--add", action="append", metavar="FILE.py:Class", help=text)
